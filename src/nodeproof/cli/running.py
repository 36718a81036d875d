"""What the commands do around a run: signals, progress, output and the exit code."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from nodeproof.cli import signals
from nodeproof.cli.output import (
    Destination,
    deliver,
    destination,
    refuse_clashes,
    writing_to_stdout,
)
from nodeproof.model.errors import UsageError
from nodeproof.model.files import to_json
from nodeproof.model.report import EXIT_CODES, Report
from nodeproof.model.trouble import Trouble
from nodeproof.render.inventory import inventory_lines
from nodeproof.render.summary import one_line, summary
from nodeproof.render.text import show
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import Stop
from nodeproof.runner.survey import inventory

Run = Callable[[Options], Report]
_FORMATS = ("text", "junit", "prometheus", "csv")


def stop_on_signals(stop: Stop) -> None:
    """The run then ends in order, with a report."""

    def end(name: str) -> None:
        stop.cause = Trouble(kind="interrupted", detail=f"interrupted by {name}")

    signals.react(end)


class Outputs:
    def __init__(
        self, json: str | None, html: str | None, quiet: bool, form: str, reads: Sequence[str]
    ) -> None:
        self._form = form.strip().lower()
        if self._form not in _FORMATS:
            raise UsageError(f"--format {form!r} is not one of {', '.join(_FORMATS)}")
        if quiet and self._form != "text":
            raise UsageError(f"--quiet and --format {self._form} both want stdout; choose one")
        self._json = destination(json, "--json")
        self._html = destination(html, "--html")
        self._export = None if self._form == "text" else Destination("-", "--format")
        refuse_clashes(
            {"--format": self._export, "--json": self._json, "--html": self._html}, reads
        )
        self.quiet = quiet
        self.progress = ExitStack()
        self._exit_code: int | None = None

    def checkpoint(self, report: Report) -> None:
        if self._json and self._json.is_plain_file:
            with suppress(UsageError):  # The final write will say what is wrong.
                self._json.write(to_json(report))

    def _save(self, report: Report) -> None:
        if self._json:
            self._json.write(to_json(report))

    def _draw(self, report: Report) -> None:
        if self._html:
            from nodeproof.render.html import node_page

            self._html.write(node_page(report).encode(errors="backslashreplace"))

    def _tell(self, report: Report) -> None:
        if self._export:
            from nodeproof.render.exports import FORMATS

            self._export.write(FORMATS[self._form](report).encode(errors="backslashreplace"))
        elif not any(one and one.is_stdout for one in (self._json, self._html)):
            with writing_to_stdout():
                if self.quiet:
                    print(one_line(report))
                else:
                    show(summary(report), sys.stdout)

    def publish(self, report: Report) -> int:
        """Only the first call prints. All give the exit code."""
        if self._exit_code is None:
            self.progress.close()
            self._exit_code = report.exit_code
            outputs = (partial(one, report) for one in (self._save, self._draw, self._tell))
            self._exit_code = deliver(outputs, report.exit_code)
        return self._exit_code


def judge_files(run: Run, options: Options, outputs: Outputs, name: str) -> int:
    """With no worker to end in order, a signal may simply end the process."""
    try:
        return outputs.publish(run(options))
    except UsageError:
        raise
    except (LookupError, ArithmeticError, ValueError) as error:
        raise UsageError(f"{name!r} holds facts that do not fit: {error!r}") from None


def run_live(run: Run, options: Options, outputs: Outputs, as_rank: bool) -> int:
    options = replace(options, checkpoint=outputs.checkpoint, publish=outputs.publish)
    stop_on_signals(options.stop)
    with outputs.progress:
        if sys.stderr.isatty() and not outputs.quiet:
            from nodeproof.render.live import live_progress

            options = replace(options, observe=outputs.progress.enter_context(live_progress()))
        report = run(options)
    is_other_rank = as_rank and all(result.check != "comm" for result in report.results)
    return report.exit_code if is_other_rank else outputs.publish(report)


def list_devices(options: Options, json: str | None) -> int:
    signals.interrupt()
    output = destination(json, "--json")
    found = inventory(options)
    if output:
        output.write(to_json(found))
    if not (output and output.is_stdout):
        with writing_to_stdout():
            show(inventory_lines(found), sys.stdout)
    return EXIT_CODES["incomplete"] if any(entry.ours for entry in found.unusable) else 0
