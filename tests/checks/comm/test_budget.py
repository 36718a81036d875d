"""The budget of `check`'s short form, on links of a made-up speed."""

from types import SimpleNamespace

import pytest

from nodeproof.checks.comm import plan as plans
from nodeproof.checks.comm.model import COLLECTIVES
from nodeproof.checks.comm.size_sweep import SizeSweep
from nodeproof.model.levels import Level
from nodeproof.model.quantities import MIB
from nodeproof.system import clock
from support import reports
from support.commands import codes, report_of
from support.faults.comm import flip_received_bit, no_time_to_measure

OPERATIONS = {"ping-pong", "bidirectional", *COLLECTIVES}


class Link:
    """Traffic that only lets time pass. A size's first call also makes connections."""

    space = "device"
    boxes = SimpleNamespace(size_bytes=256 * MIB)

    def __init__(self, rate_gb_s, connecting_s):
        self._rate, self._connecting_s = rate_gb_s * 1e9, connecting_s
        self.now_s, self.corruptions, self.ran = 0.0, [], set()

    def run(self, step, samples, label):
        sample_s = 1e-4 + step.bytes_per_sample / self._rate
        is_new = (step.operation, step.size) not in self.ran
        self.now_s += samples * sample_s + (self._connecting_s if is_new else 0)
        self.ran.add((step.operation, step.size))
        return [sample_s] * samples


def sweep(monkeypatch, link, measuring_s):
    """As rank 0 of eight. Gives the evidence, in the pieces that were recorded."""
    monkeypatch.setattr(plans, "nccl_path", lambda backend: "libnccl.so.2")
    monkeypatch.setattr(clock, "now", lambda: link.now_s)
    monkeypatch.setattr(
        "nodeproof.checks.comm.size_sweep.time", SimpleNamespace(monotonic=clock.now)
    )
    (job,) = plans.level_jobs(Level("standard"), reports.healthy(8).devices, 1)
    assert job.plan.budget_s == 12
    control = SimpleNamespace(rank=0, size=8, settle=lambda value, decide: decide([value]))
    pieces = []
    parts = (job.plan, control, link, lambda stage: None)
    SizeSweep(*parts, lambda evidence, _: pieces.append(evidence)).run(measuring_s)
    return pieces


@pytest.mark.parametrize(
    ("rate_gb_s", "connecting_s", "is_cut"), [(200, 0.2, False), (0.2, 0, True), (0.02, 0.1, True)]
)
def test_a_slow_link_loses_its_largest_sizes_and_says_so(
    monkeypatch, rate_gb_s, connecting_s, is_cut
):
    link = Link(rate_gb_s, connecting_s)
    pieces = sweep(monkeypatch, link, 6.0)
    skipped = {(one.operation, one.size_bytes) for piece in pieces for one in piece.skipped_steps}
    assert link.now_s < 6 + connecting_s
    assert {name for name, size in link.ran if size == 512} == OPERATIONS
    named = {size for _, size in skipped}.union(pieces[-1].left_out_sizes)
    due = {(name, size) for name in OPERATIONS for size in (512, 4 * MIB, 128 * MIB)}
    assert {size for _, size in due - link.ran} == named and not link.ran & skipped
    assert bool(skipped) == any(piece.fewer_samples for piece in pieces) == is_cut


def test_after_a_start_that_took_all_the_time_a_fast_link_still_has_every_size(monkeypatch):
    link = Link(200, 0)
    sweep(monkeypatch, link, -3.0)
    assert link.ran == {(name, size) for name in OPERATIONS for size in (512, 4 * MIB, 128 * MIB)}
    assert link.now_s < 0.1


def test_after_such_a_start_a_slow_link_has_each_operation_verified_and_one_rate(monkeypatch):
    link = Link(0.02, 0)
    sweep(monkeypatch, link, -3.0)
    assert link.ran == {(name, 512) for name in OPERATIONS} | {("ping-pong", 4 * MIB)}


@pytest.mark.slow
def test_real_ranks_with_no_time_agree_and_still_find_a_wrong_bit(plant):
    faults = plant(no_time_to_measure(), flip_received_bit(rank=1, routine="loop_all_to_all"))
    code, report = report_of("check", "--only", "comm", "--device", "host", env=faults)
    notes = [one["message"] for one in report["results"][0]["findings"]]
    assert (code, codes(report)) == (1, {"comm.mismatch"})
    names = "ping-pong, bidirectional, all-gather, all-reduce, all-to-all"
    assert f"Skipped for lack of time: {names} of 2 MiB." in notes
