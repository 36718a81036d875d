"""How ranks agree on things between steps. Nothing here is timed.

Ranks sleep while they wait, to leave the cores to those that are still at work.
"""

import os
import selectors
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from multiprocessing import connection
from typing import Any, TypeVar

from nodeproof.checks.comm.rendezvous import Line, Message, Rendezvous, Tell
from nodeproof.model.errors import DeviceError
from nodeproof.model.messages import LocalRank
from nodeproof.system.slurm import Step

Value = TypeVar("Value")
Answer = TypeVar("Answer")
_NAP_S = 0.0002
# After this long, rank 0 starts to say whom it waits for.
_PATIENCE_S = 0.5


class ControlChannel(ABC):
    rank: int
    size: int
    on_missing: Callable[[Collection[int]], None]

    @abstractmethod
    def _report(self, value: object) -> None:
        """To rank 0."""

    @abstractmethod
    def _next_report(self) -> tuple[int, Any] | None:
        """At rank 0: a rank and its value, if one has come."""

    @abstractmethod
    def broadcast(self, value: Value) -> Value:
        """Rank 0's value."""

    @abstractmethod
    def leave(self) -> None: ...

    def _gather(self, own: Value) -> list[Value]:
        values, named, since = {0: own}, 0, time.monotonic()
        while len(values) < self.size:
            if report := self._next_report():
                values[report[0]] = report[1]
                continue
            # Only news counts as progress, so a rank that never comes runs into the deadline.
            if named != len(values) and time.monotonic() - since > _PATIENCE_S:
                self.on_missing(set(range(self.size)) - set(values))
                named, since = len(values), time.monotonic()
            time.sleep(_NAP_S)
        return [values[rank] for rank in range(self.size)]

    def settle(self, value: Value, decide: Callable[[list[Value]], Answer]) -> Answer:
        """Rank 0 hears every rank's value and decides. All get its answer."""
        if self.rank:
            self._report(value)
        answer: Any = None if self.rank else decide(self._gather(value))
        return self.broadcast(answer)  # type: ignore[no-any-return]


class MpiChannel(ControlChannel):
    def __init__(self) -> None:
        from nodeproof.checks.comm.mpi import MPI

        self._mpi: Any = MPI
        MPI.Init_thread(MPI.THREAD_FUNNELED)
        self._world = self._mpi.COMM_WORLD
        self._world.Set_errhandler(MPI.ERRORS_RETURN)
        self.rank, self.size = self._world.rank, self._world.size

    def _wait(self, request: Any) -> None:
        while not request.Test():
            time.sleep(_NAP_S)

    def _report(self, value: object) -> None:
        self._wait(self._world.isend((self.rank, value), 0))

    def _next_report(self) -> tuple[int, Any] | None:
        message = self._world.improbe()
        return message.recv() if message else None

    def broadcast(self, value: Value) -> Value:
        self._wait(self._world.Ibarrier())
        return self._world.bcast(value)  # type: ignore[no-any-return]

    def leave(self) -> None:
        self._mpi.Finalize()


def _is_ours(line: connection.Connection) -> bool:
    """Any user may reach an abstract socket, and what comes over a line is unpickled."""
    with socket.fromfd(line.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as end:
        _, user, _ = struct.unpack("iII", end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


class SocketChannel(ControlChannel):
    """Ranks of one node, over an abstract socket: TMPDIR may be full, read-only or too long."""

    def __init__(self, local_rank: LocalRank) -> None:
        self.rank, self.size = local_rank.rank, local_rank.size
        address = f"\0{local_rank.socket}"
        if self.rank == 0:
            with connection.Listener(address, backlog=local_rank.size) as listener:
                callers = filter(_is_ours, iter(listener.accept, None))
                self._lines = list(islice(callers, local_rank.size - 1))
            return
        while True:
            try:
                if _is_ours(line := connection.Client(address)):
                    self._lines = [line]
                    return
            except ConnectionRefusedError:
                time.sleep(0.01)

    def _report(self, value: object) -> None:
        self._lines[0].send((self.rank, value))

    def _next_report(self) -> tuple[int, Any] | None:
        return next((line.recv() for line in self._lines if line.poll()), None)

    def broadcast(self, value: Value) -> Value:
        if self.rank:
            return self._lines[0].recv()  # type: ignore[no-any-return]
        for line in self._lines:
            line.send(value)
        return value

    def leave(self) -> None:
        for line in self._lines:
            line.close()


class TcpChannel(ControlChannel):
    """The tasks of a Slurm step, each with a connection to rank 0."""

    def __init__(self, step: Step, secret: bytes, tell: Tell) -> None:
        self.rank, self.size = step.rank, step.size
        rendezvous = Rendezvous(step, secret, tell)
        self._lines = rendezvous.meet()
        self._hosts = {rank: step.hosts[node] for rank, node in rendezvous.nodes.items()}
        # Asking each of a thousand lines in turn would be slow.
        self._selector = selectors.DefaultSelector()
        self._ready: list[int] = []
        for rank, line in self._lines.items():
            self._selector.register(line.end, selectors.EVENT_READ, rank)

    @contextmanager
    def _line_to(self, rank: int) -> Iterator[Line]:
        try:
            yield self._lines[rank]
        except OSError:
            raise DeviceError(f"rank {rank} on {self._hosts[rank]} has gone") from None

    def _report(self, value: object) -> None:
        with self._line_to(0) as line:
            line.send(Message.of(value))

    def _next_report(self) -> tuple[int, Any] | None:
        self._ready = self._ready or [key.data for key, _ in self._selector.select(0)]
        if not self._ready:
            return None
        rank = self._ready.pop()
        with self._line_to(rank) as line:
            return rank, line.receive()

    def broadcast(self, value: Value) -> Value:
        if self.rank:
            with self._line_to(0) as line:
                return line.receive()  # type: ignore[no-any-return]
        message = Message.of(value)
        for rank in self._lines:
            with self._line_to(rank) as line:
                line.send(message)
        return value

    def leave(self) -> None:
        self._selector.close()
        for line in self._lines.values():
            line.end.close()
