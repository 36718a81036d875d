"""The compiled matrix elements: at every width, on every back end, in every layout."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

from nodeproof.checks.compute import reference, simd
from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.golden import Golden
from nodeproof.checks.compute.kernels import colour, gpu, layouts
from nodeproof.checks.compute.processes import PROCESSES, TOP_MASS
from nodeproof.kernels import jit
from nodeproof.model.errors import DeviceError
from support.devices import opened
from support.peer_data import peer_events

each_process = pytest.mark.parametrize("name", PROCESSES)
X86 = "x86_64-unknown-linux-gnu"


def evaluate(device, name, momenta, precision="double", level=None):
    evaluator = Evaluator(device, name, precision, level)
    batch = evaluator.upload(momenta)
    evaluator.spoil(batch)
    evaluator.queue.launch([evaluator.launch(batch)])
    values = evaluator.download(batch)
    evaluator.release(batch), evaluator.close()
    return values


def levels_of(device):
    return simd.available() if device.info.backend == "host" else [None]


@pytest.mark.slow
@pytest.mark.peer_data
@each_process
def test_every_reference_event_matches_at_every_level(device, name):
    momenta, values = peer_events(name)
    for level in levels_of(device):
        np.testing.assert_allclose(evaluate(device, name, momenta, level=level), values, rtol=1e-9)
    errors = abs(evaluate(device, name, momenta, "float") / values - 1)
    assert np.median(errors) < 1e-5 and errors.max() < 5e-3


@pytest.mark.slow
@each_process
def test_any_count_of_events_gives_the_same_bits_in_every_lane(device, name):
    golden = Golden(name)
    order = np.arange(37) % 3
    values = evaluate(device, name, golden.momenta[order])
    np.testing.assert_allclose(values, golden.values[order], rtol=1e-9)
    assert np.array_equal(values, values[order])


def test_massive_tops_and_a_top_at_rest(device):
    at_rest = [[TOP_MASS, 0, 0, TOP_MASS], [TOP_MASS, 0, 0, -TOP_MASS], *[[TOP_MASS, 0, 0, 0]] * 2]
    energy = np.hypot(TOP_MASS, 500)
    moving = [
        [energy, 0, 0, energy],
        [energy, 0, 0, -energy],
        [energy, 300, 0, 400],
        [energy, -300, 0, -400],
    ]
    momenta = np.array([at_rest, moving])
    expected = reference.matrix_elements(PROCESSES["ggtt"], momenta)
    np.testing.assert_allclose(evaluate(device, "ggtt", momenta), expected, rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ggttg", "ggttgg", "ggttggg"])
@pytest.mark.parametrize("backend", ["opencl:0", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_a_card_with_48_kib_of_shared_memory_is_enough(backend, name):
    golden = Golden(name)
    with opened(backend) as device:
        device.info = replace(device.info, scratch_bytes=48 << 10)
        np.testing.assert_allclose(evaluate(device, name, golden.momenta), golden.values, rtol=1e-9)
    assert gpu.shape_for(PROCESSES[name], "float", 48 << 10)


@pytest.mark.slow
def test_too_little_shared_memory_is_said_plainly():
    with pytest.raises(DeviceError, match=r"needs 47\.1 KiB of shared memory"):
        gpu.shape_for(PROCESSES["ggttggg"], "double", 32 << 10)


@pytest.mark.parametrize(
    ("gluons", "row_sum"), [(2, 14 / 3), (3, 20 / 3), (4, 235 / 18), (5, 775 / 27)]
)
def test_the_split_colour_sum_is_the_whole_matrix(gluons, row_sum):
    words = list(colour.permutations(range(gluons)))
    matrix = np.array([[float(colour.colour_factor(a, b)) for b in words] for a in words])
    np.testing.assert_allclose([matrix[0, 0], matrix[0].sum()], [3 * (4 / 3) ** gluons, row_sum])
    values = np.random.default_rng(gluons).normal(size=len(words))
    halves = sum(colour.colour_sum(gluons, (parity,), values.tolist()) for parity in (0, 1))
    assert halves == pytest.approx(values @ matrix @ values, rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["eemumu", "ggtt", "ggttgg"])
@pytest.mark.parametrize("precision", ["double", "float"])
@pytest.mark.parametrize(
    ("level", "shape", "register"),
    [("none", "s", "xmm"), ("sse4", "p", "xmm"), ("avx2", "p", "ymm"), ("avx512", "p", "zmm")],
)
def test_each_level_computes_at_its_own_width(name, precision, level, shape, register):
    program = layouts.for_cpu(PROCESSES[name], precision, level).program
    assembly = jit.assembly(program.llvm(), jit.plain_cpu(program.cpu_features, X86))
    arithmetic = (
        r"^\s+(v?)(add|sub|mul|div|sqrt|fn?m(?:add|sub)\d+)([sp][sd])\s.*%([xyz]mm)\d+\s*(?:#.*)?$"
    )
    found = re.findall(arithmetic, assembly, re.M)
    kind = shape + ("d" if precision == "double" else "s")
    is_avx = level.startswith("avx")
    assert {(bool(v), suffix, width) for v, _, suffix, width in found} == {(is_avx, kind, register)}
    assert any(operation.startswith("f") for _, operation, _, _ in found) == is_avx


def test_neon_builds_with_vector_arithmetic():
    program = layouts.for_cpu(PROCESSES["ggttg"], "double", "neon").program
    assembly = jit.assembly(program.llvm(), jit.plain_cpu("", "aarch64-unknown-linux-gnu"))
    assert re.search(r"fmla\s+v\d+\.2d", assembly) and not re.search(r"fmadd\s+d\d", assembly)
