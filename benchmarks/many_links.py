"""Whether the part of `links` that is never dropped fits the standard level on 64 devices.

It runs that part for two cards of eight partitions, and scales each kind of step to eight cards.
The partitions are PoCL devices, or with --gpu, contexts of the first CUDA card.
"""

import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from harness import Table, gpu_title, host_title
from nodeproof.checks.links import fabric
from nodeproof.checks.links import job as links_job
from nodeproof.checks.links.model import LinksPlan
from nodeproof.checks.links.plan import level_jobs
from nodeproof.checks.links.scenarios import HOST, every_scenario
from nodeproof.checks.links.tiers import covering_pairs, in_tiers
from nodeproof.devices import survey
from nodeproof.devices.protocol import Reach
from nodeproof.model.levels import Level
from nodeproof.model.messages import Attempt, Job, Update
from nodeproof.model.quantities import GIB, MIB

PARTITIONS = 8
MEASURED, PLANNED = 2 * PARTITIONS, 8 * PARTITIONS


def in_eights(infos):
    """In place of `cards_of`: these devices do not share slots as partitions would."""
    names = [info.name for info in infos]
    return [names[first : first + PARTITIONS] for first in range(0, len(names), PARTITIONS)]


def like(info, count):
    return [replace(info, name=f"{info.backend}:{number}") for number in range(count)]


def cuda_contexts():
    from nodeproof.devices.streams import StreamDevice

    # Each would take half of what the whole card has free.
    StreamDevice.free_bytes = lambda device: 4 * GIB
    return like(survey("cuda")[0], MEASURED)


def pocl_devices():
    os.environ["POCL_DEVICES"] = " ".join(["pthread"] * MEASURED)
    from nodeproof.devices.opencl import OpenClDevice

    # About what each of 64 gets of this machine's memory.
    OpenClDevice.free_bytes = lambda device: 160 * MIB
    return [info for info in survey("opencl") if not info.is_gpu][:MEASURED]


def timed_steps(devices):
    """Each announced step and its seconds. With no time at all, only the first tier runs."""
    moments = []

    def hear(event):
        if isinstance(event, Attempt):
            moments.append((event, time.perf_counter()))
        elif isinstance(event, Update):
            assert not event.result.evidence.damage

    fabric.cards_of = in_eights
    plan = LinksPlan(budget_s=0.0)
    links_job.run(Job(check="links", devices=tuple(devices), plan=plan, seed=1), hear)
    moments.append((None, time.perf_counter()))
    return [(step, end - start) for (step, start), (_, end) in pairwise(moments)]


def kind_of(name, ends):
    how = "untimed" if name.endswith("untimed") else "timed"
    return f"{how}, {'with the host' if HOST in ends else 'between devices'}"


def required_kinds(devices):
    cards, names = in_eights(devices), [device.name for device in devices]
    direct = Reach(("push", "pull"), kernel=True)
    reaches = {(name, HOST): direct for name in names}
    for one, other in covering_pairs(cards):
        reaches[one, other] = reaches[other, one] = direct
    tiers = in_tiers(list(every_scenario(names, [], reaches)), cards, [])
    return Counter(kind_of(one.name, one.ends) for one in tiers.required)


def main():
    on_gpu = "--gpu" in sys.argv
    devices = cuda_contexts() if on_gpu else pocl_devices()
    planned = like(devices[0], PLANNED)
    once_s, scaled_s, costs = 0.0, defaultdict(float), defaultdict(list)
    for step, seconds in timed_steps(devices):
        verb = step.step.split()[0]
        if "->" in step.step:
            costs[kind_of(step.step, step.ends)].append(seconds)
        elif set(step.ends) <= {devices[0].name, HOST}:
            once_s += seconds  # The first device starts the driver, and compiles.
        else:
            scaled_s[verb] += seconds / (MEASURED - 1)

    table = Table(gpu_title() if on_gpu else f"PoCL on {host_title()}")
    table.row("setting up the first device", once_s, "s")
    for verb, seconds in scaled_s.items():
        table.row(f"each further device: {verb}", 1000 * seconds, "ms")
    set_up_s, copying_s = once_s + (PLANNED - 1) * sum(scaled_s.values()), 0.0
    for kind, count in sorted(required_kinds(planned).items()):
        table.row(f"each of {count} scenarios: {kind}", 1000 * median(costs[kind]), "ms")
        copying_s += count * median(costs[kind])
    (job,) = level_jobs(Level("standard"), planned, seed=1)
    table.row(f"the scenarios of {PLANNED} devices", copying_s, "s", most=job.plan.budget_s)
    # PoCL builds kernels for each device, and the CPU touches all of its memory. No card does.
    most_s = job.plan.budget_s if on_gpu else None
    table.row("the same, with set-up and closing", set_up_s + copying_s, "s", most=most_s)
    table.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cold_cache:
        os.environ["NODEPROOF_CACHE_DIR"] = cold_cache
        main()
