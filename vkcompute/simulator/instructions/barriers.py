"""Barriers."""

import numpy as np

from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import has_any
from vkcompute.toolchain.opcodes import Op, Scope

_REMEDY = "let every invocation reach each barrier(): put the test round the work, and do not return early"


def fence(state: State, semantics: int) -> None:
    """That of a barrier or an atomic, given the id of its memory semantics."""
    state.ordering.fence(state.mask, state.literal(semantics))


def _control_barrier(state: State, site: Site) -> None:
    scope, _, semantics = site.operands
    fence(state, semantics)
    if state.literal(scope) == Scope.Subgroup:
        state.ordering.subgroup_barrier(state.mask)
        return
    state.ordering.group_barrier(state.mask)
    batch, size = state.batch, state.grid.invocations
    if state.mask.covers(batch.real):
        return
    arrived = np.count_nonzero(batch.by_group(state.mask.bits), axis=1)
    if has_any(is_split := (arrived > 0) & (arrived < size)):
        absent = int((is_split[batch.group_of] & ~state.mask.bits).argmax())
        cause = (
            f"only {arrived[is_split][0]} of a group's {size} invocations reach this barrier; "
            f"{batch.name(absent)} does not"
        )
        state.report("failure", "barrier", cause, _REMEDY, site)


CORE: dict[int, Handler] = {
    Op.ControlBarrier: _control_barrier,
    Op.MemoryBarrier: lambda state, site: fence(state, site.operands[1]),
}
