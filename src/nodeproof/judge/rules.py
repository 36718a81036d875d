"""What the judge needs from a check."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol

from nodeproof.model.report import Evidence, Finding, Plan, Report, Result

Rule = Callable[[Result[Plan, Evidence], Report], Iterable[Finding]]
# By what was measured, in words, and its unit.
SiblingRates = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Rules(Generic[Plan, Evidence]):
    # It is asked once for each report, so what concerns all its results is worked out once.
    for_report: Callable[[Report], Rule[Plan, Evidence]]
    # Those in which a GPU should keep up with its siblings.
    rates: Callable[[Result[Plan, Evidence]], SiblingRates]
    # If set, a result with no measurement has tested nothing.
    measures: bool = True


def each_result(*rules: Rule[Plan, Evidence]) -> Callable[[Report], Rule[Plan, Evidence]]:
    return lambda _: lambda result, report: [one for rule in rules for one in rule(result, report)]


class Judged(Protocol):
    """The judge's side of a `Check`."""

    @property
    def rules(self) -> Rules: ...

    def can_read(self, result: Result) -> bool: ...
