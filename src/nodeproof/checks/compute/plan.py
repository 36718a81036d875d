"""Turns flags, or a level, into one job for each device."""

from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from nodeproof.checks.compute.model import PRECISIONS, AgreementPlan, Case, ComputePlan, TablePlan
from nodeproof.checks.compute.processes import HOST_COPIES, PROCESSES
from nodeproof.checks.compute.simd import NAMES, levels
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job
from nodeproof.model.quantities import (
    GIB,
    Choice,
    format_size,
    parse_choice,
    parse_count,
    plural,
    split_list,
    squeeze,
)
from nodeproof.system import memory

MAX_EVENTS = 2**26
MAX_THREADS = 2**16

# Far beyond any GPU's cache.
_BATCH_BYTES = GIB

# From the moment that the worker has started.
_QUICK_S, _STANDARD_S, _MOST_BURN_IN_S = 0.9, 2.8, 120.0
_BURN_IN_SHARE = 1 / 30


def _choices(
    value: object, flag: str, choices: Sequence[Choice], default: Sequence[Choice] = ()
) -> tuple[Choice, ...]:
    if value is None or split_list(value) == ["all"]:
        return tuple(default or choices)
    chosen = {parse_choice(item, flag, choices) for item in split_list(value) or [""]}
    return tuple(choice for choice in choices if choice in chosen)


def _threads(value: object) -> int | None:
    if squeeze(value) == "all":
        return None
    try:
        return parse_count(value, "--threads", 1, MAX_THREADS)
    except UsageError:
        raise UsageError(f"--threads {value!r} must be a whole number from 1, or all") from None


def parse_plan(
    *,
    process: object,
    simd: object,
    precision: object,
    threads: object,
    events: object,
    reference: bool,
) -> TablePlan:
    return TablePlan(
        processes=_choices(process, "--process", list(PROCESSES)),
        levels=_choices(simd, "--simd", NAMES, levels()),
        precisions=_choices(precision, "--precision", PRECISIONS),
        threads=_threads(threads),
        events=None if events is None else parse_count(events, "--events", 1, MAX_EVENTS),
        with_published=reference,
    )


def parse_case(process: object, level: object, precision: object) -> Case:
    return Case(
        process=parse_choice(process, "process", list(PROCESSES)),
        simd=None if level is None else parse_choice(level, "simd", NAMES),
        precision=parse_choice(precision, "precision", PRECISIONS),
    )


def _table_job(plan: TablePlan, device: DeviceInfo, company: int, seed: int) -> Job:
    if device.backend == "host" and (plan.threads or 0) > device.cores:
        raise UsageError(
            f"--threads {plan.threads} is more than the {plural(device.cores, 'core')} "
            f"that we may use on {device.name}"
        )
    room_bytes = memory.available_bytes() // (HOST_COPIES * company)
    if device.backend != "host":
        room_bytes = min(room_bytes, device.max_buffer_bytes or device.total_bytes // 2)
    event_bytes = max(PROCESSES[name].event_bytes for name in plan.processes)
    if (needed := (plan.events or 0) * event_bytes) > room_bytes:
        raise UsageError(
            f"--events {plan.events} needs {format_size(needed)} for momenta, "
            f"and {device.name} has room for {format_size(room_bytes)}"
        )
    plan = replace(plan, batch_bytes=min(_BATCH_BYTES, room_bytes // 2))
    return Job(check="compute", devices=(device,), plan=plan, seed=seed)


def table_stages(plan: TablePlan, devices: Sequence[DeviceInfo], seed: int) -> list[list[Job]]:
    """Cards with memory of their own run together. All that shares the host's runs alone."""
    cards = [device for device in devices if not device.shares_host_memory]
    groups = [[device] for device in devices if device not in cards] + [cards]
    return [
        [_table_job(plan, device, len(group), seed) for device in group]
        for group in groups
        if group
    ]


def _cases(level: Level, device: DeviceInfo) -> tuple[Case, ...]:
    processes = {"quick": ["ggttg"], "standard": ["ggttgg"], "burn-in": [*reversed(PROCESSES)]}
    cases = [
        Case(process=process, precision=precision)
        for process, precision in product(processes[level.name], PRECISIONS)
        if device.has_double or precision == "float"
    ]
    if level.name == "quick" and device.backend != "host":
        return (cases[0],)
    if level.name != "quick" and device.backend == "host":
        # Scalar instructions may take other paths through a core.
        cases.append(Case(process="ggttg", precision="double", simd="none"))
    return tuple(cases)


def shortened(plan: ComputePlan, seconds: float) -> ComputePlan:
    match plan:
        case AgreementPlan():
            return replace(plan, budget_s=min(plan.budget_s, seconds))
    return plan


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    budget_s = _STANDARD_S
    if level.name == "quick":
        budget_s = _QUICK_S
    elif level.duration_s:
        budget_s = min(max(budget_s, _BURN_IN_SHARE * level.duration_s), _MOST_BURN_IN_S)
    return [
        Job(
            check="compute",
            devices=(device,),
            plan=AgreementPlan(cases=_cases(level, device), budget_s=budget_s),
            seed=seed,
        )
        for device in devices
    ]
