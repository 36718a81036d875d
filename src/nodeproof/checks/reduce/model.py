"""The plan of a sum, and what came of it."""

from typing import Literal, get_args

from msgspec import Struct

from nodeproof.model.report import Result
from nodeproof.model.wrong_data import WrongData

Dtype = Literal["int32", "int64", "float32", "float64"]
Fill = Literal["random", "ones"]
Memory = Literal["device", "managed"]
KernelName = Literal["naive", "tuned"]
DTYPES: tuple[Dtype, ...] = get_args(Dtype)
FILLS: tuple[Fill, ...] = get_args(Fill)
MEMORIES: tuple[Memory, ...] = get_args(Memory)

ELEMENT_BYTES: dict[Dtype, int] = {"int32": 4, "int64": 8, "float32": 4, "float64": 8}
# Up to here the sums fit their counters, and rounding stays far below one element.
MAX_ELEMENTS = 2**36
MAX_NAIVE_ELEMENTS = 2**26
# Of free memory. Managed pages that are evicted as they arrive can stall a whole node.
MANAGED_SHARE = 0.25


def is_float(dtype: Dtype) -> bool:
    return dtype.startswith("float")


class ReducePlan(Struct, frozen=True, kw_only=True, tag="reduce", tag_field="kind"):
    elements: int = 2**24
    dtype: Dtype = "int32"
    fill: Fill = "random"
    memory: Memory = "device"
    with_naive: bool = False
    # For the timed runs of each kernel.
    budget_s: float = 0.5

    @property
    def size_bytes(self) -> int:
        return self.elements * ELEMENT_BYTES[self.dtype]


class Answer(Struct, frozen=True, kw_only=True):
    value: int | float
    runs: int


class Series(Struct, frozen=True, kw_only=True):
    """Every run of one kernel. A healthy device gives one answer."""

    kernel: KernelName
    answers: list[Answer]

    @property
    def runs(self) -> int:
        return sum(answer.runs for answer in self.answers)


class ReduceEvidence(Struct, kw_only=True, tag="reduce", tag_field="kind"):
    golden: int | float | None = None
    # What numpy spent on adding, apart from making the data.
    golden_s: float = 0.0
    # The most by which a right sum can miss the golden one.
    bound: float = 0.0
    buffers: int = 0
    series: list[Series] = []
    # After a wrong sum the array is compared with what was written to it.
    inspected: bool = False
    damage: WrongData | None = None
    # Why the device cannot do this sum.
    unsupported: str = ""

    def wrong(self, series: Series) -> list[Answer]:
        golden = self.golden or 0
        return [answer for answer in series.answers if not abs(answer.value - golden) <= self.bound]


ReduceResult = Result[ReducePlan, ReduceEvidence]
