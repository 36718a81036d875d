"""The commands that test, as both the command line and the Python API run them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from nodeproof import checks
from nodeproof.checks.burn import request as burn_request
from nodeproof.checks.comm.request import gpus_of
from nodeproof.checks.compute import request as compute_request
from nodeproof.checks.links import request as links_request
from nodeproof.checks.memtest import request as memtest_request
from nodeproof.checks.reduce import request as reduce_request
from nodeproof.devices.selection import Selection, Surveyed, select
from nodeproof.judge import judge
from nodeproof.model.burn import BurnPlan
from nodeproof.model.comm import CommPlan
from nodeproof.model.compute import TablePlan
from nodeproof.model.errors import UsageError
from nodeproof.model.files import load_report
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import parse_level
from nodeproof.model.limits import Limits
from nodeproof.model.links import LinksPlan
from nodeproof.model.memtest import MemtestPlan
from nodeproof.model.messages import Job
from nodeproof.model.quantities import split_list
from nodeproof.model.reduce import ReducePlan
from nodeproof.model.report import Report
from nodeproof.runner import burn_in, session
from nodeproof.runner import comm as ranks
from nodeproof.runner.health import of_files
from nodeproof.runner.options import Options
from nodeproof.runner.stages import Stage

# Health runs no job: it is read before and after the others.
_CHECKS = ("health", *checks.CHECKS)
_gpus_and_host = partial(select, host_beside_gpus=True)
_gpus_or_host = partial(select, host_beside_gpus=False)


def _check_names(value: object, flag: str) -> list[str]:
    names = split_list(value)
    for name in names or [""]:
        if name not in _CHECKS:
            raise UsageError(f"{flag} {name!r} is unknown; choose from {', '.join(_CHECKS)}")
    return names


def check(
    options: Options, *, level: object, only: object, skip: object, duration: object
) -> Report:
    depth = parse_level(level, duration)
    wanted = _CHECKS if only is None else _check_names(only, "--only")
    skipped = [] if skip is None else _check_names(skip, "--skip")
    names = [name for name in _CHECKS if name in wanted and name not in skipped]
    if not names:
        raise UsageError("--skip leaves no check to run")
    with_health = "health" in names
    names = names[with_health:]

    def planner(devices: Sequence[DeviceInfo]) -> Iterable[Stage | burn_in.InCycle]:
        if depth.name == "burn-in":
            return burn_in.stages(names, depth, devices, options)
        return [checks.level_jobs(name, depth, devices, options.seed) for name in names]

    return session.run(
        "check", planner, options, choose=_gpus_and_host, level=depth.name, with_health=with_health
    )


def memtest(options: Options, plan: MemtestPlan) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[list[Job]]:
        return [memtest_request.jobs_for(plan, devices, options.seed)]

    return session.run("memtest", planner, options, choose=_gpus_or_host)


def selftest(options: Options) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[list[Job]]:
        return [memtest_request.selftest_jobs(devices, options.seed)]

    return session.run("selftest", planner, options, choose=_gpus_and_host)


def links(options: Options, plan: LinksPlan) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[list[Job]]:
        return [links_request.jobs_for(plan, devices, options.seed)]

    return session.run("links", planner, options, choose=_gpus_and_host)


def compute(options: Options, plan: TablePlan) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[list[Job]]:
        return compute_request.table_stages(plan, devices, options.seed)

    return session.run("compute", planner, options, choose=_gpus_and_host)


def comm(options: Options, plan: CommPlan) -> Report:
    def choose(names: Sequence[str], surveyed: Surveyed) -> Selection:
        found = _gpus_or_host(names, surveyed)
        needs_gpus = names or plan.backend == "nccl" or plan.buffer == "device"
        lost = [gpu for gpu in found.unusable if gpu.ours and needs_gpus]
        return Selection(list(gpus_of(found.devices)), lost)

    if any(name.startswith("opencl") for name in options.device_names):
        raise UsageError("comm cannot use an OpenCL device: MPI and NCCL take only cuda and hip")
    if plan.buffer == "host":
        options = replace(options, device_names=["host"])
    run = session.Session("comm", options, choose)
    job = Job(check="comm", devices=tuple(run.chosen.devices), plan=plan, seed=options.seed)
    if plan.ranks:
        return run.report(ranks.run(job, options), options.seed)
    return ranks.run_as_rank(job, options, run.report)


def reduce(options: Options, plan: ReducePlan) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[list[Job]]:
        return reduce_request.stages_for(plan, devices, options.seed)

    return session.run("reduce", planner, options, choose=_gpus_and_host)


def burn(options: Options, plan: BurnPlan) -> Report:
    def planner(devices: Sequence[DeviceInfo]) -> list[Stage]:
        return [burn_request.jobs_for(plan, devices, options.seed)]

    return session.run("burn", planner, options, choose=_gpus_or_host)


def health(options: Options, *, smi: str | None, kernel_log: str | None) -> Report:
    if smi is None and kernel_log is None:
        return session.run("health", lambda _: [], options, choose=_gpus_and_host, with_health=True)
    return of_files(smi, kernel_log, options)


def report(options: Options, path: str) -> Report:
    """New limits take the place of the stored ones."""
    stored = load_report(path, options.timeout_s)
    limits = stored.limits if options.limits == Limits() else options.limits
    return judge(structs.replace(stored, limits=limits, strict=stored.strict or options.strict))
