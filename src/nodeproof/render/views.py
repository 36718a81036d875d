"""What the terminal and the page need from a check."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol

from nodeproof.model.report import Evidence, Finding, Plan, Report, Result
from nodeproof.render.html.page import Block
from nodeproof.render.text import Line


@dataclass(frozen=True, kw_only=True)
class Views(Generic[Plan, Evidence]):
    # In the terminal: in full if it ran alone, and else a few phrases in the overview.
    table: Callable[[Sequence[Result[Plan, Evidence]], Report], Iterable[Line]]
    digest: Callable[[Sequence[Result[Plan, Evidence]], Report], Iterable[str]]
    # Its section of the page.
    title: str
    blocks: Callable[[Sequence[Result[Plan, Evidence]], Report], Iterable[Block]]
    # More evidence, to go under a finding.
    details: Callable[[Result[Plan, Evidence], Finding], Iterable[Line]] = lambda *_: ()
    # How many hosts a result is about.
    hosts: Callable[[Result[Plan, Evidence]], int] = lambda _: 1
    # One line of the overview then stands for all its results.
    is_about_the_node: bool = False


class Shown(Protocol):
    """The views' side of a `Check`."""

    @property
    def views(self) -> Views: ...

    def can_read(self, result: Result) -> bool: ...


Viewed = Mapping[str, Shown]


def readable(check: Shown, results: Iterable[Result]) -> list[Result]:
    return list(filter(check.can_read, results))
