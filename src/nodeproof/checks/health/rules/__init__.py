"""Deals the findings on a node's health out to its results."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeproof.checks.health.model import HealthEvidence, HealthResult
from nodeproof.checks.health.rules import gpu_state, host_state, kernel_log
from nodeproof.judge.rules import Rule, Rules, note
from nodeproof.judge.speed import by_params
from nodeproof.model.report import Finding, Report, results_with

NOT_READ = note("health.not_read", "Some signals could not be read, so nothing is known of them.")

Addressed = list[tuple[str | None, Finding]]


def findings_on(report: Report) -> Addressed:
    health = report.health
    found: Addressed = []
    if health.gpus:
        found += gpu_state.findings(health.gpus[0], health.gpus[-1] if health.gpus[1:] else None)
    if health.host:
        found += host_state.findings(health.host[0], health.host[-1])
    latest = health.gpus[-1].gpus if health.gpus else []
    answering = {gpu.address for gpu in latest}
    answering |= {address for state in health.host[-1:] for address in state.amd_ras}
    failing = {address for address, finding in found if finding.severity == "fail"}
    if health.log:
        found += kernel_log.findings(health.log, answering - failing)
    unread: list[tuple[str | None, list[str]]] = [(None, one.not_read) for one in health.host[-1:]]
    unread += [(gpu.address, gpu.not_read) for gpu in latest]
    has_nvidia = any(device.backend == "cuda" for device in report.devices)
    if has_nvidia and not any(snapshot.gpus for snapshot in health.gpus):
        why = next((one.unavailable for one in health.gpus if one.unavailable), "NVML gave none")
        unread.append((None, [f"the state of NVIDIA's GPUs ({why})"]))
    found += [(at, NOT_READ(f"Not read: {', '.join(names)}.")) for at, names in unread if names]
    return found


def _for_report(report: Report) -> Rule[None, HealthEvidence]:
    found = findings_on(report)
    shown = {one.evidence.address for one in results_with(HealthEvidence, report.results)}

    def share_of(result: HealthResult, report: Report) -> Iterator[Finding]:
        for address, finding in found:
            if address == result.evidence.address:
                yield finding
            elif result.evidence.address is None and address not in shown:
                if address not in report.health.excused:
                    yield replace(finding, message=f"{address or 'A GPU'}: {finding.message}")
                elif finding.severity != "info":
                    message = f"{address}, which this run is not about: {finding.message}"
                    yield replace(finding, severity="info", message=message)

    return share_of


RULES = Rules(_for_report, by_params, measures=False)
