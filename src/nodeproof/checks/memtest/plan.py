"""Turns flags, or a level, into one job for each device."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeproof.checks.memtest import catalogue
from nodeproof.checks.memtest.model import MemtestPlan
from nodeproof.checks.memtest.region import reserve_bytes
from nodeproof.checks.memtest.selftest.model import SelftestPlan
from nodeproof.model import quantities
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job
from nodeproof.model.quantities import GIB, format_duration, format_size
from nodeproof.system import memory

MAX_ITERATIONS = 10**6
MAX_PASSES = 2**31 - 1
MAX_INJECTED = 10_000

_QUICK_S, _STANDARD_S, _STANDARD_GPU_S = 3.0, 13.0, 28.0
# The host claims by an estimate, and may overrun. It should still end when the GPUs do.
_STANDARD_BESIDE_GPU_S = 20.0


def parse_plan(
    *,
    size: object,
    tests: object,
    passes: object,
    iterations: object,
    duration: object,
    fade_wait: object,
    stop_on_error: bool,
    inject: object = None,
) -> MemtestPlan:
    plan = MemtestPlan(
        tests=catalogue.DEFAULT_TESTS,
        iterations=quantities.parse_count(iterations, "--iterations", 1, MAX_ITERATIONS),
        fade_wait_s=quantities.parse_duration(fade_wait, "--fade-wait", zero_allowed=True),
        stop_on_error=stop_on_error,
    )
    if tests is not None:
        plan = replace(
            plan, tests=tuple(quantities.parse_numbers(tests, "--tests", len(catalogue.TESTS) - 1))
        )
    if size is not None:
        plan = replace(plan, size=quantities.parse_size(size, "--size"))
    if duration is not None:
        seconds = quantities.parse_duration(duration, "--duration")
        if catalogue.BIT_FADE in plan.tests and seconds < 2 * plan.fade_wait_s:
            raise UsageError(
                f"--duration {duration!r} is too short for test 9, which waits "
                f"{format_duration(plan.fade_wait_s)} twice; raise it or lower --fade-wait"
            )
        plan = replace(plan, duration_s=seconds, passes=None)
    if passes is not None:
        plan = replace(plan, passes=quantities.parse_count(passes, "--passes", 1, MAX_PASSES))
    if inject is not None:
        most = min(MAX_INJECTED, ((plan.size and plan.size.bytes) or GIB) // 8)
        plan = replace(plan, inject=quantities.parse_count(inject, "--inject", 0, most))
    return plan


def _allowance_bytes(devices: Sequence[DeviceInfo]) -> int:
    """Devices that draw on the host's memory get equal parts of one budget."""
    sharers = [device for device in devices if device.shares_host_memory]
    free = memory.available_bytes()
    reserve = max((reserve_bytes(device, free) for device in sharers), default=0)
    return max(0, free - reserve) // max(1, len(sharers))


def _job(device: DeviceInfo, plan: MemtestPlan, allowance_bytes: int, seed: int) -> Job:
    if device.shares_host_memory:
        plan = replace(plan, allowance_bytes=allowance_bytes)
    return Job(check="memtest", devices=(device,), plan=plan, seed=seed)


def jobs_for(plan: MemtestPlan, devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    if plan.mapped:
        # What is under test is the host's memory, so the host's budget and caution apply.
        devices = [replace(device, shares_host_memory=True) for device in devices]
    allowance = _allowance_bytes(devices)
    jobs = []
    for device in devices:
        if plan.size and (plan.size.bytes or 0) > device.total_bytes:
            raise UsageError(
                f"--size {format_size(plan.size.of(0))} is more than the "
                f"{format_size(device.total_bytes)} that {device.name} has"
            )
        modest = not device.is_gpu and not plan.size and not plan.max_bytes
        own_plan = replace(plan, max_bytes=min(allowance // 4, 4 * GIB)) if modest else plan
        jobs.append(_job(device, own_plan, allowance, seed))
    return jobs


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    gpus = sum(device.is_gpu for device in devices)

    def plan(device: DeviceInfo) -> MemtestPlan:
        if level.name == "burn-in":
            return MemtestPlan(
                tests=catalogue.DEFAULT_TESTS, passes=None, duration_s=level.duration_s
            )
        if level.name == "quick":
            max_bytes = None if device.is_gpu else GIB
            return MemtestPlan(tests=catalogue.QUICK_TESTS, budget_s=_QUICK_S, max_bytes=max_bytes)
        host_s = _STANDARD_BESIDE_GPU_S if gpus else _STANDARD_S
        budget_s = _STANDARD_GPU_S if device.is_gpu else host_s
        return MemtestPlan(tests=catalogue.STANDARD_TESTS, budget_s=budget_s)

    allowance = _allowance_bytes(devices)
    plans = (replace(plan(one), spare_cores=0 if one.is_gpu else gpus) for one in devices)
    return [_job(*pair, allowance, seed) for pair in zip(devices, plans, strict=True)]


def shortened(plan: MemtestPlan, seconds: float) -> MemtestPlan:
    """A part of the memory shows the same rates, and leaves time for every test."""
    return replace(plan, budget_s=seconds, max_bytes=min(plan.max_bytes or 2 * GIB, 2 * GIB))


def selftest_jobs(devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    plan = SelftestPlan(tests=tuple(range(len(catalogue.TESTS))), alias_tests=catalogue.ALIAS_TESTS)
    return [Job(check="selftest", devices=(device,), plan=plan, seed=seed) for device in devices]
