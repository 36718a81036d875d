"""LLVM IR as machine code for a CPU."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from nodeproof.kernels.cache import cached

_X86_FENCE = """
declare void @llvm.x86.sse.sfence()
define internal void @drain_stores() alwaysinline {
  call void @llvm.x86.sse.sfence()
  ret void
}
"""
_OTHER_FENCE = """
define internal void @drain_stores() alwaysinline {
  fence seq_cst
  ret void
}
"""


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: str = ""
    # False keeps the IR's own vector width, which a pass might change.
    optimises: bool = True


@cache
def this_cpu() -> Cpu:
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def plain_cpu(features: str, triple: str = "") -> Cpu:
    triple = triple or llvm.get_process_triple()
    name = "x86-64" if triple.startswith("x86") else "generic"
    return Cpu(triple, name, features, optimises=False)


def compiler() -> str:
    return "LLVM {}.{}".format(*llvm.llvm_version_info)


def _machine(cpu: Cpu, code_model: str = "jitdefault") -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(
        cpu.name, cpu.features, opt=3, codemodel=code_model, jit=True
    )


def _with_prelude(source: str, cpu: Cpu) -> str:
    """Adds `drain_stores`: non-temporal stores are not ordered until they are fenced."""
    return source + (_X86_FENCE if cpu.triple.startswith("x86") else _OTHER_FENCE)


def _optimised(source: str, cpu: Cpu, machine: Any) -> Any:
    module = llvm.parse_assembly(_with_prelude(source, cpu))
    module.triple = cpu.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    if not cpu.optimises:
        return module
    # The templates choose their own vector width and unrolling.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module


def assembly(source: str, cpu: Cpu) -> str:
    """For reading. Constants are addressed by name, which tells them apart from data."""
    machine = _machine(cpu, code_model="small")
    return str(machine.emit_assembly(_optimised(source, cpu, machine)))


class Library:
    """IR compiled for this CPU and loaded. Its addresses hold as long as it lives."""

    def __init__(self, source: str, features: str | None = None) -> None:
        cpu = this_cpu() if features is None else plain_cpu(features)
        machine = _machine(cpu)
        code = cached(
            lambda: machine.emit_object(_optimised(source, cpu, machine)),
            _with_prelude(source, cpu),
            target=repr(cpu),
            compiler=f"llvmlite {llvmlite.__version__} {llvm.llvm_version_info}",
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        address = int(self._engine.get_function_address(function))
        if not address:
            raise LookupError(f"the IR defines no function {function}")
        return address
