"""The sweep's loops, with a formula put in, in both languages."""

from functools import partial
from typing import NamedTuple

from nodeproof.checks.memtest.log import LAYOUT
from nodeproof.checks.memtest.patterns import Formula
from nodeproof.checks.memtest.sweeps import BLOCK_WORDS, Move, Probes, Visit
from nodeproof.kernels.emit_c import c_function
from nodeproof.kernels.emit_llvm import llvm_function, load_arguments, splat_function
from nodeproof.kernels.program import Program, template
from nodeproof.kernels.trace import trace

_source = partial(template, "nodeproof.checks.memtest.kernels")
_program = partial(Program, threads=256, items_per_thread=4, items_per_call=BLOCK_WORDS)

# Each kernel's name, by whether it verifies and whether it writes.
_KERNELS = {(False, True): "fill", (True, True): "rewrite", (True, False): "verify"}
_SWEEP_NUMBERS = "probe_count slot start first count gaps side key expect write"
# The hardware's prefetcher stops at each 4 KiB page.
_PREFETCH_BYTES = 2048


class Family(NamedTuple):
    """The steps that one program serves. Moves have no formula."""

    formula: Formula | None
    sparse: bool = False


def family_of(step: Visit | Move) -> Family:
    if isinstance(step, Move):
        return Family(None)
    return Family(step.formula, isinstance(step.part, Probes))


def kernel_of(step: Visit | Move) -> str:
    if isinstance(step, Move):
        return "move"
    return _KERNELS[step.expect is not None, step.write is not None]


def _sweep_c(formula: Formula, sparse: bool) -> str:
    pieces = [f"#define {name} {value}" for name, value in LAYOUT.items()]
    pieces += [c_function("pattern", trace(formula)), _source("note.c")]
    pieces += [
        _source("sweep.c", name=name, sparse=+sparse, verifies=+verifies, writes=+writes)
        for (verifies, writes), name in _KERNELS.items()
    ]
    return "\n".join(pieces)


def _kernel_llvm(name: str, sparse: bool, verifies: bool, writes: bool) -> str:
    flags = {"sparse": +sparse, "verifies": +verifies, "writes": +writes}

    def loop(lanes: int, **links: str) -> str:
        # A fill need not read a line in order to own it. After a read, plain stores are faster.
        streams = lanes == 8 and not verifies
        return _source(
            "loop.ll",
            lanes=lanes,
            words=lanes // 2,
            bytes=8 * lanes,
            vector=f"<{lanes} x i64>",
            lane_numbers=f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>",
            locate="locate_probe" if sparse else "locate_rank",
            prefetch_bytes=0 if sparse else _PREFETCH_BYTES,
            store_hint=", !nontemporal !{i32 1}" if streams else "",
            **flags,
            **links,
        )

    return _source(
        "sweep.ll",
        name=name,
        load_arguments=load_arguments("data log probes", _SWEEP_NUMBERS),
        line_loop=loop(8, loop="line", before="entry", after="word", begin="%begin", end="%split"),
        word_loop=loop(
            2, loop="word", before="line", after="finish", begin="%line.item", end="%end"
        ),
        **flags,
        **LAYOUT,
    )


def _sweep_llvm(formula: Formula, sparse: bool) -> str:
    pieces = [_source("note.ll", **LAYOUT)]
    for lanes in (8, 2):
        pieces += [splat_function(lanes), llvm_function(f"pattern{lanes}", trace(formula), lanes)]
    pieces += [_kernel_llvm(name, sparse, *does) for does, name in _KERNELS.items()]
    return "\n".join(pieces)


def program_for(family: Family) -> Program:
    formula, sparse = family
    if formula is None:
        arguments = load_arguments("data", "source target count rotation")
        llvm = partial(_source, "move.ll", load_arguments=arguments)
        return _program(("move",), partial(_source, "move.c"), llvm)
    return _program(
        tuple(_KERNELS.values()),
        c=partial(_sweep_c, formula, sparse),
        llvm=partial(_sweep_llvm, formula, sparse),
    )
