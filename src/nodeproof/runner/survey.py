"""Asks the drivers, through workers, what is here."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeproof.devices import BACKENDS, Backend, host_survey, selection
from nodeproof.model.hardware import DeviceInfo, Inventory, Unusable, pci_slot
from nodeproof.model.health import Health
from nodeproof.model.messages import Event, Found, Survey, Task
from nodeproof.model.trouble import Trouble
from nodeproof.runner.options import Options
from nodeproof.runner.telemetry import TelemetryLog
from nodeproof.system import cpus, pci


def _not_surveyed(backend: str, trouble: Trouble) -> Unusable:
    stuck = f" (process {trouble.stuck_pid} cannot be killed)" if trouble.stuck_pid else ""
    reason, is_lost = trouble.detail + stuck, trouble.kind != "error"
    return Unusable(device=backend, reason=reason, cure=trouble.cure, survey_lost=is_lost)


def survey(
    backends: Sequence[Backend], options: Options, log: TelemetryLog | None = None
) -> selection.Surveyed:
    """The log takes its first snapshots meanwhile."""
    surveyed: dict[str, list[DeviceInfo] | Unusable] = {"host": host_survey.survey()}
    surveyed |= {backend.name: selection.not_installed(backend) for backend in backends}

    def on_event(task: Task, event: Event) -> None:
        if isinstance(task, Survey) and isinstance(event, Found):
            surveyed[task.backend] = event.devices

    surveys = [Survey(backend.name) for backend in backends if backend.is_installed()]
    troubles = (log or TelemetryLog([])).take("before", options, surveys, on_event)
    for task, trouble in zip(surveys, troubles, strict=True):
        # A survey that had answered loses nothing by a slow exit.
        if trouble and isinstance(surveyed[task.backend], Unusable):
            surveyed[task.backend] = _not_surveyed(task.backend, trouble)
    return surveyed


def excused_addresses(health: Health, chosen: selection.Selection) -> list[str]:
    """Of the GPUs that are withheld, hidden or not selected."""
    states = [state for snapshot in health.gpus for state in snapshot.gpus]
    uuids = {device.uuid for device in chosen.devices} - {None}
    ours = {pci_slot(device.pci_address) for device in chosen.devices}
    ours |= {pci_slot(gpu.device) for gpu in chosen.unusable if gpu.ours}
    ours |= {pci_slot(state.address) for state in states if state.uuid in uuids}
    known = {gpu.address for gpu in pci.gpus()} | {state.address for state in states}
    return sorted(address for address in known if address and pci_slot(address) not in ours)


def _absent(backend: Backend, outcome: Unusable, vendors_on_bus: set[str]) -> Unusable:
    """With no card to drive, a missing driver needs no cure."""
    if backend.vendor and backend.vendor not in vendors_on_bus:
        return Unusable(device=backend.name, reason=f"there is no {backend.vendor} GPU", ours=False)
    return replace(outcome, ours=False)


def inventory(options: Options) -> Inventory:
    surveyed = survey(list(BACKENDS.values()), options)
    gpus = selection.unusable_gpus(surveyed)
    vendors = {gpu.vendor for gpu in pci.gpus()}
    absent = [
        _absent(BACKENDS[name], outcome, vendors)
        for name, outcome in surveyed.items()
        if isinstance(outcome, Unusable) and outcome not in gpus
    ]
    devices = selection.all_devices(surveyed)
    absent += selection.twins(devices).values()
    return Inventory(host=cpus.describe_host(), devices=devices, unusable=gpus + absent)
