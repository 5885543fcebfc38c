"""Turning repeated measurements into a figure. The engine and its peers are timed by the same rules."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_BATCH_MS = 4.0  # a sample on a device's clock is at least this long, so that starting and stopping cost it nothing
_LONGEST_BATCH = 64
_SLOW_MS, _FEWEST_SLOW = 1000, 3  # work so slow is sampled so few times


class Effort(NamedTuple):
    """Samples are taken until the seconds are spent, within these counts."""

    fewest: int
    most: int
    seconds: float


THOROUGH, BRISK, QUICK = Effort(7, 31, 0.15), Effort(3, 15, 0.1), Effort(3, 5, 0.02)


class Timing(NamedTuple):
    ms: float  # the median
    spread: float  # from the first quartile to the third, over the median

    def each(self, count: int) -> "Timing":
        return Timing(self.ms / count, self.spread)


def sample(measure: Callable[[], float], effort: Effort) -> Timing:
    samples: list[float] = []
    end = time.perf_counter() + effort.seconds
    while len(samples) < effort.fewest or (len(samples) < effort.most and time.perf_counter() < end):
        samples.append(measure())
        if len(samples) >= _FEWEST_SLOW and min(samples) > _SLOW_MS:
            break
    low, median, high = np.percentile(samples, (25, 50, 75)).tolist()
    return Timing(median, (high - low) / median if median else 0.0)


def wall_ms(work: Callable[[], object], wait: Callable[[], object]) -> float:
    wait()
    start = time.perf_counter()
    made = work()  # kept, since freeing a result is no part of making it
    wait()
    elapsed = time.perf_counter() - start
    del made
    return elapsed * 1e3


def on_wall(work: Callable[[], object], wait: Callable[[], object], effort: Effort) -> Timing:
    work()
    return sample(lambda: wall_ms(work, wait), effort)


def batch_size(ms: float) -> int:
    """How many runs of work that takes this long make one sample."""
    return math.ceil(_BATCH_MS / max(ms, _BATCH_MS / _LONGEST_BATCH))
