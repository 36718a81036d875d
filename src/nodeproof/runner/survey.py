"""Asks the drivers, through workers, what is here and what their counters say."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from nodeproof.devices import BACKENDS, Backend, has_module, host_survey, selection
from nodeproof.model.hardware import DeviceInfo, Inventory, Reading, Unusable
from nodeproof.model.messages import Event, Found, Sense, Sensed, Survey, Task
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import supervise
from nodeproof.system import cpus, edac, nvidia, pci


def look(
    backends: Sequence[Backend], when: Literal["before", "after"] | None, options: Options
) -> tuple[selection.Surveyed, list[Reading]]:
    """Surveys these back ends and, at the same time, takes the readings for `when`."""
    surveyed: dict[str, list[DeviceInfo] | Unusable] = {"host": host_survey.survey()}
    surveyed |= {backend.name: selection.not_installed(backend) for backend in backends}
    tasks: list[Task] = [Survey(backend.name) for backend in backends if backend.is_installed()]
    readings = [edac.reading(when)] if when else []
    gpus_wanted = not options.device_names or selection.backends_to_survey(options.device_names)
    if when and gpus_wanted and has_module("pynvml") and nvidia.is_present():
        tasks.append(Sense(when))

    def on_event(task: Task, event: Event) -> None:
        if isinstance(task, Survey) and isinstance(event, Found):
            surveyed[task.backend] = event.devices
        elif isinstance(event, Sensed):
            readings.extend(event.readings)
        options.observe(task, event)

    troubles = supervise(tasks, on_event, options.timeout_s, options.stop)
    for task, trouble in zip(tasks, troubles, strict=True):
        if isinstance(task, Survey) and trouble:
            stuck = f" (process {trouble.stuck_pid} cannot be killed)" if trouble.stuck_pid else ""
            surveyed[task.backend] = Unusable(
                device=task.backend, reason=trouble.detail + stuck, cure=trouble.cure
            )
    return surveyed, readings


def _absent(backend: Backend, outcome: Unusable, vendors_on_bus: set[str]) -> Unusable:
    """With no card to drive, a missing driver needs no cure."""
    if backend.vendor and backend.vendor not in vendors_on_bus:
        return Unusable(device=backend.name, reason=f"there is no {backend.vendor} GPU", ours=False)
    return replace(outcome, ours=False)


def inventory(options: Options) -> Inventory:
    surveyed, _ = look(list(BACKENDS.values()), None, options)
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
