"""What srun would tell the tasks of a step, for ranks on this machine's loopback."""

import secrets
import socket
from contextlib import ExitStack, suppress

from nodeproof.checks.comm.rendezvous import Rendezvous
from nodeproof.system.slurm import Step

SECRET = secrets.token_hex(16)


def ports_of(step):
    return Rendezvous(step, SECRET.encode(), print).ports


def free_step(*tasks):
    """Rank 0's view of a step whose ports no other program has, so that no rank calls one."""
    hosts = [f"node{number}" for number in range(len(tasks))]
    while True:
        job = secrets.randbelow(10**6)
        step = Step(f"{job}.0", rank=0, hosts=hosts, tasks=list(tasks), node=0, local_rank=0)
        with suppress(OSError), ExitStack() as stack:
            for port in ports_of(step):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return step


def variables(step, rank):
    """For a step of one node."""
    return {
        "SLURM_JOB_ID": step.name.partition(".")[0],
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NODELIST": "node0",
        "SLURM_STEP_NUM_TASKS": str(step.size),
        "SLURM_STEP_TASKS_PER_NODE": str(step.size),
        "SLURM_NODEID": "0",
        "SLURM_PROCID": str(rank),
        "SLURM_LOCALID": str(rank),
        "NODEPROOF_SECRET": SECRET,
    }
