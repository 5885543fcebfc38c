"""Which earlier accesses to memory an invocation is sure to come after.

Time is counted in accesses and barriers, as the simulator happens to run them. Two accesses are ordered only if a
barrier, or a pair of atomics, stands between them.
"""

from typing import NamedTuple

import numpy as np

from vkcompute.simulator.grid import Batch, Grid
from vkcompute.simulator.values import Mask


class Barriers(NamedTuple):
    """The time of the last of each kind that each lane has passed. No array ever changes."""

    group: np.ndarray
    subgroup: np.ndarray
    fence: np.ndarray  # a memory barrier on buffers or images, by any of the lane's group


class Ordering:
    batch: Batch
    barriers: Barriers
    settled: int  # all groups of the batch have passed a barrier since this time

    def __init__(self, grid: Grid) -> None:
        self.grid, self.time = grid, 0
        # For each group, the time when it last wrote with an atomic, the last fence before that, and when it last
        # used what an atomic read.
        self.signalled, self.published, self.acquired = (np.zeros(len(grid.order), np.int32) for _ in range(3))

    def start(self, batch: Batch) -> None:
        never = np.zeros(batch.width, np.int32)
        self.batch, self.barriers, self.settled = batch, Barriers(never, never, never), 0

    def tick(self) -> int:
        self.time += 1
        return self.time

    def group_barrier(self, mask: Mask) -> None:
        self.barriers = self.barriers._replace(group=self._for_groups(mask, self.barriers.group))
        self.settled = int(self.barriers.group.min())

    def subgroup_barrier(self, mask: Mask) -> None:
        self.barriers = self.barriers._replace(subgroup=np.where(mask.bits, self.tick(), self.barriers.subgroup))

    def fence(self, mask: Mask) -> None:
        self.barriers = self.barriers._replace(fence=self._for_groups(mask, self.barriers.fence))

    def _for_groups(self, mask: Mask, before: np.ndarray) -> np.ndarray:
        takes_part = np.count_nonzero(self.batch.by_group(mask.bits), axis=1) > 0
        return np.where(takes_part[self.batch.group_of], self.tick(), before)

    def atomic(self, mask: Mask, writes: bool, is_used: bool) -> None:
        """One on a buffer or an image, through which groups may hand data to one another."""
        groups, now = self.batch.numbers[mask.lanes] // self.grid.stride, self.tick()
        if writes:
            self.signalled[groups], self.published[groups] = now, self.barriers.fence[mask.lanes]
        if is_used:
            self.acquired[groups] = now
