"""How a value varies among the invocations of a group, and arithmetic on that knowledge.

An integer is kept, for as long as possible, as a sum of unknowns that the whole group shares plus a known offset for
each invocation. In groups of 64, gl_GlobalInvocationID.x is 64 × (the group's number) + [0, 1, ..., 63]. It follows
that id / 64 and id < 256 are the same in all of a group, and that id < 100 and id < n are not.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import Glsl

Offset = Any  # an int, or where the invocations differ, an array of int64 with one for each
Operation = int | tuple[int, int]  # an instruction, or OpExtInst and one of GLSL.std.450


class Linear:
    """The sum of `offset` and of each unknown times its factor. A bool is 0 or 1, and a float only ever an unknown."""

    __slots__ = ("_key", "is_uniform", "offset", "origin", "terms")

    def __init__(self, terms: Mapping[int, int], offset: Offset = 0, origin: str = "") -> None:
        is_array = isinstance(offset, np.ndarray) and offset.ndim > 0
        self.is_uniform = not is_array or bool((offset == offset[0]).all())
        self.terms = {unknown: factor for unknown, factor in terms.items() if factor}
        self.offset: Offset = int(offset[0] if is_array else offset) if self.is_uniform else offset.astype(np.int64)
        self.origin = "" if self.is_uniform else origin  # the id that the offsets come from
        self._key = frozenset(self.terms.items()), self.offset if self.is_uniform else np.asarray(self.offset).tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def is_constant(self) -> bool:
        return self.is_uniform and not self.terms

    @property
    def step(self) -> int:
        """What the sum of the unknowns is a multiple of."""
        return math.gcd(*self.terms.values())


@dataclass(frozen=True)
class Varying:
    """A value that may differ in a way that Linear cannot hold."""

    is_sure: bool  # it is plain arithmetic on an id, and no data can even it out
    origin: str
    is_divided: bool = False  # so that neighbours share a value
    is_uniform = False


Leaf = Linear | Varying  # a scalar, or all the parts of a composite alike
Value = Leaf | tuple["Value", ...]


def constant(number: int) -> Linear:
    return Linear({}, number)


def varying_part(*values: Value) -> Leaf | None:
    """The first scalar among these that differs within a group."""
    for value in values:
        found = varying_part(*value) if isinstance(value, tuple) else None if value.is_uniform else value
        if found:
            return found
    return None


def is_sure(value: Leaf) -> bool:
    return value.is_sure if isinstance(value, Varying) else not value.is_uniform


def wrapped(offset: Offset, bits: int, signed: bool = True) -> Offset:
    if bits == 64 and not isinstance(offset, int):
        return offset
    half = (1 << bits - 1) * signed
    return (offset + half & (1 << bits) - 1) - half


def _truncated(a: Any, b: Any) -> Any:
    return np.abs(a) // np.maximum(np.abs(b), 1) * np.sign(a) * np.sign(b)


_ON_UNSIGNED: dict[Operation, Callable[..., Any]] = {
    Op.IMul: np.multiply,
    Op.UDiv: lambda a, b: a // np.maximum(b, 1),
    Op.UMod: lambda a, b: a % np.maximum(b, 1),
    Op.UConvert: np.positive,
    Op.BitwiseAnd: np.bitwise_and,
    Op.BitwiseOr: np.bitwise_or,
    Op.BitwiseXor: np.bitwise_xor,
    Op.ShiftLeftLogical: lambda a, b: a << b % 64,
    Op.ShiftRightLogical: lambda a, b: a >> b % 64,
    Op.BitFieldUExtract: lambda a, start, count: a >> start % 64 & (1 << count % 64) - 1,
    Op.IEqual: np.equal,
    Op.INotEqual: np.not_equal,
    Op.ULessThan: np.less,
    Op.ULessThanEqual: np.less_equal,
    Op.UGreaterThan: np.greater,
    Op.UGreaterThanEqual: np.greater_equal,
    Op.LogicalAnd: np.logical_and,
    Op.LogicalOr: np.logical_or,
    Op.LogicalNot: np.logical_not,
    Op.LogicalEqual: np.equal,
    Op.LogicalNotEqual: np.not_equal,
    (Op.ExtInst, Glsl.UMin): np.minimum,
    (Op.ExtInst, Glsl.UMax): np.maximum,
    (Op.ExtInst, Glsl.UClamp): np.clip,
}
_ON_SIGNED: dict[Operation, Callable[..., Any]] = {
    Op.SDiv: _truncated,
    Op.SRem: lambda a, b: a - b * _truncated(a, b),
    Op.SMod: lambda a, b: a % np.where(b == 0, 1, b),
    Op.ShiftRightArithmetic: lambda a, b: a >> b % 64,
    Op.SLessThan: np.less,
    Op.SLessThanEqual: np.less_equal,
    Op.SGreaterThan: np.greater,
    Op.SGreaterThanEqual: np.greater_equal,
    (Op.ExtInst, Glsl.SAbs): np.abs,
    (Op.ExtInst, Glsl.SMin): np.minimum,
    (Op.ExtInst, Glsl.SMax): np.maximum,
    (Op.ExtInst, Glsl.SClamp): np.clip,
}
_BELOW = {Op.ULessThan, Op.SLessThan, Op.UGreaterThanEqual, Op.SGreaterThanEqual}  # a - b < 0, or its opposite
_AT_MOST = {Op.ULessThanEqual, Op.SLessThanEqual, Op.UGreaterThan, Op.SGreaterThan}
_DIVIDING = {Op.UDiv, Op.SDiv, Op.ShiftRightLogical, Op.ShiftRightArithmetic}
_REMAINDERS = {Op.UMod, Op.SMod, Op.SRem}
_TO_FLOAT = {Op.ConvertUToF, Op.ConvertSToF}
# What leaves values that differ still different, when its other operand is the same for all.
_KEEPING_APART = {*_BELOW, *_AT_MOST, *_REMAINDERS, *_TO_FLOAT, *range(Op.FOrdEqual, Op.FUnordGreaterThanEqual + 1)}
_KEEPING_APART |= {Op.IAdd, Op.ISub, Op.IMul, Op.ShiftLeftLogical, Op.BitwiseXor, Op.IEqual, Op.INotEqual}
_KEEPING_APART |= {Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.VectorTimesScalar, Op.FConvert, Op.UConvert, Op.SConvert}
_KEEPING_APART |= {Op.Bitcast, Op.LogicalNot, Op.LogicalEqual, Op.LogicalNotEqual}


class Arithmetic:
    """Operations on values. The same operation on the same uniform values gives the same unknown."""

    def __init__(self, invocations: int) -> None:
        self._invocations = invocations  # of a group
        self._numbers: dict[Hashable, int] = {}

    def unknown(self, key: Hashable, factor: int = 1) -> Linear:
        return Linear({self._numbers.setdefault(key, len(self._numbers)): factor})

    def opaque(self, key: Hashable, operands: Iterable[Value]) -> Leaf:
        """The result of an operation of which nothing is known but that its operands decide it."""
        operands = tuple(operands)
        varying = varying_part(*operands)
        return Varying(False, varying.origin) if varying else self.unknown((key, operands))

    def part(self, whole: Value, index: int) -> Value:
        if isinstance(whole, tuple):
            return whole[index % len(whole)]
        return self.opaque(("part", index), [whole]) if isinstance(whole, Linear) else whole

    def either(self, key: Hashable, choices: Sequence[Value]) -> Value:
        """One of several values, where all of a group make the same choice."""
        first = choices[0]
        if all(choice == first for choice in choices):
            return first
        if count := max(len(choice) if isinstance(choice, tuple) else 0 for choice in choices):
            return tuple(self.either((key, at), [self.part(each, at) for each in choices]) for at in range(count))
        sums = [choice for choice in choices if isinstance(choice, Linear)]
        gaps = [Linear({}, each.offset - sums[0].offset) for each in sums]
        if len(sums) < len(choices) or not all(gap.is_uniform for gap in gaps):
            differing = [leaf for choice in choices if (leaf := varying_part(choice))]
            return Varying(all(map(is_sure, differing)), differing[0].origin, any(map(_is_divided, differing)))
        shared = dict(set.intersection(*(set(each.terms.items()) for each in sums)))
        others = (factor for each in sums for unknown, factor in each.terms.items() if unknown not in shared)
        rest = self.unknown(key, math.gcd(*others, *(gap.offset for gap in gaps)))
        return Linear(shared | rest.terms, sums[0].offset, sums[0].origin)

    def chosen_by(self, chooser: Leaf, choices: Sequence[Value], is_bool: bool) -> Value:
        """One of several values, where the choice differs within a group."""
        if all(choice == choices[0] for choice in choices):
            return choices[0]
        if count := max(len(choice) if isinstance(choice, tuple) else 0 for choice in choices):
            columns = ([self.part(each, at) for each in choices] for at in range(count))
            return tuple(self.chosen_by(chooser, column, is_bool) for column in columns)
        has_constant = any(isinstance(choice, Linear) and choice.is_constant for choice in choices)
        are_apart = has_constant and (is_bool or not varying_part(*choices))
        if is_bool and has_constant and not is_sure(chooser):  # as in `data[i] > 0 || i >= n`
            chooser = next((each for each in choices if not isinstance(each, tuple) and is_sure(each)), chooser)
        return Varying(is_sure(chooser) and are_apart, chooser.origin)

    def apply(self, op: Operation, operands: Sequence[Leaf], bits: int, result_bits: int) -> Leaf:
        """An operation on scalars. `bits` is the width of the first, if it and the result are no floats, and else 0."""
        if op in (Op.LogicalAnd, Op.LogicalOr):
            deciding, neutral = constant(op == Op.LogicalOr), constant(op == Op.LogicalAnd)
            if deciding in operands or neutral in operands:
                return deciding if deciding in operands else operands[operands[0] == neutral]
        if op == Op.IMul and constant(0) in operands:
            return constant(0)
        sums = [each for each in operands if isinstance(each, Linear)]
        if bits and len(sums) == len(operands):
            is_exact = not any(each.terms for each in sums)
            if found := (is_exact and _exact(op, sums, bits, result_bits)) or self._linear(op, sums, result_bits):
                return found
        differing = [each for each in operands if not each.is_uniform]
        if not differing:
            return self.unknown((op, tuple(operands)))
        if op in (Op.LogicalAnd, Op.LogicalOr):
            return Varying(any(map(is_sure, differing)), max(differing, key=is_sure).origin)
        first = differing[0]
        if len(differing) > 1:
            is_kept = op in (Op.IAdd, Op.FAdd)
        elif isinstance(first, Linear):
            is_kept = op in _KEEPING_APART or op in _DIVIDING or op in (Op.BitwiseAnd, Op.BitwiseOr)
            is_kept &= op not in _TO_FLOAT or bool(first.terms)  # or the bounds that were known would be lost
        elif op in _DIVIDING and isinstance(last := operands[-1], Linear) and last.is_constant:
            divisor = last.offset if op in (Op.UDiv, Op.SDiv) else 1 << last.offset % 64
            is_kept = 0 < divisor < self._invocations
        else:
            is_kept = op in _KEEPING_APART
        is_divided = op in _DIVIDING or all(map(_is_divided, differing))
        return Varying(is_kept and all(map(is_sure, differing)), min(differing, key=is_sure).origin, is_divided)

    def _linear(self, op: Operation, operands: Sequence[Linear], bits: int) -> Leaf | None:
        a, b = operands[0], operands[-1]
        if op in (Op.Bitcast, Op.UConvert, Op.SConvert):
            return _sum(bits, (a, 1))
        if op in (Op.SNegate, Op.Not):
            return _sum(bits, (a, -1), (constant(op == Op.Not), -1))
        if op in (Op.IAdd, Op.ISub):
            return _sum(bits, (a, 1), (b, 1 if op == Op.IAdd else -1))
        if op in (Op.IEqual, Op.INotEqual) or op in _BELOW or op in _AT_MOST:
            return self._compared(op, _sum(64, (a, 1), (b, -1)))
        if op in (Op.IMul, Op.BitwiseAnd, Op.BitwiseOr, Op.BitwiseXor) and (a.is_constant or not a.terms):
            a, b = (b, a) if not b.is_constant else (a, b)
        if op == Op.IMul and a.is_uniform and b.is_uniform and not b.is_constant:
            factor = math.gcd(a.step, a.offset) * math.gcd(b.step, b.offset)
            return self.unknown((op, frozenset((a, b))), wrapped(factor, bits))
        if op in (Op.BitwiseOr, Op.BitwiseXor) and not b.terms:
            room = a.step & -a.step  # the unknowns leave the bits below this alone
            if np.all((b.offset >= 0) & (b.offset < min(room, 1 << 62))):
                return Linear(a.terms, _ON_UNSIGNED[op](a.offset, b.offset), a.origin or b.origin)
        return self._with_constant(op, a, b.offset, bits) if b.is_constant and len(operands) == 2 else None

    def _with_constant(self, op: Operation, a: Linear, number: int, bits: int) -> Leaf | None:
        if op in (Op.IMul, Op.ShiftLeftLogical):
            return _sum(bits, (a, number if op == Op.IMul else wrapped(1 << number % bits, bits)))
        if op in (Op.ShiftRightLogical, Op.ShiftRightArithmetic):
            return self._quotient(a, 1 << number % bits)
        if op in _DIVIDING:
            return self._quotient(a, number)
        if op == Op.BitwiseAnd and number >= 0 and number & number + 1 == 0:  # the low bits
            op, number = Op.UMod, number + 1
        if op in _REMAINDERS:
            quotient = self._quotient(a, number)
            return _sum(bits, (a, 1), (quotient, -number)) if quotient else None
        if op == Op.BitwiseAnd and (quotient := self._quotient(a, lowest := number & -number)):
            if number == -lowest:  # all the high bits
                return _sum(bits, (quotient, lowest))
            return self.unknown((op, quotient, number), lowest) if quotient.is_uniform else None
        return None

    def _quotient(self, a: Linear, divisor: int) -> Linear | None:
        if not 0 < divisor < 1 << 62:
            return None
        common = math.gcd(a.step, divisor)
        reduced = Linear(
            {unknown: factor // common for unknown, factor in a.terms.items()}, a.offset // common, a.origin
        )
        if common == divisor:
            return reduced
        return self.unknown(("quotient", reduced, divisor // common)) if reduced.is_uniform else None

    def _compared(self, op: Operation, difference: Linear) -> Leaf | None:
        step, offset = difference.step, difference.offset
        if step >= 1 << 62:
            return None
        if not step:  # the unknowns cancel
            test = _ON_UNSIGNED.get(op) or _ON_SIGNED[op]
            return Linear({}, test(offset, 0), difference.origin)
        if op in (Op.IEqual, Op.INotEqual):
            if np.all(offset % step):
                return constant(op == Op.INotEqual)
            is_uniform = difference.is_uniform
        else:  # the group is split only if a multiple of the step can fall among its offsets
            is_uniform = Linear({}, (offset - (op in _AT_MOST)) // step).is_uniform
        return self.unknown((op, difference)) if is_uniform else Varying(True, difference.origin)


def _is_divided(value: Leaf) -> bool:
    return isinstance(value, Varying) and value.is_divided


def _sum(bits: int, *scaled: tuple[Linear, int]) -> Linear:
    terms: dict[int, int] = {}
    offset, origin = 0, ""
    for value, scale in scaled:
        for unknown, factor in value.terms.items():
            terms[unknown] = wrapped(terms.get(unknown, 0) + factor * scale, bits)
        offset, origin = wrapped(offset + wrapped(value.offset * scale, 64), bits), origin or value.origin
    return Linear(terms, offset, origin)


def _exact(op: Operation, operands: Sequence[Linear], bits: int, result_bits: int) -> Linear | None:
    """The result for each invocation, where all operands are known."""
    is_signed = op in _ON_SIGNED
    function = (_ON_SIGNED if is_signed else _ON_UNSIGNED).get(op)
    numbers = [wrapped(np.atleast_1d(np.int64(each.offset)), bits, is_signed) for each in operands] if function else []
    if not function or (bits == 64 and not is_signed and any((each < 0).any() for each in numbers)):
        return None
    result = wrapped(function(*numbers).astype(np.int64), result_bits)
    return Linear({}, result, next((each.origin for each in operands if each.origin), ""))
