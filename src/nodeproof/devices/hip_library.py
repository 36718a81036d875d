"""ROCm's libraries by ctypes: which to load, and how a row of a table becomes a call."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodeproof.model.errors import DeviceError
from nodeproof.system import amd


@dataclass(frozen=True)
class Out:
    """A pointer through which the function puts out a value of this type."""

    kind: Any


@dataclass(frozen=True)
class Fixed:
    """A parameter that the caller does not pass."""

    kind: Any
    value: int


# The symbol, then its parameters: each a ctypes type, an `Out` or a `Fixed`.
Row = tuple[str, *tuple[Any, ...]]


def runtime_path() -> Path:
    found = amd.runtimes()
    for path, major in found.items():
        if major in amd.ROCM_MAJORS:
            return path
    if not found:
        raise DeviceError("ROCm is not installed", cure=amd.INSTALL_CURE)
    path, major = next(iter(found.items()))
    age = "old" if major < min(amd.ROCM_MAJORS) else "new"
    raise DeviceError(f"ROCm {major} is too {age} ({path})", cure=amd.INSTALL_CURE)


class Library:
    def __init__(self, path: Path, rows: Mapping[str, Row], status_namer: str) -> None:
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise DeviceError(f"ROCm cannot be loaded: {error}", cure=amd.INSTALL_CURE) from None
        self.path = path
        self._rows = rows
        self._status_namer = status_namer

    def _function(self, symbol: str) -> Any:
        try:
            return getattr(self._library, symbol)
        except AttributeError:
            raise DeviceError(f"{self.path} lacks {symbol}", cure=amd.INSTALL_CURE) from None

    def call(self, function: str, *arguments: object) -> tuple[int, Any]:
        """The status, and the one output or a list of them."""
        symbol, *parameters = self._rows[function]
        inputs = [kind for kind in parameters if not isinstance(kind, Out | Fixed)]
        given = [_convert(kind, value) for kind, value in zip(inputs, arguments, strict=True)]
        places, values = [], []
        for parameter in parameters:
            if isinstance(parameter, Out):
                places.append(parameter.kind())
                values.append(ctypes.byref(places[-1]))
            elif isinstance(parameter, Fixed):
                values.append(parameter.kind(parameter.value))
            else:
                values.append(given.pop(0))
        status = self._function(symbol)(*values)
        outputs = [place.value for place in places]
        return status, outputs[0] if len(outputs) == 1 else outputs

    def describe(self, function: str, status: int) -> str:
        namer = self._function(self._status_namer)
        namer.restype = ctypes.c_char_p
        return f"{self._rows[function][0]} failed: {namer(status).decode()}"


def _convert(kind: Any, value: Any) -> Any:
    """A pointer may be given as an address, as bytes or as a ctypes object."""
    return ctypes.cast(value, kind) if kind is ctypes.c_void_p else kind(value)
