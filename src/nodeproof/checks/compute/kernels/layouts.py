"""A process's kernel for one kind of device, and how it wants its events."""

import pickle
from functools import partial
from typing import NamedTuple

from nodeproof.checks.compute.kernels import cpu, gpu
from nodeproof.checks.compute.kernels.gpu_plan import WARP
from nodeproof.checks.compute.processes import Process
from nodeproof.checks.compute.simd import SIMD
from nodeproof.kernels import run_store
from nodeproof.kernels.emit_reals import BYTES, Precision, Vector
from nodeproof.kernels.program import Program

# By gluons: the vectors of events that keep a core busy for some tens of microseconds.
_ITEMS_PER_CALL = {0: 512, 2: 64, 3: 8}


class Layout(NamedTuple):
    program: Program
    table: bytes
    # Momenta lie as [events / lanes][particle][component][lanes].
    lanes: int
    # What one group of threads takes. 0 if each item takes `lanes` events, or a thread takes one.
    events_per_group: int = 0


def for_cpu(process: Process, precision: Precision, simd: str) -> Layout:
    vector = Vector(precision, max(1, SIMD[simd].vector_bytes // BYTES[precision]))
    program = Program(
        ("evaluate",),
        c=str,
        llvm=partial(cpu.source, process, vector),
        items_per_call=_ITEMS_PER_CALL.get(process.gluons, 1),
        cpu_features=",".join(f"+{feature}" for feature in SIMD[simd].features),
    )
    return Layout(program, cpu.table(process, vector).tobytes(), vector.lanes)


def for_gpu(process: Process, precision: Precision, shape: gpu.Shape) -> Layout:
    program = Program(
        ("evaluate",),
        c=partial(gpu.source, process, precision, shape),
        llvm=str,
        threads=shape.threads,
        scratch_bytes=gpu.scratch_bytes(process, precision, shape),
    )
    table = gpu.table(process, precision, shape).tobytes()
    return Layout(program, table, 1 if shape.events else WARP, shape.events)


def for_card(process: Process, precision: Precision, scratch_bytes: int) -> Layout:
    """Tracing takes up to seconds, so one process of a run does it for all."""

    def traced() -> bytes:
        shape = gpu.shape_for(process, precision, scratch_bytes)
        program, *rest = for_gpu(process, precision, shape)
        return pickle.dumps((program.c(), program.threads, program.scratch_bytes, *rest))

    shared = run_store.once(f"layout {process.name} {precision} {scratch_bytes}", traced)
    source, threads, needed_bytes, *rest = pickle.loads(shared)
    program = Program(("evaluate",), lambda: source, str, threads, scratch_bytes=needed_bytes)
    return Layout(program, *rest)
