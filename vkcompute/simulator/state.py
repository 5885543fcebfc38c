"""All that the handler of an instruction works with."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vkcompute.simulator.doubts import Doubts, Hazard
from vkcompute.simulator.faults import Fault, Faults, Severity
from vkcompute.simulator.grid import Batch, Grid
from vkcompute.simulator.launch import HostLaunch
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.ordering import Ordering
from vkcompute.simulator.program import Program, Site
from vkcompute.simulator.resources import Resources
from vkcompute.simulator.values import Doubt, Index, Lanes, Mask, Value, constant, for_members, has_any, unset
from vkcompute.simulator.variables import LocalPointer, Variable
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.types import Opaque, Pointer, Type, scalar_of

Handler = Callable[["State", Site], Value]


class State:
    """Of one simulation. `start` makes it ready for each batch."""

    batch: Batch
    mask: Mask  # the lanes that are running
    values: list[Value]  # by id

    def __init__(self, launch: HostLaunch, program: Program, grid: Grid, features: frozenset[str]) -> None:
        """`features` are those of the shader as it was given, whose float controls say what is defined."""
        self.program, self.module, self.grid, self.features = program, program.module, grid, features
        self.faults = Faults()
        self.doubts, self.ordering = Doubts(self.faults), Ordering(grid)
        self.resources = Resources(launch, self.ordering)
        self.changes = 0  # counts the writes that left memory different
        self.pointed_to: dict[int, Layout] = {}  # by the id of a buffer reference
        self._constants = self._constant_values()

    def _constant_values(self) -> list[Value]:
        values: list[Value] = [None] * self.module.bound
        undefined = {words[1] for op, words in self.module.instructions if op == Op.Undef}
        for id_, (type_, given) in self.module.constants.items():
            if not isinstance(type_, Opaque | Pointer):
                scopes = self.grid.lanes_of_scope
                values[id_] = unset(type_, scopes) if id_ in undefined else constant(type_, given, scopes)
        return values

    def start(self, batch: Batch) -> None:
        self.batch = self.doubts.batch = batch
        self.mask, self.values = batch.real, list(self._constants)
        self.ordering.start(batch)
        for id_, pointer in self.resources.start(batch).items():
            self.values[id_] = pointer
        for id_, variable in self.module.variables.items():
            if variable.storage == Storage.Input and self.program.uses[id_]:
                builtin = batch.builtin(self.module.builtin(id_)).astype(scalar_of(variable.type).dtype)
                self.values[id_] = self.new_variable(id_, variable.type, Lanes(builtin))
            elif variable.storage == Storage.Private and self.program.uses[id_]:
                initial = self.values[variable.initializer] if variable.initializer else None
                self.values[id_] = self.new_variable(id_, variable.type, initial or self.unset(variable.type))

    def unset(self, type_: Type) -> Value:
        return unset(type_, self.grid.lanes_of_scope)

    def new_variable(self, id_: int, type_: Type, initial: Value) -> LocalPointer:
        every = self.batch.real
        return LocalPointer(
            for_members(lambda each: Variable(each, every), initial), type_, self.module.names.get(id_, "")
        )

    def operands(self, site: Site, start: int = 0) -> list[Value]:
        values = self.values
        return [values[id_] for id_ in site.operands[start:]]

    def literal(self, id_: int) -> int:
        """The value of a constant, such as a scope."""
        return self.module.constants[id_][1]

    def mark(self, hazard: Hazard, site: Site, where: np.ndarray, operands: Sequence[np.ndarray], name: str) -> Doubt:
        """The doubt of a result that meets a hazard in some lanes, if any of those is running."""
        return self.doubts.mark(hazard, site.line, where & self.mask.bits, operands, name) if has_any(where) else None

    def reach(self, value: Lanes, use: str, site: Site) -> None:
        if value.doubt is not None:
            self.doubts.reach(value, self.mask, use, site.line)

    def report(self, severity: Severity, kind: str, cause: str, remedy: str, site: Site, subject: str = "") -> None:
        self.faults.add(Fault(severity, kind, cause, remedy, site.line, subject))


def by_value(chosen: Index, mask: Mask) -> Iterator[tuple[int, Mask]]:
    """Each value that a number has in some lanes of a mask, with those lanes."""
    if isinstance(chosen, int):
        yield chosen, mask
    elif len(values := np.unique(mask.pick(chosen))) == 1:
        yield int(values[0]), mask
    else:
        yield from ((int(value), Mask(mask.bits & (chosen == value))) for value in values)
