"""Questions to the site's libamd_smi. It can hang or crash, so only a worker calls this.

benchmarks/amd_smi_headers.py checks every signature, constant and offset here against amdsmi.h.
Nothing here asks for the xGMI error status: reading it clears it, for the site's monitoring too.
"""

import ctypes
from ctypes import POINTER, c_char, c_int, c_uint16, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from nodeproof.model.gpu_state import pci_address
from nodeproof.system import amd

CONSTANTS = {
    "AMDSMI_STATUS_SUCCESS": 0,
    "AMDSMI_INIT_AMD_GPUS": 2,
    "AMDSMI_MEM_PAGE_STATUS_PENDING": 1,
    "AMDSMI_MEM_PAGE_STATUS_UNRESERVABLE": 2,
    "AMDSMI_XGMI_LINK_DOWN": 0,
    "AMDSMI_XGMI_LINK_UP": 1,
    "AMDSMI_MAX_NUM_XGMI_LINKS": 8,
}
# The members of amdsmi_gpu_metrics_t that we read, with their offsets. Releases add to its end.
METRICS = {
    "temperature_hotspot": (6, c_uint16),
    "indep_throttle_status": (112, c_uint64),
    "pcie_replay_count_acc": (168, c_uint64),
    "accumulation_counter": (424, c_uint64),
    "prochot_residency_acc": (432, c_uint64),
    "ppt_residency_acc": (440, c_uint64),
    "socket_thm_residency_acc": (448, c_uint64),
    "vr_thm_residency_acc": (456, c_uint64),
    "hbm_thm_residency_acc": (464, c_uint64),
}
METRICS_ROOM_BYTES = 2**16
_NAME_BYTES = 256


class PageRecord(ctypes.Structure):
    _fields_ = (("page_address", c_uint64), ("page_size", c_uint64), ("status", c_int))


class XgmiLinkStatus(ctypes.Structure):
    _fields_ = (
        ("total_links", c_uint32),
        ("status", c_int * CONSTANTS["AMDSMI_MAX_NUM_XGMI_LINKS"]),
        ("reserved", c_uint64 * 7),
    )


# Each function's parameters. Its name lacks the prefix `amdsmi_`.
CALLS: dict[str, tuple[Any, ...]] = {
    "init": (c_uint64,),
    "get_socket_handles": (POINTER(c_uint32), POINTER(c_void_p)),
    "get_processor_handles": (c_void_p, POINTER(c_uint32), POINTER(c_void_p)),
    "get_gpu_bdf_id": (c_void_p, POINTER(c_uint64)),
    "get_gpu_metrics_info": (c_void_p, c_void_p),
    "get_gpu_pci_replay_counter": (c_void_p, POINTER(c_uint64)),
    "get_gpu_memory_reserved_pages": (c_void_p, POINTER(c_uint32), POINTER(PageRecord)),
    "get_gpu_compute_partition": (c_void_p, POINTER(c_char), c_uint32),
    "get_gpu_xgmi_link_status": (c_void_p, POINTER(XgmiLinkStatus)),
}


class UnavailableError(Exception):
    """The library is missing, or will not start."""


class Library:
    def __init__(self) -> None:
        if not (path := amd.smi_library()):
            raise UnavailableError("there is no libamd_smi of ROCm 6 or 7")
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise UnavailableError(str(error)) from None
        if not self.call("init", CONSTANTS["AMDSMI_INIT_AMD_GPUS"]):
            raise UnavailableError("libamd_smi will not start")

    def call(self, name: str, *arguments: object) -> bool:
        """False for whatever this release or this card will not say."""
        if not (function := getattr(self._library, f"amdsmi_{name}", None)):
            return False
        function.argtypes = CALLS[name]
        return bool(function(*arguments) == CONSTANTS["AMDSMI_STATUS_SUCCESS"])

    def listed(self, name: str, kind: Any, *owner: object) -> list[Any] | None:
        """For the calls that give a count first, and then fill an array of that length."""
        count = c_uint32()
        if not self.call(name, *owner, count, None):
            return None
        items = (kind * count.value)()
        if count.value and not self.call(name, *owner, count, items):
            return None
        return list(items[: count.value])


class Card:
    """Asks about one GPU. None is unknown."""

    def __init__(self, library: Library, handle: int) -> None:
        self._library = library
        self._handle = handle

    def _number(self, name: str) -> int | None:
        number = c_uint64()
        return number.value if self._library.call(name, self._handle, number) else None

    def address(self) -> str | None:
        """Less the function, where the driver puts a partition's number."""
        if (bits := self._number("get_gpu_bdf_id")) is None:
            return None
        return pci_address(bits >> 32, (bits >> 8) & 0xFF, (bits >> 3) & 0x1F)

    def metrics(self) -> dict[str, int]:
        """The library marks an unknown member with all ones, as we do those that it lacks."""
        table = ctypes.create_string_buffer(b"\xff" * METRICS_ROOM_BYTES)
        if not self._library.call("get_gpu_metrics_info", self._handle, table):
            return {}
        found = {}
        for name, (offset, kind) in METRICS.items():
            if (value := kind.from_buffer(table, offset).value) != kind(-1).value:
                found[name] = value
        return found

    def pcie_replays(self) -> int | None:
        return self._number("get_gpu_pci_replay_counter")

    def bad_page_states(self) -> list[int] | None:
        # amdsmi_get_gpu_bad_page_info gives the same, but ignores the length of the array.
        pages = self._library.listed("get_gpu_memory_reserved_pages", PageRecord, self._handle)
        return None if pages is None else [page.status for page in pages]

    def partition(self) -> str | None:
        name = ctypes.create_string_buffer(_NAME_BYTES)
        if not self._library.call("get_gpu_compute_partition", self._handle, name, _NAME_BYTES):
            return None
        mode = name.value.decode(errors="replace").strip()
        # Every mode is named like SPX. A card that has none may answer with another word.
        return mode if mode.endswith("PX") else None

    def xgmi_link_states(self) -> list[int] | None:
        links = XgmiLinkStatus()
        if not self._library.call("get_gpu_xgmi_link_status", self._handle, links):
            return None
        # ROCm 6.4 gives only as many links as it sees GPUs, and parts of the list do not compare.
        return list(links.status) if links.total_links == len(links.status) else None


@cache
def cards() -> dict[str, Card]:
    """By PCI address. Of a GPU's partitions, the first speaks for all."""
    library = Library()
    found: dict[str, Card] = {}
    for socket in library.listed("get_socket_handles", c_void_p) or ():
        for handle in library.listed("get_processor_handles", c_void_p, socket) or ():
            card = Card(library, handle)
            if address := card.address():
                found.setdefault(address, card)
    return found
