"""Integer dot products, with `dp4a` for four bytes. For a dialect that takes no PTX they have been lowered."""

from collections.abc import Sequence

import numpy as np

from vkcompute.toolchain.lowering.dots import SIGNS
from vkcompute.toolchain.lowering.matrix_shapes import with_sign
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.expressions import bitcast
from vkcompute.toolchain.translate.scalars import cast, signed, unsigned
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import INT, UINT, Value, joined
from vkcompute.toolchain.types import Scalar, Vector


def compute(builder: Builder, op: int, result: Scalar, operands: Sequence[Value]) -> Value:
    unit, (a, b, *addend), signs = builder.unit, operands, SIGNS[op]
    working = with_sign(Scalar("uint", max(32, result.bits)), any(signs))
    if not isinstance(a.type, Vector) or (a.type.count, a.scalar.bits) == (4, 8):
        kinds = ".".join("s32" if is_signed else "u32" for is_signed in signs)
        body = f'uint r;\nasm("dp4a.{kinds} %0, %1, %2, 0;" : "=r"(r) : "r"(a), "r"(b));\nreturn r;'
        words = (bitcast(builder, UINT, factor) for factor in (a, b))
        total = cast(unit, unit.helper(f"dot_{kinds.replace('.', '_')}", body, UINT, *words), INT)
    else:
        bits = with_sign(working, False)  # in which C wraps
        left, right = (
            [cast(unit, (signed if is_signed else unsigned)(unit, part), bits) for part in builder.parts(factor)]
            for factor, is_signed in zip((a, b), signs, strict=True)
        )
        total = joined(bits, "+", [Value(bits, "($a * $b)", pair) for pair in zip(left, right, strict=True)])
    if addend:
        total = saturating_add(unit, with_sign(result, any(signs)), total, addend[0])
    return cast(unit, total, result)


def saturating_add(unit: Unit, type_: Scalar, a: Value, b: Value) -> Value:
    """The sum of two integers taken as this type, or the nearest that the type has."""
    limits = np.iinfo(type_.dtype)
    least, most = (unit.constant(type_, int(limit)).text for limit in (limits.min, limits.max))
    if type_ == INT:
        body = 'int r;\nasm("add.sat.s32 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));\nreturn r;'
    else:
        body = f"return b > 0 && a > {most} - b ? {most} : b < 0 && a < {least} - b ? {least} : a + b;"
    return unit.helper("saturating_add", body, type_, cast(unit, a, type_), cast(unit, b, type_))
