"""The judge and the views, given the registry of checks. They cannot import it themselves."""

import os
from collections.abc import Iterator

import msgspec

from nodeproof import judge as judging
from nodeproof.checks.registry import CHECKS
from nodeproof.model import facts
from nodeproof.model.errors import UsageError
from nodeproof.model.files import load_report
from nodeproof.model.report import Report, Result
from nodeproof.model.streams import DEFAULT_TIMEOUT_S
from nodeproof.model.version import is_newer
from nodeproof.render import summary as terminal
from nodeproof.render.html import node
from nodeproof.render.text import Line


def _validate(result: Result) -> None:
    facts.convert("plan", result.plan)
    facts.convert("evidence", result.evidence)
    check = CHECKS.get(result.check)
    if check and check.can_read(result) and not check.rules.fits(result):
        raise msgspec.ValidationError(f"the facts of {result.check} do not fit together")


def load(path: str | os.PathLike[str], timeout_s: float = DEFAULT_TIMEOUT_S) -> Report:
    """A newer release may write facts that we cannot read. Their results keep their verdicts."""
    report = load_report(path, timeout_s)
    try:
        for result in () if is_newer(report.version) else report.results:
            _validate(result)
    except msgspec.ValidationError as error:
        raise UsageError(f"{os.fspath(path)!r} is not a whole nodeproof report: {error}") from None
    return report


def judge(report: Report) -> Report:
    return judging.judge(report, CHECKS)


def summary(report: Report) -> Iterator[Line]:
    return terminal.summary(report, CHECKS)


def node_page(report: Report) -> str:
    return node.node_page(report, CHECKS)
