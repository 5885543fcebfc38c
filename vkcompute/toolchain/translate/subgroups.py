"""Subgroup operations, from three of the dialect's forms: the mask of active lanes, a ballot and a shuffle.

A subgroup has 32 lanes or one, so a mask is one word.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.translate import extended, scalars
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.scalars import Rule, apply, cast, count_ones, from_bits, highest_bit, lowest_bit
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import BOOL, U64, UINT, Value, count_of, scalar_of
from vkcompute.toolchain.types import Scalar, Type

_SUBGROUP_SCOPE = 3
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
    Op.GroupNonUniformBroadcast: "{1}",
    Op.GroupNonUniformShuffle: "{1}",
    Op.GroupNonUniformShuffleXor: "({0} ^ {1})",
    Op.GroupNonUniformShuffleUp: "({0} - {1})",
    Op.GroupNonUniformShuffleDown: "({0} + {1})",
    Op.GroupNonUniformQuadBroadcast: "(({0} & ~3u) | {1})",
    Op.GroupNonUniformQuadSwap: "({0} ^ ({1} + 1u))",
}


def own_lane(unit: Unit) -> Value:
    return unit.form("lane", UINT)


def mask_vector(unit: Unit, word: Value) -> Value:
    """A mask as SPIR-V holds it, in four words."""
    return unit.vector([word, *[unit.constant(UINT, 0)] * 3])


def whole_mask(unit: Unit) -> str:
    return f"0x{(1 << unit.dialect.subgroup_size) - 1:x}u"


def compute(builder: Builder, op: int, result: Type, operands: Sequence[Value], words: Sequence[int]) -> Value:
    """The value of a subgroup instruction, to be evaluated at once. `words` are those after its result's id."""
    unit, (scope, *given) = builder.unit, operands
    if scope.constant != _SUBGROUP_SCOPE:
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
        return builder.keep(
            builder.each(count_of(value.type), functools.partial(_shuffle, unit, active), value, source)
        )

    match op:
        case Op.GroupNonUniformElect:
            return Value(BOOL, f"({lane.text} == {first.text})")
        case Op.GroupNonUniformAny:
            return Value(BOOL, f"({ballot(given[0]).text} != 0u)")
        case Op.GroupNonUniformAll:
            return Value(BOOL, f"({ballot(given[0]).text} == {active.text})")
        case Op.GroupNonUniformAllEqual:
            pairs = zip(builder.parts(given[0]), builder.parts(gather(given[0], first)), strict=True)
            same = " && ".join(apply(builder, scalars.RULES[Op.FOrdEqual], BOOL, *pair).text for pair in pairs)
            return Value(BOOL, f"({ballot(Value(BOOL, f'({same})')).text} == {active.text})")
        case Op.GroupNonUniformBallot:
            return mask_vector(unit, ballot(given[0]))
        case Op.GroupNonUniformBroadcastFirst:
            return gather(given[0], first)
        case _ if op in _SOURCES:
            return gather(given[0], Value(UINT, _SOURCES[op].format(lane.text, cast(unit, given[1], UINT).text)))
    way, width = words[1], given[1].constant if given[1:] else unit.dialect.subgroup_size
    if way > _CLUSTERED or not 0 < width <= unit.dialect.subgroup_size or width & (width - 1):
        raise UnsupportedError(f"uses Op{Op(op).name} on partitions, or on clusters that do not divide the subgroup")
    return builder.each(count_of(result), functools.partial(_combine, builder, op, way, width, active), given[0])


def _read_mask(builder: Builder, op: int, lane: Value, given: Sequence[Value], words: Sequence[int]) -> Value:
    unit, word = builder.unit, builder.part(given[0], 0).text
    if op in (Op.GroupNonUniformInverseBallot, Op.GroupNonUniformBallotBitExtract):
        return Value(BOOL, f"(({word} >> {(given[1] if given[1:] else lane).text} & 1u) != 0u)")
    way = words[1] if op == Op.GroupNonUniformBallotBitCount else _REDUCE
    counted = Value(UINT, f"({word} & {_lanes_counted(unit, way, lane.text)})")
    if op == Op.GroupNonUniformBallotBitCount:
        return count_ones(unit, counted)
    return (lowest_bit if op == Op.GroupNonUniformBallotFindLSB else highest_bit)(unit, counted)


def _lanes_counted(unit: Unit, way: int, lane: str) -> str:
    return {_INCLUSIVE: f"((2u << {lane}) - 1u)", _EXCLUSIVE: f"((1u << {lane}) - 1u)"}.get(way, whole_mask(unit))


def _shuffle(unit: Unit, active: Value, value: Value, source: Value) -> Value:
    """A scalar as another lane has it."""

    def word(text: str) -> str:
        return unit.form("shuffle_word", UINT, Value(UINT, "$a"), Value(UINT, text), Value(UINT, "$c")).text

    own = Value(value.type, "$b")
    if value.type == BOOL:
        text = f"{word('(uint)$b')} != 0u"
    elif value.scalar.bits <= 32:
        text = from_bits(unit, Value(UINT, word(cast(unit, scalars.to_bits(unit, own), UINT).text)), value.scalar).bare
    else:
        bits = scalars.to_bits(unit, own).text
        joined = f"((u64){word(f'(uint)({bits} >> 32)')} << 32 | {word(f'(uint){bits}')})"
        text = from_bits(unit, Value(U64, joined), value.scalar).bare
    return unit.helper("from_lane", f"return {text};", value.type, active, value, source)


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
        return _shuffle(unit, Value(UINT, "$a"), Value(type_, "$b"), Value(UINT, source)).text

    def joined(left: str, right: str) -> str:
        return apply(builder, rule, type_, Value(type_, left), Value(type_, right)).bare

    if way in (_REDUCE, _CLUSTERED):
        step, counts = "lane ^ step", f"(from ^ lane) < {width}u"
        update, end = f"$b = {joined('$b', 'other')};", "return $b;"
    else:
        step, counts = "lane - step", "from <= lane" if way == _INCLUSIVE else "from < lane"
        update, end = f"if (lane >= step) $b = {joined('other', '$b')};", "return $b;"
        if way == _EXCLUSIVE:
            end = f"$b = {read('lane - 1u')};\n    return lane == 0u ? {identity.text} : $b;"
    body = f"""\
uint lane = {own_lane(unit).bare};
if ($a == {whole_mask(unit)}) {{
    #pragma unroll
    for (uint step = 1u; step < {width}u; step *= 2u) {{
        {name} other = {read(step)};
        {update}
    }}
    {end}
}}
{name} total = {identity.bare};
for (uint left = $a; left != 0u; left &= left - 1u) {{
    uint from = (uint){lowest_bit(unit, Value(UINT, "left")).text};
    {name} other = {read("from")};
    if ({counts}) total = {joined("total", "other")};
}}
return total;"""
    kind = {_INCLUSIVE: "inclusive", _EXCLUSIVE: "exclusive"}.get(way, f"reduce{width}")
    return unit.helper(f"{kind}_{Op(op).name.removeprefix('GroupNonUniform').lower()}", body, type_, active, value)
