"""Neither a broken installation nor an early signal gives a traceback, or exit 1."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

from support.commands import run

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())


def script(entry):
    """As pip writes one."""
    module, function = entry.split(":")
    return [sys.executable, "-c", f"from {module} import {function} as main; exit(main())"]


SCRIPTS = {name: script(entry) for name, entry in PROJECT["project"]["scripts"].items()}
NODEPROOF = [*SCRIPTS["nodeproof"], "health"]
CUDA_MEMTEST = SCRIPTS["cuda_memtest"]
MODULE = [sys.executable, "-m", "nodeproof", "health"]


def with_library(folder, name, code):
    (folder / f"{name}.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


@pytest.mark.parametrize(
    ("command", "library", "error"),
    [
        (NODEPROOF, "typer", "ImportError"),
        (NODEPROOF, "rich", "OSError"),
        (MODULE, "typer", "SyntaxError"),
        (CUDA_MEMTEST, "msgspec", "OSError"),
        ([*script("nodeproof.cli.main:main"), "health"], "typer", "ImportError"),
        (script("nodeproof.cli.legacy.main:main"), "msgspec", "ImportError"),
        ([sys.executable, "-m", "nodeproof.cli.legacy.main"], "msgspec", "ImportError"),
    ],
)
def test_a_broken_import_is_one_line_and_no_verdict(tmp_path, command, library, error):
    done = run(command=command, env=with_library(tmp_path, library, f"raise {error}('torn')"))
    assert (done.returncode, done.stdout) == (3, "")
    assert len(done.stderr.splitlines()) == 1 and "torn" in done.stderr


@pytest.mark.parametrize(
    ("command", "library", "name"),
    [
        (NODEPROOF, "typer", "SIGINT"),
        (MODULE, "typer", "SIGTERM"),
        (CUDA_MEMTEST, "msgspec", "SIGINT"),
    ],
)
def test_a_signal_during_the_imports_ends_it_in_silence(tmp_path, command, library, name):
    signal_then_import = f"""
import signal, sys
signal.raise_signal(signal.{name})
sys.path.remove({str(tmp_path)!r})
del sys.modules[__name__]
import {library}
"""
    done = run(command=command, env=with_library(tmp_path, library, signal_then_import))
    assert (done.returncode, done.stdout, done.stderr) == (3, "", "")


def test_a_second_ctrl_c_does_not_wait_for_an_import_that_hangs(tmp_path):
    hang = "import signal, time\n" + "signal.raise_signal(signal.SIGINT)\n" * 2 + "time.sleep(60)"
    done = run(command=NODEPROOF, env=with_library(tmp_path, "typer", hang), timeout=20)
    assert (done.returncode, done.stderr) == (3, "")
