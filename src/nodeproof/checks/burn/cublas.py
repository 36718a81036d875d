"""cuBLAS, by ctypes. Its tile is one element: a row of A, or a column of B, is a panel."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_double, c_float, c_void_p

from nodeproof.checks.burn.engines import GPU_SIDES, Shape
from nodeproof.checks.burn.model import Engine, Precision
from nodeproof.devices.protocol import Buffer
from nodeproof.devices.streams import Stream
from nodeproof.model.errors import DeviceError, OutOfMemoryError
from nodeproof.system import nvidia
from nodeproof.system.libraries import find_library

_PLAIN, _TRANSPOSED = 0, 1
_FLOAT, _DOUBLE, _BFLOAT = 0, 1, 14
# The types of inputs, of outputs, and of the arithmetic.
_TYPES = {
    "bf16": (_BFLOAT, _FLOAT, 68),
    "tf32": (_FLOAT, _FLOAT, 77),
    "fp32": (_FLOAT, _FLOAT, 68),
    "fp64": (_DOUBLE, _DOUBLE, 70),
}
_ANY_ALGORITHM = -1
_NO_REDUCED_PRECISION_SUMS = 16
_FIRST_WITH_BF16 = 80


def precisions(architecture: str) -> list[Precision]:
    """The one that draws the most power first."""
    modern = int(architecture.removeprefix("sm_")) >= _FIRST_WITH_BF16
    return ["bf16", "tf32", "fp32", "fp64"] if modern else ["fp32", "fp64"]


def load() -> ctypes.CDLL:
    extra = nvidia.extra()
    # CUDA 12's library also runs on a driver for 13.
    names = (f"libcublas.so.{major}" for major in ((13, 12) if extra == "cuda13" else (12,)))
    wheels, variables = ["nvidia/cu13/lib", "nvidia/cublas/lib"], ["CUDA_HOME", "CUDA_PATH"]
    path = next(filter(None, (find_library(name, wheels, variables) for name in names)), None)
    cure = f"Run: pip install 'nodeproof[{extra}-all]'"
    if path is None:
        raise DeviceError("cuBLAS is not installed", cure=cure)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"cuBLAS cannot be loaded: {error}", cure=cure) from None


class Library:
    def __init__(self, stream: Stream) -> None:
        self._library = load()
        self._stream, self._handle = stream, c_void_p()
        self._check("Create_v2", self._library.cublasCreate_v2(byref(self._handle)))
        self.call("SetStream_v2", c_void_p(int(stream.handle)))
        self.call("SetMathMode", _NO_REDUCED_PRECISION_SUMS)

    def _check(self, function: str, status: int) -> None:
        if status:
            # cuBLAS has one status for whatever broke the context. The driver names an ECC error.
            self._stream.finish()
            self._library.cublasGetStatusName.restype = ctypes.c_char_p
            name = self._library.cublasGetStatusName(status).decode()
            kind = OutOfMemoryError if name == "CUBLAS_STATUS_ALLOC_FAILED" else DeviceError
            raise kind(f"cublas{function} failed: {name}")

    def call(self, function: str, *arguments: object) -> None:
        self._check(function, getattr(self._library, f"cublas{function}")(self._handle, *arguments))

    def close(self) -> None:
        self.call("Destroy_v2")


class Cublas:
    engine: Engine = "cuBLAS"
    tile = (1, 1)
    shapes: Sequence[Shape] = tuple(Shape(side, side) for side in GPU_SIDES[2:])

    def __init__(self, library: Library, precision: Precision) -> None:
        self._library, self._types = library, _TYPES[precision]
        scalar = c_double if precision == "fp64" else c_float
        self._one, self._zero = scalar(1), scalar(0)

    def multiply(self, outputs: Sequence[Buffer], a: Buffer, b: Buffer, shape: Shape) -> None:
        (inputs, output, arithmetic), (side, depth) = self._types, shape
        factors = (c_void_p(a.handle), inputs, depth, c_void_p(b.handle), inputs, depth)
        for c in outputs:
            self._library.call(
                "GemmEx",
                *(_TRANSPOSED, _PLAIN, side, side, depth, byref(self._one), *factors),
                *(byref(self._zero), c_void_p(c.handle), output, side, arithmetic, _ANY_ALGORITHM),
            )
