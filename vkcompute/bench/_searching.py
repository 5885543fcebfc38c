"""What the two tuners share: limits of time, calls of the child that always give an outcome, and storing."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from vkcompute.base.arguments import limit
from vkcompute.base.children import ChildLostError
from vkcompute.bench._candidates import Rejected
from vkcompute.bench._timing import Timing
from vkcompute.bench._worker import PATIENCE, NoWorkerError, Worker
from vkcompute.errors import Error, FileError
from vkcompute.operations import tuned
from vkcompute.runtime import Device

ROUNDS = 3  # in which the last contenders are timed in turn, so that a drifting clock favours none

_LEAST_PATIENCE, _TIMES_THE_DEFAULTS = 30, 20  # seconds for a candidate, unless so many times the defaults' are more
_LEAST_GRACE = 5  # seconds that a candidate may run past the budget


class OutOfTimeError(Exception):
    """A candidate was stopped at the end of the budget, which says nothing against it."""


class Limits:
    """`budget` is for the whole search and `timeout` for one candidate. Both are seconds, or None."""

    def __init__(self, budget: float | None, timeout: float | None) -> None:
        self._end = time.monotonic() + limit(budget, "budget")
        self._timeout = None if timeout is None else limit(timeout, "timeout")
        self.usual_seconds: float | None = None  # that the defaults took to be compiled, checked and timed

    @property
    def has_budget(self) -> bool:
        return self._end < math.inf

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self._end

    def attempt(self, worker: Worker, method: str, *arguments: object, within_budget: bool = False) -> Any:
        """What the child gives, or why the candidate is rejected."""
        usual, patience = self.usual_seconds, self._timeout
        if patience is None:
            patience = PATIENCE if usual is None else max(_LEAST_PATIENCE, _TIMES_THE_DEFAULTS * usual)
        left = self._end - time.monotonic() + max(_LEAST_GRACE, usual or 0) if within_budget else math.inf
        try:
            outcome = worker.call(method, *arguments, seconds=max(min(patience, left), 0))
        except ChildLostError as lost:
            if lost.how == "hung" and left < patience:
                raise OutOfTimeError from None
            return Rejected(
                lost.how, f"{lost}; if it is only slow, raise the timeout" if lost.how == "hung" else str(lost)
            )
        except NoWorkerError:
            raise
        except Error as error:
            outcome = Rejected.by(error)
        if isinstance(outcome, Rejected) and outcome.status == "crashed":
            worker.stop()  # its driver is not to be trusted with the next
        return outcome


def combined(timings: Sequence[Timing]) -> Timing:
    """Of several rounds. The spread is at least what the rounds show between them."""
    times = sorted(each.ms for each in timings)
    middle = median(times)
    between = (times[-1] - times[0]) / 2 / middle if middle else 0.0
    return Timing(middle, max(median(each.spread for each in timings), between))


def keep(
    device: Device, key: str, name: str, fingerprint: str, best: Mapping[str, tuned.Value], notes: list[str]
) -> Path | None:
    """A result that cannot be stored is still reported."""
    try:
        if not tuned.is_off():
            return tuned.save(device, key, name, fingerprint, best)
        note = "Nothing was stored, since $VKCOMPUTE_TUNED is off."
    except FileError as error:
        note = f"Not stored: {error}. $VKCOMPUTE_TUNED names another folder."
    notes += [note] if note not in notes else []
    return None


@contextlib.contextmanager
def telling_if_interrupted(report: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C carries what has been measured, as a note that a traceback shows."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Interrupted. So far:\n{report()!r}")
        raise
