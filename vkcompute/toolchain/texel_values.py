"""What the bits of texels mean: the numbers that a shader sees, with a last axis of channels."""

import numpy as np

from vkcompute.base import srgb
from vkcompute.toolchain.texels import Format

_HALF_BITS = 15  # without the sign; a float of 10 or 11 bits is a half that lacks its last ones too
_EXPONENT_BITS = 5
_SMALLEST_HALF = 2.0**-14  # that is normal. Smaller ones may flush to zero.


def largest_codes(format_: Format) -> np.ndarray:
    """For each channel, the greatest integer that its bits hold. In a normalized format that stands for 1."""
    is_signed = format_.encoding in ("snorm", "int")
    return np.array([(1 << bits - is_signed) - 1 for bits in format_.bits], np.uint64)


def decoded(texels: np.ndarray, format_: Format) -> np.ndarray:
    """Integers as they are, and all else as float32."""
    codes = texels
    if format_.is_packed:
        codes = texels >> format_.shifts & largest_codes(format_).astype(np.uint32)
    if format_.reads_as != "float":
        return codes
    if format_.encoding == "float":
        if format_.is_packed:
            codes = (codes << _missing_bits(format_)).astype(np.uint16).view(np.float16)
        return codes.astype(np.float32, copy=False)
    values = np.maximum(codes.astype(np.float32) / largest_codes(format_).astype(np.float32), -1)
    if format_.encoding == "srgb":
        values[..., :3] = srgb.to_light(values[..., :3])
    return values


def encoded(values: np.ndarray, format_: Format) -> np.ndarray:
    """The nearest texels. A normalized format clamps its values, as a shader's store does."""
    if format_.reads_as != "float":
        codes = values
    elif format_.encoding != "float":
        codes = np.clip(values, -1 if format_.encoding == "snorm" else 0, 1)
        if format_.encoding == "srgb":
            codes[..., :3] = srgb.from_light(codes[..., :3])
        codes = np.rint(codes * largest_codes(format_).astype(np.float32))
    elif format_.is_packed:
        codes = np.abs(np.maximum(values, 0)).astype(np.float16).view(np.uint16) >> _missing_bits(format_)
    else:
        codes = values
    if format_.is_packed:
        return np.bitwise_or.reduce(codes.astype(np.uint32) << format_.shifts, axis=-1, keepdims=True)
    return np.ascontiguousarray(codes, format_.dtype)


def steps(values: np.ndarray, format_: Format) -> np.ndarray:
    """How far each value is from the next that the format holds. It is 0 where storing a value does not round it."""
    if format_.reads_as != "float" or format_.bits[0] == 32:
        return np.zeros(values.shape, np.float32)
    if format_.encoding == "float":
        fraction_bits = np.minimum(format_.bits, _HALF_BITS) - _EXPONENT_BITS
        exponents = np.frexp(np.nan_to_num(values, posinf=0, neginf=0))[1] - 1
        spacing = np.ldexp(np.float32(1), exponents - fraction_bits)
        return np.where(np.abs(values) >= _SMALLEST_HALF, spacing, np.float32(_SMALLEST_HALF))
    found = np.ones(values.shape, np.float32) / largest_codes(format_).astype(np.float32)
    if format_.encoding == "srgb":
        light = values[..., :3]
        found[..., :3] = srgb.to_light(srgb.from_light(light) + found[..., :3]) - light
    return found


def _missing_bits(format_: Format) -> np.ndarray:
    return _HALF_BITS - np.array(format_.bits, np.uint32)
