"""Evaluates a caller's own events, a slice at a time."""

from pathlib import Path

import numpy as np

from nodeproof.checks.compute.evaluator import Evaluator
from nodeproof.checks.compute.golden import Golden
from nodeproof.checks.compute.launches import timed
from nodeproof.checks.compute.model import EvaluationPlan
from nodeproof.checks.compute.run import ComputeRun
from nodeproof.model.errors import DeviceError
from nodeproof.model.messages import Job, Progress, Send

_FIRST_SLICE, _LARGEST_SLICE = 2**10, 2**18
# Slices grow until they take this long: far less than a display's watchdog allows.
_SLICE_S = 0.1


def _evaluate(evaluator: Evaluator, plan: EvaluationPlan, send: Send) -> None:
    golden, momenta = Golden(plan.case.process), np.load(plan.momenta_file, mmap_mode="r")
    done, size, known = 0, _FIRST_SLICE, len(golden.values)
    largest = max(_FIRST_SLICE, min(_LARGEST_SLICE, evaluator.room_events() // 2))
    with Path(plan.values_file).open("wb") as file:
        while done < len(momenta):
            send(Progress("evaluating"))
            batch = evaluator.upload(np.concatenate([golden.momenta, momenta[done : done + size]]))
            values, seconds = timed(evaluator, batch)
            evaluator.release(batch)
            if not golden.matches(values[:known], plan.case.precision):
                raise DeviceError("it got known events wrong", cure="Run: nodeproof check")
            file.write(values[known:].tobytes())
            done += size
            if seconds < _SLICE_S:
                size = min(4 * size, largest)


def run(job: Job, plan: EvaluationPlan, send: Send) -> None:
    compute = ComputeRun(job, send, threads=None)
    if evaluator := compute.build(plan.case):
        _evaluate(evaluator, plan, send)
        evaluator.close()
    compute.finish()
