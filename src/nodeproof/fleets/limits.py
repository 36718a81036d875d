"""Limits that every healthy node of a fleet meets, with room for its noise."""

import glob
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from nodeproof.fleets.digest import NETWORK, Figure
from nodeproof.fleets.history import Node
from nodeproof.fleets.speed import SIGMAS, Group, sigma
from nodeproof.model.limits import Limit, Limits

# Beyond the worst healthy node.
_MARGIN = 0.05


def _limit(figure: Figure, values: Sequence[float]) -> Limit | None:
    middle = median(values)
    room = max(figure.gap * middle, SIGMAS * sigma(values, middle))
    least = min(middle - room, (1 - _MARGIN) * min(values))
    most = max(middle + room, (1 + _MARGIN) * max(values))
    if (least if figure.is_rate else most) <= 0:
        return None
    is_pattern = figure.model.endswith("*")
    return Limit(
        check=figure.check,
        measurement=figure.name,
        device_name=figure.model if is_pattern else glob.escape(figure.model),
        params=dict(figure.params),
        min=float(f"{least:.4g}") if figure.is_rate else None,
        max=None if figure.is_rate else float(f"{most:.4g}"),
        # A noisy or shared host must not fail on speed.
        severity="fail" if figure.is_gpu else "warn",
    )


def derive(healthy: Sequence[Node], groups: Sequence[Group]) -> tuple[Limits, list[Node]]:
    """For the commonest hardware only, since a limit that matches nothing on a node warns."""
    kinds = Counter((node.parts.cpu, node.parts.hardware) for node in healthy if node.parts)
    kind = max(kinds, key=kinds.__getitem__, default=None)
    chosen = [n for n in healthy if n.parts and (n.parts.cpu, n.parts.hardware) == kind]
    names = {node.name for node in chosen}
    ran = Counter[str]()
    for node in chosen:
        ran.update({one.check for one in node.outcomes if one.figures and not one.contended})
    # A limit cannot tell power limits or core counts apart, so those are pooled.
    pooled: dict[Figure, list[float]] = defaultdict(list)
    examples: dict[Figure, Figure] = {}
    for group in (group for group in groups if group.figure.hardware != NETWORK):
        key = group.figure._replace(hardware="")
        examples[key] = group.figure
        pairs = zip(group.nodes, group.values, strict=True)
        pooled[key] += (value for node, value in pairs if node.name in names)
    # A limit also binds measurements with more params than its own, such as a sweep's small sizes.
    wider = {
        key._replace(params=tuple(one for one in key.params if one != dropped))
        for key, values in pooled.items()
        for dropped in key.params
        if values
    }
    limits = [
        _limit(examples[key], values)
        for key, values in pooled.items()
        if values and len(values) >= ran[key.check] and key not in wider
    ]
    gpus = min((node.parts.counts.get("GPUs", 0) for node in chosen if node.parts), default=0)
    return Limits(gpus=gpus or None, limit=[one for one in limits if one]), chosen
