"""How finely a window's next picture is traced: coarsely while things move, if need be, and well once they rest."""

import math
from typing import NamedTuple

_SLOWEST = 1 / 20  # seconds a frame, beyond which pixels are given up
_COARSEST = 6  # each level halves the pixels
_REST = 0.15  # seconds without a change before refining, so that it does not hold up a drag
_AVERAGED = 0.5  # seconds of frames behind each figure of the rate


class Quality(NamedTuple):
    width: int
    height: int
    samples: int


class Pacer:
    """`overhead` is the seconds that a frame of one pixel takes, which giving up pixels does not save."""

    def __init__(self, samples: int, is_gpu: bool, overhead: float = 0.0) -> None:
        self._overhead, self._budget = overhead, max(_SLOWEST - overhead, overhead)
        self._samples, self._is_gpu, self._level = samples, is_gpu, 0 if is_gpu else 4
        self._frames, self._seconds = 0, 0.0
        self.rate = 0.0  # of moving frames, a second

    def moving(self, size: tuple[int, int]) -> Quality:
        width, height = (max(round(side / 2 ** (self._level / 2)), 1) for side in size)
        return Quality(width, height, 1)

    def best(self, size: tuple[int, int]) -> Quality:
        return Quality(*size, self._samples)

    def screenshot(self, size: tuple[int, int]) -> Quality:
        """The least that will do. A CPU would keep the window waiting too long for the best."""
        return self.best(size) if self._is_gpu else Quality(*size, 1)

    def finer(self, shown: Quality, size: tuple[int, int], rested: float) -> Quality | None:
        """What is to follow a picture that has been right for some seconds, if anything."""
        if rested < _REST or shown == self.best(size):
            return None
        return self.best(size) if shown[:2] == size else Quality(*size, 1)

    def note(self, seconds: float) -> None:
        """A moving frame took so long. A single slow one counts for little."""
        share = (seconds - self._overhead) / self._budget
        if share > 1:
            self._level = min(self._level + min(math.ceil(math.log2(share)), 2), _COARSEST)
        elif share < 0.4:
            self._level = max(self._level - 1, 0)
        self._frames, self._seconds = self._frames + 1, self._seconds + seconds
        if self._seconds >= _AVERAGED or not self.rate:
            self.settle()

    def settle(self) -> None:
        """Work the rate out from the frames since it last was."""
        if self._seconds:
            self.rate, self._frames, self._seconds = self._frames / self._seconds, 0, 0.0
