"""Formulas, traced from plain Python."""

import pytest

from nodeproof.kernels.trace import trace


def test_the_tracer_shares_work_and_refuses_branches():
    assert len(trace(lambda a, b: (a + b) * (a + b)).operations) == 2
    with pytest.raises(TypeError, match="branch"):
        trace(lambda a: a if a else a + 1)
