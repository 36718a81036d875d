"""The commands as functions. Each argument takes what its flag takes, or a plain number or list."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodeproof import commands, reports
from nodeproof.checks.compute import plan as compute_plan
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


def _run(command: Callable[..., Report], **arguments: Any) -> Report:
    shared = map(arguments.pop, ("device", "seed", "timeout", "strict", "limits"))
    return command(Options.parse(*shared), **arguments)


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
    return _run(commands.check, **locals())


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
    return _run(commands.memtest, **locals())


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
    return _run(commands.links, **locals())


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
    return _run(commands.comm, **locals())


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
    return _run(commands.compute, **locals())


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
    return _run(commands.reduce, **locals())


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
    return _run(commands.burn, **locals())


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
    return _run(commands.selftest, **locals())


def load(path: File) -> Report:
    """Reads a report that `--json` wrote. Anything else raises `UsageError`."""
    return reports.load(path)
