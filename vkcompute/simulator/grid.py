"""The invocations of a launch, and the batches of whole groups in which they are simulated."""

import math

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.simulator.launch import Subgroups
from vkcompute.simulator.values import Mask
from vkcompute.toolchain.opcodes import BuiltIn, Scope

_MOST_GROUPS = 1 << 20
_BALLOT_BITS = 128
_LANE_TESTS = {
    BuiltIn.SubgroupEqMask: np.equal,
    BuiltIn.SubgroupGeMask: np.greater_equal,
    BuiltIn.SubgroupGtMask: np.greater,
    BuiltIn.SubgroupLeMask: np.less_equal,
    BuiltIn.SubgroupLtMask: np.less,
}


class Grid:
    """Invocations are numbered in the order in which their groups are simulated, and a group takes `stride` numbers."""

    def __init__(self, groups: tuple[int, int, int], group_size: tuple[int, int, int], subgroups: Subgroups) -> None:
        self.groups, self.group_size, self.subgroups = groups, group_size, subgroups
        self.invocations = math.prod(group_size)  # of one group
        self.stride = round_up(self.invocations, subgroups.lanes)
        self.order = np.arange(min(math.prod(groups), _MOST_GROUPS))

    def start_with_the_edges(self, count: int) -> None:
        """Let the first so many groups be a fair sample: neighbours, and those that meet the ends of buffers."""
        (x, y, _), total = self.groups, math.prod(self.groups)
        edges = [total - 1, 0, 1, x - 1, total - x, x * y - 1, *range(total - 2, total - count // 4, -1), *range(count)]
        first = sorted([group for group in dict.fromkeys(edges) if 0 <= group < total][:count])
        self.order = np.concatenate([first, np.setdiff1d(self.order, first, assume_unique=True)])

    def lanes_of_scope(self, scope: int) -> int:
        return self.stride if scope == Scope.Workgroup else self.subgroups.lanes

    def name(self, number: int) -> str:
        """Its gl_GlobalInvocationID, without the axes that the launch does not use."""
        group, local = divmod(number, self.stride)
        place = _coordinates(self.order[group : group + 1], self.groups)[:, 0] * self.group_size
        place = (place + _coordinates(np.array([local]), self.group_size)[:, 0]).tolist()
        axes = max((axis for axis in range(3) if self.groups[axis] * self.group_size[axis] > 1), default=0) + 1
        return f"invocation {place[0] if axes == 1 else tuple(place[:axes])}"


class Batch:
    """Groups that run in step. A group that is not whole subgroups ends in lanes that never run."""

    def __init__(self, grid: Grid, first: int, count: int) -> None:
        self.grid, self.count, self.width = grid, count, count * grid.stride
        self.numbers = np.arange(first * grid.stride, (first + count) * grid.stride)  # of the lanes' invocations
        self._local = self.numbers % grid.stride
        self.group_of = np.arange(self.width) // grid.stride  # within the batch
        self._groups = grid.order[first : first + count]
        self.real = Mask(self._local < grid.invocations)

    def name(self, lane: int) -> str:
        return self.grid.name(int(self.numbers[lane]))

    def by_group(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.count, self.grid.stride)

    def builtin(self, which: int | None) -> np.ndarray:
        grid, (lanes, reported) = self.grid, self.grid.subgroups
        match which:
            case BuiltIn.NumWorkgroups:
                return np.array(grid.groups)[:, None]
            case BuiltIn.WorkgroupId:
                ids = _coordinates(self._groups, grid.groups)
                return ids if self.count == 1 else np.repeat(ids, grid.stride, axis=1)
            case BuiltIn.LocalInvocationId:
                return _coordinates(self._local, grid.group_size)
            case BuiltIn.GlobalInvocationId:
                corner = self.builtin(BuiltIn.WorkgroupId) * np.array(grid.group_size)[:, None]
                return corner + self.builtin(BuiltIn.LocalInvocationId)
            case BuiltIn.LocalInvocationIndex:
                return self._local
            case BuiltIn.SubgroupSize:
                return np.array([reported])
            case BuiltIn.NumSubgroups:
                return np.array([grid.stride // lanes])
            case BuiltIn.SubgroupId:
                return self._local // lanes
            case BuiltIn.SubgroupLocalInvocationId:
                return self._local % lanes
            case int() if which in _LANE_TESTS:
                bits = _LANE_TESTS[BuiltIn(which)](np.arange(reported), np.arange(lanes)[:, None])
                return np.tile(ballots(bits), self.width // lanes)
        raise UnsupportedError(f"the simulator lacks the built-in variable {which}")


def ballots(bits: np.ndarray) -> np.ndarray:
    """A row of bits for each ballot, as its four words down the first axis."""
    padded = np.zeros((len(bits), _BALLOT_BITS), bool)
    padded[:, : bits.shape[1]] = bits
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint32).T


def _coordinates(numbers: np.ndarray, sizes: tuple[int, int, int]) -> np.ndarray:
    return np.array([numbers % sizes[0], numbers // sizes[0] % sizes[1], numbers // (sizes[0] * sizes[1])])
