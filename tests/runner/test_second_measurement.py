"""A figure that is too slow is measured again."""

import pytest
from msgspec.structs import replace

from nodeproof.model.limits import Limit, Limits
from nodeproof.model.messages import Job
from nodeproof.model.report import Measurement
from nodeproof.reports import judge
from nodeproof.runner.limits_file import load_limits
from nodeproof.runner.remeasure import Remeasurer
from support import reports
from support.commands import measured, report_of
from support.faults.memtest import slow_first_runs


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
