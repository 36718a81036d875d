"""Turns flags, or a level, into a plan for ranks."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from nodeproof.checks.comm.model import LARGE_BYTES, Backend, CommPlan, Space, Test
from nodeproof.devices import has_module
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job, Ranks
from nodeproof.model.quantities import GIB, MIB, parse_bytes, parse_choice, parse_count, split_list
from nodeproof.model.report import Skip
from nodeproof.system import amd, launchers, nvidia
from nodeproof.system.libraries import find_library

SIZES = (*(8**power for power in range(10)), 2**28)
PAIR_SIZE_BYTES = 64 * MIB
MAX_SIZE_BYTES = 16 * GIB
MAX_SIZES = 64
MAX_LOCAL_RANKS = 1024
MAX_SAMPLES = 100_000
# For `check`. The middle size shows how long the largest would take.
_NCCL_SIZES = (512, 4 * MIB, 128 * MIB)
_NCCL_BUDGET_S = 12.0
_MPI_SIZES = (8, 2 * MIB)
_MPI_MEASURING_S = 1.0


def rounded(size: int) -> int:
    return size if size < LARGE_BYTES else size // 64 * 64


def nccl_path(backend: str) -> Path | None:
    if backend == "hip":
        beside = (runtime.with_name("librccl.so.1") for runtime in amd.runtimes())
        return next((path for path in beside if path.exists()), None)
    return find_library("libnccl.so.2", ["nvidia/nccl/lib"], ["NCCL_HOME", "NCCL_ROOT"])


def nccl_cure(backend: str) -> str:
    if backend == "hip":
        return "Install ROCm's rccl package."
    return f"Run: pip install 'nodeproof[{nvidia.extra()}-all]'"


def _sizes(value: object) -> tuple[int, ...]:
    sizes = sorted({rounded(parse_bytes(item, "--size")) for item in split_list(value) or [""]})
    if not 0 < sizes[0] <= sizes[-1] <= MAX_SIZE_BYTES or len(sizes) > MAX_SIZES:
        raise UsageError(f"--size takes up to {MAX_SIZES} sizes, each from 1 byte to 16GiB")
    return tuple(sizes)


def parse_plan(
    test: object, *, backend: object, buffer: object, ranks: object, size: object, samples: object
) -> CommPlan:
    name: Test = parse_choice(test, "comm", get_args(Test))
    plan = CommPlan(
        test=name,
        backend=parse_choice(backend, "--backend", get_args(Backend)),
        sizes=_sizes(size)
        if size is not None
        else (PAIR_SIZE_BYTES,)
        if name == "pairs"
        else SIZES,
        sizes_given=size is not None,
        buffer=None if buffer is None else parse_choice(buffer, "--buffer", get_args(Space)),
        ranks=None if ranks is None else parse_count(ranks, "--ranks", 1, MAX_LOCAL_RANKS),
        samples=None if samples is None else parse_count(samples, "--samples", 1, MAX_SAMPLES),
    )
    if (plan.backend, plan.buffer) == ("nccl", "host"):
        raise UsageError("--buffer host needs --backend mpi: NCCL moves only device memory")
    if name == "pairs" and len(plan.sizes) > 1:
        raise UsageError("--size for pairs is one size, that of the large message")
    return plan


def gpus_of(devices: Sequence[DeviceInfo]) -> tuple[DeviceInfo, ...]:
    """Those that ranks can use, of one vendor."""
    native = [device for device in devices if device.backend in ("cuda", "hip")]
    return tuple(device for device in native if device.backend == native[0].backend)


def job_for(plan: CommPlan, gpus: Sequence[DeviceInfo], seed: int) -> Job[CommPlan]:
    return Job(
        check="comm",
        devices=tuple(gpus),
        plan=plan,
        seed=seed,
        subjects=(gpus[0].backend if plan.backend == "nccl" and gpus else "host",),
        is_joint=True,
        ranks=Ranks(plan.ranks, use_mpi=plan.backend == "mpi"),
    )


def level_jobs(level: Level, devices: Sequence[DeviceInfo], seed: int) -> Sequence[Job | Skip]:
    gpus = gpus_of(devices)
    if level.name == "quick":
        return [Skip(check="comm", reason="it is not part of the quick level")]
    # NCCL cannot join the parts of a card under MIG.
    if len({gpu.pci_address for gpu in gpus}) == len(gpus) > 1:
        if not nccl_path(gpus[0].backend):
            reason, cure = "there are several GPUs, but no NCCL", nccl_cure(gpus[0].backend)
            return [Skip(check="comm", reason=reason, cure=cure, is_wanted=True)]
        plan = CommPlan(
            test="check",
            backend="nccl",
            sizes=_NCCL_SIZES,
            ranks=len(gpus),
            budget_s=_NCCL_BUDGET_S,
        )
        return [job_for(plan, gpus, seed)]
    if not (has_module("mpi4py") and launchers.mpiexec()):
        return [Skip(check="comm", reason="MPI is not installed")]
    plan = CommPlan(
        test="check",
        backend="mpi",
        sizes=_MPI_SIZES,
        buffer="host",
        ranks=2,
        measuring_s=_MPI_MEASURING_S,
    )
    return [job_for(plan, (), seed)]
