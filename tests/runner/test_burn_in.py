"""The burn-in's cycles, and the report that it keeps as it goes."""

import json

import pytest

import nodeproof
from nodeproof.runner.burn_in import cycles_in
from support.commands import codes, report_of, run, start, wait_for
from support.faults.burn import corrupt_products
from support.faults.node import free_memory
from support.faults.runner import checkpoint_every, short_cycles, sigterm_after_stage


@pytest.mark.slow
def test_a_burn_in_cycles_and_a_killed_one_leaves_its_evidence(tmp_path, plant):
    quickly = short_cycles(6), checkpoint_every(0.2), free_memory(400 << 20)
    faulty = plant(corrupt_products("one bit", product=3), *quickly)
    flags = (
        "--level",
        "burn-in",
        "--duration",
        60,
        "--only",
        "memtest,links,burn",
        "--device",
        "host",
    )
    file = tmp_path / "report.json"
    process = start("check", *flags, "--json", file, env=faulty)

    def stored():
        return json.loads(file.read_text()) if file.exists() else {"results": []}

    assert wait_for(lambda: stored().get("verdict")) == "incomplete"
    wait_for(lambda: any(result["cycle"] == 2 for result in stored()["results"]))
    process.kill()
    process.communicate()
    report = nodeproof.load(file)
    done = [(one.check, one.cycle, one.status) for one in report.results if one.cycle]
    assert report.verdict == "fail" and report.results[-1].status == "incomplete"
    assert done[:3] == [("memtest", 1, "pass"), ("burn", 1, "fail"), ("links", 2, "pass")]


@pytest.mark.slow
def test_a_signal_between_two_cycles_leaves_the_burn_in_incomplete(plant):
    flags = ("--level", "burn-in", "--duration", 9, "--only", "burn", "--device", "host")
    code, report = report_of("check", *flags, env=plant(short_cycles(1), sigterm_after_stage()))
    assert (code, report["results"][0]["status"], codes(report)) == (3, "pass", {"run.interrupted"})


def test_a_burn_in_keeps_a_report_even_unasked(tmp_path):
    flags = ("--level", "burn-in", "--duration", 1, "--only", "burn", "--device", "host")
    done = run("check", *flags, cwd=tmp_path)
    (file,) = tmp_path.glob("nodeproof-burn-in-*.json")
    assert (done.returncode, nodeproof.load(file).verdict) == (
        0,
        "pass",
    ) and "1 cycle" in done.stdout
    assert [cycles_in(seconds) for seconds in (60, 600, 3600, 10**7)] == [1, 2, 3, 24]
