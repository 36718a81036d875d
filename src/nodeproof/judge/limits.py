"""Rules from the site's limits."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from nodeproof.judge.rules import failure, warning
from nodeproof.model.limits import Limit, Limits
from nodeproof.model.report import Finding, Measurement, Report, Result, device_of, format_params

VIOLATED = failure(
    "limit.violated",
    "A figure is outside the site's limit.",
    "Compare the node with a sound one, or correct the limit.",
)
UNUSED = warning(
    "limit.unused",
    "A limit matches nothing in a check that ran.",
    "Correct its measurement, device_name or params.",
)
FEW_GPUS = failure(
    "gpu.count",
    "There are fewer GPUs than the site's limit.",
    "Power-cycle the node, and reseat the missing card.",
)
FEW_PORTS = failure(
    "ib.count",
    "There are fewer active ports than the site's limit.",
    "Check the cables and the subnet manager.",
)


def _plain(value: object) -> str:
    return (f"{value:.15g}" if isinstance(value, int | float) else str(value)).lower()


def _matching(limit: Limit, result: Result, report: Report) -> list[Measurement]:
    device = device_of(result, report)
    names = (result.device, device.model if device else "")
    if result.check != limit.check or not any(
        fnmatchcase(n.lower(), limit.device_name.lower()) for n in names
    ):
        return []
    wanted = {key.lower(): _plain(value) for key, value in limit.params.items()}
    return [
        one
        for one in result.measurements
        if one.name == limit.measurement
        and all(
            key in one.params and _plain(one.params[key]) == value for key, value in wanted.items()
        )
    ]


def _in_words(name: str, params: dict[str, int | float | str]) -> str:
    return f"{name} ({format_params(params)})" if params else name


def violations(result: Result, report: Report) -> Iterator[Finding]:
    for limit in report.limits.limit:
        found = sorted(_matching(limit, result, report), key=lambda one: one.value)
        low = [one for one in found if limit.min is not None and one.value < limit.min]
        high = [one for one in found[::-1] if limit.max is not None and one.value > limit.max]
        for side, bound, beyond in (("below", limit.min, low), ("above", limit.max, high)):
            if beyond:
                worst, *rest = beyond
                more = f" So are {len(rest):,} more." if rest else ""
                figure = f"{_in_words(worst.name, worst.params)} is {worst.value:.4g} {worst.unit}"
                finding = VIOLATED(f"{figure}, {side} the limit of {bound:g}.{more}")
                yield replace(finding, severity=limit.severity, measurement=worst.name)


def on_the_node(report: Report) -> Iterator[Finding]:
    limits, ran = report.limits, {one.check for one in report.results if one.measurements}
    for limit in (limit for limit in limits.limit if limit.check in ran):
        if not any(_matching(limit, result, report) for result in report.results):
            where = "" if limit.device_name == "*" else f" on {limit.device_name}"
            yield UNUSED(
                f"No {limit.check} result has {_in_words(limit.measurement, limit.params)}{where}."
            )
    if limits.gpus and report.gpu_count is not None and report.gpu_count < limits.gpus:
        yield FEW_GPUS(f"The node has {report.gpu_count} of its {limits.gpus} GPUs.")
    for state in report.health.host[-1:]:
        active = sum(
            port.state == "ACTIVE" and port.link_layer != "Ethernet" for port in state.ports
        )
        if active < (limits.ib_ports or 0):
            yield FEW_PORTS(
                f"{active} of the node's {limits.ib_ports} InfiniBand ports are active."
            )


def regraded(finding: Finding, limits: Limits) -> Finding:
    chosen = limits.severity.get(f"xid.{finding.xid}") or limits.severity.get(finding.code)
    return replace(finding, severity=chosen) if chosen else finding
