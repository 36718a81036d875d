"""One random signal or stop for each command. benchmarks/bad_day.py goes on to 200."""

import pytest

from support import bad_day


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(bad_day.COMMANDS)))
def test_a_signal_or_a_stop_never_gives_a_wrong_answer(tmp_path, seed):
    what, _, problems = bad_day.trial(seed, tmp_path)
    assert problems == [], what
