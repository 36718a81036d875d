"""Reads what the compilers made: a memory test whose accesses were optimised away tests nothing."""

import re

import pytest

from nodeproof.checks.memtest.catalogue import TESTS, Setup
from nodeproof.checks.memtest.programs import family_of, program_for
from nodeproof.kernels import jit
from nodeproof.kernels.dialects import c_source

STEPS = [step for test in TESTS for sweep in test.sweeps(Setup(1, 4)) for step in sweep.steps]
FAMILIES = list(dict.fromkeys(map(family_of, STEPS)))
every_family = pytest.mark.parametrize(
    "family", FAMILIES, ids=lambda family: getattr(family.formula, "__name__", "move")
)
X86 = "x86_64-unknown-linux-gnu"


def functions(assembly):
    return dict(re.findall(r"^(\w+):.*?\n(.*?)^\.Lfunc_end", assembly, re.M | re.S))


def x86_traffic(body):
    """Bytes of vector loads, plain stores and streaming stores, apart from stack and constants."""
    not_data = {"%rip", "%rsp", "%rbp" if "%rsp, %rbp" in body else ""}
    traffic = {"load": 0, "store": 0, "stream": 0}
    for line in body.splitlines():
        registers = re.findall(r"%([xyz])mm", line)
        place = re.search(r"\((%\w+)", line)
        whole_vector = re.match(r"\s+v?(mov(dq[au]\d*|[au]p[sd]|nt\w+)|p?xor\w*|pcmp\w+)\s", line)
        if registers and place and whole_vector and place[1] not in not_data:
            kind = "load" if not line.endswith(")") else "stream" if "movnt" in line else "store"
            traffic[kind] += {"x": 16, "y": 32, "z": 64}[registers[-1]]
    return traffic


@pytest.mark.slow
@every_family
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3", "x86-64-v4"])
def test_x86_code_keeps_every_load_and_store(family, level):
    bodies = functions(jit.assembly(program_for(family).llvm(), jit.Cpu(X86, level)))
    if family.formula is None:
        assert x86_traffic(bodies["move"]) == {"load": 32, "store": 0, "stream": 32}
        return
    # One loop takes a 64-byte line at a time, and the other a 16-byte word.
    line = 0 if family.sparse else 64
    assert x86_traffic(bodies["fill"]) == {"load": 0, "store": 16, "stream": line}
    assert x86_traffic(bodies["verify"]) == {"load": line + 16, "store": 0, "stream": 0}
    assert x86_traffic(bodies["rewrite"]) == {"load": line + 16, "store": line + 16, "stream": 0}
    assert not re.search(r"call.*mem(set|cpy|move)", "".join(bodies.values()))


def test_the_reader_of_assembly_notices_a_lost_store():
    source = re.sub(r"store volatile .*", "", program_for(FAMILIES[1]).llvm())
    bodies = functions(jit.assembly(source, jit.Cpu(X86, "x86-64-v3")))
    assert x86_traffic(bodies["rewrite"])["store"] == 0


@every_family
def test_arm_code_builds_with_vector_accesses(family):
    cpu = jit.Cpu("aarch64-unknown-linux-gnu", "neoverse-n1")
    for name, body in functions(jit.assembly(program_for(family).llvm(), cpu)).items():
        if name in ("verify", "rewrite", "move"):
            assert re.search(r"\bld[rp]\s+q\d+,.*\[x", body)
        if name in ("fill", "rewrite", "move"):
            assert re.search(r"\bst(r|p|np)\s+q\d+,.*\[x", body)


@every_family
def test_cuda_code_moves_16_bytes_at_a_time(nvrtc, family):
    program = program_for(family)
    source = c_source(program, "cuda", program.threads)
    ptx = nvrtc.compile_source(source, "compute_90", "PTX").decode()
    entries = dict(re.findall(r"\.entry (\w+)\((.*?)^}", ptx, re.M | re.S))
    assert set(entries) == set(program.kernels)
    for name, body in entries.items():
        loads, stores = (
            len(re.findall(rf"{access}\.global\.(v2\.[ub]64|v4\.[ub]32)", body))
            for access in ("ld", "st")
        )
        assert loads == (0 if name == "fill" else program.items_per_thread)
        assert stores == (0 if name == "verify" else program.items_per_thread)
