"""What a check gives the judge: its kinds of finding, and the rules that find them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, Protocol

from nodeproof.model.limits import Severity
from nodeproof.model.report import Evidence, Finding, Plan, Report, Result

# Every kind that any module has defined, by code.
KINDS: dict[str, list["Kind"]] = {}


@dataclass(frozen=True)
class Kind:
    severity: Severity
    code: str
    # For the manual.
    meaning: str
    action: str = ""
    # Another run on the device can cause the first two. A loss explains an unfinished check.
    cause: Literal["slowness", "memory shortage", "lost worker"] | None = None

    def __post_init__(self) -> None:
        KINDS.setdefault(self.code, []).append(self)

    def __call__(self, message: str, action: str = "", hosts: Iterable[str] = ()) -> Finding:
        return Finding(
            code=self.code,
            severity=self.severity,
            message=message,
            action=action or self.action,
            hosts=list(dict.fromkeys(hosts)),
        )


failure = partial(Kind, "fail")
untested = partial(Kind, "incomplete")
warning = partial(Kind, "warn")
note = partial(Kind, "info")


def cause_of(finding: Finding) -> str | None:
    return next((kind.cause for kind in KINDS.get(finding.code, ())), None)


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
    # What the rules and views rely on in a stored result, beyond its types.
    fits: Callable[[Result[Plan, Evidence]], bool] = lambda _: True


def each_result(*rules: Rule[Plan, Evidence]) -> Callable[[Report], Rule[Plan, Evidence]]:
    return lambda _: lambda result, report: [one for rule in rules for one in rule(result, report)]


class Judged(Protocol):
    """The judge's side of a `Check`."""

    @property
    def rules(self) -> Rules: ...

    def can_read(self, result: Result) -> bool: ...
