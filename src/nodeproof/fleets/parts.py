"""Finds the nodes that lack a part, or run another version, among those with like processors."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_high

from nodeproof.fleets.digest import Parts, format_count
from nodeproof.fleets.history import Node
from nodeproof.fleets.kinds import DIFFERS, VERSION
from nodeproof.fleets.speed import LEAST_NODES

# Kernels reserve slightly different amounts. One DIMM of 48 is 2%.
_MEMORY_SLACK = 0.015
# So many nodes that lack the same are another build, and not a fault.
_BUILD_NODES, _BUILD_SHARE = 5, 0.25

LikeNodes = Sequence[tuple[Node, Parts]]


def _count(name: str, like_nodes: LikeNodes) -> None:
    known = [(node, parts.counts[name]) for node, parts in like_nodes if name in parts.counts]
    if len(known) < LEAST_NODES:
        return
    usual = median_high(count for _, count in known)
    least = usual * (1 - _MEMORY_SLACK) if name == "memory" else usual
    short = [(node, count) for node, count in known if count < least]
    builds = Counter(round(50 * count / usual) for _, count in short)
    for node, count in short:
        if builds[round(50 * count / usual)] < max(_BUILD_NODES, _BUILD_SHARE * len(known)):
            own, most = (format_count(name, one) for one in (count, usual))
            what = "of memory" if name == "memory" else name
            node.findings.append(DIFFERS(f"host: It has {own} {what}; like nodes have {most}."))


def _version(name: str, like_nodes: LikeNodes) -> None:
    known = [(node, parts.versions[name]) for node, parts in like_nodes if name in parts.versions]
    for usual, count in Counter(version for _, version in known).most_common(1):
        for node, version in known if 2 * count > len(known) else ():
            if version != usual:
                message = f"host: Its {name} is {version}; {count:,} like nodes have {usual}."
                node.findings.append(VERSION(message))


def compare(nodes: Sequence[Node]) -> None:
    """Adds findings to the nodes that differ."""
    kinds = defaultdict(list)
    for node in nodes:
        if node.parts:
            kinds[node.parts.cpu, node.parts.gpu_model].append((node, node.parts))
    for like_nodes in kinds.values():
        for name in ("GPUs", "memory", "cores", "active ports"):
            _count(name, like_nodes)
        for name in ("driver", "VBIOS", "kernel"):
            _version(name, like_nodes)
