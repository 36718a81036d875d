"""Rules on the burn."""

from collections.abc import Iterator

from nodeproof.checks.burn.model import BurnResult, Phase, fits
from nodeproof.judge.rules import Rules, SiblingRates, each_result, failure, note, untested
from nodeproof.judge.speed import by_params
from nodeproof.model.quantities import format_duration, plural
from nodeproof.model.report import Finding, Report

MISMATCH = failure(
    "burn.mismatch",
    "Under load, a matrix product came out wrong.",
    "Drain the node. Undo any overclock, and check the cooling; replace the part if it recurs.",
)
UNTESTED = untested("burn.untested", "No product was compared.", "Run again.")
LIGHTER = note("burn.lighter", "cuBLAS, or a precision that was asked for, is not there.")


def _phase(phase: Phase) -> Iterator[Finding]:
    if phase.proved is False:
        yield MISMATCH(f"The first {phase.precision} product is not the exact one that it must be.")
    elif phase.mismatches:
        where = "".join(
            f" First: product {first.product:,}, row {first.row}, column {first.column},"
            f" after {format_duration(first.at_s)}."
            for first in phase.spots[:1]
        )
        wrong = plural(phase.mismatches, "wrong element")
        yield MISMATCH(f"{wrong} in {phase.products:,} {phase.precision} products.{where}")


def burn(result: BurnResult, report: Report) -> Iterator[Finding]:
    evidence = result.evidence
    for phase in evidence.heats:
        yield from _phase(phase)
    if result.finished and not (evidence.heats and all(phase.products for phase in evidence.heats)):
        yield UNTESTED("No product was compared.")
    if evidence.no_library:
        yield LIGHTER(f"Our own kernel ran, which draws less power: {evidence.no_library}")
    if evidence.unavailable:
        yield LIGHTER(f"It has no kernel for {', '.join(evidence.unavailable)}.")


def _rates(result: BurnResult) -> SiblingRates:
    return by_params(result, *dict.fromkeys(phase.engine for phase in result.evidence.heats))


RULES = Rules(each_result(burn), _rates, fits=fits)
