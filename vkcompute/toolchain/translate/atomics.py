"""Atomics and barriers."""

from collections.abc import Sequence

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.opcodes import Op, Scope
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.dialect import Space
from vkcompute.toolchain.translate.scalars import RULES, apply, cast, from_bits, to_bits
from vkcompute.toolchain.translate.tree import Assign, Barrier, Evaluate
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import UINT, VOID, Value, Variable
from vkcompute.toolchain.types import Scalar

_WITHIN_GROUP = (Scope.Workgroup, Scope.Subgroup)
_ACQUIRE, _RELEASE = 0x2 | 0x8 | 0x10, 0x4 | 0x8 | 0x10  # the orderings that include each
_BUFFER_MEMORY = 0x40
_NAMES: dict[int, str] = {
    Op.AtomicIAdd: "add",
    Op.AtomicISub: "add",
    Op.AtomicIIncrement: "add",
    Op.AtomicIDecrement: "add",
    Op.AtomicSMin: "min",
    Op.AtomicUMin: "min",
    Op.AtomicSMax: "max",
    Op.AtomicUMax: "max",
    Op.AtomicAnd: "and",
    Op.AtomicOr: "or",
    Op.AtomicXor: "xor",
    Op.AtomicExchange: "exchange",
    Op.AtomicCompareExchange: "swap_if",
}
_FLOAT_UPDATES: dict[int, tuple[str, str]] = {
    Op.AtomicFAddEXT: ("add", "($a + b)"),
    Op.AtomicFMinEXT: ("min", "fmin($a, b)"),
    Op.AtomicFMaxEXT: ("max", "fmax($a, b)"),
}


def fence(builder: Builder, scope: int, semantics: int) -> None:
    if semantics and scope != Scope.Invocation:
        is_wide = scope not in _WITHIN_GROUP and semantics & _BUFFER_MEMORY
        builder.emit(Evaluate(builder.unit.form("device_fence" if is_wide else "group_fence", VOID)))


def barrier(builder: Builder, execution: int, scope: int, semantics: int) -> None:
    """Both kinds of barrier order memory among those who wait at them."""
    if execution not in _WITHIN_GROUP:
        raise UnsupportedError("uses a barrier whose scope is neither the group nor the subgroup")
    if scope not in _WITHIN_GROUP and semantics & _BUFFER_MEMORY:
        fence(builder, scope, semantics)
    if execution == Scope.Workgroup:
        builder.emit(Barrier(builder.unit.form("barrier", VOID)))
    else:
        builder.emit(Evaluate(builder.unit.form("join_lanes", VOID, builder.unit.form("active_lanes", UINT))))


def atomic(builder: Builder, op: int, type_: Scalar, space: Space, address: Value, operands: Sequence[Value]) -> Value:
    """Carry out an atomic on what lies at an address. The operands begin with its scope and semantics."""
    if space not in ("global", "shared") or type_.bits < 32:
        raise UnsupportedError(f"uses an atomic on a {type_.dtype} in {space} memory")
    unit, scope, semantics = builder.unit, operands[0].constant, operands[1].constant
    if type_.bits == 64:
        unit.enabled.add("atomic64")
    if semantics & _RELEASE:
        fence(builder, scope, semantics)
    seen = Value(type_, f"(*(volatile {unit.dialect.spaces[space]}{unit.stored_type(type_)} *)$a)", (address,))
    if op == Op.AtomicStore:
        builder.emit(Assign(seen, operands[2]))
        return operands[2]
    if op == Op.AtomicLoad:
        result = seen
    elif op in _FLOAT_UPDATES:
        result = _update_float(unit, op, space, address, operands[2])
    else:
        result = _update_bits(builder, op, type_, space, address, operands)
    result = builder.temporary(type_, result)
    if semantics & _ACQUIRE:
        fence(builder, scope, semantics)
    return result


def _pointer(unit: Unit, space: Space, type_: Scalar) -> str:
    return f"{unit.dialect.spaces[space]}{unit.type(type_)} *"


def _update_bits(
    builder: Builder, op: int, type_: Scalar, space: Space, address: Value, operands: Sequence[Value]
) -> Value:
    unit = builder.unit
    working = Scalar("int" if op in (Op.AtomicSMin, Op.AtomicSMax) else "uint", type_.bits)
    given = operands[4:2:-1] if op == Op.AtomicCompareExchange else operands[2:] or [unit.constant(working, 1)]
    values = [cast(unit, to_bits(unit, value) if type_.kind == "float" else value, working) for value in given]
    if op in (Op.AtomicISub, Op.AtomicIDecrement):
        values = [apply(builder, RULES[Op.SNegate], working, values[0])]
    pointer = Value(working, f"({_pointer(unit, space, working)})$a", (address,))
    return from_bits(unit, unit.form(f"atomic_{_NAMES[op]}{type_.bits}", working, pointer, *values), type_)


def _update_float(unit: Unit, op: int, space: Space, address: Value, value: Value) -> Value:
    """The dialect's own atomic if it has one, or else a loop that swaps until no other invocation came between."""
    type_, bits = value.scalar, Scalar("uint", value.scalar.bits)
    verb, update = _FLOAT_UPDATES[op]
    name = f"atomic_{verb}_{space}"
    c_pointer = _pointer(unit, space, type_)
    pointer = Value(type_, f"({c_pointer})$a", (address,))
    if form := unit.dialect.forms.get(f"{name}_{unit.type(type_)}"):
        return unit.call(name, form, type_, pointer, value, types=[c_pointer])
    word, old, to_word = Variable(bits, "word"), Variable(bits, "old"), _pointer(unit, space, bits)
    before = from_bits(unit, old, type_)
    swap = unit.form(f"atomic_swap_if{bits.bits}", bits, word, old, to_bits(unit, Value(type_, update, (before,))))
    guess = f"*(volatile {to_word})word"  # any is right, and a good one faster
    body = f"""\
{to_word}word = ({to_word})a;
{unit.type(bits)} old, seen = {guess};
do {{
    old = seen;
    seen = {swap.text};
}} while (seen != old);
return {before.text};"""
    return unit.helper(name, body, type_, pointer, value, types=[c_pointer])
