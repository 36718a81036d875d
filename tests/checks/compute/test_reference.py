"""The events and the plain recursion that all else is verified by.

Run this file with PYTHONPATH=tests to write the golden values again.
"""

import json

import numpy as np
import pytest

from nodeproof.checks.compute import rambo, reference, verify
from nodeproof.checks.compute.golden import Golden
from nodeproof.checks.compute.processes import G_SQUARED, PROCESSES, TOP_MASS
from support.paths import ROOT
from support.peer_data import peer_events

GOLDEN_SEED, GOLDEN_EVENTS = 1, 4
each_process = pytest.mark.parametrize("process", PROCESSES.values(), ids=list(PROCESSES))


def drawn(process, count, seed=2):
    return rambo.tame_events(process, count, np.random.default_rng(seed))


@pytest.mark.slow
@pytest.mark.peer_data
@each_process
def test_the_reference_matches_the_peer(process):
    momenta, values = peer_events(process.name)
    np.testing.assert_allclose(reference.matrix_elements(process, momenta), values, rtol=1e-10)


@each_process
def test_the_reference_matches_its_golden_values(process):
    golden = Golden(process.name)
    values = reference.matrix_elements(process, golden.momenta)
    np.testing.assert_allclose(values, golden.values, rtol=1e-11)
    assert not golden.matches(values * (1 + 1e-8), "double")
    assert not golden.matches(values * np.nan, "float")


@each_process
def test_events_are_massless_and_conserve_momentum(process):
    momenta = rambo.events(process, 20_000, np.random.default_rng(3))
    assert momenta.shape == (20_000, process.particles, 4)
    assert (momenta[:, :2] == [[750, 0, 0, 750], [750, 0, 0, -750]]).all()
    np.testing.assert_allclose(momenta[:, 2:].sum(axis=1) - [1500, 0, 0, 0], 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(momenta[..., 1:], axis=2), momenta[..., 0], rtol=1e-7)
    cosines = momenta[:, 2, 3] / momenta[:, 2, 0]
    assert abs(cosines.mean()) < 0.02 and abs((cosines**2).mean() - 1 / 3) < 0.01


def test_events_for_testing_are_never_spoilt_by_a_huge_boost():
    process = PROCESSES["ggtt"]
    draws = (rambo.events, rambo.tame_events)
    drawn = (draw(process, 100_000, np.random.default_rng(2)) for draw in draws)
    every, tame = (abs(momenta[:, 2:, 0].sum(axis=1) / 1500 - 1).max() for momenta in drawn)
    assert every > 1e-11 > tame


def test_three_particles_fill_their_dalitz_plot_evenly():
    shares = rambo.events(PROCESSES["ggttg"], 20_000, np.random.default_rng(4))[:, 2, 0] / 750
    assert abs((shares < 0.5).mean() - 0.25) < 0.015


def test_events_for_testing_keep_clear_of_the_poles_and_follow_the_seed():
    process = PROCESSES["ggttggg"]
    momenta = drawn(process, 5000)
    assert len(momenta) == 5000 and (momenta[:, 4, 0] - momenta[:, 4, 3]).min() > 0.0075
    assert (momenta == drawn(process, 5000)).all() and (momenta != drawn(process, 5000, 3)).any()


@pytest.mark.parametrize(
    ("gluons", "total"), [(2, 14 / 3), (3, 20 / 3), (4, 235 / 18), (5, 775 / 27)]
)
def test_colour_matrices_have_their_known_diagonal_and_row_sum(gluons, total):
    matrix = reference.colour_matrix(gluons)
    np.testing.assert_allclose(matrix.diagonal(), 3 * (4 / 3) ** gluons)
    np.testing.assert_allclose(matrix.sum(axis=1), total)


def test_on_shell_tops_with_no_width_give_the_textbook_formula(monkeypatch):
    monkeypatch.setattr(reference, "TOP_WIDTH", 0.0)
    momenta = drawn(PROCESSES["ggtt"], 50)
    momenta[:, 2:, 1:] *= np.sqrt(1 - (TOP_MASS / 750) ** 2)
    a, r = (momenta[:, 2, 0] - momenta[:, 2, 3]) / 1500, (TOP_MASS / 750) ** 2
    b = 1 - a
    textbook = G_SQUARED**2 * (1 / (6 * a * b) - 3 / 8) * (a * a + b * b + r - r * r / (4 * a * b))
    values = reference.matrix_elements(PROCESSES["ggtt"], momenta)
    np.testing.assert_allclose(values, textbook, rtol=1e-11)


def test_swaps_rotations_and_reflections_change_nothing():
    process = PROCESSES["ggttgg"]
    momenta = drawn(process, 8)
    turned = momenta.copy()
    turned[..., 1:] = (
        momenta[..., 1:] @ np.linalg.qr(np.random.default_rng(5).normal(size=(3, 3))).Q
    )
    swaps = ([1, 0, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5], [0, 1, 2, 3, 5, 4])
    values = reference.matrix_elements(process, momenta)
    for other in (turned, momenta * [1, -1, 1, 1], *(momenta[:, swap] for swap in swaps)):
        np.testing.assert_allclose(reference.matrix_elements(process, other), values, rtol=1e-9)


def test_a_tally_outvotes_a_slip_in_its_first_round_and_sees_one_in_a_ragged_tail():
    known = verify.known_events("eemumu", 1)
    first, shifted = np.resize(known.values, 600), np.resize(np.roll(known.values, -101), 600)
    spoiled = first.copy()
    spoiled[7] = np.nan
    tally = verify.Tally(known, (spoiled, 0), (shifted, 101), (first, 0))
    shifted[599] = np.nextafter(shifted[599], 1)
    tally.add(shifted, 101)
    run = tally.run()
    assert (run.compared, run.slips, run.first_slip.event) == (2400, 2, 7)
    assert run.digest == verify.digest(known.values) and run.accuracy.worst == 0


@pytest.mark.parametrize(
    ("precision", "error", "events", "breach"),
    [
        ("double", 1e-7, 100, ""),
        ("double", 1e-5, 1, "worst"),
        ("double", 1e-11, 257, "median"),
        ("double", 1e308, 257, "median"),
        ("float", 0.5, 3, ""),
        ("float", 0.5, 30, "95th"),
        ("float", 1e-4, 257, "median"),
        ("float", np.inf, 1, "not finite"),
        ("float", np.nan, 257, "not finite"),
    ],
)
def test_tolerances_allow_the_tail_of_rounding_and_no_more(precision, error, events, breach):
    values = np.ones(257)
    values[:events] += error
    found = verify.accuracy(values, np.ones(257)).breach(precision)
    assert breach in found and bool(found) == bool(breach)


if __name__ == "__main__":
    entries = []
    for name, process in PROCESSES.items():
        momenta = drawn(process, GOLDEN_EVENTS, GOLDEN_SEED)
        values = json.dumps(reference.matrix_elements(process, momenta).tolist())
        events = ",\n".join(f"  {json.dumps(event)}" for event in momenta.tolist())
        entries.append(f'"{name}": {{"values": {values}, "momenta": [\n{events}\n]}}')
    target = ROOT / "src" / "nodeproof" / "checks" / "compute" / "golden.json"
    target.write_text("{\n" + ",\n".join(entries) + "\n}\n")
