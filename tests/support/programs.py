"""The programs that every compiler must build. A check adds its own here."""

from functools import cache

from nodeproof.checks.burn import engines, verifier
from nodeproof.checks.comm import mailboxes
from nodeproof.checks.compute.kernels import gpu, layouts
from nodeproof.checks.compute.processes import PROCESSES
from nodeproof.checks.links import programs as links
from nodeproof.checks.memtest.catalogue import TESTS, Setup
from nodeproof.checks.memtest.programs import family_of, program_for
from nodeproof.checks.reduce import programs as reduce
from nodeproof.checks.reduce.model import DTYPES
from nodeproof.devices import payload, streams
from nodeproof.kernels.program import Program


def _memtest() -> dict[str, Program]:
    steps = (step for test in TESTS for sweep in test.sweeps(Setup(1, 4)) for step in sweep.steps)
    programs = {}
    for family in dict.fromkeys(map(family_of, steps)):
        name = getattr(family.formula, "__name__", "move") + ("-sparse" if family.sparse else "")
        programs[f"memtest-{name}"] = program_for(family)
    return programs


def _compute() -> dict[str, Program]:
    """As laid out for 64 KiB. The largest differ from these only in size, and are slow to build."""
    cases = [("eemumu", "double"), ("ggtt", "float"), ("ggttg", "double"), ("ggttg", "float")]
    return {
        f"compute-{name}-{precision}": layouts.for_gpu(
            PROCESSES[name], precision, gpu.shape_for(PROCESSES[name], precision, 65536)
        ).program
        for name, precision in cases
    }


@cache
def every_program() -> dict[str, Program]:
    return (
        _memtest()
        | _compute()
        | {f"reduce-{dtype}": reduce.tuned(dtype) for dtype in DTYPES}
        | {"reduce-naive": reduce.naive("int32")}
        | {
            "payload": payload.program_for(payload.noise),
            "comm-terms": payload.program_for(mailboxes.terms),
            "links-cycle": payload.program_for(links.next_line),
            "burn-guard": verifier.PROGRAM,
            "burn-float": engines.program_for("float"),
            "burn-double": engines.program_for("double"),
            "links-copy": links.COPY,
            "links-chase": links.CHASE,
            "gate": streams.GATE,
        }
    )
