"""The core instructions that only compute a value."""

import functools
from collections.abc import Sequence

from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.translate import algebra, halves, scalars
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.scalars import RULES, apply, cast, from_bits, select, to_bits, unsigned
from vkcompute.toolchain.translate.tree import Assign
from vkcompute.toolchain.translate.values import BOOL, U64, UINT, Value, joined
from vkcompute.toolchain.types import Scalar, Type, Vector, count_of, part_of, scalar_of


def compute(builder: Builder, op: int, result: Type, operands: Sequence[Value], words: Sequence[int]) -> Value:
    """The value of an instruction. `words` are those after its result's id, for the literals among them."""
    unit, count = builder.unit, count_of(result)
    if op in RULES and halves.go_in_pairs(builder, RULES[op], result):
        return halves.compute(builder, RULES[op], count, operands)
    if op in RULES:
        return builder.each(count, functools.partial(apply, builder, RULES[op], scalar_of(result)), *operands)
    if op in scalars.FUNCTIONS:
        return builder.each(count, functools.partial(scalars.FUNCTIONS[op], unit, scalar_of(result)), *operands)
    if op in algebra.CORE:
        return algebra.CORE[op](algebra.Algebra(builder, result), *operands)
    match op:
        case Op.CopyObject:
            return operands[0]
        case Op.Bitcast:
            return bitcast(builder, result, operands[0])
        case Op.Select:
            return select(*operands) if operands[0].type == BOOL else builder.each(count, select, *operands)
        case Op.Any | Op.All:
            return joined(BOOL, "||" if op == Op.Any else "&&", builder.parts(operands[0]))
        case Op.CompositeConstruct:
            parts = [p for v in operands for p in builder.parts(v)] if isinstance(result, Vector) else operands
            return builder.compose(result, parts)
        case Op.CompositeExtract:
            return functools.reduce(builder.part, words[1:], operands[0])
        case Op.CompositeInsert:
            return _insert(builder, operands[0], operands[1], words[2:])
        case Op.VectorShuffle:
            picks = [0 if index == 0xFFFFFFFF else index for index in words[2:]]
            both = [*builder.parts(operands[0]), *builder.parts(operands[1])]
            picked = {at: builder.share(both[at]) if picks.count(at) > 1 else both[at] for at in sorted(set(picks))}
            return unit.vector([picked[at] for at in picks])
        case Op.VectorExtractDynamic:
            *others, chosen = builder.parts(operands[0])
            for test, part in zip(_index_tests(builder, operands[1], len(others)), others, strict=True):
                chosen = select(test, part, chosen)
            return chosen
        case Op.VectorInsertDynamic:
            return builder.each(count, select, unit.vector(_index_tests(builder, operands[2], count)), *operands[1::-1])
    return _with_high_part(builder, op, result, *operands)


def _index_tests(builder: Builder, index: Value, count: int) -> list[Value]:
    index = builder.share(index)
    return [Value(BOOL, f"($a == {at})", (index,)) for at in range(count)]


def _insert(builder: Builder, part: Value, whole: Value, path: Sequence[int]) -> Value:
    if not path:
        return part
    if isinstance(whole.type, Vector):
        return builder.unit.vector([part if at == path[0] else old for at, old in enumerate(builder.parts(whole))])
    copy: Value = builder.temporary(whole.type, whole)
    builder.emit(Assign(functools.reduce(builder.part, path, copy), part))
    return copy


def bitcast(builder: Builder, result: Type, value: Value) -> Value:
    """The same bits as another type. Where the counts differ, the first components are the low bits."""
    unit, old, new = builder.unit, value.scalar, scalar_of(result)
    if "float" not in (old.kind, new.kind) and old.bits == new.bits:
        return unit.vector([cast(unit, part, new) for part in builder.parts(value)])
    words = [to_bits(unit, part) for part in builder.parts(value)]
    if old.bits > new.bits:
        shifts = range(0, old.bits, new.bits)
        words = [Value(w.type, f"($a >> {by})", (w,)) for w in map(builder.share, words) for by in shifts]
        words = [cast(unit, word, Scalar("uint", new.bits)) for word in words]
    elif old.bits < new.bits:
        wide, ratio = Scalar("uint", max(32, new.bits)), new.bits // old.bits
        terms = [Value(wide, f"$a << {at % ratio * old.bits}", (cast(unit, w, wide),)) for at, w in enumerate(words)]
        words = [joined(wide, "|", terms[at : at + ratio]) for at in range(0, len(terms), ratio)]
    return unit.vector([from_bits(unit, word, new) for word in words])


def _with_high_part(builder: Builder, op: int, result: Type, left: Value, right: Value) -> Value:
    """A sum with its carry, a difference with its borrow, or both halves of a product."""
    unit, scalar, count = builder.unit, left.scalar, count_of(left.type)
    left, right = builder.share(left), builder.share(right)

    def high(a: Value, b: Value) -> Value:
        if op in (Op.IAddCarry, Op.ISubBorrow):
            a = apply(builder, RULES[Op.Not], scalar, a) if op == Op.IAddCarry else a
            return cast(unit, apply(builder, RULES[Op.ULessThan], BOOL, a, b), scalar)
        a, b = ((unsigned if op == Op.UMulExtended else scalars.signed)(unit, x) for x in (a, b))
        if scalar.bits < UINT.bits:
            return cast(unit, Value(U64, f"((i64)$a * $b >> {scalar.bits})", (a, b)), scalar)
        return cast(unit, unit.form(f"high_product_{unit.type(a.type)}", a.type, a, b), scalar)

    low = RULES[Op.IAdd if op == Op.IAddCarry else Op.ISub if op == Op.ISubBorrow else Op.IMul]
    lows = builder.each(count, functools.partial(apply, builder, low, scalar_of(part_of(result, 0))), left, right)
    return builder.compose(result, [lows, builder.each(count, high, left, right)])
