"""A trace as a C function. `dialects` defines its type names for each vendor."""

from nodeproof.kernels.trace import Operand, Trace


def _operand(operand: Operand) -> str:
    return f"U64({operand:#x})" if isinstance(operand, int) else operand


def c_function(name: str, trace: Trace) -> str:
    parameters = ", ".join(f"u64 {parameter}" for parameter in trace.parameters)
    body = [
        f"    const u64 {target} = {_operand(left)} {operator} {_operand(right)};"
        for (operator, left, right), target in trace.operations.items()
    ]
    head = f"INLINE u64 {name}({parameters})"
    return "\n".join([head, "{", *body, f"    return {trace.result};", "}", ""])
