"""Findings and the verdict, as a pure function of the facts in a report."""

from collections.abc import Collection

from msgspec.structs import replace

from nodeproof.judge import burn, comm, compute, ecc, links, memory, reduce, runs, selftest
from nodeproof.model.report import WORST_FIRST, Finding, Report, Result, Status, Verdict

_RULES = (
    *memory.RULES,
    *selftest.RULES,
    *links.RULES,
    *comm.RULES,
    *compute.RULES,
    *reduce.RULES,
    *burn.RULES,
    *ecc.RULES,
    *runs.RULES,
)


def _worst(grades: Collection[str]) -> Verdict:
    ranked: tuple[Verdict, ...] = ("fail", "incomplete", "warn")
    return next((grade for grade in ranked if grade in grades), "pass")


def _judge_result(result: Result, report: Report) -> Result:
    findings: list[Finding] = [finding for rule in _RULES for finding in rule(result, report)]
    findings.sort(key=lambda finding: WORST_FIRST.index(finding.severity))
    status: Status = _worst({finding.severity for finding in findings})
    if status == "warn" and report.strict:
        status = "fail"
    if status == "pass" and not result.measurements:
        status = "skipped"
    return replace(result, findings=findings, status=status)


def judge(report: Report) -> Report:
    results = [_judge_result(result, report) for result in report.results]
    statuses = {result.status for result in results} - {"skipped"}
    # A run that tested nothing has shown nothing.
    return replace(report, results=results, verdict=_worst(statuses or {"incomplete"}))
