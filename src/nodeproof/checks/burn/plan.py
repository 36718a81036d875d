"""Turns flags, or a level, into one job for each device, and a watch on their sensors."""

from collections.abc import Sequence
from typing import get_args

from nodeproof.checks.burn.model import BurnPlan, Data, Precision
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job, Read, Stage
from nodeproof.model.quantities import parse_choice, parse_duration, split_list
from nodeproof.model.report import Skip

# The standard level's seconds, by the least count of GPUs.
_STANDARD_S = {0: 3.0, 1: 8.0, 2: 14.0}
_SAMPLE_S = 1.0


def parse_plan(*, duration: object, precision: object, data: object) -> BurnPlan:
    names = [] if precision is None else split_list(precision) or [""]
    if names == ["all"]:
        names = list(get_args(Precision))
    kind = parse_choice(data, "--data", (*get_args(Data), "both"))
    return BurnPlan(
        duration_s=parse_duration(duration, "--duration"),
        precisions=tuple(
            dict.fromkeys(parse_choice(n, "--precision", get_args(Precision)) for n in names)
        ),
        data=get_args(Data) if kind == "both" else (kind,),
    )


def jobs_for(plan: BurnPlan, devices: Sequence[DeviceInfo], seed: int) -> Stage:
    jobs = [Job(check="burn", devices=(device,), plan=plan, seed=seed) for device in devices]
    return [Read("sensors", tuple(devices), _SAMPLE_S), *jobs] if jobs else []


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> Stage:
    if level.name == "quick":
        return [Skip(check="burn", reason="it is not part of the quick level")]
    gpus = sum(device.is_gpu for device in devices)
    seconds = level.duration_s or max(s for least, s in _STANDARD_S.items() if gpus >= least)
    return jobs_for(BurnPlan(duration_s=seconds, includes_setup=True), devices, seed)
