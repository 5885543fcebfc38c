"""Functions that pause at each barrier, and go on from there when they are called again.

The pauses of a function are numbered from 1, those inside its callees included. It takes four more parameters:

- `resume`: the pause to go on from, or 0 to start;
- `paused`: where it writes the pause at which it stops. If it runs to its end, it leaves that 0;
- `saved` and `me`: `saved->NAME[me]` is this invocation's copy of whatever outlasts a pause.

SPIR-V has no recursion, so one copy of a variable is enough for an invocation.
"""

import itertools

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import constants, layout
from vkcompute.toolchain.translate import tree, values
from vkcompute.toolchain.translate.pocl.invariants import hoist
from vkcompute.toolchain.translate.pocl.liveness import live_across
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import ADDRESS, BOOL, UINT, VOID, Names, Value

_MOST_SAVED_BYTES = 7 << 20  # they lie on the stack of one of PoCL's threads, which has 8 MiB
_PARAMETERS = (
    tree.Declare("uint", "resume", UINT),
    tree.Declare("uint *", "paused", ADDRESS),
    tree.Declare("Saved *restrict", "saved", ADDRESS),
    tree.Declare("uint", "me", UINT),
)
_RESUME, _PAUSED = _PARAMETERS[0].variable, values.pointee(UINT, _PARAMETERS[1].variable)


class Pauses:
    """How many pauses there are in each function and at a statement, with those of the functions that it calls."""

    def __init__(self, functions: list[tree.Function]) -> None:
        self.of_function: dict[str, int] = {}
        for function in functions:
            self.of_function[function.name] = sum(map(self.at, tree.walk(function.body)))

    def at(self, statement: tree.Statement) -> int:
        if isinstance(statement, tree.Call):
            return self.of_function[statement.function]
        return int(isinstance(statement, tree.Barrier))


class Saved:
    """The struct `Saved`, which holds for each invocation of a group what outlasts a pause."""

    def __init__(self, unit: Unit, invocations: int) -> None:
        self._unit = unit
        self._invocations = invocations
        self._names = Names()
        self._members: list[str] = []
        self._bytes = 0

    def add(self, variable: tree.Declare) -> Value:
        member = self._names.add(variable.name, "value")
        self._members.append(f"    {self._unit.type(variable.type)} {member}[{self._invocations}];")
        self._bytes += layout.natural_size(variable.type) * self._invocations
        return Value(variable.type, f"saved->{member}[me]")

    def declaration(self) -> str:
        if self._bytes > _MOST_SAVED_BYTES:
            raise UnsupportedError(
                f"the variables that outlast a barrier take {self._bytes:,} bytes for a group, and on PoCL the limit "
                f"is {_MOST_SAVED_BYTES:,}; use a smaller group or smaller arrays"
            )
        return "\n".join(["typedef struct {", *(self._members or ["    u8 none;"]), "} Saved;"])


def make_resumable(function: tree.Function, pauses: Pauses, saved: Saved, unit: Unit) -> None:
    function.parameters += _PARAMETERS
    if pauses.of_function[function.name]:
        _spill_arguments(function, pauses, unit)
        invariants = hoist(function.body)
        _save(function.body, live_across(function.body, pauses.at), saved)
        function.body[:0] = invariants + _insert_pauses(function, pauses, unit)


def _spill_arguments(function: tree.Function, pauses: Pauses, unit: Unit) -> None:
    """Have each call that pauses take its values and indices from variables, so that it gets the same when resumed."""
    numbers, parameters = itertools.count(1), {parameter.name for parameter in function.parameters}

    def spill(value: Value, before: list[tree.Statement]) -> Value:
        if value.constant is not None or value.form in parameters:
            return value
        before.append(copy := tree.Declare(unit.type(value.type), f"argument{next(numbers)}", value.type, value))
        return copy.variable

    def spill_indices(place: Value, before: list[tree.Statement]) -> Value:
        if not place.operands:
            return place
        whole, *indices = place.operands
        operands = [spill_indices(whole, before), *(spill(index, before) for index in indices)]
        return type(place)(place.type, place.form, operands)

    def replacement(statement: tree.Statement) -> list[tree.Statement]:
        before: list[tree.Statement] = []
        if isinstance(statement, tree.Call) and pauses.at(statement):
            given = statement.arguments.operands
            arguments = [(spill_indices if each.type == ADDRESS else spill)(each, before) for each in given]
            statement.arguments = values.listed(arguments)
        return [*before, statement]

    tree.rewrite(function.body, replacement)


def _save(body: list[tree.Statement], lasting: set[str], saved: Saved) -> None:
    """Move the variables that outlast a pause into the struct."""
    copies: dict[str, Value] = {}

    def replacement(statement: tree.Statement) -> list[tree.Statement]:
        statement.substitute(copies)
        declared = statement.result if isinstance(statement, tree.Call) else statement
        if not isinstance(declared, tree.Declare) or declared.name not in lasting:
            return [statement]
        copies[declared.name] = saved.add(declared)
        if declared is statement and declared.value is None:
            return []
        return [statement, tree.Assign(copies[declared.name], declared.variable)]

    tree.rewrite(body, replacement)


def _insert_pauses(function: tree.Function, pauses: Pauses, unit: Unit) -> list[tree.Statement]:
    """Return at each barrier, and after each call that has paused. Gives the jumps that resume from those places."""
    result = None if function.result == VOID else unit.constant(function.result, constants.zero(function.result))
    jumps: list[tree.Statement] = []  # the one with the highest numbers first
    count = 0

    def replacement(statement: tree.Statement) -> list[tree.Statement]:
        nonlocal count
        if not pauses.at(statement):
            return [statement]
        before, label = unit.constant(UINT, count), tree.Label(f"resume{count + 1}")
        count += pauses.at(statement)
        renumber = tree.Assign(_RESUME, Value(UINT, "($a - $b)", (_RESUME, before)))
        jumps.insert(0, tree.If(Value(BOOL, "($a > $b)", (_RESUME, before)), [renumber, tree.Jump(label.name)]))
        resumed = tree.Assign(_RESUME, unit.constant(UINT, 0))
        if not isinstance(statement, tree.Call):
            return [tree.Assign(_PAUSED, unit.constant(UINT, count)), tree.Return(result), label, resumed]
        statement.arguments = values.listed([*statement.arguments.operands, *(each.variable for each in _PARAMETERS)])
        renumber = tree.Assign(_PAUSED, Value(UINT, "($a + $b)", (_PAUSED, before)))
        return [label, statement, tree.If(_PAUSED, [renumber, tree.Return(result)]), resumed]

    tree.rewrite(function.body, replacement)
    return jumps
