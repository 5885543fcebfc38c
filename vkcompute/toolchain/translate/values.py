"""Expressions, and the names that C code gives them.

An expression is a form and its operands. A form is a template of C in which $a, $b... stand for single operands and $*
for all of them, with commas between. It is in brackets unless it binds as tightly as a cast.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping, Sequence

from vkcompute.toolchain.constants import Value as Constant
from vkcompute.toolchain.types import Opaque, Scalar, Type, scalar_of

VOID, ADDRESS = Opaque("void"), Opaque("address")
BOOL = Scalar("bool", 32)
INT, UINT, U64 = Scalar("int", 32), Scalar("uint", 32), Scalar("uint", 64)
HALF, FLOAT, DOUBLE = Scalar("float", 16), Scalar("float", 32), Scalar("float", 64)

_PLACEHOLDER = re.compile(r"\$([a-d*])")
_LONGEST_NAME = 40


class Value:
    """An expression, which never changes. One that has a side effect is put in a statement at once."""

    def __init__(self, type_: Type, form: str, operands: Sequence[Value] = (), constant: Constant = None) -> None:
        self.type = type_
        self.form = form
        self.operands = operands
        self.constant = constant
        pattern, has_brackets = _format_string(form, len(operands))
        self.bare = pattern.format(*operands)  # its C where it stands alone
        self.text = f"({self.bare})" if has_brackets else self.bare  # and as an operand

    @property
    def scalar(self) -> Scalar:
        return scalar_of(self.type)

    @property
    def is_plain(self) -> bool:
        """Whether the expression is a name or a literal, and so costs nothing to repeat."""
        return self.constant is not None or self.form.isalnum()

    def retyped(self, type_: Type) -> Value:
        """The same expression with another type, and not known to be constant."""
        return type(self)(type_, self.form, self.operands)

    def variables(self) -> set[str]:
        return set().union(*(operand.variables() for operand in self.operands))

    def substituted(self, leaves: Mapping[str, Value]) -> Value:
        """The expression with some variables, or other leaves, replaced. They are given by their forms."""
        if not self.operands:
            return leaves.get(self.form, self)
        return type(self)(self.type, self.form, [operand.substituted(leaves) for operand in self.operands])


class Variable(Value):
    """A variable, a parameter or a constant table. Its form is its name."""

    is_plain = True

    def __init__(self, type_: Type, name: str, operands: Sequence[Value] = (), constant: Constant = None) -> None:
        self.type, self.operands, self.constant = type_, operands, constant
        self.form = self.bare = self.text = name  # without formatting, since most expressions are variables

    def variables(self) -> set[str]:
        return {self.form}


class Components(Value):
    """A vector that is put together from its operands."""


class Part(Value):
    """A part of its first operand. A second one is the index."""

    @property
    def is_plain(self) -> bool:
        whole, *indices = self.operands
        return whole.is_plain and all(isinstance(index, Variable) or index.form.isalnum() for index in indices)


def applied(type_: Type, form: str, *operands: Value) -> Value:
    return operands[form == "$b"].retyped(type_) if form in ("$a", "$b") else Value(type_, form, operands)


def listed(values: Sequence[Value]) -> Value:
    return Value(VOID, "$*", values)


def joined(type_: Type, operator: str, values: Sequence[Value]) -> Value:
    """Values with an operator between each two, in one pair of brackets."""
    chain = functools.reduce(lambda left, right: Value(type_, f"$a {operator} $b", (left, right)), values)
    return Value(type_, "($a)", (chain,))


def address_of(value: Value) -> Value:
    return Value(ADDRESS, "&$a", (value,))


def pointee(type_: Type, pointer: Value) -> Value:
    return Value(type_, "(*$a)", (pointer,))


@functools.lru_cache(maxsize=4096)
def _format_string(form: str, count: int) -> tuple[str, bool]:
    """A form as `str.format` takes it, and whether it had brackets round the whole, which are left out."""
    escaped = form.replace("{", "{{").replace("}", "}}")

    def field(match: re.Match[str]) -> str:
        if match[1] == "*":
            return ", ".join(f"{{{index}.bare}}" for index in range(count))
        before, after = escaped[: match.start()], escaped[match.end() :]
        stands_alone = re.search(r"(\w\(|, |\[)$", before) and after.startswith((",", ")", "]"))
        return f"{{{'abcd'.index(match[1])}.{'bare' if stands_alone else 'text'}}}"

    pattern = _PLACEHOLDER.sub(field, escaped)
    depths = itertools.accumulate((character == "(") - (character == ")") for character in form[:-1])
    return (pattern[1:-1], True) if form.startswith("(") and all(depths) else (pattern, False)


@functools.lru_cache(maxsize=1024)
def repeats_operand(form: str) -> bool:
    uses = _PLACEHOLDER.findall(form)
    return len(uses) > len(set(uses))


def stem(name: str, otherwise: str) -> str:
    """What is left of a name from the shader once it is only ASCII letters, digits and single underscores."""
    kept = "_".join(re.findall(r"[A-Za-z0-9]+", name.partition("(")[0]))[:_LONGEST_NAME].rstrip("_")
    return kept if kept[:1].isalpha() else otherwise


class Names:
    """The identifiers of one scope. Each ends in an underscore, as no keyword, macro or name of our own does."""

    def __init__(self, outer: Names | None = None) -> None:
        self._taken: set[str] = set(outer._taken) if outer else set()
        self._counts: dict[str, int] = {}

    def add(self, name: str, otherwise: str) -> str:
        base = stem(name, otherwise)
        candidate = f"{base}_"
        while candidate in self._taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            candidate = f"{base}_{self._counts[base]}_"
        self._taken.add(candidate)
        return candidate
