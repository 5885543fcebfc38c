"""Instructions that work on each component alone, with GLSL's meaning where C's differs.

Signed integers wrap, so they are added and multiplied as unsigned ones. A division that would trap in C gives some
value instead, because a shader may compute it and then not use it.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.constants import wrap
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import BOOL, FLOAT, HALF, INT, U64, UINT, Value
from vkcompute.toolchain.types import Scalar


class Rule(NamedTuple):
    name: str
    form: str
    reads: Literal["int", "uint", "alike", ""] = ""  # what integer operands are taken for: "alike" is the first's kind


def cast(unit: Unit, value: Value, type_: Scalar) -> Value:
    """A scalar converted as C converts it."""
    if value.type == type_:
        return value
    if value.type == HALF:
        return cast(unit, unit.form("from_half", FLOAT, value), type_)
    if type_ == HALF:
        return unit.form("to_half", HALF, cast(unit, value, FLOAT))
    if type(value.constant) is int and "int" in type_.kind:
        return unit.constant(type_, wrap(value.constant, type_.bits, type_.kind == "int"))
    return Value(type_, f"({unit.type(type_)})$a", (value,))


def unsigned(unit: Unit, value: Value) -> Value:
    """An integer's bits as an unsigned integer of at least 32 bits, which C does not promote to a signed one."""
    if value.type == UINT:
        return value
    bits = value.scalar.bits
    return cast(unit, cast(unit, value, Scalar("uint", bits)), Scalar("uint", max(bits, 32)))


def signed(unit: Unit, value: Value) -> Value:
    bits = value.scalar.bits
    return cast(unit, cast(unit, value, Scalar("int", bits)), Scalar("int", max(bits, 32)))


def to_bits(unit: Unit, value: Value) -> Value:
    """The unsigned integer with a scalar's bits."""
    bits = Scalar("uint", value.scalar.bits)
    if value.type == HALF:
        return value.retyped(bits)
    if value.scalar.kind == "float":
        return unit.form(f"bits_of_{unit.type(value.type)}", bits, value)
    return cast(unit, value, bits)


def from_bits(unit: Unit, value: Value, type_: Scalar) -> Value:
    """The scalar whose bits are the low ones of an unsigned integer."""
    if type_.kind != "float":
        return cast(unit, value, type_)
    value = cast(unit, value, Scalar("uint", type_.bits))
    return value.retyped(HALF) if type_ == HALF else unit.form(f"{unit.type(type_)}_of_bits", type_, value)


def apply(builder: Builder, rule: Rule, result: Scalar, *operands: Value) -> Value:
    """Apply a rule to scalars. It computes in the first operand's type, made at least 32 bits wide."""
    unit = builder.unit
    if rule.reads == "uint" and result == operands[0].type == INT and rule.name in _WRAPPING:
        inner = rule.form.replace("$", "(uint)$")
        return unit.call(rule.name, f"return (int){inner};", INT, *operands)
    kind = operands[0].scalar.kind if rule.reads == "alike" else rule.reads
    if kind:
        operands = tuple((signed if kind == "int" else unsigned)(unit, operand) for operand in operands)
    elif HALF in [operand.type for operand in operands]:
        operands = tuple(cast(unit, operand, FLOAT) if operand.type == HALF else operand for operand in operands)
    working = BOOL if result == BOOL else operands[0].scalar
    if result.kind == "float" and result.bits in builder.rounds_to_zero and rule.name in _CORRECTLY_ROUNDED:
        return _rounded_to_zero(unit, rule.name, result, operands)
    if builder.precise and rule.name in ("add", "sub", "mul") and working.kind == "float":
        return cast(unit, unit.form(f"precise_{rule.name}{working.bits}", working, *operands), result)
    form = unit.dialect.forms.get(f"quick_{rule.name}", rule.form) if working == FLOAT else rule.form
    if rule.name in _BY_CONSTANT and (operands[1].constant or 0) > 0:
        form = _BY_CONSTANT[rule.name]
    return cast(unit, unit.call(rule.name, form, working, *operands), result)


def _rounded_to_zero(unit: Unit, name: str, result: Scalar, operands: Sequence[Value]) -> Value:
    """A half is first computed as a float. Rounding that towards zero too leaves the same half."""

    def form(key: str, type_: Scalar, *given: Value) -> Value:
        if key not in unit.dialect.forms:
            raise UnsupportedError(f"rounds {name} towards zero, which vkcompute cannot say in {unit.dialect.name}")
        return unit.form(key, type_, *given)

    value, scalar = operands[0], operands[0].scalar
    if name != "convert":
        value = form(f"truncated_{name}_{unit.type(scalar)}", scalar, *operands)
    if scalar.kind == "float" and scalar.bits <= result.bits:
        return cast(unit, value, result)
    return form(f"truncated_{unit.type(result)}_of_{unit.type(scalar)}", result, value)


_CORRECTLY_ROUNDED = {"add", "sub", "mul", "fma", "convert", "fract", "ldexp"}
_WRAPPING = {"add", "sub", "mul", "negate", "shift_left"}
_BY_CONSTANT = {"divide": "($a / $b)", "remainder": "($a % $b)"}
_SAFE_REMAINDER = "$a % ($b == 0 || $b == -1 ? 1 : $b)"
_ORDERS = {"LessThan": "<", "GreaterThan": ">", "LessThanEqual": "<=", "GreaterThanEqual": ">="}
_OPPOSITES = {"<": ">=", ">": "<=", "<=": ">", ">=": "<"}

RULES: dict[int, Rule] = {
    Op.IAdd: Rule("add", "($a + $b)", "uint"),
    Op.ISub: Rule("sub", "($a - $b)", "uint"),
    Op.IMul: Rule("mul", "($a * $b)", "uint"),
    Op.SNegate: Rule("negate", "(0u - $a)", "uint"),
    Op.UDiv: Rule("divide", "($a / ($b ? $b : 1))", "uint"),
    Op.UMod: Rule("remainder", "($a % ($b ? $b : 1))", "uint"),
    Op.SDiv: Rule("divide", "($b == -1 ? ($T)((u64)0 - (u64)$a) : $a / ($b == 0 || $b == -1 ? 1 : $b))", "int"),
    Op.SRem: Rule("remainder", f"({_SAFE_REMAINDER})", "int"),
    Op.SMod: Rule("mod", f"$T r = {_SAFE_REMAINDER};\nreturn r != 0 && (r < 0) != ($b < 0) ? r + $b : r;", "int"),
    Op.ShiftLeftLogical: Rule("shift_left", "($a << $b)", "uint"),
    Op.ShiftRightLogical: Rule("shift_right", "($a >> $b)", "uint"),
    Op.ShiftRightArithmetic: Rule("shift_right", "($a >> $b)", "int"),
    Op.BitwiseOr: Rule("or", "($a | $b)", "alike"),
    Op.BitwiseXor: Rule("xor", "($a ^ $b)", "alike"),
    Op.BitwiseAnd: Rule("and", "($a & $b)", "alike"),
    Op.Not: Rule("not", "(~$a)", "alike"),
    Op.FNegate: Rule("negate", "(-$a)"),
    Op.FAdd: Rule("add", "($a + $b)"),
    Op.FSub: Rule("sub", "($a - $b)"),
    Op.FMul: Rule("mul", "($a * $b)"),
    Op.VectorTimesScalar: Rule("mul", "($a * $b)"),
    Op.FDiv: Rule("quotient", "($a / $b)"),
    Op.FRem: Rule("fmod", "fmod($a, $b)"),
    Op.FMod: Rule("mod", "($a - $b * floor($a / $b))"),
    Op.IsNan: Rule("is_nan", "(isnan($a) != 0)"),
    Op.IsInf: Rule("is_infinite", "(isinf($a) != 0)"),
    Op.LogicalEqual: Rule("equal", "($a == $b)"),
    Op.LogicalNotEqual: Rule("unequal", "($a != $b)"),
    Op.LogicalOr: Rule("or", "($a || $b)"),
    Op.LogicalAnd: Rule("and", "($a && $b)"),
    Op.LogicalNot: Rule("not", "(!$a)"),
    Op.IEqual: Rule("equal", "($a == $b)", "alike"),
    Op.INotEqual: Rule("unequal", "($a != $b)", "alike"),
    Op.FOrdEqual: Rule("equal", "($a == $b)"),
    Op.FUnordNotEqual: Rule("unequal", "($a != $b)"),
    Op.FOrdNotEqual: Rule("apart", "($a < $b || $a > $b)"),
    Op.FUnordEqual: Rule("not_apart", "(!($a < $b || $a > $b))"),
    **{Op[f"U{name}"]: Rule("compare", f"($a {sign} $b)", "uint") for name, sign in _ORDERS.items()},
    **{Op[f"S{name}"]: Rule("compare", f"($a {sign} $b)", "int") for name, sign in _ORDERS.items()},
    **{Op[f"FOrd{name}"]: Rule("compare", f"($a {sign} $b)") for name, sign in _ORDERS.items()},
    **{Op[f"FUnord{name}"]: Rule("compare", f"(!($a {_OPPOSITES[sign]} $b))") for name, sign in _ORDERS.items()},
    Op.UConvert: Rule("convert", "$a", "uint"),
    Op.SConvert: Rule("convert", "$a", "int"),
    Op.FConvert: Rule("convert", "$a"),
    Op.ConvertUToF: Rule("convert", "$a", "uint"),
    Op.ConvertSToF: Rule("convert", "$a", "int"),
}


def select(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return Value(chosen.type, "($a ? $b : $c)", (condition, chosen, otherwise))


def count_ones(unit: Unit, value: Value) -> Value:
    value = unsigned(unit, value)
    return unit.form(f"count_ones{value.scalar.bits}", UINT, value)


def highest_bit(unit: Unit, value: Value) -> Value:
    """The position of an integer's highest set bit, or -1."""
    value = unsigned(unit, value)
    zeros = unit.form(f"leading_zeros{value.scalar.bits}", INT, value)
    return Value(INT, f"({value.scalar.bits - 1} - $a)", (zeros,))


def lowest_bit(unit: Unit, value: Value) -> Value:
    value = unsigned(unit, value)
    return highest_bit(unit, unit.call("only_lowest_bit", "($a & (0u - $a))", value.type, value))


def _truncate(kind: Literal["int", "uint"]) -> Callable[[Unit, Scalar, Value], Value]:
    return lambda unit, result, value: cast(unit, cast(unit, value, Scalar(kind, max(32, result.bits))), result)


def _quantize(unit: Unit, result: Scalar, value: Value) -> Value:
    rounded = cast(unit, cast(unit, value, HALF), FLOAT)
    return cast(unit, unit.call("flush_half", "(fabs($a) < 6.103515625e-05f ? $a * 0.0f : $a)", FLOAT, rounded), result)


def _reverse(unit: Unit, result: Scalar, value: Value) -> Value:
    value = unsigned(unit, value)
    if result.bits <= 32:
        word = unit.form("reverse32", UINT, value)
        return cast(unit, word if result.bits == 32 else Value(UINT, f"($a >> {32 - result.bits})", (word,)), result)
    low, high = (unit.form("reverse32", UINT, Value(UINT, half)).text for half in ("(uint)a", "(uint)(a >> 32)"))
    return cast(unit, unit.helper("reverse64", f"return (u64){low} << 32 | {high};", U64, value), result)


def _bit_field(name: str, form: str) -> Callable[..., Value]:
    """An instruction whose last two operands are an offset and a count, which may be 0 or the whole width."""

    def compute(unit: Unit, result: Scalar, *operands: Value) -> Value:
        *numbers, offset, count = (unsigned(unit, operand) for operand in operands)
        wide = numbers[0].scalar
        text = form.replace("WIDTH", str(wide.bits)).replace("SIGNED", unit.type(Scalar("int", wide.bits)))
        return cast(unit, unit.call(name, text, wide, *numbers, offset, count), result)

    return compute


FUNCTIONS: dict[int, Callable[..., Value]] = {
    Op.ConvertFToU: _truncate("uint"),
    Op.ConvertFToS: _truncate("int"),
    Op.QuantizeToF16: _quantize,
    Op.BitCount: lambda unit, result, value: cast(unit, count_ones(unit, value), result),
    Op.BitReverse: _reverse,
    Op.BitFieldUExtract: _bit_field("extract_bits", "($c == 0 ? 0 : $a << (WIDTH - $b - $c) >> (WIDTH - $c))"),
    Op.BitFieldSExtract: _bit_field(
        "extract_signed_bits", "($c == 0 ? 0 : ($T)((SIGNED)($a << (WIDTH - $b - $c)) >> (WIDTH - $c)))"
    ),
    Op.BitFieldInsert: _bit_field(
        "insert_bits",
        "if ($d == 0) return $a;\n$T mask = ~($T)0 >> (WIDTH - $d) << $c;\nreturn ($a & ~mask) | ($b << $c & mask);",
    ),
}
