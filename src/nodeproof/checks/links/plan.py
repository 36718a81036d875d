"""Turns flags, or a level, into jobs. Except at the quick level, one holds every device."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from nodeproof.checks.links.model import LinksPlan
from nodeproof.checks.links.tiers import FEW_DEVICES, cards_of
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo, is_host
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job
from nodeproof.model.quantities import GIB, MIB, format_size, parse_count, parse_size
from nodeproof.model.report import Skip

SIZE_BYTES = 32 * MIB
COPIES, QUICK_COPIES = 16, 4
MAX_SIZE_BYTES = 2 * GIB
MOST_DEVICE_BYTES = 16 * GIB
MAX_COPIES = 1000
MAX_SAMPLES = 100
# The standard level's seconds, set-up included, by the least count of GPUs.
_STANDARD_S = {0: 2.0, 1: 4.0, 2: 10.0, 4: 15.0, 8: 25.0}


def parse_plan(
    *, size: object, copies: object, samples: object, sweep: bool, timeline: bool
) -> LinksPlan:
    size_bytes = None if size is None else parse_size(size, "--size").bytes
    if size is not None and not 0 < (size_bytes or 0) <= MAX_SIZE_BYTES:
        raise UsageError(f"--size {size!r} must be the size of one copy, at most 2GiB")
    return LinksPlan(
        size_bytes=size_bytes,
        copies=None if copies is None else parse_count(copies, "--copies", 1, MAX_COPIES),
        samples=parse_count(samples, "--samples", 1, MAX_SAMPLES),
        sweep=sweep,
        timeline=timeline,
    )


def host_nodes(names: Collection[str], survey: Sequence[DeviceInfo]) -> list[DeviceInfo]:
    """The selected parts of the host. A host with several NUMA nodes is those nodes."""
    whole, *nodes = survey
    if "host" in names:
        return nodes if len(nodes) > 1 else [whole]
    return [node for node in nodes if node.name in names]


def jobs_for(plan: LinksPlan, devices: Sequence[DeviceInfo], seed: int) -> list[Job]:
    # Each flow of the largest scenario needs two slots, in half of what is free.
    slots = 2 * max(2, sum(not is_host(device.name) for device in devices))
    for device in devices:
        room = min(device.total_bytes * 2 // 5, MOST_DEVICE_BYTES)
        room = room if is_host(device.name) else min(room, device.max_buffer_bytes or room)
        if slots * (plan.size_bytes or 0) > room:
            raise UsageError(
                f"--size {format_size(plan.size_bytes or 0)} is too large for {device.name}:"
                f" with these devices the most is {format_size(room // slots)}"
            )
    job = Job(check="links", devices=tuple(devices), plan=plan, seed=seed, is_joint=True)
    return [job] if devices else []


def _budget_s(level: Level, gpu_count: int) -> float | None:
    if level.name == "standard":
        return max(seconds for least, seconds in _STANDARD_S.items() if gpu_count >= least)
    return level.duration_s if gpu_count > FEW_DEVICES else None


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> Sequence[Job | Skip]:
    gpus = [device for device in devices if not is_host(device.name)]
    if level.name != "quick":
        return jobs_for(LinksPlan(budget_s=_budget_s(level, len(gpus))), devices, seed)
    if not gpus:
        return [Skip(check="links", reason="at this level only a GPU's links are tested")]
    plan = LinksPlan(host_links_only=True)
    # Cards share PCIe switches and the host's memory, so each is timed while the others rest.
    # The partitions of one card share its link.
    firsts = {card[0] for card in cards_of(gpus)}
    jobs = (job for gpu in gpus if gpu.name in firsts for job in jobs_for(plan, [gpu], seed))
    return [replace(job, runs_alone=True) for job in jobs]


def shortened(plan: LinksPlan, seconds: float) -> LinksPlan:
    """What is never dropped still runs, and that holds each path's plain rate."""
    return plan if plan.budget_s is None else replace(plan, budget_s=seconds)
