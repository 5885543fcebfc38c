"""Arithmetic on vectors of halves, two at a time, for NVIDIA's GPUs that have tensor cores.

Any other half is computed as a float. A sum, difference or product has the same bits either way.
"""

from collections.abc import Sequence

from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.scalars import Rule, apply
from vkcompute.toolchain.translate.values import HALF, Value
from vkcompute.toolchain.types import Scalar, Type, Vector

_PAIR = Vector(HALF, 2)
_IN_PAIRS = {"add", "sub", "mul", "fma"}  # rules that are named as PTX's instructions are


def go_in_pairs(builder: Builder, rule: Rule, result: Type) -> bool:
    is_of_pairs = isinstance(result, Vector) and result.element == HALF and result.count % 2 == 0
    rounds_to_even = HALF.bits not in builder.rounds_to_zero
    return builder.unit.dialect.takes_ptx and is_of_pairs and rounds_to_even and rule.name in _IN_PAIRS


def compute(builder: Builder, rule: Rule, count: int, operands: Sequence[Value]) -> Value:
    """A vector of `count` halves. A scalar operand serves for all its components."""
    unit = builder.unit
    unit.enabled.add("tensor_cores")
    body = _body(builder, rule, "abc"[: len(operands)])

    def on_pairs(*pairs: Value) -> Value:
        return unit.helper(f"paired_{rule.name}", body, _PAIR, *pairs)

    if all(operand.type == _PAIR for operand in operands):
        return on_pairs(*operands)
    columns = [[builder.share(v)] * count if isinstance(v.type, Scalar) else builder.parts(v) for v in operands]
    pairs = [on_pairs(*(unit.vector(parts[at : at + 2]) for parts in columns)) for at in range(0, count, 2)]
    return unit.vector([half for pair in pairs for half in builder.parts(pair)])


def _body(builder: Builder, rule: Rule, names: str) -> str:
    """Of a function of the pairs with these names. An older GPU takes the halves one by one."""
    halves = {axis: [Value(HALF, f"{name}.{axis}") for name in names] for axis in "xy"}
    low, high = (apply(builder, rule, HALF, *halves[axis]).text for axis in "xy")
    packing = " ".join(f"mov.b32 {name}, {{%{2 + 2 * at}, %{3 + 2 * at}}};" for at, name in enumerate(names))
    registers, inputs = ", ".join(names), ", ".join(f'"h"({name}.{axis})' for name in names for axis in "xy")
    ptx = f"{{ .reg .b32 {registers}; {packing} {rule.name}.rn.f16x2 a, {registers}; mov.b32 {{%0, %1}}, a; }}"
    pair = builder.unit.vector([Value(HALF, "low"), Value(HALF, "high")])
    return (
        "f16 low, high;\n"
        "#if GPU_ARCH >= 750\n"
        f'asm("{ptx}" : "=h"(low), "=h"(high) : {inputs});\n'
        "#else\n"
        f"low = {low}, high = {high};\n"
        "#endif\n"
        f"return {pair.text};"
    )
