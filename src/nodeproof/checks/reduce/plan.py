"""Turns flags, or a level, into one job for each device."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeproof.checks.reduce import model
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job
from nodeproof.model.quantities import format_size, parse_choice, parse_count
from nodeproof.system.memory import available_bytes

_MANAGING_BACKENDS = ("cuda", "hip")
# The rest is left to the worker itself, and to the node.
_HOST_SHARE = 0.9
# So that a level's array ends inside a word.
_RAGGED = 5


def parse_plan(
    *,
    elements: object = None,
    dtype: object = "int32",
    fill: object = "random",
    memory: object = "device",
) -> model.ReducePlan:
    plan = model.ReducePlan(
        dtype=parse_choice(dtype, "--dtype", model.DTYPES),
        fill=parse_choice(fill, "--fill", model.FILLS),
        memory=parse_choice(memory, "--memory", model.MEMORIES),
    )
    count = (
        plan.elements
        if elements is None
        else parse_count(elements, "--elements", 0, model.MAX_ELEMENTS)
    )
    with_naive = count <= model.MAX_NAIVE_ELEMENTS and not model.is_float(plan.dtype)
    return replace(plan, elements=count, with_naive=with_naive)


def _room_bytes(plan: model.ReducePlan, device: DeviceInfo) -> int:
    if plan.memory == "managed":
        return int(model.MANAGED_SHARE * min(device.total_bytes, available_bytes()))
    if device.shares_host_memory:
        return int(_HOST_SHARE * min(device.total_bytes, available_bytes()))
    return device.total_bytes


def _job(plan: model.ReducePlan, device: DeviceInfo, seed: int) -> Job:
    if device.backend == "host":
        plan = replace(plan, memory="device")
    if plan.size_bytes > (room_bytes := _room_bytes(plan, device)):
        kind = " of managed memory" if plan.memory == "managed" else ""
        raise UsageError(
            f"--elements {plan.elements} of {plan.dtype} needs {format_size(plan.size_bytes)}, "
            f"and {device.name} has room for {format_size(room_bytes)}{kind}"
        )
    return Job(check="reduce", devices=(device,), plan=plan, seed=seed)


def stages_for(plan: model.ReducePlan, devices: Sequence[DeviceInfo], seed: int) -> list[list[Job]]:
    """Cards that use only their own memory run together. All that uses the host's runs alone."""
    managed = plan.memory == "managed"
    if managed:
        others = [device for device in devices if device.backend != "host"] or devices
        if unable := [device.name for device in others if device.backend not in _MANAGING_BACKENDS]:
            raise UsageError(f"--memory managed is for cuda and hip devices, not {unable[0]}")
    cards = [device for device in devices if not (managed or device.shares_host_memory)]
    groups = [[device] for device in devices if device not in cards] + [cards]
    return [[_job(plan, device, seed) for device in group] for group in groups if group]


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    """The golden sum's time sets the size. Beyond the quick level it outgrows a GPU's cache."""
    elements, budget_s = (2**22, 0.02) if level.name == "quick" else (2**26, 0.15)
    jobs = []
    for device in devices:
        plan = model.ReducePlan(elements=elements, budget_s=budget_s)
        share = _room_bytes(plan, device) // (2 * len(devices))
        while plan.size_bytes > share:
            plan = replace(plan, elements=plan.elements // 2)
        plan = replace(plan, elements=plan.elements + _RAGGED)
        jobs.append(Job(check="reduce", devices=(device,), plan=plan, seed=seed))
    return jobs
