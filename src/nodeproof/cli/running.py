"""What the commands do around a run: signals, progress, output and the exit code."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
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
from nodeproof.system import launchers


def stop_on_signals(stop: Stop) -> None:
    """The run then ends in order, with a report."""

    def handle(number: int, frame: object) -> None:
        detail = f"interrupted by {signal.Signals(number).name}"
        stop.cause = Trouble(kind="interrupted", detail=detail)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, handle)


class _Outputs:
    def __init__(self, json: str | None, quiet: bool) -> None:
        self._destination = None if json is None else Destination(json, "--json")
        self._quiet = quiet
        self.progress = ExitStack()
        self._exit_code: int | None = None

    def checkpoint(self, report: Report) -> None:
        if self._destination and self._destination.is_plain_file:
            with suppress(UsageError):  # The final write will say what is wrong.
                self._destination.write(to_json(report))

    def _save(self, report: Report) -> None:
        if self._destination:
            self._destination.write(to_json(report))

    def _tell(self, report: Report) -> None:
        if self._destination and self._destination.is_stdout:
            return
        with writing_to_stdout():
            if self._quiet:
                print(one_line(report))
            else:
                show(summary(report), sys.stdout)

    def publish(self, report: Report) -> int:
        """Only the first call prints. All give the exit code."""
        if self._exit_code is None:
            self.progress.close()
            self._exit_code = report.exit_code
            # If one output fails the other still has the result, and a fault is never hidden.
            for output in (self._save, self._tell):
                try:
                    output(report)
                except UsageError as error:
                    print(f"nodeproof: {printable(str(error))}", file=sys.stderr)
                    self._exit_code = report.exit_code if report.verdict == "fail" else 2
        return self._exit_code


def run_and_report(
    run: Callable[[Options], Report],
    options: Options,
    json: str | None,
    quiet: bool,
    *,
    as_rank: bool = False,
    reads: Sequence[str | None] = (),
) -> int:
    """Of a launcher's ranks only the first has output. `reads` names the files to be judged."""
    files = [os.path.realpath(name) for name in reads if name is not None]
    if json is not None and os.path.realpath(json) in files and json != "-":
        raise UsageError(f"--json {json!r} would overwrite the file that is being read")
    if files:
        # With no worker to end in order, a signal may simply end the process.
        return _Outputs(json, quiet).publish(run(options))
    silent = as_rank and launchers.rank() > 0
    outputs = _Outputs(None if silent else json, quiet)
    options = replace(options, checkpoint=outputs.checkpoint, publish=outputs.publish)
    stop_on_signals(options.stop)
    with outputs.progress:
        if sys.stderr.isatty() and not quiet and not silent:
            from nodeproof.render.live import live_progress

            options = replace(options, observe=outputs.progress.enter_context(live_progress()))
        report = run(options)
    is_other_rank = as_rank and all(result.check != "comm" for result in report.results)
    return report.exit_code if is_other_rank else outputs.publish(report)


def list_devices(options: Options, json: str | None) -> int:
    destination = None if json is None else Destination(json, "--json")
    found = inventory(options)
    if destination:
        destination.write(to_json(found))
    if not (destination and destination.is_stdout):
        with writing_to_stdout():
            show(inventory_lines(found), sys.stdout)
    return EXIT_CODES["incomplete"] if any(entry.ours for entry in found.unusable) else 0
