"""Hands a caller's own momenta to a worker, through files, and takes the values back."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nodeproof.checks.compute.model import Case, ComputeEvidence, EvaluationPlan
from nodeproof.checks.compute.processes import PROCESSES
from nodeproof.devices import selection
from nodeproof.model.errors import DeviceError, UsageError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Event, Job, Task, Update
from nodeproof.runner.options import Options
from nodeproof.runner.supervisor import supervise
from nodeproof.runner.survey import survey

_DTYPES = {"double": np.float64, "float": np.float32}


def _checked(process: str, momenta: ArrayLike) -> NDArray[np.float64]:
    particles = PROCESSES[process].particles
    wanted = f"momenta for {process} must be real numbers of shape (events, {particles}, 4)"
    try:
        given = np.asarray(momenta)
    except (TypeError, ValueError):
        raise UsageError(f"{wanted}; these do not form an array") from None
    if given.dtype.kind not in "fiu":
        raise UsageError(f"{wanted}, not of type {given.dtype.name}")
    if given.shape[1:] != (particles, 4):
        raise UsageError(f"{wanted}, not {given.shape}")
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(given, np.float64)
    for rule, kept in (
        ("momenta must be finite", np.isfinite(array).all(axis=2)),
        ("energies must be positive, the beams' too", array[:, :, 0] > 0),
    ):
        if not kept.all():
            event, particle = divmod(int(kept.argmin()), particles)
            found = array[event, particle].tolist()
            raise UsageError(f"{rule}, but particle {particle} of event {event} has {found}")
    return array


def _device(options: Options) -> DeviceInfo:
    names = options.device_names or ["host"]
    if len(names) > 1:
        raise UsageError(f"device must name one device, not {', '.join(names)}")
    surveyed = survey(selection.backends_to_survey(names), options)
    chosen = selection.select(names, surveyed, host_beside_gpus=False)
    if not chosen.devices:
        lost = chosen.unusable[0]
        raise UsageError(f"{names[0]} cannot be used: {lost.reason}. {lost.cure}".strip())
    return chosen.devices[0]


def _run(job: Job, options: Options) -> None:
    evidence, name = ComputeEvidence(), job.devices[0].name

    def on_event(task: Task, event: Event) -> None:
        if isinstance(event, Update):
            evidence.gaps = event.result.evidence.gaps

    (trouble,) = supervise([job], on_event, options.timeout_s, options.stop)
    if trouble:
        raise DeviceError(f"{name} failed: {trouble.detail}. {trouble.cure}".strip())
    for gap in evidence.gaps:
        kind = UsageError if gap.cause == "unsupported" else DeviceError
        raise kind(f"{name} cannot run {gap.case}: {gap.detail}. {gap.cure}".strip())


def matrix_elements(case: Case, momenta: ArrayLike, options: Options) -> NDArray[Any]:
    array, device = _checked(case.process, momenta), _device(options)
    if not len(array):
        return np.empty(0, _DTYPES[case.precision])
    with tempfile.TemporaryDirectory(prefix="nodeproof-") as folder:
        source, target = Path(folder, "momenta.npy"), Path(folder, "values")
        np.save(source, array)
        plan = EvaluationPlan(case=case, momenta_file=str(source), values_file=str(target))
        _run(Job(check="compute", devices=(device,), plan=plan, seed=options.seed), options)
        return np.fromfile(target, _DTYPES[case.precision])
