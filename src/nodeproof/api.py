"""The commands as functions. Each argument takes what its flag takes, or a plain number or list."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodeproof import commands, reports
from nodeproof.checks.burn import plan as burn_plan
from nodeproof.checks.comm import plan as comm_plan
from nodeproof.checks.compute import plan as compute_plan
from nodeproof.checks.links import plan as links_plan
from nodeproof.checks.memtest import plan as memtest_plan
from nodeproof.checks.reduce import plan as reduce_plan
from nodeproof.fleets import reading as fleets
from nodeproof.fleets.model import FleetReport
from nodeproof.model.errors import UsageError
from nodeproof.model.files import write_atomically
from nodeproof.model.report import Report
from nodeproof.runner.limits_file import load_limits
from nodeproof.runner.options import Options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Names = str | Iterable[str]
Duration = str | float
File = str | os.PathLike[str]


def check(
    *,
    level: str = "standard",
    only: Names | None = None,
    skip: Names | None = None,
    duration: Duration | None = None,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Runs every check at one level, as `nodeproof check` does. Bad input raises `UsageError`."""
    options = Options.parse(device, seed, timeout, strict, limits)
    return commands.check(options, level=level, only=only, skip=skip, duration=duration)


def memtest(
    *,
    size: str | int | None = None,
    tests: str | int | Iterable[int] | None = None,
    passes: int | None = None,
    iterations: int = 100,
    duration: Duration | None = None,
    fade_wait: Duration = "90m",
    stop_on_error: bool = False,
    inject: int = 0,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Tests memory, as `nodeproof memtest` does. Bad input raises `UsageError`."""
    plan = memtest_plan.parse_plan(
        size=size,
        tests=tests,
        passes=passes,
        iterations=iterations,
        duration=duration,
        fade_wait=fade_wait,
        stop_on_error=stop_on_error,
        inject=inject,
    )
    return commands.memtest(Options.parse(device, seed, timeout, strict, limits), plan)


def links(
    *,
    size: str | int | None = None,
    copies: int | None = None,
    samples: int = 3,
    sweep: bool = False,
    timeline: bool = False,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Times and verifies every path, as `nodeproof links` does. Bad input raises `UsageError`."""
    plan = links_plan.parse_plan(
        size=size, copies=copies, samples=samples, sweep=sweep, timeline=timeline
    )
    return commands.links(Options.parse(device, seed, timeout, strict, limits), plan)


def comm(
    test: str,
    *,
    ranks: int | None = None,
    backend: str = "mpi",
    buffer: str | None = None,
    size: str | int | Iterable[str | int] | None = None,
    samples: int | None = None,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Times and verifies messages, as `nodeproof comm` does. Bad input raises `UsageError`.

    Under a launcher every rank calls it, and must not have started MPI itself. Rank 0 gets the
    results, and the others only the verdict.
    """
    plan = comm_plan.parse_plan(
        test, backend=backend, buffer=buffer, ranks=ranks, size=size, samples=samples
    )
    return commands.comm(Options.parse(device, seed, timeout, strict, limits), plan)


def compute(
    *,
    process: Names | None = None,
    simd: Names | None = None,
    precision: Names | None = None,
    threads: int | str = 1,
    events: int | None = None,
    reference: bool = False,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Times matrix elements, as `nodeproof compute` does. Bad input raises `UsageError`."""
    plan = compute_plan.parse_plan(
        process=process,
        levels=simd,
        precision=precision,
        threads=threads,
        events=events,
        reference=reference,
    )
    return commands.compute(Options.parse(device, seed, timeout, strict, limits), plan)


def matrix_elements(
    process: str,
    momenta: "ArrayLike",
    device: str = "host",
    simd: str | None = None,
    precision: str = "double",
) -> "NDArray[Any]":
    """|M|^2 for each event, summed over final and averaged over initial helicities and colours.

    `momenta` has the shape (events, particles, 4), with (E, px, py, pz) in GeV and the beams first.
    Bad input raises `UsageError`, and a device that fails raises `RuntimeError`.
    """
    from nodeproof.commands import evaluation

    case = compute_plan.parse_case(process, simd, precision)
    return evaluation.matrix_elements(case, momenta, Options.parse(device, None, 60))


def reduce(
    *,
    elements: str | int | None = None,
    dtype: str = "int32",
    fill: str = "random",
    memory: str = "device",
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Sums an array on each device, as `nodeproof reduce` does. Bad input raises `UsageError`."""
    plan = reduce_plan.parse_plan(elements=elements, dtype=dtype, fill=fill, memory=memory)
    return commands.reduce(Options.parse(device, seed, timeout, strict, limits), plan)


def burn(
    *,
    duration: Duration = 60,
    precision: Names | None = None,
    data: str = "both",
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Holds devices at full load, as `nodeproof burn` does. Bad input raises `UsageError`."""
    plan = burn_plan.parse_plan(duration=duration, precision=precision, data=data)
    return commands.burn(Options.parse(device, seed, timeout, strict, limits), plan)


def health(
    *,
    smi: File | None = None,
    kernel_log: File | None = None,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Reads this node, or else these files, as `nodeproof health` does."""
    dump, log = (None if file is None else os.fspath(file) for file in (smi, kernel_log))
    options = Options.parse(device, seed, timeout, strict, limits)
    return commands.health(options, smi=dump, kernel_log=log)


def report(path: File, *, strict: bool = False, limits: File | None = None) -> Report:
    """Judges a stored report again, as `nodeproof report` does."""
    return commands.report(Options.parse("host", None, 60, strict, limits), os.fspath(path))


def fleet(
    *paths: File | Iterable[File],
    expect: Names | None = None,
    write_limits: File | None = None,
    strict: bool = False,
    limits: File | None = None,
) -> FleetReport:
    """Compares the reports in these files and folders, as `nodeproof fleet` does."""
    lists = ([one] if isinstance(one, str | os.PathLike) else one for one in paths)
    files = fleets.find_reports(path for one in lists for path in one)
    gathered = fleets.gather(files, expect, load_limits(limits), strict)
    judged = gathered.judge()
    if write_limits is not None:
        try:
            write_atomically(Path(write_limits), fleets.limits_file(gathered))
        except OSError as error:
            raise UsageError(
                f"cannot write {os.fspath(write_limits)!r}: {error.strerror}"
            ) from None
    return judged


def selftest(
    *,
    device: Names | None = None,
    seed: int | None = None,
    timeout: Duration = 60,
    strict: bool = False,
    limits: File | None = None,
) -> Report:
    """Plants faults and sees them caught, as `nodeproof selftest` does."""
    return commands.selftest(Options.parse(device, seed, timeout, strict, limits))


def load(path: File) -> Report:
    """Reads a report that `--json` wrote. Anything else raises `UsageError`."""
    return reports.load(path)
