"""The step that srun started this process in, and the secret that its tasks share."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nodeproof.model.errors import DeviceError
from nodeproof.model.hosts import host_names

SECRET_CURE = "Set NODEPROOF_SECRET to the same 16 or more random characters for all ranks."
_LEAST_SECRET_BYTES = 16
# mpirun starts its daemons through srun, so its ranks inherit the variables of their step.
_INNER_LAUNCHER = ("OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID")
# What an MPI needs in order to start under srun. `--mpi=none` sets none of them.
_MPI_START = ("PMI_RANK", "PMIX_RANK", "I_MPI_PMI_LIBRARY")


class Step(NamedTuple):
    # As JOB.STEP.
    name: str
    rank: int
    hosts: list[str]
    # How many tasks each host has.
    tasks: list[int]
    # This task's place in `hosts`, and among the tasks there.
    node: int
    local_rank: int

    @property
    def size(self) -> int:
        return sum(self.tasks)


def _task_counts(text: str) -> list[int]:
    """Slurm writes 8,8,8,4 as `8(x3),4`."""
    runs = re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", text)
    return [int(count) for count, times in runs for _ in range(int(times or 1))]


def step() -> Step | None:
    """None unless srun itself started this process."""
    if any(name in os.environ for name in _INNER_LAUNCHER):
        return None
    try:
        found = Step(
            name=f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}",
            rank=int(os.environ["SLURM_PROCID"]),
            hosts=host_names(os.environ["SLURM_STEP_NODELIST"]),
            tasks=_task_counts(os.environ["SLURM_STEP_TASKS_PER_NODE"]),
            node=int(os.environ["SLURM_NODEID"]),
            local_rank=int(os.environ["SLURM_LOCALID"]),
        )
    except (KeyError, ValueError):
        return None
    is_whole = 0 <= found.node < len(found.hosts) == len(found.tasks)
    return found if is_whole and 0 <= found.rank < found.size else None


def offers_mpi() -> bool:
    return any(name in os.environ for name in _MPI_START)


def _secret_file() -> bytes:
    path = Path.home() / ".config" / "nodeproof" / "secret"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Many ranks may come at once. A link is atomic even on NFS, so all read the first one's.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_hex(32))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            cure = "Delete it, and the next run makes a new one."
            raise DeviceError(f"other users have access to {path}", cure=cure)
        return file.read().strip()


def secret() -> bytes:
    """Any user can read or guess Slurm's own variables, so none of them will do."""
    try:
        found = os.environb.get(b"NODEPROOF_SECRET") or _secret_file()
    except (OSError, RuntimeError) as error:
        raise DeviceError(f"the ranks have no secret to share: {error}", cure=SECRET_CURE) from None
    if len(found) < _LEAST_SECRET_BYTES:
        raise DeviceError("the ranks' secret is short enough to guess", cure=SECRET_CURE)
    return found
