"""Rules on sums: against the golden one, and against their own repeats."""

from collections.abc import Iterator

from nodeproof.judge.kinds import Kind
from nodeproof.judge.wording import what_arrived
from nodeproof.model.quantities import plural
from nodeproof.model.reduce import ReduceEvidence
from nodeproof.model.report import Finding, Report, Result

WRONG = Kind(
    "reduce.wrong",
    "fail",
    "A sum missed the golden one by more than rounding can.",
    "Drain the node, and run again with this --seed. "
    "If every device misses, suspect the CPU, which made the golden sum.",
)
UNSTEADY = Kind(
    "reduce.unsteady",
    "fail",
    "Repeats of one float sum gave different bits.",
    "Drain the node, and run: nodeproof memtest",
)
UNSUPPORTED = Kind("reduce.skipped", "info", "The device cannot add in double precision.")


def _state_of_array(evidence: ReduceEvidence) -> str:
    if evidence.damage:
        return f" The array is damaged: {what_arrived(evidence.damage)}."
    return " The array is intact, so a read or an addition went wrong." * evidence.inspected


def sums(result: Result, report: Report) -> Iterator[Finding]:
    evidence = result.evidence
    if not isinstance(evidence, ReduceEvidence):
        return
    if evidence.unsupported:
        yield UNSUPPORTED(f"No sum: {evidence.unsupported}.")
    for series in evidence.series:
        runs = plural(series.runs, "run")
        if wrong := evidence.wrong(series):
            within = f" within {evidence.bound:.2g}" if evidence.bound else ""
            yield WRONG(
                f"The {series.kernel} sum was wrong in {sum(answer.runs for answer in wrong):,} of "
                f"{runs}: {wrong[0].value}, not {evidence.golden}{within}."
                + _state_of_array(evidence),
                UNSTEADY.action if evidence.damage else "",
            )
        elif len(series.answers) > 1:
            usual, other, *_ = series.answers
            yield UNSTEADY(
                f"The {series.kernel} sum gave {len(series.answers):,} answers in {runs}, "
                f"such as {usual.value} and {other.value}."
            )


RULES = (sums,)
