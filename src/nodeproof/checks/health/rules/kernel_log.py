"""Rules on the kernel log."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from nodeproof.judge.rules import Kind, failure, note, untested, warning
from nodeproof.model.hardware import pci_slot
from nodeproof.model.kernel_log import (
    MAX_EVENTS,
    NVLINK_XIDS,
    OFF_BUS_XID,
    RECOVERY_XID,
    KernelLog,
    LogEvent,
    weight,
)
from nodeproof.model.quantities import plural
from nodeproof.model.report import WORST_FIRST, Finding

_RESET = "Drain the node and reset the GPU (nvidia-smi -r)."
_WATCH = "If the node was not reset or repaired since, do so. Then run: nodeproof check"


XID_HARDWARE = failure(
    "xid.hardware",
    "The NVIDIA driver logged a fault of a GPU's memory, firmware, bus or NVLink.",
    f"{_RESET} Replace it if this comes again.",
)
XID_SUSPECT = warning(
    "xid.suspect",
    "The NVIDIA driver logged an Xid that may come from the hardware.",
    "Run: nodeproof check",
)
XID_APPLICATION = note(
    "xid.application",
    "A program faulted on a GPU, or was killed. That says nothing against the node.",
    "Debug the program, for example with compute-sanitizer.",
)
NEEDS_RESET = failure(
    "gpu.needs_reset",
    "The driver logged a recovery action (Xid 154).",
    "Drain the node, and do as the driver says.",
)
NO_RESET = note("gpu.needs_reset", "The logged recovery action is None, or precedes the last boot.")
SXID_FATAL = failure(
    "sxid",
    "An NVSwitch logged a fatal error.",
    "Drain the node, reset all GPUs and switches, and restart Fabric Manager.",
)
SXID = note("sxid", "An NVSwitch error that was not fatal, or precedes the last boot.")
DRIVER = untested(
    "gpu.driver",
    "The driver could not start a GPU (RmInitAdapter failed).",
    "Reboot. If it stays, check that the driver supports the card, then reseat it.",
)
RAS_UNCORRECTED = failure(
    "amdgpu.ras",
    "An AMD GPU logged an uncorrectable error.",
    "Drain the node, reboot, and run: nodeproof memtest",
)
RAS = note("amdgpu.ras", "An AMD GPU's error was corrected, or precedes the last boot.")
AMD_HANG = warning(
    "amdgpu.timeout",
    "An AMD GPU hung or was reset. Programs cause this too.",
    "Run: nodeproof burn",
)
DIMM_UNCORRECTED = failure(
    "host.ecc",
    "The kernel logged an uncorrected error in host memory.",
    "Drain the node, and replace the DIMM.",
)
DIMM_RISING = warning(
    "host.ecc",
    "The kernel logged a corrected error in host memory during the run.",
    "Replace the DIMM if this goes on.",
)
DIMM = note("host.ecc", "A host memory error was corrected, or precedes the last boot.")
MCE_FATAL = failure(
    "host.mce",
    "The kernel logged an uncorrected machine check, or a fatal PCIe error.",
    "Drain the node. The BMC's log (ipmitool sel elist) names the part.",
)
MCE = warning(
    "host.mce",
    "A machine check or PCIe error was corrected, or came before our run and was not in memory.",
    "Read the BMC's log: ipmitool sel elist",
)
UNREADABLE = note(
    "log.unreadable",
    "The kernel log could not be read, so Xids and machine checks were not looked for.",
    "Save it with sudo dmesg > dmesg.txt, and run: nodeproof health --kernel-log dmesg.txt",
)
CAPPED = note(
    "log.capped", f"The log holds over {MAX_EVENTS} distinct events. The worst were kept."
)


_ANSWERS_NOW = "The kernel logged this before our run, and the hardware answers well now."
_RECOVERED = {
    kind: warning(kind.code, _ANSWERS_NOW, _WATCH)
    for kind in (XID_HARDWARE, NEEDS_RESET, SXID_FATAL, DRIVER, RAS_UNCORRECTED)
}
_HISTORY = {kind.code: kind for kind in (XID_APPLICATION, NO_RESET, SXID, RAS, DIMM)} | {
    kind.code: note(kind.code, "The log file shows this only before its last boot.")
    for kind in (XID_HARDWARE, XID_SUSPECT, DRIVER, AMD_HANG, MCE)
}
_XID_KINDS = {"fail": XID_HARDWARE, "warn": XID_SUSPECT, "info": XID_APPLICATION}
# The kind and the words for a mild event, then for a grave one.
_OTHERS = {
    "off_bus": [(XID_HARDWARE, "The GPU fell off the bus")],
    "init_failed": [(DRIVER, "The driver could not start the GPU")],
    "amd_hang": [(AMD_HANG, "The GPU hung or was reset")],
    "sxid": [(SXID, "not fatal"), (SXID_FATAL, "fatal")],
    "amd_ras": [(RAS, "Hardware error"), (RAS_UNCORRECTED, "Uncorrectable hardware error")],
    "edac": [(DIMM, "Corrected error"), (DIMM_UNCORRECTED, "Uncorrected error")],
    "mce": [(MCE, "Machine check"), (MCE_FATAL, "Uncorrected machine check or PCIe error")],
    "mce_memory": [(MCE_FATAL, "Uncorrected machine check in host memory")],
}

_XID_MEANINGS = {
    8: "a program stopped making progress",
    11: "a program sent a bad command stream",
    13: "a program faulted",
    25: "a program sent a bad command stream",
    31: "a program used a bad address",
    32: "a program sent a bad command stream",
    43: "a program was stopped after a fault",
    45: "a program was killed, or cleaned up after another error",
    46: "the GPU stopped processing",
    48: "double-bit memory error",
    54: "a power cable is not connected",
    62: "the firmware halted",
    63: "a memory row or page was marked for replacement",
    64: "a memory row or page could not be replaced",
    68: "a program faulted in the video decoder",
    69: "a program faulted in the graphics engine",
    74: "NVLink error",
    79: "the GPU fell off the bus",
    92: "many corrected memory errors",
    94: "contained memory error",
    95: "uncontained memory error",
    109: "context-switch timeout",
    110: "firmware security fault",
    119: "the GSP firmware timed out",
    120: "the GSP firmware faulted",
    136: "NVLink training failed",
    137: "a program made a forbidden access over NVLink",
    140: "unrecovered memory error",
    143: "the GPU failed to initialise",
    155: "NVLink error",
    158: "fatal timeout",
} | dict.fromkeys(NVLINK_XIDS, "NVLink error")
_XID_ACTIONS = {
    number: action
    for numbers, action in (
        ((54, 79), "Drain and power-cycle the node. Reseat the card and its power cables."),
        ((46, 62, 110, 119, 120, 143, 158), f"{_RESET} Update the driver if this comes again."),
        ((74, 136, 155, *NVLINK_XIDS), f"{_RESET} If this comes again, have NVLink serviced."),
    )
    for number in numbers
}


def _as_logged(event: LogEvent) -> tuple[Kind, str]:
    if event.kind != "xid":
        kind, words = _OTHERS[event.kind][-1 if event.is_grave else 0]
        if event.kind == "sxid":
            words = f"SXid {event.number} on NVSwitch {event.address or '?'}: {words}"
        elif event.kind == "edac":
            words += f" on host memory controller {event.number}"
        return kind, words
    if event.number == RECOVERY_XID:
        kind = NEEDS_RESET if event.is_grave else NO_RESET
        meaning = f"the recovery action is {event.detail or 'not named'}"
    else:
        kind = _XID_KINDS[weight(event.kind, event.number, event.is_grave)]
        meaning = _XID_MEANINGS.get(event.number or 0, "see NVIDIA's Xid catalogue")
    fatal = "fatal " if event.is_grave and kind is XID_HARDWARE else ""
    return kind, f"Xid {event.number}: {fatal}{meaning}"


def _aged(event: LogEvent, log: KernelLog, sound: Collection[str]) -> Kind:
    kind, _ = _as_logged(event)
    if event.age == "earlier_boot":
        return _HISTORY[kind.code]
    if event.age == "during":
        return DIMM_RISING if kind is DIMM else kind
    if log.from_file:
        return kind
    if event.kind == "mce":
        return MCE
    if event.address and event.kind != "sxid":
        has_recovered = pci_slot(event.address) in map(pci_slot, sound)
    else:
        # No one GPU can vouch for it. Those that are still broken fail by their own readings.
        has_recovered = bool(sound)
    return _RECOVERED.get(kind, kind) if has_recovered else kind


def _finding(events: Sequence[LogEvent], log: KernelLog, sound: Collection[str]) -> Finding:
    def mildness(event: LogEvent) -> tuple[int, bool, bool, bool]:
        rank = WORST_FIRST.index(_aged(event, log, sound).severity)
        return rank, event.age == "earlier_boot", not event.is_grave, event.age != "during"

    worst = min(events, key=mildness)
    kind = _aged(worst, log, sound)
    total = sum(event.count for event in events)
    counts = [plural(total, "log line")]
    ages = {"earlier_boot": "before the last boot", "during": "during this run"}
    for age, words in ages.items():
        if count := sum(event.count for event in events if event.age == age):
            counts.append(words if count == total else f"{count:,} {words}")
    if not log.from_file and all(event.age == "before" for event in events):
        counts.append("before this run")
    xid = OFF_BUS_XID if worst.kind == "off_bus" else worst.number if worst.kind == "xid" else None
    finding = kind(
        f"{_as_logged(worst)[1]} ({', '.join(counts)}). Logged: {worst.sample}",
        _XID_ACTIONS.get(xid or 0, "") if kind is XID_HARDWARE else "",
    )
    return replace(finding, xid=xid)


def _without_duplicates(events: Sequence[LogEvent]) -> Iterator[LogEvent]:
    """The driver says in several lines that a GPU fell off the bus."""
    xids = {(e.address, e.age) for e in events if e.kind == "xid" and e.number == OFF_BUS_XID}
    named = {age for _, age in xids} | {e.age for e in events if e.kind == "off_bus" and e.address}
    for event in events:
        is_told = (event.address, event.age) in xids if event.address else event.age in named
        if not (event.kind == "off_bus" and is_told):
            yield event


def findings(log: KernelLog, sound: Collection[str]) -> Iterator[tuple[str | None, Finding]]:
    """Each with its GPU's PCI address, or None for the node.

    `sound` holds the addresses of the GPUs that now answer with no failing rule.
    """
    if log.unreadable:
        yield None, UNREADABLE(f"The kernel log was not read ({log.unreadable}).")
    groups: dict[tuple[str | None, str, int | None], list[LogEvent]] = defaultdict(list)
    for event in _without_duplicates(log.events):
        if event.kind == "off_bus":
            groups[event.address, "xid", OFF_BUS_XID].append(event)
        elif event.kind in ("xid", *_OTHERS):  # A newer release has judged its own kinds.
            groups[event.address, event.kind.removesuffix("_memory"), event.number].append(event)
    for (address, kind, _), events in groups.items():
        yield None if kind == "sxid" else address, _finding(events, log, sound)
    if log.is_capped:
        yield None, CAPPED(f"Only the worst {MAX_EVENTS} of the log's distinct events are listed.")
