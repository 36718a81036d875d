"""The one communicator: a table of compiled functions, and the fields that they read."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence

from nodeproof.checks.comm import loops
from nodeproof.checks.comm.routines import Routine, source_of
from nodeproof.kernels.jit import Library
from nodeproof.model.errors import DeviceError

_OWN_ERRORS = {
    loops.BAD_ARGUMENT: "a bad rank, type or memory space",
    loops.BAD_SPACE: "this library cannot reach that kind of memory",
}


class Communicator(ABC):
    """A back end gives an adapter for each function of `loops.TABLE`."""

    library: str
    cure = ""

    def __init__(
        self, adapters: dict[str, Routine], direct: loops.Blocking, fields: dict[str, int]
    ) -> None:
        self._names = list(dict.fromkeys([*loops.FIELDS, *fields]))
        self._fields = (ctypes.c_uint64 * len(self._names))()
        # Prefixed, since libc has a `send` and a `wait`.
        routines = loops.routines(adapters, direct)
        prefixed = {f"comm_{name}": routine for name, routine in routines.items()}
        self._code = Library(source_of(prefixed, self._names))
        self.set(**fields, **{name: self._code.address(f"comm_{name}") for name in loops.TABLE})

    def set(self, **fields: int) -> None:
        for name, value in fields.items():
            self._fields[self._names.index(name)] = value

    def __getitem__(self, field: str) -> int:
        return int(self._fields[self._names.index(field)])

    def run(self, routine: str, *arguments: int) -> None:
        signature = ctypes.CFUNCTYPE(
            ctypes.c_int, ctypes.c_void_p, *[ctypes.c_int64] * len(arguments)
        )
        if code := signature(self._code.address(f"comm_{routine}"))(self._fields, *arguments):
            cause = _OWN_ERRORS.get(code) or self.explain(code)
            raise DeviceError(f"{routine} failed: {cause}", cure=self.cure)

    @abstractmethod
    def explain(self, code: int) -> str: ...

    @abstractmethod
    def seconds(self, samples: int) -> list[float]:
        """Waits for the last loop's work, and gives the length of each sample."""

    @abstractmethod
    def python_ping_pong(self, size: int, trips: int, samples: int, peer: int, leads: bool) -> None:
        """`loops.ping_pong`, as a plain Python program would write it."""

    @abstractmethod
    def close(self) -> None: ...

    def slots(self, box: str, size: int, each: int, samples: int) -> list[Sequence[int]]:
        """For each sample, the addresses of its messages."""
        starts = (self[box] + sample * each * size for sample in range(samples))
        return [range(start, start + each * size, size) for start in starts]
