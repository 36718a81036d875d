"""The health results of a live node, or of files from one that is out of reach."""

from collections.abc import Sequence

from nodeproof.devices.selection import Selection
from nodeproof.judge import judge
from nodeproof.model.hardware import DeviceInfo, Host, pci_slot
from nodeproof.model.health import Health, HealthEvidence
from nodeproof.model.report import Report, Result
from nodeproof.model.trouble import Trouble
from nodeproof.model.version import VERSION
from nodeproof.runner.options import Options
from nodeproof.system import kernel_log, pci, smi

_ENDLESS_LOG = Trouble(
    kind="stalled",
    stage="reading the kernel log",
    detail="it did not end within --timeout, so only its start was judged",
    cure="Save the log to a file first, or raise --timeout.",
)


def excused_addresses(health: Health, chosen: Selection) -> list[str]:
    """Of the GPUs that are withheld, hidden or not selected."""
    states = [state for snapshot in health.gpus for state in snapshot.gpus]
    uuids = {device.uuid for device in chosen.devices} - {None}
    ours = {pci_slot(device.pci_address) for device in chosen.devices}
    ours |= {pci_slot(gpu.device) for gpu in chosen.unusable if gpu.ours}
    ours |= {pci_slot(state.address) for state in states if state.uuid in uuids}
    known = {gpu.address for gpu in pci.gpus()} | {state.address for state in states}
    return sorted(address for address in known if address and pci_slot(address) not in ours)


def results_of(
    health: Health, devices: Sequence[DeviceInfo], trouble: Trouble | None = None
) -> list[Result]:
    """One for each GPU that there is something to say about, and one for the host."""
    addresses = [state.address for snapshot in health.gpus for state in snapshot.gpus]
    addresses += [
        address for state in health.host for address in (*state.amd_ras, *state.off_the_bus)
    ]
    # An SXid's address is a switch's, and its finding is the host's.
    events = health.log.events if health.log else []
    addresses += [event.address for event in events if event.address and event.kind != "sxid"]
    names = {pci_slot(device.pci_address): device.name for device in reversed(devices)}
    results = [
        Result(
            check="health",
            device=names.get(pci_slot(at), at),
            evidence=HealthEvidence(address=at),
            finished=True,
        )
        for at in dict.fromkeys(filter(None, addresses))
        if at not in health.excused
    ]
    return [
        *results,
        Result(
            check="health", device="host", evidence=HealthEvidence(), finished=True, trouble=trouble
        ),
    ]


def of_files(smi_file: str | None, log_file: str | None, options: Options) -> Report:
    """Nothing of this machine goes into it."""
    health = Health(
        gpus=[] if smi_file is None else [smi.read_file(smi_file, options.timeout_s)],
        log=None if log_file is None else kernel_log.read_file(log_file, options.timeout_s),
    )
    # A dump that was cut off does not show that GPUs are missing.
    is_counted = health.gpus and not health.gpus[0].partial
    return judge(
        Report(
            verdict="incomplete",
            host=Host(name=f"the node of {smi_file or log_file}"),
            command="health",
            version=VERSION,
            strict=options.strict,
            limits=options.limits,
            gpu_count=len(health.gpus[0].gpus) if is_counted else None,
            health=health,
            results=results_of(
                health, [], _ENDLESS_LOG if health.log and health.log.timed_out else None
            ),
        )
    )
