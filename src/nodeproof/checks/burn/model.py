"""The plan of a burn, and the evidence that it leaves."""

from typing import Literal

from msgspec import Struct

from nodeproof.model.report import Result, have_params

Precision = Literal["bf16", "tf32", "fp32", "fp64"]
# Small whole numbers, whose product can be proved; or full random mantissas.
Data = Literal["exact", "random"]
Engine = Literal["cuBLAS", "own"]


class BurnPlan(Struct, frozen=True, kw_only=True, tag="burn", tag_field="kind"):
    duration_s: float
    # One after another. None of them: the one that loads this device most.
    precisions: tuple[Precision, ...] = ()
    data: tuple[Data, ...] = ("exact", "random")
    # The time is a burn-in's, which includes the set-up.
    includes_setup: bool = False


class WrongElement(Struct, frozen=True, kw_only=True):
    """The first wrong element of a few products that were compared together."""

    product: int
    row: int
    column: int
    at_s: float


class Phase(Struct, kw_only=True):
    """One precision's part of a burn. Each product is `side` x `depth` by `depth` x `side`."""

    precision: Precision
    engine: Engine
    side: int
    depth: int
    # Whether the host proved the first exact product. None if there was none.
    proved: bool | None = None
    products: int = 0
    mismatches: int = 0
    spots: list[WrongElement] = []
    # Checking included. A long burn merges neighbours.
    ends_s: list[float] = []
    tflops: list[float] = []


class BurnEvidence(Struct, kw_only=True, tag="burn", tag_field="kind"):
    heats: list[Phase] = []
    # Those that this device has no kernel for.
    unavailable: list[Precision] = []
    # Why an NVIDIA GPU ran our own kernel, and how to change that.
    no_library: str = ""
    # The memory that outputs rotate through.
    output_bytes: int = 0


BurnResult = Result[BurnPlan, BurnEvidence]


def fits(result: BurnResult) -> bool:
    return have_params(result.measurements, "precision")
