"""A fault that --inject planted never looks like a real one."""

import pytest

from support.commands import SMALL_MEMTEST, run
from support.faults.memtest import flip_bit_before_verify


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.slow
def test_the_line_and_the_metrics_say_whether_it_was_a_rehearsal(tmp_path, plant, is_real):
    environment = plant(flip_bit_before_verify("host")) if is_real else None
    flags = ("--size", "2MiB", "--tests", 2, "--inject", 1, "--quiet", "--json", tmp_path / "r")
    line = run(*SMALL_MEMTEST[:3], *flags, env=environment).stdout
    assert line == "fail memory.mismatch host" + ("\n" if is_real else " rehearsal\n")
    metrics = run("report", tmp_path / "r", "--format", "prometheus").stdout.splitlines()
    (gauge,) = (one for one in metrics if one.startswith("nodeproof_rehearsal"))
    assert float(gauge.split()[-1]) == (not is_real)
    assert any('injected="true"' in one for one in metrics) != is_real
