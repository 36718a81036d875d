"""Rules on a GPU's speed: against its own peak, and against its siblings. They only warn."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from nodeproof.judge.kinds import Kind
from nodeproof.model.burn import BurnEvidence
from nodeproof.model.gpu_state import GpuState
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.links import LinksEvidence, LinksPlan, Path, is_host
from nodeproof.model.memtest import MemtestEvidence, MemtestPlan
from nodeproof.model.quantities import GIB, format_rate
from nodeproof.model.report import Finding, Measurement, Report, Result, device_of

LOW = Kind(
    "speed.low",
    "warn",
    "A GPU is far below its own peak or its siblings, also when measured again.",
    "Check its clocks, cooling and slot (nvidia-smi -q), and what else is using it.",
)

_MOST_SPREAD = 0.10
_LEAST_OF_MEMORY_PEAK, _LEAST_OF_PCIE_PEAK = 0.60, 0.50
_LEAST_OF_SIBLINGS, _LEAST_OF_ONE_SIBLING = 0.85, 0.75
_MEMORY = "memory bandwidth"

# What was measured, in words, and its unit.
Figures = dict[tuple[str, str], float]


def _state_of(device: DeviceInfo, report: Report) -> GpuState | None:
    states = (state for snapshot in report.health.gpus[:1] for state in snapshot.gpus)
    return next(
        (
            s
            for s in states
            if s.address == device.pci_address or (s.uuid and s.uuid == device.uuid)
        ),
        None,
    )


def _judged_device(result: Result, report: Report) -> DeviceInfo | None:
    """A part of a card, a virtual one or a busy one has no speed that we could expect."""
    device = device_of(result, report)
    state = device and _state_of(device, report)
    unfit = state and (state.is_mig or state.is_virtual or state.compute_processes)
    return device if device and device.is_gpu and not unfit else None


def _steady_rates(result: Result) -> list[Measurement]:
    return [one for one in result.measurements if one.is_rate and (one.spread or 0) <= _MOST_SPREAD]


def _memory(result: Result) -> Figures:
    plan, evidence = result.plan, result.evidence
    if not (isinstance(plan, MemtestPlan) and isinstance(evidence, MemtestEvidence)):
        return {}
    # Test 0 only probes. The best of the others is the least disturbed.
    rates = [one.value for one in _steady_rates(result) if one.params["test"]]
    return (
        {(_MEMORY, "GB/s"): max(rates)}
        if rates and evidence.region_bytes >= GIB and not plan.mapped
        else {}
    )


def _one_way_copies(result: Result) -> Iterator[tuple[Measurement, Path]]:
    plan, evidence = result.plan, result.evidence
    if not (isinstance(plan, LinksPlan) and isinstance(evidence, LinksEvidence)):
        return
    paths = {(path.source, path.target): path for path in evidence.paths}
    for rate in _steady_rates(result):
        path = paths.get((str(rate.params["source"]), str(rate.params["target"])))
        small = "bytes" in rate.params or (plan.size_bytes or GIB) < 2**24
        if path and rate.params["pattern"] == "one-way" and path.kind != "staged" and not small:
            nodes = {path.device_numa, path.memory_numa} - {None}
            yield from [(rate, path)] * (len(nodes) < 2)


def _links(result: Result) -> Figures:
    """A GPU's figure for a kind of path is its median, so that one slow peer does not count."""
    groups = defaultdict(list)
    for rate, path in _one_way_copies(result):
        way = (
            "from the host"
            if is_host(path.source)
            else "to the host"
            if is_host(path.target)
            else "to its peers"
        )
        # Peers on PCIe may be near or far, and neither is a fault.
        if way != "to its peers" or path.kind in ("NVLink", "xGMI"):
            # A slot's own width, not what it trained to: an x8 slot is no sibling of an x16.
            most = (
                f"PCIe {path.pcie.max_generation} x{path.pcie.max_width}"
                if path.pcie
                else f"{path.kind} {path.peak_gb_s or ''}"
            )
            groups[
                f"{rate.params['engine']} {rate.params['mode']} {way} ({most.strip()})", rate.unit
            ].append(rate.value)
    return {key: statistics.median(values) for key, values in groups.items()}


def _figures(result: Result) -> Figures:
    if result.check in ("memtest", "links"):
        return _memory(result) | _links(result)
    engines = (
        [heat.engine for heat in result.evidence.heats]
        if isinstance(result.evidence, BurnEvidence)
        else []
    )
    return {
        (
            " ".join([result.check, *dict.fromkeys(engines), *map(str, one.params.values())]),
            one.unit,
        ): one.value
        for one in _steady_rates(result)
        if one.name != "first_flops" and one.params.get("kernel") != "naive"
    }


def _against_peaks(result: Result, state: GpuState | None) -> Iterator[Finding]:
    rate = _memory(result).get((_MEMORY, "GB/s"))
    if rate and state and (peak := state.memory_peak_gb_s) and rate < _LEAST_OF_MEMORY_PEAK * peak:
        share = f"{rate / peak:.0%} of its peak of {format_rate(peak)}"
        yield LOW(f"Its memory moves {format_rate(rate)} GB/s, {share}.")
    for copy, path in _one_way_copies(result):
        peak = path.peak_gb_s if path.pcie and copy.params["engine"] == "copy" else None
        if peak and copy.value < _LEAST_OF_PCIE_PEAK * peak:
            yield LOW(
                f"{path.source} -> {path.target} moves {format_rate(copy.value)} GB/s,"
                f" {copy.value / peak:.0%} of its PCIe link's peak of {format_rate(peak)}."
            )


def _kinship(device: DeviceInfo, report: Report) -> tuple[object, ...]:
    state = _state_of(device, report)
    return device.model, device.backend, device.cores, state and state.power_limit_w


def speed(result: Result, report: Report) -> Iterator[Finding]:
    device = _judged_device(result, report)
    if not device or not result.measurements:
        return
    yield from _against_peaks(result, _state_of(device, report))
    peers = (
        one
        for one in report.results
        if (one.check, one.cycle) == (result.check, result.cycle) and one.device != result.device
    )
    siblings = [
        _figures(one)
        for one in peers
        if (other := _judged_device(one, report))
        and _kinship(other, report) == _kinship(device, report)
    ]
    for (what, unit), own in _figures(result).items():
        others = [figures[what, unit] for figures in siblings if (what, unit) in figures]
        least = _LEAST_OF_SIBLINGS if len(others) > 1 else _LEAST_OF_ONE_SIBLING
        if others and own < least * (usual := statistics.median(others)):
            gap = f"{1 - own / usual:.0%} below its siblings' {usual:.4g}"
            yield LOW(f"Its {what} is {own:.4g} {unit}, {gap}.")


RULES = (speed,)
