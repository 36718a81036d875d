"""A check is one folder and one line. The toy check is added to a copy of the package."""

import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import nodeproof
from nodeproof.checks.contract import Check, Work
from nodeproof.checks.registry import CHECKS
from support.commands import run
from support.paths import TESTS

ONLY_TOY = ("check", "--device", "host", "--level", "quick", "--only", "toy")


@pytest.fixture(scope="module")
def with_toy(tmp_path_factory, own_environment):
    package = tmp_path_factory.mktemp("toy") / "nodeproof"
    shutil.copytree(Path(nodeproof.__file__).parent, package)
    shutil.copytree(TESTS / "support" / "toy", package / "checks" / "toy")
    registry = package / "checks" / "registry.py"
    registry.write_text(registry.read_text().replace('    "burn",\n', '    "burn",\n    "toy",\n'))
    return {"PYTHONPATH": os.pathsep.join([str(package.parent), os.environ["PYTHONPATH"]])}


@pytest.fixture(scope="module")
def garbled(with_toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    outputs = ("--json", folder / "r.json", "--html", folder / "r.html")
    done = run(*ONLY_TOY, *outputs, env=with_toy | {"TOY_GARBLES": "1", "TMPDIR": str(folder)})
    return done, folder


def test_it_is_run_judged_and_shown(garbled):
    done, folder = garbled
    assert done.returncode == 1
    assert f"Toy files on {folder}: fail" in done.stdout and "FAIL toy.garbled" in done.stdout
    result, skipped = json.loads((folder / "r.json").read_text())["results"]
    assert (result["subject"], result["evidence"]["wrong_files"]) == ("mount", 3)
    assert result["measurements"][0]["better"] == "less"
    # The skip in its stage dropped no job.
    assert (result["status"], skipped["status"]) == ("fail", "skipped")
    assert "<h2>Toy files</h2>" in (folder / "r.html").read_text()


def test_it_has_a_line_in_the_overview_and_passes_when_sound(with_toy):
    done = run(*ONLY_TOY, "--only", "health", env=with_toy)
    assert done.returncode == 0
    assert any(line.startswith("toy ") and " ms" in line for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("junit", 'type="toy.garbled"'),
        ("prometheus", "nodeproof_toy_latency_seconds"),
        ("csv", ",toy,"),
    ],
)
@pytest.mark.slow
def test_it_is_in_each_export(with_toy, garbled, form, words):
    assert words in run("report", garbled[1] / "r.json", "--format", form, env=with_toy).stdout


def test_it_is_in_the_findings_table_and_limits_know_it(with_toy, garbled, tmp_path):
    page = "from project.test_docs import findings_page; print(findings_page())"
    assert "`toy.garbled`" in run("-c", page, command=[sys.executable], env=with_toy).stdout
    limits = tmp_path / "limits.toml"
    limits.write_text(
        'severity.toy.garbled = "info"\n'
        'limit = [{check = "toy", measurement = "latency", max = 1e-9}]'
    )
    done = run("report", garbled[1] / "r.json", "--limits", limits, "--quiet", env=with_toy)
    assert done.stdout.startswith("fail limit.violated")


def test_the_fleet_compares_it(with_toy, garbled, tmp_path):
    report = json.loads((garbled[1] / "r.json").read_text())
    report["verdict"] = "pass"
    report["results"][0] |= {"status": "pass", "findings": []}
    for number in range(6):
        report["host"]["name"] = f"node{number}"
        report["results"][0]["measurements"][0]["value"] = 1000 if number == 4 else 1
        (tmp_path / f"{number}.json").write_text(json.dumps(report))
    assert run("fleet", tmp_path, "--quiet", env=with_toy).stdout == "warn node4\n"


def test_a_release_without_it_keeps_its_verdict_and_its_facts(garbled, tmp_path):
    stored = garbled[1] / "r.json"
    done = run("report", stored, "--json", tmp_path / "again.json", "--html", tmp_path / "r.html")
    assert done.returncode == 1 and "FAIL toy.garbled" in done.stdout
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(stored.read_text())
    (tmp_path / "limits.toml").write_text("severity.burn.hot = 'fail'")
    assert nodeproof.fleet(stored, limits=tmp_path / "limits.toml").verdict == "fail"


@pytest.mark.parametrize("part", [field.name for field in dataclasses.fields(Check)])
def test_no_part_can_be_left_out(part):
    parts = {name: value for name, value in vars(CHECKS["burn"]).items() if name != part}
    with pytest.raises(TypeError, match=part):
        Check(**parts)


def test_a_missing_job_or_a_taken_tag_fails_at_import():
    with pytest.raises(ModuleNotFoundError):
        Work("nodeproof.checks.burn.no_job")
    twin = type("Twin", (CHECKS["burn"].evidence,), {})
    with pytest.raises(TypeError, match="tag"):
        dataclasses.replace(CHECKS["burn"], evidence=twin)


def test_no_package_hides_a_function_of_the_api():
    folder = Path(nodeproof.__file__).parent
    assert not {path.stem for path in folder.iterdir()} & set(nodeproof.__all__)
