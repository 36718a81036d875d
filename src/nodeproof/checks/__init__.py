"""The checks. Each records facts; none prints or gives a verdict.

A check's folder has `request.level_jobs`, which the parent calls to plan, and `job.run`, which a
worker calls.
"""

from collections.abc import Sequence
from importlib import import_module

from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job, Send, Watch
from nodeproof.model.report import Skip

# In the order in which `nodeproof check` runs them.
CHECKS = ("memtest", "links", "comm", "compute", "reduce", "burn")


def level_jobs(
    check: str, level: Level, devices: Sequence[DeviceInfo], seed: int
) -> list[Job | Watch | Skip]:
    request = import_module(f"nodeproof.checks.{check}.request")
    jobs: list[Job | Watch | Skip] = request.level_jobs(level, devices, seed)
    return jobs


def run(job: Job, send: Send) -> None:
    module = "memtest.selftest" if job.check == "selftest" else f"{job.check}.job"
    import_module(f"nodeproof.checks.{module}").run(job, send)
