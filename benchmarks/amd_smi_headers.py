"""Checks every signature, constant and offset that we use of libamd_smi against its own header.

    python benchmarks/amd_smi_headers.py /opt/rocm/include

It needs clang and no GPU, and exits 1 on a difference. It names what an older release lacks.
"""

import ctypes
import re
import sys
from collections.abc import Iterator
from typing import Any

from header_claims import TEMPLATES, given_headers
from nodeproof.system import amd_smi

HEADER = "amd_smi/amdsmi.h"
STRUCTS = {
    amd_smi.PageRecord: "amdsmi_retired_page_record_t",
    amd_smi.XgmiLinkStatus: "amdsmi_xgmi_link_status_t",
}
TABLE = "amdsmi_gpu_metrics_t"
# Only these may be missing. The first came with ROCm 6.4, and the rest with 6.3.
LATER = re.compile(r"xgmi_link|accumulation_counter|_residency_acc", re.I)

PRELUDE = f"""
#include <stddef.h>
#include <amd_smi/amdsmi.h>
{TEMPLATES}
"""
C_NAMES = {
    ctypes.c_char: "char",
    ctypes.c_uint16: "uint16_t",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
    **STRUCTS,
}

# The name in the header that a claim is about, and the C++ condition.
Claim = tuple[str, str]


def fits(kind: Any, declared: str) -> str:
    if kind is ctypes.c_void_p:
        return f"__is_pointer({declared})"
    if kind in C_NAMES:
        return f"__is_same({declared}, {C_NAMES[kind]})"
    return fits(kind._type_, f"Target<{declared}>")


def calls() -> Iterator[Claim]:
    for name, parameters in amd_smi.CALLS.items():
        symbol = f"amdsmi_{name}"
        yield symbol, f"arity({symbol}) == {len(parameters)}"
        yield symbol, f"sizeof(result({symbol})) == sizeof(int)"
        for index, kind in enumerate(parameters):
            yield symbol, fits(kind, f"decltype(parameter<{index}>({symbol}))")


def layouts() -> Iterator[Claim]:
    for struct, name in STRUCTS.items():
        yield name, f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for member, kind in struct._fields_:
            yield name, f"offsetof({name}, {member}) == {getattr(struct, member).offset}"
            yield name, f"sizeof({name}::{member}) == {ctypes.sizeof(kind)}"
    yield TABLE, f"sizeof({TABLE}) <= {amd_smi.METRICS_ROOM_BYTES}"
    for member, (offset, kind) in amd_smi.METRICS.items():
        yield member, f"offsetof({TABLE}, {member}) == {offset}"
        yield member, fits(kind, f"decltype({TABLE}::{member})")


def absent_members(missing: set[str]) -> Iterator[Claim]:
    """We take a member for unknown only if the library writes nothing where it would be."""
    for member in missing & amd_smi.METRICS.keys():
        yield member, f"sizeof({TABLE}) <= {amd_smi.METRICS[member][0]}"


def declared_names(header: str) -> set[str]:
    """Of members, only the GPU's metrics count: the CPU's table has some of the same names."""
    table = header.partition(f"}} {TABLE};")[0].rpartition("typedef struct")[2]
    return {*re.findall(r"\w+", table), *re.findall(r"\bamdsmi_\w+", header, re.I)}


def main() -> int:
    headers = given_headers(__doc__, HEADER)
    constants = [(name, f"{name} == {value}") for name, value in amd_smi.CONSTANTS.items()]
    claims = [*constants, *calls(), *layouts()]
    declared = declared_names((headers.folder / HEADER).read_text(errors="replace"))
    missing = {name for name, _ in claims if name not in declared and LATER.search(name)}
    claims = [claim for claim in claims if claim[0] not in missing] + [*absent_members(missing)]
    lines = [f'static_assert({condition}, "{name}");' for name, condition in claims]
    if not headers.satisfy("\n".join([PRELUDE, *lines])):
        return 1
    print(f"all {len(claims)} claims hold")
    if missing:
        print(f"this release lacks: {', '.join(sorted(missing))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
