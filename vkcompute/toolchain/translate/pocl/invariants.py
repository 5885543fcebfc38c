"""Integers that follow from an invocation's ids and the push constants alone.

Such an index is better computed again after a pause than saved. The compiler then sees how it runs from one
invocation to the next, and can vectorize the loop over them.
"""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from vkcompute.toolchain.translate import tree
from vkcompute.toolchain.translate.values import ADDRESS, Part, Value, Variable
from vkcompute.toolchain.translate.variables import PUSH
from vkcompute.toolchain.types import Scalar, Vector, scalar_of


def hoist(body: list[tree.Statement]) -> list[tree.Statement]:
    """Take the variables that hold such integers out of a function's body, and give their declarations."""
    statements = list(tree.walk(body))
    declarations = {each.name: each for each in statements if isinstance(each, tree.Declare)}
    writes = _count_writes(statements)
    hoisted: dict[str, tree.Statement] = {}
    removed: set[tree.Statement] = set()
    for statement in statements:
        match statement:
            case tree.Declare(name=name, value=Value() as value) | tree.Assign(Variable(form=name), value):
                if name in declarations and writes[name] == 1 and _is_invariant(value, hoisted):
                    hoisted[name] = replace(declarations[name], value=value, line=statement.line)
                    removed |= {statement, declarations[name]}
    tree.rewrite(body, lambda statement: [] if statement in removed else [statement])
    return list(hoisted.values())


def _count_writes(statements: list[tree.Statement]) -> Counter[str]:
    """How many statements may write to each variable. Passing its address counts."""
    written: list[Value] = []
    for statement in statements:
        if isinstance(statement, tree.Assign):
            written.append(statement.target)
        elif isinstance(statement, tree.Declare) and statement.value:
            written.append(statement.variable)
        elif isinstance(statement, tree.Call):
            written += [argument for argument in statement.arguments.operands if argument.type == ADDRESS]
    return Counter(_root(place).form for place in written)


def _root(place: Value) -> Value:
    """The variable that a place or an address lies in."""
    return _root(place.operands[0]) if place.operands else place


def _is_invariant(value: Value, known: Container[str]) -> bool:
    """Whether a value is such an integer. It must also be safe to compute where the shader would not have."""
    if isinstance(value, Variable):
        return value.form == PUSH or value.form in known
    if isinstance(value, Part) and any(index.constant is None for index in value.operands[1:]):
        return False  # the index might be in range only where the shader uses it
    is_integer = isinstance(value.type, Scalar | Vector) and scalar_of(value.type).kind != "float"
    return (is_integer or value.type == ADDRESS) and all(_is_invariant(operand, known) for operand in value.operands)
