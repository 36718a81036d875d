"""A trace as an LLVM IR function on vectors of a chosen width."""

from nodeproof.kernels.trace import Operand, Operator, Trace

_INSTRUCTIONS: dict[Operator, str] = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "lshr",
}


def _operand(operand: Operand) -> str:
    return f"splat (i64 {operand})" if isinstance(operand, int) else f"%{operand}"


def llvm_function(name: str, trace: Trace, lanes: int) -> str:
    vector = f"<{lanes} x i64>"
    parameters = ", ".join(f"{vector} %{parameter}" for parameter in trace.parameters)
    body = [
        f"  %{target} = {_INSTRUCTIONS[operator]} {vector} {_operand(left)}, {_operand(right)}"
        for (operator, left, right), target in trace.operations.items()
    ]
    head = f"define internal {vector} @{name}({parameters}) alwaysinline {{"
    return "\n".join([head, *body, f"  ret {vector} %{trace.result}", "}", ""])


def splat_function(lanes: int) -> str:
    """`@splatN`, which puts one value in every lane."""
    vector = f"<{lanes} x i64>"
    return f"""define internal {vector} @splat{lanes}(i64 %value) alwaysinline {{
  %one = insertelement {vector} poison, i64 %value, i32 0
  %all = shufflevector {vector} %one, {vector} poison, <{lanes} x i32> zeroinitializer
  ret {vector} %all
}}
"""


def load_arguments(buffers: str, numbers: str = "") -> str:
    """Unpacks a kernel's `%arguments` into registers of these names. Buffers come first."""
    types = dict.fromkeys(buffers.split(), "ptr") | dict.fromkeys(numbers.split(), "i64")
    return "\n".join(
        f"  %{name}.slot = getelementptr i64, ptr %arguments, i64 {position}\n"
        f"  %{name} = load {kind}, ptr %{name}.slot"
        for position, (name, kind) in enumerate(types.items())
    )
