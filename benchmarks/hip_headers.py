"""Checks every signature and constant that the hip back end uses against ROCm's own headers.

    python benchmarks/hip_headers.py /opt/rocm/include

It needs clang and no GPU, and exits 1 on a difference.
"""

import ctypes
import sys
from collections.abc import Iterator
from typing import Any

from header_claims import TEMPLATES, given_headers
from nodeproof.devices import hip_api, hiprtc, streams
from nodeproof.devices.hip_library import Fixed, Out, Row

# streams.py passes CUDA's flags to both vendors.
SHARED_FLAGS = {
    "hipStreamNonBlocking": streams._STREAM_NON_BLOCKING,
    "hipEventBlockingSync": streams._EVENT_BLOCKING_SYNC,
    "hipHostMallocPortable": streams._HOST_PORTABLE,
    "hipHostMallocMapped": streams._HOST_MAPPED,
}

PRELUDE = f"""
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
{TEMPLATES}
template <class T> constexpr bool is_int = __is_same(T, int) || (__is_enum(T) && sizeof(T) == 4);
"""
CONDITIONS = {
    ctypes.c_int: "is_int<{}>",
    ctypes.c_uint: "__is_same({}, unsigned)",
    ctypes.c_size_t: "__is_same({}, size_t)",
    ctypes.c_float: "__is_same({}, float)",
    ctypes.c_void_p: "__is_pointer({})",
}


def fits(parameter: Any, declared: str) -> str:
    """The C++ condition under which the declared type is what the table says."""
    if isinstance(parameter, Out):
        return fits(parameter.kind, f"Target<{declared}>")
    if isinstance(parameter, Fixed):
        return fits(parameter.kind, declared)
    if issubclass(parameter, ctypes.Array):
        return f"__is_same({declared}, char) || sizeof({declared}) == {ctypes.sizeof(parameter)}"
    return CONDITIONS[parameter].format(declared)


def signature(row: Row, returns: str) -> Iterator[tuple[str, str]]:
    symbol, *parameters = row
    yield f"arity({symbol}) == {len(parameters)}", f"{symbol} takes {len(parameters)} parameters"
    yield returns.format(f"decltype(result({symbol}))"), f"{symbol}'s result"
    for index, parameter in enumerate(parameters):
        declared = f"decltype(parameter<{index}>({symbol}))"
        yield fits(parameter, declared), f"{symbol}'s parameter {index + 1}"


def source() -> str:
    statuses = {name: number for number, (name, _) in hip_api.STATUSES.items()}
    successes = {"hipSuccess": 0, "HIPRTC_SUCCESS": 0}
    constants = hip_api.CONSTANTS | SHARED_FLAGS | statuses | successes
    claims = [(f"{name} == {value}", f"{name} is {value}") for name, value in constants.items()]
    lines = [PRELUDE]
    for module in (hip_api, hiprtc):
        claims += signature((module.STATUS_NAMER, ctypes.c_int), "__is_same({}, const char *)")
        for row in module.CALLS.values():
            claims += signature(row, "is_int<{}>")
            # ROCm changes a signature by making the old name a macro for a new symbol.
            lines.append(f"#ifdef {row[0]}\n#error {row[0]} is now another symbol\n#endif")
    lines += [f'static_assert({condition}, "{claim}");' for condition, claim in claims]
    return "\n".join(lines)


def main() -> int:
    headers, code = given_headers(__doc__, "hip/hip_runtime_api.h"), source()
    if not headers.satisfy(code):
        return 1
    print(f"all {code.count('static_assert')} claims hold")
    return 0


if __name__ == "__main__":
    sys.exit(main())
