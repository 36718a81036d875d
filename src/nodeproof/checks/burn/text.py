"""The burn's part of the summary."""

import statistics
from collections.abc import Iterator, Sequence

from nodeproof.checks.burn.model import BurnResult, Phase
from nodeproof.model.quantities import format_range, format_rate
from nodeproof.model.report import Report, values_of
from nodeproof.model.telemetry import Telemetry
from nodeproof.render.text import Line, status_table

_HEADINGS = ("Burn", "status", "kernel", "TFLOP/s", "at first", "max C", "W", "MHz", "wrong")


def _sensors(telemetry: Telemetry | None) -> tuple[str, str, str]:
    """The highest temperature, and the usual power and clock once the load was on."""
    telemetry = telemetry or Telemetry()

    def usual(column: Sequence[float | None]) -> str:
        later = list(filter(None, column[len(column) // 2 :]))
        return f"{statistics.median(later):.0f}" if later else "-"

    hottest = telemetry.hottest_c
    limit = f"/{telemetry.power_limit_w:.0f}" if telemetry.power_limit_w else ""
    power = usual(telemetry.power_w) + limit
    return f"{hottest:.0f}" if hottest else "-", power, usual(telemetry.clock_mhz)


def _row(result: BurnResult, phase: Phase) -> tuple[str, ...]:
    def rate(name: str) -> str:
        values = values_of([result], name, precision=phase.precision)
        return format_rate(values[-1]) if values else "-"

    kernel, wrong = f"{phase.engine} {phase.precision}", f"{phase.mismatches:,}"
    figures = (rate("flops"), rate("first_flops"), *_sensors(result.telemetry), wrong)
    return (result.device, result.status, kernel, *figures)


def coverage(results: Sequence[BurnResult], report: Report) -> Iterator[Line]:
    rows = [_row(result, phase) for result in results for phase in result.evidence.heats]
    return status_table(_HEADINGS, rows, right=range(3, len(_HEADINGS)))


def digest(results: Sequence[BurnResult], report: Report) -> Iterator[str]:
    precisions = dict.fromkeys(
        str(one.params["precision"]) for r in results for one in r.measurements
    )
    yield " ".join([*precisions, format_range(values_of(results, "flops"), "TFLOP/s")]).strip()
    sensors = [result.telemetry for result in results if result.telemetry]
    temperatures = [value for one in sensors for value in one.temperature_c]
    powers = [value for one in sensors for value in one.power_w]
    for unit, values in (("C", temperatures), ("W", powers)):
        if highest := max(filter(None, values), default=0):
            yield f"up to {highest:.0f} {unit}"
