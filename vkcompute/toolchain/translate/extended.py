"""The GLSL.std.450 instructions."""

import functools
import math
from collections.abc import Sequence

from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.translate import algebra, halves
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.expressions import bitcast
from vkcompute.toolchain.translate.scalars import Rule, apply, cast, highest_bit, lowest_bit, signed
from vkcompute.toolchain.translate.values import FLOAT, HALF, INT, Value
from vkcompute.toolchain.types import Scalar, Type, Vector, count_of, part_of, scalar_of

_AS_IN_C = "Trunc Floor Ceil Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Exp Log Exp2 Log2 Sqrt"

RULES: dict[int, Rule] = {
    **{Glsl[name]: Rule(name.lower(), f"{name.lower()}($a)") for name in _AS_IN_C.split()},
    **dict.fromkeys((Glsl.Round, Glsl.RoundEven), Rule("round", "rint($a)")),
    **dict.fromkeys((Glsl.FMin, Glsl.NMin), Rule("min", "fmin($a, $b)")),
    **dict.fromkeys((Glsl.FMax, Glsl.NMax), Rule("max", "fmax($a, $b)")),
    **dict.fromkeys((Glsl.FClamp, Glsl.NClamp), Rule("clamp", "fmin(fmax($a, $b), $c)")),
    Glsl.FAbs: Rule("abs", "fabs($a)"),
    Glsl.FSign: Rule("sign", "($a > 0.0$f ? 1.0$f : $a < 0.0$f ? -1.0$f : 0.0$f)"),
    Glsl.Fract: Rule("fract", "($a - floor($a))"),
    Glsl.Radians: Rule("radians", f"($a * {math.pi / 180!r}$f)"),
    Glsl.Degrees: Rule("degrees", f"($a * {180 / math.pi!r}$f)"),
    Glsl.Atan2: Rule("atan2", "atan2($a, $b)"),
    Glsl.Pow: Rule("pow", "pow($a, $b)"),
    Glsl.InverseSqrt: Rule("rsqrt", "rsqrt($a)"),
    Glsl.FMix: Rule("mix", "($a * (1.0$f - $c) + $b * $c)"),
    Glsl.Step: Rule("step", "($b < $a ? 0.0$f : 1.0$f)"),
    Glsl.SmoothStep: Rule(
        "smoothstep", "$T t = fmin(fmax(($c - $a) / ($b - $a), 0.0$f), 1.0$f);\nreturn t * t * (3.0$f - 2.0$f * t);"
    ),
    Glsl.Fma: Rule("fma", "fma($a, $b, $c)"),
    Glsl.Ldexp: Rule("ldexp", "ldexp($a, (int)$b)"),
    Glsl.SAbs: Rule("abs", "($a < 0 ? ($T)((u64)0 - (u64)$a) : $a)", "int"),
    Glsl.SSign: Rule("sign", "(($T)($a > 0) - ($T)($a < 0))", "int"),
    Glsl.UMin: Rule("min", "min($a, $b)", "uint"),
    Glsl.SMin: Rule("min", "min($a, $b)", "int"),
    Glsl.UMax: Rule("max", "max($a, $b)", "uint"),
    Glsl.SMax: Rule("max", "max($a, $b)", "int"),
    Glsl.UClamp: Rule("clamp", "min(max($a, $b), $c)", "uint"),
    Glsl.SClamp: Rule("clamp", "min(max($a, $b), $c)", "int"),
}
# The fields that each instruction packs into one word, or unpacks from it.
_PACKED: dict[int, Vector] = {
    Glsl[f"{way}{name}"]: Vector(scalar, 32 // scalar.bits)
    for way in ("Pack", "Unpack")
    for name, scalar in {
        "Snorm4x8": Scalar("int", 8),
        "Unorm4x8": Scalar("uint", 8),
        "Snorm2x16": Scalar("int", 16),
        "Unorm2x16": Scalar("uint", 16),
        "Half2x16": HALF,
    }.items()
}


def compute(builder: Builder, number: int, result: Type, operands: Sequence[Value]) -> Value:
    """The value of any instruction but the two that also write through a pointer."""
    count = count_of(result)
    if number in RULES and halves.go_in_pairs(builder, RULES[number], result):
        return halves.compute(builder, RULES[number], count, operands)
    if number in RULES:
        return builder.each(count, functools.partial(apply, builder, RULES[number], scalar_of(result)), *operands)
    if number in algebra.EXTENDED:
        return algebra.EXTENDED[number](algebra.Algebra(builder, result), *operands)
    if number in _PACKED:
        return (_unpack if isinstance(result, Vector) else _pack)(builder, _PACKED[number], result, operands[0])
    if number in (Glsl.PackDouble2x32, Glsl.UnpackDouble2x32):
        return bitcast(builder, result, operands[0])
    if number in (Glsl.ModfStruct, Glsl.FrexpStruct):
        return builder.compose(result, split(builder, operands[0], part_of(result, 1)))
    return builder.each(count, functools.partial(_find_bit, builder, number, scalar_of(result)), *operands)


def split(builder: Builder, value: Value, second: Type) -> tuple[Value, Value]:
    """What modf gives if the second result is of floats, and what frexp gives if it is of integers."""
    unit, other = builder.unit, scalar_of(second)
    value, count = builder.share(value), count_of(second)
    if other.kind == "float":
        rules = Rule("fraction", "$T whole;\nreturn modf($a, &whole);"), RULES[Glsl.Trunc]
        fraction, whole = (builder.each(count, functools.partial(apply, builder, r, other), value) for r in rules)
        return fraction, whole

    def exponent(part: Value) -> Value:
        part = cast(unit, part, FLOAT) if part.type == HALF else part
        return cast(unit, unit.call("exponent", "int e;\nfrexp($a, &e);\nreturn e;", INT, part), other)

    significand = functools.partial(apply, builder, Rule("significand", "int e;\nreturn frexp($a, &e);"), value.scalar)
    return builder.each(count, significand, value), builder.each(count, exponent, value)


def _find_bit(builder: Builder, number: int, result: Scalar, value: Value) -> Value:
    unit = builder.unit
    if number == Glsl.FindSMsb:
        value = signed(unit, value)
        value = unit.call("without_sign", "($a < 0 ? ~$a : $a)", value.type, value)
    return cast(unit, (lowest_bit if number == Glsl.FindILsb else highest_bit)(unit, value), result)


def _scale(field: Scalar) -> tuple[str, str]:
    """The least value that a normalised field stands for, and the integer that stands for 1."""
    is_signed = field.kind == "int"
    return "-1.0f" if is_signed else "0.0f", f"{(1 << field.bits - is_signed) - 1}.0f"


def _pack(builder: Builder, fields: Vector, result: Type, value: Value) -> Value:
    parts = builder.parts(value)
    if fields.element != HALF:
        least, one = _scale(fields.element)
        parts = [Value(INT, f"(int)rint(fmin(fmax($a, {least}), 1.0f) * {one})", (part,)) for part in parts]
    return bitcast(builder, result, builder.unit.vector([cast(builder.unit, part, fields.element) for part in parts]))


def _unpack(builder: Builder, fields: Vector, result: Type, value: Value) -> Value:
    parts = [cast(builder.unit, part, FLOAT) for part in builder.parts(bitcast(builder, fields, value))]
    if fields.element != HALF:
        least, one = _scale(fields.element)
        form = f"fmax($a / {one}, {least})" if fields.element.kind == "int" else f"($a / {one})"
        parts = [Value(FLOAT, form, (part,)) for part in parts]
    return builder.unit.vector(parts)
