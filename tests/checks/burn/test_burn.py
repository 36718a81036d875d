"""`nodeproof burn`, with faults planted in real products."""

import math
import os
import pty

import pytest
from msgspec.structs import replace

import nodeproof
from nodeproof.checks.burn import job
from nodeproof.checks.burn import plan as request
from nodeproof.checks.burn.engines import OwnKernel, Shape
from nodeproof.checks.burn.formats import FORMATS
from nodeproof.checks.burn.gemm_load import GemmLoad
from nodeproof.checks.burn.model import BurnEvidence, BurnPlan, Phase
from nodeproof.checks.burn.verifier import COPIES, Verifier
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.files import to_json
from nodeproof.model.report import Measurement, Result
from nodeproof.model.telemetry import Sample
from nodeproof.reports import judge
from nodeproof.runner.telemetry import Recorder
from nodeproof.system import memory
from support import reports
from support.commands import codes, measured, report_of, run
from support.devices import find_device, flip_last_byte, opened
from support.faults.burn import corrupt_products, no_cublas
from support.faults.node import sensors_read
from support.jobs import outcome

BRIEF = ("burn", "--duration", "0.4s")


@pytest.mark.slow
def test_a_healthy_device_burns_in_each_precision_that_it_has(device_name):
    code, report = report_of("burn", "--duration", 1, "--precision", "all", "--device", device_name)
    (result,) = report["results"]
    heats = result["evidence"]["heats"]
    assert (code, codes(report)) == (0, set()) and all(h["proved"] and h["products"] for h in heats)
    done = [phase["precision"] for phase in heats]
    assert result["evidence"]["unavailable"] + done == ["bf16", "tf32", "fp32", "fp64"]
    assert [m["params"]["precision"] for m in measured(result, "flops")] == done
    assert len(measured(result, "first_flops")) == len(done) and result["telemetry"]["at_s"]


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "product"), [("fp32", 1), ("fp64", 23)])
def test_one_wrong_bit_in_one_product_fails_and_is_placed(plant, device_name, precision, product):
    faulty = plant(corrupt_products("one bit", product))
    flags = ("--duration", 1.5, "--precision", precision, "--device", device_name)
    code, report = report_of("burn", *flags, env=faulty)
    (phase,) = report["results"][0]["evidence"]["heats"]
    (spot,) = phase["spots"]
    assert (code, codes(report), phase["mismatches"]) == (1, {"burn.mismatch"}, 1)
    assert (spot["product"], spot["row"] + spot["column"]) == (
        product,
        2 if precision == "fp32" else 1,
    )
    assert measured(report["results"][0], "flops") == []


@pytest.mark.slow
@pytest.mark.parametrize("how", ["one bit", "misplaced element"])
def test_a_fault_that_is_always_there_fails_the_proof(plant, how):
    code, report = report_of(*BRIEF, "--device", "host", env=plant(corrupt_products(how)))
    (phase,) = report["results"][0]["evidence"]["heats"]
    assert (code, phase["proved"], phase["mismatches"]) == (1, False, 0)


@pytest.mark.slow
def test_a_product_that_was_never_made_is_all_wrong(plant):
    lazy = plant(corrupt_products("never made", product=2))
    code, report = report_of(*BRIEF, "--device", "host", env=lazy)
    (phase,) = report["results"][0]["evidence"]["heats"]
    assert (code, phase["mismatches"]) == (1, phase["side"] ** 2)


def unprepared_load(device):
    queue = device.queue()
    multiplier = OwnKernel(device, queue, "fp32")
    multiplier.shapes = [Shape(768, 16), Shape(768, 32)]
    return GemmLoad(device, queue, Verifier(device, queue), multiplier, "fp32", seed=1)


def test_matrices_that_were_never_filled_prove_nothing(monkeypatch):
    monkeypatch.setattr(Verifier, "fill", lambda *_: None)
    with opened("host") as device:
        gemm_load = unprepared_load(device)
        gemm_load.prepare(["exact"], lambda: None)
        assert gemm_load.prove(device.queue()) is False
        gemm_load.release()


@pytest.mark.parametrize(("times", "depth"), [([9, 0.01, 0.02], 32), ([9, 9], 16)])
def test_a_slow_device_gets_smaller_products_but_one_pause_does_not(monkeypatch, times, depth):
    seconds = iter(times)
    monkeypatch.setattr(GemmLoad, "_seconds", lambda *_: next(seconds))
    with opened("host") as device:
        assert unprepared_load(device).shape.depth == depth


def test_a_burn_leaves_the_worker_room(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 33 << 20)
    with opened("host") as device, pytest.raises(OutOfMemoryError, match="33 MiB is free"):
        unprepared_load(device)


@pytest.mark.slow
def test_groups_that_do_not_fit_a_tile_are_refused(pocl_pair):
    done = run(*BRIEF, "--device", pocl_pair[0], env={"POCL_MAX_WORK_GROUP_SIZE": "96"})
    assert done.returncode == 3 and "groups of 96 threads" in done.stdout


@pytest.mark.parametrize("precision", ["fp32", "fp64"])
@pytest.mark.parametrize("value", [math.nan, math.inf, 1.5])
def test_nan_never_compares_as_equal(device, precision, value):
    kind, queue = FORMATS[precision][1], device.queue()
    numbers = kind.numbers(bytes(16 * 300)).copy()
    numbers[77] = value
    golden, outputs = device.allocate(numbers.nbytes), device.allocate(COPIES * numbers.nbytes)
    queue.write(golden, 0, numbers.tobytes())
    queue.write(outputs, 0, numbers.tobytes() * COPIES)
    verifier = Verifier(device, queue)
    verifier.compare(outputs, golden, kind)
    (verdict,) = verifier.verdicts()
    assert verdict.wrong == 0 if value == 1.5 else verdict == (COPIES, 77)
    assert queue.read(outputs, 0, outputs.size_bytes) == b"\xff" * outputs.size_bytes
    device.release(golden), device.release(outputs)


@pytest.mark.slow
def test_only_the_faulty_one_of_two_devices_fails(plant, pocl_pair):
    faulty = plant(corrupt_products("one bit", product=3, device=pocl_pair[1]))
    _, report = report_of(*BRIEF, "--device", ",".join(pocl_pair), env=faulty)
    assert [result["status"] for result in report["results"]] == ["pass", "fail"]


@pytest.mark.gpu
def test_without_cublas_our_own_kernel_runs_and_says_so(plant):
    if not find_device("cuda:0"):
        pytest.skip("there is no cuda:0")
    done = run(*BRIEF, "--device", "cuda:0", env=plant(no_cublas()))
    assert done.returncode == 0 and "own fp32" in done.stdout and "-all]" in done.stdout


def burnt(device, samples):
    recorder = Recorder()
    for second, sample in enumerate(samples):
        recorder.add(Sample(device=device.name, **sample), second)
    phase = Phase(precision="bf16", engine="cuBLAS", side=8192, depth=8192, proved=True, products=4)
    figures = [Measurement(name="mismatches", value=0, unit="count", params={"precision": "bf16"})]
    facts = {
        "evidence": BurnEvidence(heats=[phase]),
        "telemetry": recorder.telemetry,
        "plan": BurnPlan(duration_s=9),
    }
    return Result(check="burn", device=device.name, measurements=figures, finished=True, **facts)


@pytest.mark.parametrize(
    ("samples", "verdict", "code"),
    [
        ([{"throttles": ("power cap",), "temperature_c": 74}] * 9, "pass", None),
        ([{"temperature_c": 75}], "warn", "burn.hot"),
        ([{"throttles": ("software thermal",)}], "warn", "throttle.slowdown"),
        ([{"throttles": ("hardware slowdown",)}], "warn", "throttle.slowdown"),
        ([*[{"throttles": ("power brake",)}] * 2, {}] * 3, "warn", "throttle.hardware"),
        (
            [{"throttles": ("hardware slowdown", "hardware thermal")}] * 3 + [{}] * 2000,
            "fail",
            "throttle.hardware",
        ),
    ],
)
def test_sensors_are_judged(samples, verdict, code):
    report = reports.healthy(3)
    report.results = [burnt(device, [{"temperature_c": 60}]) for device in report.devices[1:]]
    report.results.append(burnt(report.devices[0], samples))
    judged = judge(report)
    found = [finding.code for result in judged.results for finding in result.findings]
    assert (judged.verdict, found) == (verdict, [code] * bool(code))


def test_a_day_of_eight_gpus_makes_a_small_report_and_keeps_the_worst_moment():
    report, seconds = reports.healthy(), 86400
    samples = (
        {"temperature_c": 99.0 if n == 777 else 61.0, "power_w": 699.1, "clock_mhz": 1410.0}
        for n in range(seconds)
    )
    result = burnt(report.devices[0], samples)
    pace = job._Rates(result.evidence.heats[0], cold_s=3)
    for number in range(1, 4 * seconds):
        pace.add(job._Batch(175 if number <= 12 else 150, 0.25, number / 4))
    result.measurements = list(pace.measurements())
    assert [round(one.value) for one in result.measurements] == [0, 600, 700]
    assert max(result.telemetry.temperature_c) == 99 and result.telemetry.at_s[-1] == seconds - 1
    assert len(to_json(replace(report, results=[result] * 8))) < 1e6


@pytest.mark.slow
def test_a_terminal_shows_the_sensors_live(plant):
    screen, terminal = pty.openpty()
    environment = {"TERM": "xterm", **plant(sensors_read(temperature_c=61, power_w=250))}
    done = run("burn", "--duration", 1.5, "--device", "host", stderr=terminal, env=environment)
    os.set_blocking(screen, False)
    drawn = os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert b"61 C, 250 W" in drawn and " 61 " in done.stdout


@pytest.mark.parametrize("arguments", [{"precision": "fp8"}, {"duration": 0}, {"data": "zeros"}])
def test_bad_input_is_refused(arguments):
    with pytest.raises(nodeproof.UsageError, match=f"--{next(iter(arguments))}"):
        nodeproof.burn(**arguments)


def test_the_last_element_of_a_burns_last_batch_is_compared(monkeypatch):
    """Each batch takes a second by the job's clock, whatever the machine's load."""
    run, compare, batches = GemmLoad.run, Verifier.compare, []

    def counted(self, groups):
        batches.append(groups)
        return run(self, 1)

    def spoilt(self, outputs, *rest):
        if len(batches) == 5:
            flip_last_byte(self._queue, outputs, outputs.size_bytes)
        compare(self, outputs, *rest)

    monkeypatch.setattr(job.clock, "now", lambda: len(batches))
    monkeypatch.setattr(GemmLoad, "run", counted)
    monkeypatch.setattr(GemmLoad, "_room_bytes", lambda self: 0)  # The smallest shape.
    monkeypatch.setattr(Verifier, "compare", spoilt)
    plan = request.parse_plan(duration=5, precision="fp32", data="both")
    result, found = outcome("burn", job.run, plan)
    (phase,) = result.evidence.heats
    assert (found, phase.mismatches) == ({"burn.mismatch"}, 1)
    (spot,) = phase.spots
    assert (spot.product, spot.row, spot.column) == (phase.products, phase.side - 1, phase.side - 1)
