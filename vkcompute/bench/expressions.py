"""Arithmetic on named values, in Python's syntax: the restriction `X * Y <= 1024`, or the size `{N / TILE}`."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from vkcompute.base import wording
from vkcompute.errors import ArgumentError

_Evaluate = Callable[[Mapping[str, Any]], Any]

_LARGEST_EXPONENT = 1024
_IN_BRACES = re.compile(r"""\{([^{}:'"]+)\}""")  # which a dict's literal is not
_WORDS = {"true": True, "false": False}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs, "ceil": math.ceil}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
_UNARY: dict[type, Callable[..., Any]] = {ast.USub: operator.neg, ast.Not: operator.not_}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Expression:
    """Call it with a value for each of `names`. `what` is what to call it in messages."""

    def __init__(self, text: str, names: Collection[str], what: str) -> None:
        self._names, self._what = names, f"{what}: {text!r:.80}"
        try:
            self._evaluate = self._compiled(ast.parse(text.strip(), mode="eval").body)
        except ArgumentError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal() from None

    def __call__(self, values: Mapping[str, Any]) -> Any:
        try:
            return self._evaluate(values)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise ArgumentError(f"{self._what} cannot be worked out for {spelled(values)}: {error}") from None

    def _refusal(self) -> ArgumentError:
        return ArgumentError(
            f"{self._what}: expected names, numbers, + - * / // % ** << >>, comparisons, and, or, not, "
            f"or {', '.join(_FUNCTIONS)}"
        )

    def _compiled(self, node: ast.expr) -> _Evaluate:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return lambda _: value
            case ast.Name(id=name) if name in self._names:
                return operator.itemgetter(name)
            case ast.Name(id=name) if name in _WORDS:
                return lambda _: _WORDS[name]
            case ast.Name(id=name):
                raise ArgumentError(f"{self._what}: nothing is called {name!r}; {wording.choices(name, self._names)}")
            case ast.UnaryOp(op=sign) if type(sign) in _UNARY:
                operand = self._compiled(node.operand)
                return lambda values: _UNARY[type(sign)](operand(values))
            case ast.BinOp(op=sign) if type(sign) in _ARITHMETIC:
                left, right = self._compiled(node.left), self._compiled(node.right)
                return lambda values: _arithmetic(sign, left(values), right(values))
            case ast.BoolOp(op=sign):
                join, parts = all if isinstance(sign, ast.And) else any, list(map(self._compiled, node.values))
                return lambda values: join(part(values) for part in parts)
            case ast.Compare(ops=signs) if all(type(sign) in _COMPARISONS for sign in signs):
                sides = list(map(self._compiled, [node.left, *node.comparators]))
                links = list(zip(signs, sides, sides[1:], strict=False))
                return lambda values: all(_COMPARISONS[type(sign)](a(values), b(values)) for sign, a, b in links)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
                arguments = list(map(self._compiled, node.args))
                return lambda values: _FUNCTIONS[name](*(argument(values) for argument in arguments))
        raise self._refusal()


def _arithmetic(sign: ast.AST, left: Any, right: Any) -> Any:
    if isinstance(left, str) or isinstance(right, str):
        raise TypeError("a word can only be compared")
    if isinstance(sign, ast.Pow | ast.LShift) and (right > _LARGEST_EXPONENT or abs(left) > 2**_LARGEST_EXPONENT):
        raise OverflowError("the result is too large")
    return _ARITHMETIC[type(sign)](left, right)


def template(text: str, names: Collection[str], what: str, rounds_up: bool = False) -> Callable[[Mapping], str]:
    """What gives the text with each expression in braces worked out. With no `names`, braces mean nothing."""
    pieces = _IN_BRACES.split(text) if names else [text]
    expressions = [Expression(f"ceil({each})" if rounds_up else each, names, what) for each in pieces[1::2]]

    def filled(values: Mapping[str, Any]) -> str:
        results = (_word(expression(values)) for expression in expressions)
        return pieces[0] + "".join(result + piece for result, piece in zip(results, pieces[2::2], strict=True))

    return filled


def _word(value: object) -> str:
    """A quotient that is whole may stand for a size."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def spelled(values: Mapping[str, Any]) -> str:
    """Such as "TILE=16 UNROLL=true"."""
    return " ".join(f"{name}={value_spelled(value)}" for name, value in values.items())


def value_spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def value_of(text: str) -> bool | int | float | str:
    """A number, true or false, or else the text itself, as a macro may be."""
    for read in (lambda: _WORDS[text.lower()], lambda: int(text, 0), lambda: float(text)):
        try:
            value = read()
        except (KeyError, ValueError):
            continue
        return text if isinstance(value, float) and not math.isfinite(value) else value
    return text


def values_of(text: str, what: str) -> list[bool | int | float | str]:
    """Of a list such as 8,16,32."""
    words = [word.strip() for word in text.split(",")]
    if not all(words):
        raise ArgumentError(f"{what}: expected values with commas between, such as 8,16,32; got {text!r:.80}")
    for word in words:
        if re.fullmatch("0[0-9]+", word):  # octal to GLSL, and more likely the end of 1,024
            raise ArgumentError(f"{what}: got {word!r}; write numbers without leading zeros or separators of thousands")
    return list(map(value_of, words))
