"""The tests' own structure, and the planting of faults that they rest on."""

import ast
import sys

import pytest

from support.commands import SMALL_MEMTEST, patched, run
from support.faults import Planter
from support.faults.burn import no_cublas
from support.faults.comm import shorten_messages
from support.faults.devices import force_peer_access, one_card_as_two
from support.faults.memtest import flip_bit_before_verify
from support.faults.process import crash_in
from support.paths import TESTS

PYTHON = [sys.executable, "-c"]
STALE = """
from support.planting import assign, fault, wrap

@fault
def stale_name(target):
    assign(target, None)

@fault
def stale_signature():
    wrap("platform.node")(lambda real, needed: None)
"""


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            dotted = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from ".".join(dotted).split(".")


def test_nothing_imports_a_test_module_or_conftest():
    files = list(TESTS.rglob("*.py"))
    barred = {"conftest", *(file.stem for file in files if file.stem.startswith("test_"))}
    found = [(file.name, name) for file in files for name in imported_names(file) if name in barred]
    assert found == []


def test_patched_is_given_no_code_that_imports_nodeproof():
    for file in TESTS.rglob("test_*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "patched":
                assert "nodeproof" not in ast.unparse(node), file


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("stale_name", ["nodeproof.gone.name"], "cannot plant nodeproof.gone.name"),
        ("stale_name", ["nodeproof.Report.gone"], "cannot plant nodeproof.Report.gone"),
        ("stale_signature", [], "cannot plant platform.node"),
        ("gone", [], "cannot plant the faults"),
    ],
)
def test_a_stale_fault_is_a_problem(tmp_path, monkeypatch, name, arguments, problem):
    (tmp_path / "stale.py").write_text(STALE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    planter = Planter(tmp_path / "log")
    environment = planter(("stale", name, arguments, {}))
    run("import nodeproof, platform; platform.node()", command=PYTHON, env=environment)
    assert any(problem in line for line in planter.problems())


def test_a_fault_that_never_took_effect_is_a_problem(tmp_path):
    planter = Planter(tmp_path / "log")
    environment = planter(flip_bit_before_verify("host"))
    assert "no process was given" in planter.problems()[0]
    assert run("--version", env=environment).returncode == 0
    assert "no process imported" in planter.problems()[0]
    assert (
        run(
            "memtest", "--device", "host", "--size", "2MiB", "--tests", 2, env=environment
        ).returncode
        == 1
    )
    assert planter.problems() == []


def test_a_fault_loads_nothing_heavy(plant):
    environment = plant(crash_in("memory test"))
    done = run("import sys; print(*sys.modules)", command=PYTHON, env=environment)
    assert not {"numpy", "llvmlite"} & set(done.stdout.split())
    assert run(*SMALL_MEMTEST, env=environment).returncode == 3


def test_code_that_cannot_be_patched_in_ends_the_process(tmp_path):
    done = run("pass", command=PYTHON, env=patched(tmp_path, "1 / 0"))
    assert done.returncode and "ZeroDivisionError" in done.stderr


def test_the_faults_of_gpu_tests_find_their_targets_with_no_gpu(plant):
    faults = plant(no_cublas(), shorten_messages(), one_card_as_two(), force_peer_access())
    script = "from support import planting; planting.import_targets()"
    assert run(script, command=PYTHON, env=faults).stderr == ""
