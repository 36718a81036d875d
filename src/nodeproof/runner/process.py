"""One worker process, and its pipes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from nodeproof.checks.registry import module_for
from nodeproof.devices import environment_for
from nodeproof.kernels import run_store
from nodeproof.model import messages
from nodeproof.model.errors import MAKE_ROOM
from nodeproof.model.quantities import MIB, format_size
from nodeproof.model.trouble import Trouble
from nodeproof.system import cgroup, launchers
from nodeproof.system.files import read_fields

# How long a worker has to die. One that is stuck in a driver never will.
GRACE_S = 5.0
_OUTPUT_TAIL_BYTES = 2000
# Under a lower limit the kernel may kill the parent along with a worker, and leave no report.
_LEAST_MEMORY_LIMIT_BYTES = 160 * MIB
_KILLED_CURE = (
    "The kernel does this when memory runs out, and dmesg then says so. "
    "If it does, raise the job's memory limit. Run again."
)
# Under the first, a launch waits for its kernel, so a kernel that waits for us would never end.
_NOT_INHERITED = ("CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", run_store.VARIABLE)
_decode_event = msgspec.json.Decoder(messages.Event).decode


def python_environment() -> dict[str, str]:
    return {
        # A child imports what the parent would, however the parent found it.
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        # numpy would start a spinning thread on each core.
        "OPENBLAS_NUM_THREADS": "1",
    }


def memory_shortage() -> Trouble | None:
    """Why no process may be started, if the cgroup's limit is too low for one."""
    limit = cgroup.memory_limit_bytes()
    if limit is None or limit >= _LEAST_MEMORY_LIMIT_BYTES:
        return None
    least = format_size(_LEAST_MEMORY_LIMIT_BYTES)
    detail = f"the memory limit is {format_size(limit)}, and a run needs {least} or more"
    return Trouble(kind="crashed", detail=detail, cure=MAKE_ROOM)


class WorkerProcess:
    def __init__(
        self, preload: Sequence[str] = (), store: int | None = None, is_rank: bool = False
    ) -> None:
        self.orders = 0
        self._unread = self._output = b""
        inherited = launchers.inherited_descriptors() if is_rank else []
        environment = {
            name: value for name, value in os.environ.items() if name not in _NOT_INHERITED
        }
        if store is not None:
            inherited.append(store)
            environment[run_store.VARIABLE] = str(store)
        self.events, events_end = os.pipe()
        self.output, output_end = os.pipe()
        module = ["-P", "-m", "nodeproof.runner.worker"]
        try:
            # In a session of its own, so that Ctrl-C reaches only the parent.
            self._process = subprocess.Popen(
                [sys.executable, *module, str(events_end), str(os.getpid()), *preload],
                stdin=subprocess.PIPE,
                stdout=output_end,
                stderr=output_end,
                pass_fds=[events_end, *inherited],
                env=environment | python_environment(),
                start_new_session=True,
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(events_end)
            os.close(output_end)
        self.pid = self._process.pid
        os.set_blocking(self.events, False)
        os.set_blocking(self.output, False)

    def tell(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # It has died, or has been reaped.
            self._process.stdin.write(msgspec.json.encode(message) + b"\n")
            self._process.stdin.flush()

    def order(self, task: messages.Task, mode: Literal["last", "keep", "ahead"]) -> None:
        # A rank must see its neighbours' GPUs, to reach them directly.
        own = task.devices if isinstance(task, messages.Job) and not task.ranks else ()
        environment = environment_for(own)
        self.orders += 1
        self.tell(
            messages.Order(
                module_for(task), msgspec.Raw(msgspec.json.encode(task)), environment, mode
            )
        )

    def end_orders(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def read(self) -> list[messages.Event]:
        lines: list[bytes] = []
        with suppress(BlockingIOError):
            self._output = (self._output + os.read(self.output, 2**20))[-_OUTPUT_TAIL_BYTES:]
        with suppress(BlockingIOError):
            *lines, self._unread = (self._unread + os.read(self.events, 2**20)).split(b"\n")
        return list(map(_decode_event, lines))

    def has_exited(self, within_s: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, within_s))
        return self._process.returncode is not None

    def is_stopped(self) -> bool:
        return read_fields(Path(f"/proc/{self.pid}/status")).get("State", "").startswith("T")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def death(self) -> Trouble:
        status = self._process.returncode
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        words = self._output.decode(errors="replace").strip().rpartition("\n")[2]
        detail = f"the worker {how}" + (words and f": {words}")
        cure = _KILLED_CURE if status == -signal.SIGKILL else ""
        return Trouble(kind="crashed", detail=detail, cure=cure)

    def stuck(self, trouble: Trouble | None) -> Trouble:
        unending = Trouble(kind="stalled", detail="the worker finished, but cannot exit")
        return replace(trouble or unending, stuck_pid=self.pid)

    def _close_pipes(self) -> None:
        os.close(self.events)
        os.close(self.output)

    def close(self) -> None:
        self._close_pipes()
        self.end_orders()


@dataclass
class Stop:
    """Once this has a cause, all workers are ended. A signal handler may set it."""

    cause: Trouble | None = None


def wait_for_exits(
    processes: Sequence[WorkerProcess], sound: Sequence[WorkerProcess], timeout_s: float, stop: Stop
) -> None:
    """The last process on a card may take half a minute to shut it down, and be sound."""
    began = time.monotonic()
    for process in processes:
        process.has_exited(began + GRACE_S - time.monotonic())
    for process in sound:
        while not (process.has_exited(0.05) or stop.cause or time.monotonic() > began + timeout_s):
            pass
