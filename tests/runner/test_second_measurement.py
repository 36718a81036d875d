"""A figure that is too slow is measured again."""

import copy

import pytest
from msgspec.structs import replace

import nodeproof
from nodeproof.checks.memtest.model import MemtestPlan
from nodeproof.model.limits import Limit, Limits
from nodeproof.model.messages import Job
from nodeproof.model.report import Measurement, Result, Skip
from nodeproof.reports import judge
from nodeproof.runner.limits_file import load_limits
from nodeproof.runner.remeasure import Remeasurer
from support import reports
from support.commands import measured, report_of
from support.faults.memtest import slow_first_runs
from support.paths import RECORDED


@pytest.mark.slow
@pytest.mark.parametrize(("slow_runs", "code"), [(0, 0), (1, 0), (2, 1)])
def test_a_slow_figure_is_measured_again_before_it_counts(tmp_path, plant, slow_runs, code):
    tally = tmp_path / "runs"
    slowly = plant(slow_first_runs(slow_runs, tally))
    (tmp_path / "site.toml").write_text(
        '[[limit]]\ncheck="memtest"\nmeasurement="bandwidth"\nmin=0.001'
    )
    flags = ("--device", "host", "--size", "1MiB", "--tests", 2, "--limits", tmp_path / "site.toml")
    exit_code, report = report_of("memtest", *flags, env=slowly)
    (result,) = report["results"]
    assert (exit_code, result["repeated"], len(tally.read_text())) == (
        code,
        slow_runs > 0,
        1 + (slow_runs > 0),
    )
    assert (measured(result, "bandwidth")[0]["value"] < 0.001) == bool(code)


@pytest.mark.parametrize("faulty", [0, 1], ids=["first", "second"])
def test_measuring_again_never_hides_a_fault(tmp_path, faulty):
    """The run that finds the fault is the slower one."""
    (tmp_path / "site").write_text('[[limit]]\ncheck="memtest"\nmeasurement="bandwidth"\nmin=99')
    report = replace(reports.healthy(1), limits=load_limits(tmp_path / "site"))
    runs = [reports.memtest_result(report.devices[0]) for _ in range(2)]
    reports.add_mismatches(runs[faulty], 1)
    for slow in runs[: faulty + 1]:
        slow.measurements = [Measurement.timed("bandwidth", "GB/s", [9.0], {"test": 2})]

    def judged(results):
        return judge(replace(report, results=results)).results

    stage = [Job(check="memtest", devices=tuple(report.devices), plan=runs[0].plan, seed=1)]
    (result,) = judged(Remeasurer(judged, lambda _: runs[1:], None, []).confirmed(stage, runs[:1]))
    assert result.repeated and "memory.mismatch" in {one.code for one in result.findings}


def test_a_level_measures_again_briefly_and_keeps_the_record_of_the_whole_run():
    limit = Limit(check="memtest", measurement="bandwidth", min=99)
    report = replace(reports.healthy(1), limits=Limits(limit=[limit]))
    slow, fast = (reports.memtest_result(report.devices[0]) for _ in range(2))
    slow.plan = replace(slow.plan, budget_s=28)
    slow.measurements = [Measurement.timed("bandwidth", "GB/s", [9.0], {"test": 2})]

    def judged(results):
        return judge(replace(report, results=results)).results

    def run(stage):
        assert stage[0].plan.budget_s <= 3
        return [replace(fast, plan=stage[0].plan)]

    stage = [Job(check="memtest", devices=tuple(report.devices), plan=slow.plan, seed=1)]
    (result,) = judged(Remeasurer(judged, run, "standard", report.devices).confirmed(stage, [slow]))
    assert (result.status, result.repeated, result.plan) == ("pass", True, slow.plan)


def burn_result(tflops):
    """The recorded burn of 18 s, at this rate."""
    report = nodeproof.load(RECORDED)
    result = reports.result_of(report, "burn")
    rates = [
        replace(one, value=tflops) if one.name == "flops" else one for one in result.measurements
    ]
    return report, replace(result, measurements=rates, plan=replace(result.plan, duration_s=18.0))


def repeated_in_check(report, first, run):
    """The standard level's last word on a stage that has this job and a skip."""

    def judged(results):
        return judge(replace(report, results=results)).results[: len(results)]

    skip = Result(
        check=first.check, device="host", evidence=Skip(check="x", reason="none"), finished=True
    )
    job = Job(check=first.check, devices=tuple(report.devices[:1]), plan=first.plan, seed=1)
    remeasurer = Remeasurer(judged, run, "standard", report.devices)
    result, skipped = remeasurer.confirmed([job, skip.evidence], [first, skip])
    assert skipped.status == "skipped"
    return result


@pytest.mark.parametrize(
    ("severity", "brief_rate", "runs", "status"),
    [("fail", None, 2, "pass"), ("warn", None, 1, "warn"), ("fail", 9.0, 1, "fail")],
    ids=["not reached", "not reached, and only a warning", "slow again"],
)
def test_no_node_fails_on_a_figure_that_the_brief_run_did_not_reach(
    severity, brief_rate, runs, status
):
    limit = Limit(check="memtest", measurement="bandwidth", min=99, severity=severity)
    report = replace(reports.healthy(1), limits=Limits(limit=[limit]))
    plans = []

    def result(plan, rate):
        rates = {1: 3000.0} | ({2: rate} if rate else {})
        timed = [Measurement.timed("bandwidth", "GB/s", [rates[n]], {"test": n}) for n in rates]
        return replace(reports.memtest_result(report.devices[0]), plan=plan, measurements=timed)

    def run(stage):
        plans.append(stage[0].plan)
        return [result(plans[-1], brief_rate if plans[-1].budget_s < 28 else 3000.0)]

    first = result(MemtestPlan(tests=(1, 2), budget_s=28), 9.0)
    assert (repeated_in_check(report, first, run).status, len(plans)) == (status, runs)


def test_a_short_burst_never_clears_a_card_that_is_slow_when_hot():
    report, slow = burn_result(100.0)
    report.limits = Limits(limit=[Limit(check="burn", measurement="flops", min=500)])
    durations = []

    def run(stage):
        durations.append(stage[0].plan.duration_s)
        return [slow]

    assert (repeated_in_check(report, slow, run).status, durations) == ("fail", [18])


def test_wrong_data_in_the_second_run_is_told_beside_a_brake_in_the_first():
    report, first = burn_result(100.0)
    report.limits = Limits(limit=[Limit(check="memtest", measurement="bandwidth", min=9999)])
    second = replace(reports.result_of(report, "memtest"))
    telemetry = replace(first.telemetry, longest_throttles={"power brake": 9})
    first = replace(copy.deepcopy(second), telemetry=telemetry)
    reports.add_mismatches(second, 1)

    def judged(results):
        return judge(replace(report, results=results)).results[:1]

    stage = [Job(check="memtest", devices=tuple(report.devices[:1]), plan=first.plan, seed=1)]
    (result,) = Remeasurer(judged, lambda _: [second], None, []).confirmed(stage, [first])
    assert {"memory.mismatch", "throttle.hardware"} <= {one.code for one in result.findings}
