"""Simulating a launch, batch by batch, for as long as a budget lasts."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.simulator.control import OutOfStepsError, Runner, StuckError
from vkcompute.simulator.faults import Fault
from vkcompute.simulator.grid import Batch, Grid
from vkcompute.simulator.launch import HostLaunch, Subgroups
from vkcompute.simulator.memory import Memory
from vkcompute.simulator.preparation import prepared
from vkcompute.simulator.program import Program
from vkcompute.simulator.state import State
from vkcompute.toolchain import layout
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.types import Pointer

_FIRST_LANES, _MOST_LANES = 1024, 16384  # of a batch
_FEWEST_GROUPS = 3  # two neighbours, and the last
_LANES_WITH_SWAPS = 512  # of which only one succeeds in each turn of a loop of compare-and-swap
_MOST_BYTES = 32 << 20  # of a batch's variables, each of which takes several times its size


class Budget(NamedTuple):
    """A step is two or three microseconds' work."""

    steps: float  # after so many, no further batch is started
    most_steps: float  # after so many, even the first is given up
    groups: int | None = None  # exactly so many in place of `steps`, for a simulation that is compared with another


@dataclass
class Outcome:
    faults: list[Fault]
    memories: list[Memory]  # as the launch left them
    groups: int  # that were simulated
    steps: float
    unfinished: str = ""  # why the last batch did not end, which leaves the memories meaningless


def simulate(launch: HostLaunch, subgroups: Subgroups, budget: Budget, rounds_up: bool = False) -> Outcome:
    """It raises UnsupportedError for a shader that it cannot run.

    `rounds_up` makes each sum of floats err upwards, which shows how far the order of sums may move the results.
    """
    program = Program(prepared(launch.shader, subgroups), rounds_up)
    with np.errstate(all="ignore"):
        outcome = _attempt(launch, program, subgroups, budget, is_in_turn=False)
        stuck = [fault for fault in outcome.faults if fault.kind == "hang" and fault.severity == "failure"]
        if stuck and math.prod(launch.groups) > 1:  # which may have waited for a group that was not running
            outcome = _attempt(launch, program, subgroups, budget, is_in_turn=True)
            if not outcome.unfinished:
                outcome.faults.append(_as_waiting(stuck[0]))
    return outcome


def _attempt(launch: HostLaunch, program: Program, subgroups: Subgroups, budget: Budget, is_in_turn: bool) -> Outcome:
    """`is_in_turn` runs one group at a time, from the first."""
    grid = Grid(launch.groups, launch.shader.group_size, subgroups)
    first, later = (1, 1) if is_in_turn else _batch_sizes(launch, program, grid)
    if not is_in_turn:
        grid.start_with_the_edges(first)
    state = State(launch._replace(shader=program.shader), program, grid, launch.shader.features)
    runner, done, unfinished = Runner(state, budget.most_steps), 0, ""
    wanted = min(len(grid.order), budget.groups or len(grid.order))
    try:
        for count in itertools.chain([first], (min(first << 2 * turn, later) for turn in itertools.count(1))):
            count = min(count, wanted - done)
            if not count or (done and budget.groups is None and runner.steps > budget.steps):
                break
            state.start(Batch(grid, done, count))
            runner.call(program.module.entry.id)
            done += count
    except StuckError as error:
        unfinished = "a loop never ends"
        cause = f"in {state.batch.name(error.lane)}, a loop never ends: nothing changes from one turn to the next"
        remedy = "bound the loop, and never wait for another invocation: it may not run until this one has ended"
        state.report("failure", "hang", cause, remedy, error.loop)
    except OutOfStepsError as error:
        place = f" at line {error.loop.line.number}" if error.loop.line else ""
        unfinished = f"it was still in a loop{place} when the simulator's budget ran out"
        remedy = "check that the loop ends, as one on `unsigned >= 0` does not; if it does, try a smaller problem"
        state.report("warning", "hang", "a loop had not ended when the simulator's budget ran out", remedy, error.loop)
    except UnsupportedError as error:
        unfinished = str(error)
    memories = state.resources.memories
    for memory in memories:
        if memory.doubt is not None:
            state.doubts.settle_output(memory.data, memory.doubt)
    return Outcome(state.faults.all(), memories, done, runner.steps, unfinished)


def _batch_sizes(launch: HostLaunch, program: Program, grid: Grid) -> tuple[int, int]:
    """In groups: of the first batch, and the most of any. Neither depends on the size of subgroups."""
    pointers = [program.module.types[words[0]] for op, words in program.module.instructions if op == Op.Variable]
    private = [
        each for each in pointers if isinstance(each, Pointer) and each.storage in (Storage.Function, Storage.Private)
    ]
    nbytes = launch.shader.shared_bytes + grid.invocations * sum(layout.natural_size(each.target) for each in private)
    lanes = _LANES_WITH_SWAPS if Op.AtomicCompareExchange in program.ops else _MOST_LANES
    most = max(min(lanes // grid.invocations, _MOST_BYTES // max(nbytes, 1)), 1)
    return max(min(_FIRST_LANES // grid.invocations, most), _FEWEST_GROUPS), most


def _as_waiting(fault: Fault) -> Fault:
    cause = fault.cause.partition(", a loop")[0] + ", a loop waits for another group, and ends only if that runs first"
    remedy = "do the second part in a second launch, or bound the wait and then compute the missing value here"
    return fault._replace(kind="waiting", cause=cause, remedy=remedy)
