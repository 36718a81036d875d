"""What the commands do around a run: signals, progress, output and the exit code."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from nodeproof.cli.output import Destination, writing_to_stdout
from nodeproof.model.errors import UsageError
from nodeproof.model.files import to_json
from nodeproof.model.report import EXIT_CODES, Report
from nodeproof.model.trouble import Trouble
from nodeproof.render.inventory import inventory_lines
from nodeproof.render.summary import one_line, summary
from nodeproof.render.text import printable, show
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import Stop
from nodeproof.runner.survey import inventory


def stop_on_signals(stop: Stop) -> None:
    """The run then ends in order, with a report."""

    def handle(number: int, frame: object) -> None:
        detail = f"interrupted by {signal.Signals(number).name}"
        stop.cause = Trouble(kind="interrupted", detail=detail)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, handle)


def run_and_report(
    run: Callable[[Options], Report], options: Options, json: str | None, quiet: bool
) -> int:
    destination = None if json is None else Destination(json, "--json")
    stop_on_signals(options.stop)
    with ExitStack() as stack:
        if sys.stderr.isatty() and not quiet:
            from nodeproof.render.live import live_progress

            options = replace(options, observe=stack.enter_context(live_progress()))
        report = run(options)

    def save() -> None:
        if destination:
            destination.write(to_json(report))

    def tell() -> None:
        with writing_to_stdout():
            if quiet:
                print(one_line(report))
            else:
                show(summary(report), sys.stdout)

    exit_code = report.exit_code
    # If one output fails the other still has the result, and a fault is never hidden.
    for output in [save] if destination and destination.is_stdout else [save, tell]:
        try:
            output()
        except UsageError as error:
            print(f"nodeproof: {printable(str(error))}", file=sys.stderr)
            exit_code = report.exit_code if report.verdict == "fail" else 2
    return exit_code


def list_devices(options: Options, json: str | None) -> int:
    destination = None if json is None else Destination(json, "--json")
    found = inventory(options)
    if destination:
        destination.write(to_json(found))
    if not (destination and destination.is_stdout):
        with writing_to_stdout():
            show(inventory_lines(found), sys.stdout)
    return EXIT_CODES["incomplete"] if any(entry.ours for entry in found.unusable) else 0
