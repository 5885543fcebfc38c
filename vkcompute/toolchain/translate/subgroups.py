"""Subgroup operations, from three of the dialect's forms: the mask of active lanes, a ballot and a shuffle.

A subgroup has 32 lanes or one, so a mask is one word.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.opcodes import Op, Scope
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.translate import extended, scalars
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.scalars import Rule, apply, cast, count_ones, from_bits, highest_bit, lowest_bit
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import BOOL, U64, UINT, Value, Variable, applied, joined
from vkcompute.toolchain.types import Scalar, Type, count_of, scalar_of

_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_COMBINATIONS: dict[int, Rule] = {
    **{
        Op[f"GroupNonUniform{name}"]: scalars.RULES[Op[name]]
        for name in ("IAdd", "FAdd", "IMul", "FMul", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "LogicalAnd", "LogicalOr")
    },
    **{Op[f"GroupNonUniform{k}{name}"]: extended.RULES[Glsl[k + name]] for k in "SUF" for name in ("Min", "Max")},
    Op.GroupNonUniformLogicalXor: scalars.RULES[Op.LogicalNotEqual],
}
# The lane that each shuffle reads, given the reader's own and the instruction's operand.
_SOURCES: dict[int, str] = {
    Op.GroupNonUniformBroadcast: "$b",
    Op.GroupNonUniformShuffle: "$b",
    Op.GroupNonUniformShuffleXor: "($a ^ $b)",
    Op.GroupNonUniformShuffleUp: "($a - $b)",
    Op.GroupNonUniformShuffleDown: "($a + $b)",
    Op.GroupNonUniformQuadBroadcast: "(($a & ~3u) | $b)",
    Op.GroupNonUniformQuadSwap: "($a ^ ($b + 1u))",
}


def own_lane(unit: Unit) -> Value:
    return unit.form("lane", UINT)


def whole_mask(unit: Unit) -> Value:
    return Value(UINT, f"0x{(1 << unit.dialect.subgroup_size) - 1:x}u")


def compute(builder: Builder, op: int, result: Type, operands: Sequence[Value], words: Sequence[int]) -> Value:
    """The value of a subgroup instruction, to be evaluated at once. `words` are those after its result's id."""
    unit, (scope, *given) = builder.unit, operands
    if scope.constant != Scope.Subgroup:
        raise UnsupportedError(f"uses Op{Op(op).name} with a scope that is not the subgroup")
    given = [builder.keep(value) for value in given]  # so that no lane skips a load that others wait behind
    lane = own_lane(unit)
    if op in (Op.GroupNonUniformInverseBallot, *range(Op.GroupNonUniformBallotBitExtract, Op.GroupNonUniformShuffle)):
        return cast(unit, _read_mask(builder, op, lane, given, words), scalar_of(result))
    active = builder.keep(unit.form("active_lanes", UINT))
    first = cast(unit, lowest_bit(unit, active), UINT)

    def ballot(predicate: Value) -> Value:
        return unit.form("ballot", UINT, active, predicate)

    def gather(value: Value, source: Value) -> Value:
        shuffle = functools.partial(_shuffle, unit, active)
        return builder.keep(builder.each(count_of(value.type), shuffle, value, source))

    match op:
        case Op.GroupNonUniformElect:
            return Value(BOOL, "($a == $b)", (lane, first))
        case Op.GroupNonUniformAny:
            return Value(BOOL, "($a != 0u)", (ballot(given[0]),))
        case Op.GroupNonUniformAll:
            return Value(BOOL, "($a == $b)", (ballot(given[0]), active))
        case Op.GroupNonUniformAllEqual:
            pairs = zip(builder.parts(given[0]), builder.parts(gather(given[0], first)), strict=True)
            same = joined(BOOL, "&&", [apply(builder, scalars.RULES[Op.FOrdEqual], BOOL, *pair) for pair in pairs])
            return Value(BOOL, "($a == $b)", (ballot(same), active))
        case Op.GroupNonUniformBallot:
            return unit.vector([ballot(given[0]), *[unit.constant(UINT, 0)] * 3])  # SPIR-V's masks have four words
        case Op.GroupNonUniformBroadcastFirst:
            return gather(given[0], first)
        case _ if op in _SOURCES:
            return gather(given[0], applied(UINT, _SOURCES[op], lane, cast(unit, given[1], UINT)))
    way, width = words[1], given[1].constant if given[1:] else unit.dialect.subgroup_size
    if way > _CLUSTERED or not 0 < width <= unit.dialect.subgroup_size or width & (width - 1):
        raise UnsupportedError(f"uses Op{Op(op).name} on partitions, or on clusters that do not divide the subgroup")
    return builder.each(count_of(result), functools.partial(_combine, builder, op, way, width, active), given[0])


def _read_mask(builder: Builder, op: int, lane: Value, given: Sequence[Value], words: Sequence[int]) -> Value:
    unit, word = builder.unit, builder.part(given[0], 0)
    if op in (Op.GroupNonUniformInverseBallot, Op.GroupNonUniformBallotBitExtract):
        return Value(BOOL, "(($a >> $b & 1u) != 0u)", (word, given[1] if given[1:] else lane))
    way = words[1] if op == Op.GroupNonUniformBallotBitCount else _REDUCE
    lanes = {_INCLUSIVE: "((2u << $b) - 1u)", _EXCLUSIVE: "((1u << $b) - 1u)"}.get(way, "$c")
    counted = Value(UINT, f"($a & {lanes})", (word, lane, whole_mask(unit)))
    if op == Op.GroupNonUniformBallotBitCount:
        return count_ones(unit, counted)
    return (lowest_bit if op == Op.GroupNonUniformBallotFindLSB else highest_bit)(unit, counted)


def _shuffle(unit: Unit, active: Value, value: Value, source: Value) -> Value:
    """A scalar as another lane has it."""

    def word(form: str, operand: Value) -> Value:
        return unit.form("shuffle_word", UINT, Variable(UINT, "a"), Value(UINT, form, (operand,)), Variable(UINT, "c"))

    own = Variable(value.type, "b")
    if value.type == BOOL:
        result = Value(BOOL, "($a != 0u)", (word("(uint)$a", own),))
    elif value.scalar.bits <= 32:
        result = from_bits(unit, word("$a", cast(unit, scalars.to_bits(unit, own), UINT)), value.scalar)
    else:
        bits = scalars.to_bits(unit, own)
        halves = word("(uint)($a >> 32)", bits), word("(uint)$a", bits)
        result = from_bits(unit, Value(U64, "((u64)$a << 32 | $b)", halves), value.scalar)
    return unit.helper("from_lane", f"return {result.bare};", value.type, active, value, source)


def _identity(unit: Unit, rule: Rule, type_: Scalar) -> Value:
    """The value that changes nothing when it is combined with another."""
    if type_ == BOOL:
        return unit.constant(BOOL, rule.name == "and")
    if type_.kind == "float":
        return unit.constant(type_, {"add": 0.0, "mul": 1.0, "min": math.inf, "max": -math.inf}[rule.name])
    working = Scalar("int" if rule.reads == "int" else "uint", type_.bits)
    limits = np.iinfo(working.dtype)
    number = {"mul": 1, "min": limits.max, "max": limits.min, "and": limits.max}.get(rule.name, 0)
    return cast(unit, unit.constant(working, int(number)), type_)


def _combine(builder: Builder, op: int, way: int, width: int, active: Value, value: Value) -> Value:
    """A reduction or a scan: in log₂ steps if every lane takes part, else by visiting each lane that does."""
    unit, rule, type_ = builder.unit, _COMBINATIONS[op], value.scalar
    identity, name = _identity(unit, rule, type_), unit.type(type_)
    if unit.dialect.subgroup_size == 1:
        return identity if way == _EXCLUSIVE else value

    def read(source: str) -> str:
        return _shuffle(unit, Value(UINT, "a"), Value(type_, "b"), Value(UINT, source)).text

    def combined(left: str, right: str) -> str:
        return apply(builder, rule, type_, Value(type_, left), Value(type_, right)).bare

    if way in (_REDUCE, _CLUSTERED):
        step, counts = "lane ^ step", f"(from ^ lane) < {width}u"
        update, end = f"b = {combined('b', 'other')};", "return b;"
    else:
        step, counts = "lane - step", "from <= lane" if way == _INCLUSIVE else "from < lane"
        update, end = f"if (lane >= step) b = {combined('other', 'b')};", "return b;"
        if way == _EXCLUSIVE:
            end = f"b = {read('lane - 1u')};\n    return lane == 0u ? {identity.text} : b;"
    body = f"""\
uint lane = {own_lane(unit).bare};
if (a == {whole_mask(unit).text}) {{
    #pragma unroll
    for (uint step = 1u; step < {width}u; step *= 2u) {{
        {name} other = {read(step)};
        {update}
    }}
    {end}
}}
{name} total = {identity.bare};
for (uint left = a; left != 0u; left &= left - 1u) {{
    uint from = (uint){lowest_bit(unit, Value(UINT, "left")).text};
    {name} other = {read("from")};
    if ({counts}) total = {combined("total", "other")};
}}
return total;"""
    kind = {_INCLUSIVE: "inclusive", _EXCLUSIVE: "exclusive"}.get(way, f"reduce{width}")
    return unit.helper(f"{kind}_{Op(op).name.removeprefix('GroupNonUniform').lower()}", body, type_, active, value)
