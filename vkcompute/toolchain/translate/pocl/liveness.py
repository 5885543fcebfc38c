"""Which variables of a function must outlast a pause."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from vkcompute.toolchain.translate import tree
from vkcompute.toolchain.translate.values import Variable


def live_across(body: list[tree.Statement], pauses: Callable[[tree.Statement], int]) -> set[str]:
    """The variables that may be set before a statement that pauses, and read after it.

    A call that pauses is made again to resume it, so its arguments count too.
    """
    liveness = _Liveness(body, pauses)
    lasting: set[str] = set()
    maybe_set: set[str] = set()  # a variable counts from its first use
    for statement in tree.walk(body):
        for each in tree.walk([statement]) if isinstance(statement, tree.Loop) else [statement]:
            maybe_set |= liveness.reads[each]
            if not isinstance(each, tree.Declare) or each.value:
                maybe_set |= _overwritten(each)
        if pauses(statement):
            lasting |= maybe_set & liveness.live_at[statement]
    return lasting


def _overwritten(statement: tree.Statement) -> set[str]:
    """The variable whose old value a statement discards, if any."""
    match statement:
        case tree.Declare(name=name) | tree.Call(result=tree.Declare(name=name)) | tree.Assign(Variable(form=name)):
            return {name}
    return set()


def _reads(statement: tree.Statement) -> set[str]:
    """A variable that is written only in part, or through a pointer, counts as read."""
    if isinstance(statement, tree.Assign) and isinstance(statement.target, Variable):
        return statement.value.variables()
    return set().union(*(value.variables() for value in statement.expressions()))


class _Liveness:
    """What may be read from each pause, loop and label on. The body is walked backwards until no loop's set grows."""

    def __init__(self, body: list[tree.Statement], pauses: Callable[[tree.Statement], int]) -> None:
        self.reads = {statement: _reads(statement) for statement in tree.walk(body)}
        self.live_at: defaultdict[tree.Statement | str, set[str]] = defaultdict(set)
        self._pauses = pauses
        self._has_grown = True
        while self._has_grown:
            self._has_grown = False
            self._before(body, set(), {})

    def _before(self, body: Sequence[tree.Statement], after: set[str], exits: Mapping[str, set[str]]) -> set[str]:
        """What is live before some statements. `exits` has what is live where `break` and `continue` lead."""
        live = after
        for statement in reversed(body):
            match statement:
                case tree.Return():
                    live = set()
                case tree.Jump(target):
                    live = exits.get(target, self.live_at[target])
                case tree.Label(name):  # every goto jumps forwards, so it is met later
                    self.live_at[name] = live
                case tree.If(_, then, otherwise):
                    live = self._before(then, live, exits) | self._before(otherwise, live, exits)
                case tree.Loop():
                    live = self._before_loop(statement, live)
                case tree.Switch(_, cases):
                    self._before(cases, live, {**exits, "break": live})
                    live = set().union(*(self.live_at[case] for case in cases))
                case tree.Case(_, label, inner):
                    live = self.live_at[statement] = self.live_at[label or ""] = self._before(inner, live, exits)
                case tree.Block(inner) | tree.Construct(inner) | tree.Repeat(body=inner):
                    live = self._before(inner, live, exits)
            live = (live - _overwritten(statement)) | self.reads[statement]
            if self._pauses(statement):
                self.live_at[statement] = live
        return live

    def _before_loop(self, loop: tree.Loop, after: set[str]) -> set[str]:
        at_step = self._before(loop.step, self.live_at[loop], {})
        live = self._before(loop.body, at_step, {"break": after, "continue": at_step})
        if loop.test:
            live = live | after | self.reads[loop]
        self._has_grown |= live != self.live_at[loop]
        self.live_at[loop] = live
        return live
