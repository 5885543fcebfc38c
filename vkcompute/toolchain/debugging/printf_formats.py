"""The formats of `debugPrintfEXT`: those of C's printf, with `%v3f` for a vector and `%ul` for 64 bits in hex.

A value's own type decides how many components and bits are printed, so a specifier that understates them loses nothing.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence

from vkcompute.toolchain.types import Scalar

Argument = tuple[Scalar, ...] | str  # the types of its scalars in the log, each of 32 or 64 bits, or a fixed text

_SPECIFIER = re.compile(
    r"%%|%(?P<flags>[-+ #0]*)(?P<width>\d{0,3})(?:\.(?P<precision>\d{0,3}))?(?:v[2-4])?(?:hh?|ll?)?"
    r"(?P<letter>ul|[diuoxXfFeEgGaAcsp])"
)
_CODES = {("uint", 32): "I", ("int", 32): "i", ("float", 32): "f", ("uint", 64): "Q", ("int", 64): "q"}
_FLOAT_LETTERS = "fFeEgGaA"
_HEX_DIGITS = 13  # after the point of a double


class Format:
    """One call's format and the types of its arguments. A specifier that has no argument is printed as it stands."""

    def __init__(self, text: str, arguments: Sequence[Argument]) -> None:
        self.text, self.argument_count, self.specifier_count = text, len(arguments), 0
        scalars = [scalar for each in arguments if not isinstance(each, str) for scalar in each]
        self._values = struct.Struct("<" + "".join(_CODES.get(scalar, "d") for scalar in scalars))
        self.word_count = self._values.size // 4
        self._parts: list[str | tuple[Callable[[float], str], int]] = []  # texts, and how to print which value
        end = taken = 0
        for found in _SPECIFIER.finditer(text):
            self._parts.append(text[end : found.start()])
            end, given = found.end(), arguments[self.specifier_count : self.specifier_count + 1]
            if found[0] == "%%":
                self._parts.append("%")
                continue
            self.specifier_count += 1
            if not given:
                self._parts.append(found[0])
            elif isinstance(argument := given[0], str):
                self._parts.append(_Specifier(found, found["letter"]).of_text(argument))
            else:
                self._add_numbers(found, argument, taken)
                taken += len(argument)
        self._parts.append(text[end:] + "\n" * (not text.endswith("\n")))

    def _add_numbers(self, found: re.Match[str], scalars: tuple[Scalar, ...], first: int) -> None:
        letter, following = found["letter"], ""
        if letter == "ul":  # or, after a narrower value, a %u and the letter l
            letter, following = ("x", "") if all(scalar.bits == 64 for scalar in scalars) else ("u", "l")
        for at, scalar in enumerate(scalars):
            self._parts += ", " * bool(at), (_Specifier(found, letter).for_type(scalar), first + at)
        self._parts.append(following)

    def line(self, data: bytes, offset: int) -> str:
        """The text, which ends with a newline, for the values that start at a byte of the log."""
        values = self._values.unpack_from(data, offset)
        return "".join([part if isinstance(part, str) else part[0](values[part[1]]) for part in self._parts])


class _Specifier:
    def __init__(self, found: re.Match[str], letter: str) -> None:
        self._flags, self._width, self._letter = found["flags"], int(found["width"] or 0), letter
        self._precision = None if found["precision"] is None else int(found["precision"] or 0)
        if letter == "p":
            self._flags, self._letter = self._flags + "#", "x"

    def for_type(self, scalar: Scalar) -> Callable[[float], str]:
        """A float under an integer's letter shows its bits if that is hex or octal, and else its value."""
        if self._letter in _FLOAT_LETTERS:
            return self._of_float
        if scalar.kind != "float":
            return lambda value: self._of_integer(int(value), scalar.bits)
        if self._letter in "oxX":
            code = "<f" if scalar.bits == 32 else "<d"
            return lambda value: self._of_integer(int.from_bytes(struct.pack(code, value), "little"), scalar.bits)
        self._letter = "g"
        return self._of_float

    def of_text(self, text: str) -> str:
        return self._padded("", text[: self._precision], with_zeros=False)

    def _of_integer(self, value: int, bits: int) -> str:
        letter, value = self._letter, value % (1 << bits)
        if letter == "c":
            return self._padded("", chr(value % 256), with_zeros=False)
        prefix = ""
        if letter in "di":
            is_negative = value >> (bits - 1) == 1
            prefix, value = self._sign(is_negative), (1 << bits) - value if is_negative else value
        digits = format(value, letter if letter in "oxX" else "d") if value or self._precision != 0 else ""
        digits = digits.zfill(self._precision or 0)
        if "#" in self._flags and letter in "xX" and value:
            prefix = "0" + letter
        elif "#" in self._flags and letter == "o" and not digits.startswith("0"):
            prefix = "0"
        return self._padded(prefix, digits, with_zeros=self._precision is None)

    def _of_float(self, value: float) -> str:
        letter, size = self._letter, abs(float(value))
        prefix = self._sign(math.copysign(1, value) < 0 and not math.isnan(value))  # devices differ in a NaN's sign
        if not math.isfinite(size):
            digits = str(size)
        elif letter in "aA":
            prefix, digits = prefix + "0x", self._in_hex(size)
        else:
            precision = 6 if self._precision is None else self._precision
            digits = format(size, f"{'#' * ('#' in self._flags)}.{precision}{letter}")
        text = self._padded(prefix, digits, with_zeros=math.isfinite(size))
        return text.upper() if letter.isupper() else text

    def _in_hex(self, size: float) -> str:
        mantissa, _, exponent = size.hex().removeprefix("0x").partition("p")
        whole, _, fraction = mantissa.partition(".")
        if self._precision is None:
            fraction = fraction.rstrip("0")
        elif self._precision >= _HEX_DIGITS:
            fraction = fraction.ljust(self._precision, "0")
        else:
            rounded = round(int(whole + fraction.ljust(_HEX_DIGITS, "0"), 16) / 16 ** (_HEX_DIGITS - self._precision))
            digits = format(rounded, "x").zfill(self._precision + 1)
            whole, fraction = digits[0], digits[1:]
        return f"{whole}{'.' * bool(fraction or '#' in self._flags)}{fraction}p{exponent}"

    def _sign(self, is_negative: bool) -> str:
        return "-" if is_negative else "+" if "+" in self._flags else " " if " " in self._flags else ""

    def _padded(self, prefix: str, digits: str, with_zeros: bool) -> str:
        if "-" in self._flags:
            return (prefix + digits).ljust(self._width)
        if "0" in self._flags and with_zeros:
            return prefix + digits.rjust(self._width - len(prefix), "0")
        return (prefix + digits).rjust(self._width)
