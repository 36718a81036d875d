"""A bug of ours is never blamed on the input."""

import os

import pytest

from support.commands import run
from support.paths import RECORDED


def with_module(folder, name, code):
    (folder / f"{name}.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


@pytest.mark.parametrize("error", ["KeyError", "OSError"])
def test_a_bug_in_the_judge_is_incomplete(tmp_path, error):
    """Whatever its layout, the judge matches a limit's device_name with fnmatch."""
    bug = f"""
import fnmatch
match = fnmatch.fnmatchcase
def fnmatchcase(name, pattern):
    if pattern == "planted":
        raise {error}("planted")
    return match(name, pattern)
fnmatch.fnmatchcase = fnmatchcase
"""
    limit = 'check = "memtest"\nmeasurement = "bandwidth"\ndevice_name = "planted"\nmin = 1'
    (tmp_path / "site.toml").write_text(f"[[limit]]\n{limit}")
    environment = with_module(tmp_path, "sitecustomize", bug)
    done = run("report", RECORDED, "--limits", tmp_path / "site.toml", env=environment)
    assert (done.returncode, done.stdout) == (3, "")
    assert len(done.stderr.splitlines()) == 1 and f"itself raised {error}" in done.stderr


def test_a_broken_page_costs_no_other_output(tmp_path):
    broken = with_module(tmp_path, "jinja2", "raise ImportError('torn')")
    done = run("report", RECORDED, "--quiet", "--html", tmp_path / "page.html", env=broken)
    assert (done.returncode, done.stdout) == (3, "pass\n")
    assert len(done.stderr.splitlines()) == 1 and "torn" in done.stderr
