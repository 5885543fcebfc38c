"""Integers and bools."""

from collections.abc import Callable

import numpy as np

from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Doubt, Lanes, Value, either, over_components
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.types import part_of, scalar_of

_DTYPES = {(kind, size): np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}


def viewed(array: np.ndarray, kind: str) -> np.ndarray:
    """As signed ("i") or unsigned ("u") integers, which an instruction says, and not its operands' types."""
    return array if array.dtype.kind in (kind, "b") else array.view(_DTYPES[kind, array.itemsize])


def _bits(array: np.ndarray) -> int:
    return 8 * array.itemsize


_BY_ZERO = Hazard(
    "undefined",
    "{0} {name} {1} is undefined: it divides by zero",
    "test the divisor first, or divide by max(divisor, 1)",
    lambda _, divisor: divisor == 0,
)
_QUOTIENT_OVERFLOWS = Hazard(
    "undefined",
    "{0} {name} {1} is undefined: the quotient does not fit",
    "negate the number where the divisor is -1",
    lambda number, divisor: (divisor == -1) & (number == np.iinfo(number.dtype).min),
)
_NEGATIVE_REMAINDER = Hazard(
    "undefined",
    "{0} % {1} is undefined in Vulkan, since an operand is negative",
    "keep both operands of % from being negative: add a multiple of n first, as in (a + n) % n; or write "
    "a - n * (a / n), which has the sign of a",
    lambda number, divisor: (number | divisor) < 0,
)
_SHIFT_TOO_FAR = Hazard(
    "undefined",
    "{0} {name} {1} is undefined: a shift must be by less than the type's width, and not negative",
    "handle that count apart, as in n >= 32u ? 0u : x << n, or keep it below the width with a mask",
    lambda number, count: viewed(count, "u") >= _bits(number),
)
_FIELD_REMEDY = "keep the offset and the count from being negative, and their sum within the type's width"


def _is_field_outside(number: np.ndarray, offset: np.ndarray, count: np.ndarray) -> np.ndarray:
    return viewed(offset, "u").astype(float) + viewed(count, "u") > _bits(number)


_EXTRACTS_OUTSIDE = Hazard(
    "undefined",
    "bitfieldExtract({0}, {1}, {2}) is undefined: the field lies outside the number",
    _FIELD_REMEDY,
    _is_field_outside,
)
_INSERTS_OUTSIDE = Hazard(
    "undefined",
    "bitfieldInsert({0}, {1}, {2}, {3}) is undefined: the field lies outside the number",
    _FIELD_REMEDY,
    lambda number, _, offset, count: _is_field_outside(number, offset, count),
)
CLAMP_REVERSED = Hazard(
    "undefined",
    "clamp({0}, {1}, {2}) is undefined, since its lower bound is above its upper",
    "write min(max(x, low), high), whose meaning is fixed, or handle an empty range apart",
    lambda _, low, high: low > high,
)


def _handler(
    function: Callable[..., np.ndarray], kind: str, *hazards: Hazard, name: str = "", absorbing: int | None = None
) -> Handler:
    """`absorbing` is an operand that alone decides the result, as 0 does in a product."""

    def handle(state: State, site: Site) -> Lanes:
        operands = state.operands(site, 2 if site.op == Op.ExtInst else 0)
        data = [viewed(each.data, kind) for each in operands]
        doubt = None
        for each in operands:
            if each.doubt is not None:
                doubt = _inherited(operands, absorbing)
                break
        for hazard in hazards:
            assert hazard.test
            doubt = either(doubt, state.mark(hazard, site, hazard.test(*data), data, name))
        result = function(*data)
        if site.memo is None:
            site.memo = scalar_of(site.type).dtype
        return Lanes(result if result.dtype == site.memo else result.astype(site.memo), doubt)

    return handle


def _inherited(operands: list[Lanes], absorbing: int | None) -> Doubt:
    doubt = either(*(each.doubt for each in operands))
    for each in operands if absorbing is not None else ():
        decides = (each.data == np.array(absorbing).astype(each.data.dtype)) & (each.doubt_or_zeros() == 0)
        doubt = doubt * ~decides
    return doubt


def _quotient(number: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Rounded towards zero."""
    return (number - np.fmod(number, divisor)) // divisor


def _shift(shift: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda number, count: shift(number, (count & _bits(number) - 1).astype(number.dtype, copy=False))


def _low_bits(count: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """NumPy shifts by the width or more to 0."""
    return ~(~np.zeros(1, dtype) << count.astype(dtype))


def _extract_unsigned(number: np.ndarray, offset: np.ndarray, count: np.ndarray) -> np.ndarray:
    return number >> offset.astype(number.dtype) & _low_bits(count, number.dtype)


def _extract_signed(number: np.ndarray, offset: np.ndarray, count: np.ndarray) -> np.ndarray:
    spare = (_bits(number) - count).astype(number.dtype)
    return _extract_unsigned(number, offset, count) << spare >> spare


def _insert_field(number: np.ndarray, part: np.ndarray, offset: np.ndarray, count: np.ndarray) -> np.ndarray:
    offset = offset.astype(number.dtype)
    field = _low_bits(count, number.dtype) << offset
    return number & ~field | part << offset & field


_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
_SET_BITS, _REVERSED = _BYTES.sum(axis=1, dtype=np.uint8), np.packbits(_BYTES[:, ::-1])


def _bytes_of(number: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(number)[..., None].view(np.uint8)


def count_bits(number: np.ndarray) -> np.ndarray:
    return _SET_BITS[_bytes_of(number)].sum(axis=-1, dtype=np.int32)


def _reverse_bits(number: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(_REVERSED[_bytes_of(number)][..., ::-1]).view(number.dtype)[..., 0]


def _highest_bit(number: np.ndarray) -> np.ndarray:
    for power in range(_bits(number).bit_length() - 1):
        number = number | number >> number.dtype.type(1 << power)
    return count_bits(number) - 1


def _high_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    wide = object if a.itemsize == 8 else _DTYPES[a.dtype.kind, 8]
    return (a.astype(wide) * b.astype(wide) >> np.array(_bits(a)).astype(wide)).astype(a.dtype)


def _pair(first: Callable[..., np.ndarray], second: Callable[..., np.ndarray], kind: str) -> Handler:
    """For the instructions that also give a carry, a borrow or the high half."""

    def handle(state: State, site: Site) -> Value:
        a, b = state.operands(site)
        dtype, doubt = scalar_of(part_of(site.type, 0)).dtype, either(a.doubt, b.doubt)
        return tuple(
            Lanes(each(viewed(a.data, kind), viewed(b.data, kind)).astype(dtype), doubt) for each in (first, second)
        )

    return handle


def _any_or_all(state: State, site: Site) -> Lanes:
    vector, decisive = state.values[site.operands[0]], site.op == Op.Any
    result = (np.any if decisive else np.all)(vector.data, axis=0)
    if (doubt := over_components(vector)) is None:
        return Lanes(result)
    return Lanes(result, doubt * ~((vector.data == decisive) & (vector.doubt == 0)).any(axis=0))


def _dot_product(state: State, site: Site) -> Lanes:
    saturates = site.op >= Op.SDotAccSat
    operands = [state.values[id_] for id_ in site.operands[: 2 + saturates]]
    kinds = ("ii", "uu", "iu")[(site.op - Op.SDot) % 3]
    factors, doubt = [], None
    for each, kind in zip(operands, kinds, strict=False):
        is_packed = each.data.ndim == 1
        factors.append(viewed(_bytes_of(each.data).T if is_packed else each.data, kind))
        doubt = either(doubt, each.doubt if is_packed else over_components(each))
    wide = object if max(each.itemsize for each in factors) > 2 or site.type.bits > 32 else np.int64
    total = (factors[0].astype(wide) * factors[1].astype(wide)).sum(axis=0)
    dtype = _DTYPES[kinds[0], site.type.bits // 8]
    if saturates:
        total = np.clip(total + operands[2].data.view(dtype).astype(wide), np.iinfo(dtype).min, np.iinfo(dtype).max)
        doubt = either(doubt, operands[2].doubt)
    return Lanes((total % (1 << site.type.bits)).astype(np.uint64).astype(site.type.dtype), doubt)


def _clamp(number: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(number, low), high)


_ORDERS = {"LessThan": np.less, "LessThanEqual": np.less_equal}
_ORDERS |= {"GreaterThan": np.greater, "GreaterThanEqual": np.greater_equal}

CORE: dict[int, Handler] = {
    Op.IAdd: _handler(np.add, "u"),
    Op.ISub: _handler(np.subtract, "u"),
    Op.IMul: _handler(np.multiply, "u", absorbing=0),
    Op.SNegate: _handler(np.negative, "i"),
    Op.UDiv: _handler(np.floor_divide, "u", _BY_ZERO, name="/"),
    Op.SDiv: _handler(_quotient, "i", _BY_ZERO, _QUOTIENT_OVERFLOWS, name="/"),
    Op.UMod: _handler(np.remainder, "u", _BY_ZERO, name="%"),
    Op.SMod: _handler(np.remainder, "i", _BY_ZERO, _NEGATIVE_REMAINDER, name="%"),
    Op.SRem: _handler(np.fmod, "i", _BY_ZERO, _NEGATIVE_REMAINDER, name="%"),
    Op.ShiftLeftLogical: _handler(_shift(np.left_shift), "u", _SHIFT_TOO_FAR, name="<<"),
    Op.ShiftRightLogical: _handler(_shift(np.right_shift), "u", _SHIFT_TOO_FAR, name=">>"),
    Op.ShiftRightArithmetic: _handler(_shift(np.right_shift), "i", _SHIFT_TOO_FAR, name=">>"),
    **dict.fromkeys((Op.BitwiseAnd, Op.LogicalAnd), _handler(np.bitwise_and, "u", absorbing=0)),
    **dict.fromkeys((Op.BitwiseOr, Op.LogicalOr), _handler(np.bitwise_or, "u", absorbing=-1)),
    Op.BitwiseXor: _handler(np.bitwise_xor, "u"),
    **dict.fromkeys((Op.Not, Op.LogicalNot), _handler(np.invert, "u")),
    Op.BitFieldUExtract: _handler(_extract_unsigned, "u", _EXTRACTS_OUTSIDE),
    Op.BitFieldSExtract: _handler(_extract_signed, "i", _EXTRACTS_OUTSIDE),
    Op.BitFieldInsert: _handler(_insert_field, "u", _INSERTS_OUTSIDE),
    Op.BitCount: _handler(count_bits, "u"),
    Op.BitReverse: _handler(_reverse_bits, "u"),
    **dict.fromkeys((Op.IEqual, Op.LogicalEqual), _handler(np.equal, "u")),
    **dict.fromkeys((Op.INotEqual, Op.LogicalNotEqual), _handler(np.not_equal, "u")),
    **{Op[f"U{name}"]: _handler(order, "u") for name, order in _ORDERS.items()},
    **{Op[f"S{name}"]: _handler(order, "i") for name, order in _ORDERS.items()},
    Op.UConvert: _handler(np.asarray, "u"),
    Op.SConvert: _handler(np.asarray, "i"),
    Op.IAddCarry: _pair(np.add, lambda a, b: a + b < a, "u"),
    Op.ISubBorrow: _pair(np.subtract, np.less, "u"),
    Op.UMulExtended: _pair(np.multiply, _high_product, "u"),
    Op.SMulExtended: _pair(np.multiply, _high_product, "i"),
    **dict.fromkeys((Op.Any, Op.All), _any_or_all),
    **dict.fromkeys(range(Op.SDot, Op.SUDotAccSat + 1), _dot_product),
}
GLSL: dict[int, Handler] = {
    Glsl.SAbs: _handler(np.abs, "i"),
    Glsl.SSign: _handler(np.sign, "i"),
    Glsl.UMin: _handler(np.minimum, "u", absorbing=0),
    Glsl.SMin: _handler(np.minimum, "i"),
    Glsl.UMax: _handler(np.maximum, "u"),
    Glsl.SMax: _handler(np.maximum, "i"),
    Glsl.UClamp: _handler(_clamp, "u", CLAMP_REVERSED),
    Glsl.SClamp: _handler(_clamp, "i", CLAMP_REVERSED),
    Glsl.FindILsb: _handler(lambda number: _highest_bit(number & -number), "u"),
    Glsl.FindUMsb: _handler(_highest_bit, "u"),
    Glsl.FindSMsb: _handler(lambda number: _highest_bit(viewed(np.where(number < 0, ~number, number), "u")), "i"),
}
