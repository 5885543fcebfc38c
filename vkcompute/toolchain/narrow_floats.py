"""bfloat16 and the two floats of 8 bits, for which NumPy has no types. A value of one is held as its bits."""

import math
from typing import NamedTuple

from vkcompute.toolchain.types import Scalar

BFLOAT16, E4M3, E5M2 = Scalar("bfloat", 16), Scalar("e4m3", 8), Scalar("e5m2", 8)
BY_ENCODING = {0: BFLOAT16, 4214: E4M3, 4215: E5M2}  # the last operand of OpTypeFloat


class Format(NamedTuple):
    """A magnitude is all the bits but the sign. Magnitudes are in the order of the numbers that they stand for."""

    feature: str
    exponent_bits: int
    mantissa_bits: int
    has_infinity: bool

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def nan(self) -> int:
        return self.sign - 1

    @property
    def overflow(self) -> int:
        """The first magnitude that is not finite: infinity, or the NaN of a format that has none."""
        return self.sign - (1 << self.mantissa_bits) if self.has_infinity else self.nan

    def decode(self, bits: int) -> float:
        magnitude = bits % self.sign
        if magnitude >= self.overflow:
            size = math.inf if self.has_infinity and magnitude == self.overflow else math.nan
        else:
            exponent = max(magnitude >> self.mantissa_bits, 1)
            significand = magnitude - (exponent - 1 << self.mantissa_bits)
            size = math.ldexp(significand, exponent - self.bias - self.mantissa_bits)
        return -size if bits & self.sign else size

    def encode(self, number: float) -> int:
        """The nearest, and of two the even one."""
        if math.isnan(number):
            return self.nan
        size = min(abs(number), 2.0 ** (self.bias + 2))  # which is beyond the largest
        exponent = max(math.frexp(size)[1] - 1 + self.bias, 1) if size else 1
        significand = round(math.ldexp(size, self.bias + self.mantissa_bits - exponent))
        magnitude = min(significand + (exponent - 1 << self.mantissa_bits), self.overflow)
        return magnitude | self.sign * (math.copysign(1, number) < 0)


FORMATS = {
    BFLOAT16: Format("bfloat16", 8, 7, has_infinity=True),
    E4M3: Format("float8", 4, 3, has_infinity=False),
    E5M2: Format("float8", 5, 2, has_infinity=True),
}
