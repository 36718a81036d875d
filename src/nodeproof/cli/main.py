"""The `nodeproof` command. Commands import what they need, so that --help stays quick."""

import sys
from typing import Annotated

from nodeproof.cli.entry import BAD_USAGE, INCOMPLETE, abandon, guarded, run_program
from nodeproof.model.errors import UsageError
from nodeproof.model.version import VERSION

# A script that an earlier release installed starts here, and not in `start`.
with guarded():
    import typer

    from nodeproof.cli import flags
    from nodeproof.cli.flags import Shared, offering, option, with_shared

_CHECKS = "health memtest links comm compute reduce burn"

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def nodeproof(
    context: typer.Context,
    version: Annotated[bool, option("--version", None, "Print the version.")] = False,
) -> None:
    """Tells you, with evidence, whether a GPU or CPU node is fit for work.

    Exit codes: 0 pass or warn, 1 fail, 2 bad usage, 3 incomplete.
    """
    if version:
        print(f"nodeproof {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise UsageError("no command given; try 'nodeproof check', or 'nodeproof --help'")


@app.command()
@with_shared
def check(
    shared: Shared,
    level: Annotated[
        str,
        option(
            "--level",
            "LEVEL",
            "quick (10 s), standard (a minute; default) or burn-in.",
            "quick standard burn-in",
        ),
    ] = "standard",
    only: Annotated[
        list[str] | None, option("--only", "CHECKS", "Run only these checks.", _CHECKS)
    ] = None,
    skip: Annotated[
        list[str] | None, option("--skip", "CHECKS", "Leave these checks out.", _CHECKS)
    ] = None,
    duration: Annotated[
        str | None, option("--duration", "DURATION", "How long burn-in lasts. Default: 1h.")
    ] = None,
) -> int:
    """Test the host and every GPU, and give one verdict.

    Without --json, a burn-in keeps its report in nodeproof-burn-in-HOST.json.
    """
    from nodeproof.model.levels import parse_level

    if shared.json is None and parse_level(level, duration).name == "burn-in":
        # A node that dies in hour three should leave evidence.
        shared = shared._replace(json="nodeproof-burn-in-{host}.json")
    return shared.run("check", level=level, only=only, skip=skip, duration=duration)


@app.command()
@with_shared
def memtest(
    shared: Shared,
    size: Annotated[
        str | None,
        option(
            "--size",
            "SIZE",
            "For each device: 256MiB, 2G, 2GB, or 90% of what is free. Default: all of a GPU; "
            "a quarter of the host's free memory, at most 4GiB.",
        ),
    ] = None,
    tests: Annotated[
        list[str] | None,
        option("--tests", "LIST", "As 2,4 or 0-8. Default: 0-8,10,11; 9 is the slow bit fade."),
    ] = None,
    passes: Annotated[
        str | None, option("--passes", "N", "Rounds of the tests. Default: 1, or until --duration.")
    ] = None,
    iterations: Annotated[
        str, option("--iterations", "N", "Test 0's probes and test 10's inversions. Default: 100.")
    ] = "100",
    duration: Annotated[
        str | None,
        option("--duration", "DURATION", "Repeat the tests for this long: 30s, 90m, 2h."),
    ] = None,
    fade_wait: Annotated[
        str, option("--fade-wait", "DURATION", "Each of test 9's two waits. Default: 90m.")
    ] = "90m",
    stop_on_error: Annotated[
        bool, option("--stop-on-error", None, "Stop all devices at the first mismatch.")
    ] = False,
    inject: Annotated[
        str | None, option("--inject", "N", "Flip N bits on each device, to rehearse an alert.")
    ] = None,
) -> int:
    """Test the memory of every GPU, or else the host's."""
    from nodeproof.checks.memtest.request import parse_plan

    plan = parse_plan(
        size=size,
        tests=tests,
        passes=passes,
        iterations=iterations,
        duration=duration,
        fade_wait=fade_wait,
        stop_on_error=stop_on_error,
        inject=inject,
    )
    return shared.run("memtest", plan=plan)


@app.command()
@with_shared
def links(
    shared: Shared,
    size: Annotated[
        str | None, option("--size", "SIZE", "Of one copy. Default: 32MiB, more on a fast link.")
    ] = None,
    copies: Annotated[
        str | None, option("--copies", "N", "In one sample. Default: 16, fewer on a slow link.")
    ] = None,
    samples: Annotated[str, option("--samples", "N", "Of each scenario. Default: 3.")] = "3",
    sweep: Annotated[
        bool, option("--sweep", None, "Also time each path at sizes from 4KiB to 256MiB.")
    ] = False,
    timeline: Annotated[
        bool, option("--timeline", None, "Draw when each queue's copies ended.")
    ] = False,
) -> int:
    """Time and verify every path between the host and the GPUs."""
    from nodeproof.checks.links.request import parse_plan

    plan = parse_plan(size=size, copies=copies, samples=samples, sweep=sweep, timeline=timeline)
    return shared.run("links", plan=plan)


@app.command()
@with_shared
def comm(
    shared: Shared,
    test: Annotated[
        str,
        typer.Argument(
            metavar="TEST",
            help="latency, bandwidth, collectives or pairs.",
            autocompletion=offering("latency bandwidth collectives pairs"),
        ),
    ],
    ranks: Annotated[
        str | None, option("--ranks", "N", "Start N ranks here. Default: those of mpirun or srun.")
    ] = None,
    backend: Annotated[
        str, option("--backend", "NAME", "mpi (default) or nccl.", "mpi nccl")
    ] = "mpi",
    buffer: Annotated[
        str | None,
        option(
            "--buffer", "KIND", "host or device. Default: each that can be used.", "host device"
        ),
    ] = None,
    size: Annotated[
        list[str] | None,
        option("--size", "LIST", "As 8,16MiB. Default: 1 to 256MiB by eights; for pairs, 64MiB."),
    ] = None,
    samples: Annotated[
        str | None,
        option("--samples", "N", "Of each size. Default: what fits the time, at least 3."),
    ] = None,
) -> int:
    """Time and verify messages between ranks, over MPI or NCCL."""
    from nodeproof.checks.comm.request import parse_plan

    plan = parse_plan(test, backend=backend, buffer=buffer, ranks=ranks, size=size, samples=samples)
    return shared.run("comm", plan=plan, as_rank=plan.ranks is None)


@app.command()
@with_shared
def compute(
    shared: Shared,
    process: Annotated[
        list[str] | None,
        option(
            "--process",
            "LIST",
            "eemumu, ggtt, ggttg, ggttgg, ggttggg. Default: all.",
            "eemumu ggtt ggttg ggttgg ggttggg",
        ),
    ] = None,
    simd: Annotated[
        list[str] | None,
        option(
            "--simd",
            "LIST",
            "For the host: none, sse4, avx2, avx512, neon. Default: all.",
            "none sse4 avx2 avx512 neon",
        ),
    ] = None,
    precision: Annotated[
        list[str] | None,
        option("--precision", "LIST", "double or float. Default: both.", "double float"),
    ] = None,
    threads: Annotated[str, option("--threads", "N", "On the host, or all. Default: 1.")] = "1",
    events: Annotated[
        str | None, option("--events", "N", "In one launch. Default: what keeps the device busy.")
    ] = None,
    reference: Annotated[
        bool, option("--reference", None, "Add the figures that madgraph4gpu published.")
    ] = False,
) -> int:
    """Time and verify matrix elements on the CPU and every GPU."""
    from nodeproof.checks.compute.request import parse_plan

    plan = parse_plan(
        process=process,
        levels=simd,
        precision=precision,
        threads=threads,
        events=events,
        reference=reference,
    )
    return shared.run("compute", plan=plan)


@app.command()
@with_shared
def reduce(
    shared: Shared,
    elements: Annotated[
        str | None, option("--elements", "N", "As 1000 or 2^30. Default: 2^24.")
    ] = None,
    dtype: Annotated[
        str,
        option(
            "--dtype",
            "TYPE",
            "int32 (default), int64, float32 or float64.",
            "int32 int64 float32 float64",
        ),
    ] = "int32",
    fill: Annotated[
        str, option("--fill", "DATA", "random (default) or ones.", "random ones")
    ] = "random",
    memory: Annotated[
        str, option("--memory", "KIND", "device (default) or managed.", "device managed")
    ] = "device",
) -> int:
    """Time and verify the sum of an array on each device."""
    from nodeproof.checks.reduce.request import parse_plan

    return shared.run(
        "reduce", plan=parse_plan(elements=elements, dtype=dtype, fill=fill, memory=memory)
    )


@app.command()
@with_shared
def burn(
    shared: Shared,
    duration: Annotated[
        str, option("--duration", "DURATION", "As 30s, 90m or 2h. Default: 60s.")
    ] = "60s",
    precision: Annotated[
        list[str] | None,
        option(
            "--precision",
            "LIST",
            "bf16, tf32, fp32, fp64 or all, in turn. Default: bf16 or else fp32.",
            "bf16 tf32 fp32 fp64 all",
        ),
    ] = None,
    data: Annotated[
        str, option("--data", "KIND", "exact, random or both (default).", "exact random both")
    ] = "both",
) -> int:
    """Hold every GPU, or else the host, at a verified full load."""
    from nodeproof.checks.burn.request import parse_plan

    return shared.run("burn", plan=parse_plan(duration=duration, precision=precision, data=data))


@app.command()
@with_shared
def health(
    shared: Shared,
    smi: Annotated[
        str | None,
        option("--smi", "FILE", "Judge this output of nvidia-smi -q, and not this node."),
    ] = None,
    kernel_log: Annotated[
        str | None,
        option("--kernel-log", "FILE", "Judge this dmesg, journal or syslog, and not this node."),
    ] = None,
) -> int:
    """Read what the drivers and the kernel say. Loads no device."""

    return shared.run("health", smi=smi, kernel_log=kernel_log, reads=(smi, kernel_log))


@app.command()
def report(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A report that --json wrote.")],
    form: Annotated[
        str,
        option(
            "--format",
            "NAME",
            "text (default), junit, prometheus or csv, on stdout.",
            "text junit prometheus csv",
        ),
    ] = "text",
    json: flags.Json = None,
    html: flags.Html = None,
    quiet: flags.Quiet = False,
    strict: flags.Strict = False,
    limits: flags.Limits = None,
    timeout: flags.Timeout = "60s",
) -> int:
    """Show a stored report, and judge it again."""

    shared = Shared(
        ["host"], json, html, timeout=timeout, quiet=quiet, strict=strict, limits=limits
    )
    return shared.run("report", path=file, reads=(file,), form=form)


@app.command()
def fleet(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Reports, or folders of *.json reports.")
    ],
    expect: Annotated[
        list[str] | None,
        option("--expect", "HOSTS", "Nodes that must have reported, as 'node[001-128]'."),
    ] = None,
    write_limits: Annotated[
        str | None, option("--write-limits", "FILE", "Write limits that the healthy nodes meet.")
    ] = None,
    json: flags.Json = None,
    html: flags.Html = None,
    quiet: Annotated[bool, option("--quiet", None, "Print one line: verdict, bad nodes.")] = False,
    strict: flags.Strict = False,
    limits: flags.Limits = None,
    timeout: flags.Timeout = "60s",
) -> int:
    """Name the nodes that failed, are slow, or differ from the rest."""
    from nodeproof.cli.fleet import run_fleet

    return run_fleet(
        paths,
        expect=expect,
        write_limits=write_limits,
        json=json,
        html=html,
        quiet=quiet,
        strict=strict,
        limits=limits,
        timeout=timeout,
    )


@app.command()
@with_shared
def selftest(
    shared: Shared,
) -> int:
    """Plant faults in real memory, and show which tests catch them."""

    return shared.run("selftest")


@app.command()
def devices(json: flags.Json = None, timeout: flags.Timeout = "60s") -> int:
    """List what is here, and why anything cannot be used."""
    from nodeproof.cli.running import list_devices
    from nodeproof.runner.options import Options

    return list_devices(Options.parse("host", None, timeout), json)


def _run() -> int:
    for command in app.registered_commands:
        command.cls = flags.Command
    # Typer takes its errors from click or from a copy of click, depending on its version.
    refusal = next(kind for kind in typer.BadParameter.__mro__ if kind.__name__ == "ClickException")
    try:
        code: int = app(prog_name="nodeproof", standalone_mode=False)
        sys.stdout.flush()
    except SystemExit as ending:  # After completion, or help to a closed pipe.
        return BAD_USAGE if ending.code else 0
    except OSError as error:  # From typer's own output: a command's errors end in `Command`.
        abandon(sys.stdout)
        raise UsageError(str(error)) from None
    except Exception as error:
        if isinstance(error, refusal):
            raise UsageError(error.format_message()) from None  # type: ignore[attr-defined]
        raise
    # Typer answers a KeyboardInterrupt with 130.
    return INCOMPLETE if code == 130 else code


def main() -> None:
    run_program(_run)
