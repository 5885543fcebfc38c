"""Which earlier accesses to memory an invocation is sure to come after.

Time is counted in accesses and barriers, as the simulator happens to run them. Two accesses are ordered only if a
barrier, or a pair of atomics, stands between them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vkcompute.simulator.grid import Batch, Grid
from vkcompute.simulator.values import Mask


class Space(IntEnum):
    """The kinds of memory, each by its bit in a barrier's memory semantics."""

    BUFFER = 0x40
    SHARED = 0x100
    IMAGE = 0x800


class Barriers(NamedTuple):
    """The time of the last of each kind that each lane has passed. No array ever changes."""

    group: np.ndarray
    subgroup: np.ndarray
    fenced: dict[Space, np.ndarray]  # of the last memory barrier in its group that came before such a barrier


class Ordering:
    batch: Batch
    barriers: Barriers
    settled: int  # before this time, every access to shared memory is ordered with all that are to come

    def __init__(self, grid: Grid) -> None:
        self.grid, self.time = grid, 0
        # For each group: when it last wrote with an atomic, the last memory barrier before that, and when it last used
        # what an atomic read.
        self.signalled, self.published, self.acquired = (np.zeros(len(grid.order), np.int32) for _ in range(3))

    def start(self, batch: Batch) -> None:
        never = np.zeros(batch.width, np.int32)
        self._fences = dict.fromkeys(Space, never)
        self.batch, self.barriers, self.settled = batch, Barriers(never, never, self._fences), 0

    def tick(self) -> int:
        self.time += 1
        return self.time

    def group_barrier(self, mask: Mask) -> None:
        self.barriers = Barriers(self._for_groups(mask, self.barriers.group), self.barriers.subgroup, self._fences)
        self.settled = int(min(self.barriers.group.min(), self._fences[Space.SHARED].min()))

    def subgroup_barrier(self, mask: Mask) -> None:
        passed = np.where(mask.bits, self.tick(), self.barriers.subgroup)
        self.barriers = Barriers(self.barriers.group, passed, self._fences)

    def fence(self, mask: Mask, semantics: int) -> None:
        """A memory barrier, alone or as a part of another instruction."""
        self._fences = {
            space: self._for_groups(mask, times) if semantics & space else times
            for space, times in self._fences.items()
        }

    def _for_groups(self, mask: Mask, before: np.ndarray) -> np.ndarray:
        if mask.covers(self.batch.real):
            return np.full_like(before, self.tick())
        takes_part = np.count_nonzero(self.batch.by_group(mask.bits), axis=1) > 0
        return np.where(takes_part[self.batch.group_of], self.tick(), before)

    def atomic(self, mask: Mask, writes: bool, is_used: bool) -> None:
        """One on a buffer or an image, through which groups may hand data to one another."""
        groups, now = self.batch.numbers[mask.lanes] // self.grid.stride, self.tick()
        if writes:
            self.signalled[groups] = now
            self.published[groups] = np.maximum(self._fences[Space.BUFFER], self._fences[Space.IMAGE])[mask.lanes]
        if is_used:
            self.acquired[groups] = now
