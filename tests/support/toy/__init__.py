"""A whole check in one folder: it writes a file in the temporary folder, and reads it back."""

import tempfile
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeproof.checks.contract import Check, Comparison, Work
from nodeproof.judge.rules import Rules, each_result, failure
from nodeproof.judge.speed import by_params
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job, Stage
from nodeproof.model.report import Finding, Report, Result, Skip
from nodeproof.render.html.page import Block, figure_table
from nodeproof.render.overview import figure_ranges
from nodeproof.render.text import Line
from nodeproof.render.views import Views

GARBLED = failure("toy.garbled", "A file did not hold what was written.", "Replace the drive.")


class ToyPlan(Struct, frozen=True, tag="toy", tag_field="kind"):
    size_bytes: int = 4096


class ToyEvidence(Struct, tag="toy", tag_field="kind"):
    wrong_files: int = 0


ToyResult = Result[ToyPlan, ToyEvidence]


def at_level(level: Level, devices: Sequence[DeviceInfo], seed: int) -> Stage:
    folders = (tempfile.gettempdir(),)
    job = Job(check="toy", devices=(), plan=ToyPlan(), seed=seed, subjects=folders, subject="mount")
    return [Skip(check="toy", reason="other mounts are left out"), job]


def garbled(result: ToyResult, report: Report) -> Iterator[Finding]:
    if result.evidence.wrong_files:
        yield GARBLED(f"{result.evidence.wrong_files} files came back wrong.")


def table(results: Sequence[ToyResult], report: Report) -> Iterator[Line]:
    yield from (Line(f"Toy files on {result.device}: {result.status}") for result in results)


def blocks(results: Sequence[ToyResult], report: Report) -> Iterator[Block]:
    yield figure_table("", results)


CHECK = Check(
    name="toy",
    plans=(ToyPlan,),
    evidence=ToyEvidence,
    at_level=at_level,
    in_burn_in="once",
    work=Work(f"{__name__}.job"),
    rules=Rules(each_result(garbled), by_params),
    views=Views(table=table, digest=figure_ranges, title="Toy files", blocks=blocks),
    comparison=Comparison(),
)
