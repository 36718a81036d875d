"""What the commands do around a run: signals, progress, output and the exit code."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from nodeproof.cli import signals
from nodeproof.cli.output import Destinations, deliver, destination, writing_to_stdout
from nodeproof.model.errors import UsageError
from nodeproof.model.files import to_json
from nodeproof.model.report import EXIT_CODES, Report
from nodeproof.model.trouble import Trouble
from nodeproof.render.inventory import inventory_lines
from nodeproof.render.summary import one_line
from nodeproof.render.text import show
from nodeproof.reports import summary
from nodeproof.runner.options import Options
from nodeproof.runner.process import Stop
from nodeproof.runner.survey import inventory

Run = Callable[[Options], Report]


def stop_on_signals(stop: Stop) -> None:
    """The run then ends in order, with a report."""

    def end(name: str) -> None:
        stop.cause = Trouble(kind="interrupted", detail=f"interrupted by {name}")

    signals.react(end)


def _page(report: Report) -> bytes:
    from nodeproof.reports import node_page

    return node_page(report).encode(errors="backslashreplace")


def _export(report: Report, form: str) -> bytes:
    from nodeproof.render.exports import FORMATS

    return FORMATS[form](report).encode(errors="backslashreplace")


def _tell(report: Report, quiet: bool) -> None:
    with writing_to_stdout():
        if quiet:
            print(one_line(report))
        else:
            show(summary(report), sys.stdout)


class _Publisher:
    def __init__(self, places: Destinations) -> None:
        self._places = places
        self.progress = ExitStack()
        self._exit_code: int | None = None

    def checkpoint(self, report: Report) -> None:
        if self._places.json and self._places.json.plain_file:
            with suppress(UsageError):  # The final write will say what is wrong.
                self._places.json.write(to_json(report))

    def publish(self, report: Report) -> int:
        """Only the first call prints. All give the exit code."""
        if self._exit_code is None:
            self.progress.close()
            self._exit_code, places = report.exit_code, self._places
            outputs = (
                (places.json, partial(to_json, report)),
                (places.html, partial(_page, report)),
                (places.export, partial(_export, report, places.form)),
            )
            tell = partial(_tell, report, places.quiet)
            self._exit_code = deliver(outputs, tell, report.exit_code)
        return self._exit_code


def judge_files(run: Run, options: Options, places: Destinations) -> int:
    return _Publisher(places).publish(run(options))


def run_live(run: Run, options: Options, places: Destinations, as_rank: bool) -> int:
    outputs = _Publisher(places)
    options = replace(options, checkpoint=outputs.checkpoint, publish=outputs.publish)
    stop_on_signals(options.stop)
    with outputs.progress:
        if sys.stderr.isatty() and not places.quiet:
            from nodeproof.render.live import live_progress

            options = replace(options, observe=outputs.progress.enter_context(live_progress()))
        report = run(options)
    is_other_rank = as_rank and not any(result.plan for result in report.results)
    return report.exit_code if is_other_rank else outputs.publish(report)


def list_devices(options: Options, json: str | None) -> int:
    signals.interrupt()
    output = destination(json, "--json", options.timeout_s)
    found = inventory(options)

    def tell() -> None:
        with writing_to_stdout():
            show(inventory_lines(found), sys.stdout)

    exit_code = EXIT_CODES["incomplete"] if any(entry.ours for entry in found.unusable) else 0
    return deliver([(output, partial(to_json, found))], tell, exit_code)
