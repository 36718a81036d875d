"""Rules on the host's memory controllers, AMD GPUs' counters and network ports."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.health.rules.gpu_state import LOST
from nodeproof.judge.ecc import rise
from nodeproof.judge.rules import failure, note, warning
from nodeproof.model.health import ErrorCounts, HostState, Port
from nodeproof.model.quantities import plural
from nodeproof.model.report import Finding

_FIND_DIMM = "Find the DIMM in the BMC's log, or with edac-util."
DIMM_FAILED = failure(
    "host.ecc",
    "Host memory has had an uncorrected error since boot.",
    f"Drain the node. {_FIND_DIMM} Replace it.",
)
DIMM_FAILING = warning(
    "host.ecc",
    "Host memory had corrected errors during the run.",
    f"{_FIND_DIMM} Replace it if this goes on.",
)
DIMM_HISTORY = note("host.ecc", "Host memory has had corrected errors since boot.")
AMD_FAILED = failure(
    "amdgpu.ras",
    "An AMD GPU's counters show an uncorrected error.",
    "Reboot, and run nodeproof memtest; replace the GPU if it recurs.",
)
AMD_HISTORY = note("amdgpu.ras", "An AMD GPU's counters show corrected errors.")
PORT_BAD = warning(
    "ib.port",
    "A network port is unmanaged, slow, narrow or counting errors.",
    "Check its cable, its slot and the subnet manager.",
)
PORT_DOWN = note("ib.port", "A network port is down, as spare ones are.")


def _dimms(name: str, before: ErrorCounts, after: ErrorCounts) -> Iterator[Finding]:
    who = f"Memory controller {name}"
    if after.uncorrected:
        yield DIMM_FAILED(f"{who} counts {plural(after.uncorrected, 'uncorrected error')}.")
    if corrected := rise([before, after], "corrected"):
        yield DIMM_FAILING(f"{who} corrected {plural(corrected, 'error')} during the run.")
    elif after.corrected:
        yield DIMM_HISTORY(f"{who} has corrected {plural(after.corrected, 'error')}.")


def _port(port: Port, before: Port, ports: Sequence[Port]) -> Iterator[Finding]:
    who, earlier = f"Port {port.name}", before.counters
    risen = {name: count - earlier.get(name, count) for name, count in port.counters.items()}
    if errors := [f"{name} by {more:,}" for name, more in risen.items() if more > 0]:
        yield PORT_BAD(f"{who}'s counters rose during the run: {', '.join(errors)}.")
    if port.state in ("INIT", "ARMED") or port.state != before.state == "ACTIVE":
        yield PORT_BAD(f"{who} is {port.state}, and not ACTIVE.")
    if port.state != "ACTIVE":
        return
    kind = ("ACTIVE", port.board, port.link_layer)
    alike = (one for one in ports if (one.state, one.board, one.link_layer) == kind)
    if port.rate_gbit_s and port.rate_gbit_s < (best := max(one.rate_gbit_s or 0 for one in alike)):
        yield PORT_BAD(f"{who} runs at {port.rate_gbit_s:g} Gbit/s, and a like one at {best:g}.")
    if port.pcie and port.pcie.width < port.pcie.max_width:
        yield PORT_BAD(f"{who}'s adapter runs at x{port.pcie.width} of x{port.pcie.max_width}.")


def findings(before: HostState, after: HostState) -> Iterator[tuple[str | None, Finding]]:
    """Each with the PCI address of the GPU that it is about, if any."""
    for name, counts in after.edac.items():
        yield from ((None, one) for one in _dimms(name, before.edac.get(name, counts), counts))
    # During a recovery the driver withholds its counters. What they said before stands.
    for address, counts in (before.amd_ras | after.amd_ras).items():
        if counts.uncorrected:
            errors = plural(counts.uncorrected, "uncorrected error")
            yield address, AMD_FAILED(f"The GPU counts {errors}.")
        elif counts.corrected:
            errors = plural(counts.corrected, "error")
            yield address, AMD_HISTORY(f"The GPU has corrected {errors}.")
    for address in after.off_the_bus:
        yield address, LOST("The GPU no longer answers on the PCI bus.")
    earlier = {port.name: port for port in before.ports}
    for port in after.ports:
        yield from ((None, one) for one in _port(port, earlier.get(port.name, port), after.ports))
    if down := [port.name for port in after.ports if port.state == "DOWN"]:
        yield None, PORT_DOWN(f"Ports that are down: {', '.join(down)}.")
