"""Sharing a run of rows among a team. Each device has a thread, and takes the next rows when it is free.

A device's pace sizes its pieces, which shrink towards the end so that all finish together. The leaders, which are of
the team's best kind, write straight into the result. A slower kind can take seconds just to compile its shaders, so it
joins only when enough is left, and works on a copy: a leader with nothing else to do takes its piece over, and the
call does not wait for it.

The calling thread may be interrupted anywhere, so it keeps out of `Condition.wait` and the executors, whose locks an
interrupt would leave in the wrong state.
"""

import _thread
import math
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np

from vkcompute.base.interrupts import locked
from vkcompute.errors import DeviceError, Error, OutOfMemoryError, StateError, UnsupportedError
from vkcompute.runtime import Device
from vkcompute.runtime.internals import refuse_if_recording
from vkcompute.runtime.stream import returning_inputs
from vkcompute.scaling.team import Team, leaders

# Takes a range of rows, and those rows of each output to fill. What it returns goes to `keep`. Work without outputs may
# instead yield (rows, result) in order; it is then paused while `keep` is behind, so that results do not pile up.
Work = Callable[..., Any]
Start = Callable[[Device], Work]

_FIRST_SHARE = 1 / 16  # of a leader's even share, for the piece that shows its pace
_FIRST_SLOW_SHARE = 1 / 512  # of the whole
_SHORTEST, _LONGEST = 0.05, 1.0  # seconds for a piece: enough to pay for starting it, and soon over after Ctrl-C
_WORTH_JOINING = 1.0  # seconds that the leaders have left

_threads: weakref.WeakKeyDictionary[Device, ThreadPoolExecutor] = weakref.WeakKeyDictionary()


def share_rows(
    team: Team,
    count: int,
    start: Start,
    outputs: Sequence[Any] = (),  # on the host, unless the device is alone
    *,
    least: int = 1,
    most: int | None = None,
    keep: Callable[[range, Any], None] = lambda *_: None,
    progress: Callable[[int], None] = lambda _: None,
) -> None:
    """Compute `count` rows in pieces of `least` to `most`. `start` prepares a device, and returns its work. `keep` gets
    each piece's result, in no order, and `progress` the count of finished rows, both in the calling thread.

    A device that is alone does all the rows as one piece, in the calling thread, and its work reports its own progress.
    """
    if len(team) == 1:
        for rows, value in _results(start(team[0]), range(count), outputs):
            keep(rows, value)
        team._done[team[0].id] += count
        return
    for device in team:
        refuse_if_recording(device, "share work among devices")
    scheduler = _Scheduler(team, count, start, outputs, least, most or count)

    def gather() -> None:  # apart from the `try`, which in Python 3.12 misses an interrupt at the end of a `while`
        done = 0
        while done < count:
            progress(done)
            device, rows, value = scheduler.result()
            keep(rows, value)
            done += len(rows)
            team._done[device.id] += len(rows)

    try:
        _thread.start_new_thread(scheduler.start_serving, (team,))
        gather()
        scheduler.stop()
    except BaseException as error:
        scheduler.stop()
        if isinstance(error, Exception):
            scheduler.wait_for_writers()
        raise


def _results(work: Work, rows: range, outputs: Sequence[Any]) -> Iterable[tuple[range, Any]]:
    given = work(rows, *outputs)
    return given if isinstance(given, Generator) else [(rows, given)]


class _Scheduler:
    def __init__(
        self, team: Team, count: int, start: Start, outputs: Sequence[np.ndarray], least: int, most: int
    ) -> None:
        self._count, self._start, self._outputs = count, start, outputs
        self._least, self._most = least, most
        self._leaders = set(leaders(team))
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._wakeups: SimpleQueue[None] = SimpleQueue()  # of the calling thread
        self._next = 0
        self._paces: dict[Device, float] = {}  # rows a second
        self._size_limits: dict[Device, int] = {}  # the most rows for its next piece
        self._stealable: dict[Device, range] = {}  # slower devices' pieces, which a leader may take over
        self._writing: set[Device] = set()
        self._results: list[tuple[Device, range, Any]] = []
        self._failure: BaseException | None = None
        self._is_over = False
        first_size = count * _FIRST_SHARE / len(self._leaders)
        self._first_pieces = {device: self._next_rows(first_size) for device in leaders(team)}

    def result(self) -> tuple[Device, range, Any]:
        while not (result := self._next_result()):
            self._wakeups.get()
        return result

    @locked
    def _next_result(self) -> tuple[Device, range, Any] | None:
        if self._failure:
            raise self._failure
        if not self._results:
            return None
        self._changed.notify_all()
        return self._results.pop(0)

    @locked
    def stop(self) -> None:
        self._is_over = True
        self._changed.notify_all()

    def wait_for_writers(self) -> None:
        while self._writing:
            self._wakeups.get()

    def start_serving(self, team: Team) -> None:
        for device in team:
            try:
                _threads.setdefault(device, ThreadPoolExecutor(1, f"vkcompute-{device.id}")).submit(self._serve, device)
            except RuntimeError as error:  # the interpreter is shutting down, or has too many threads
                self._fail(error, device)

    @returning_inputs
    def _serve(self, device: Device) -> None:
        try:
            work = None
            while rows := self._take(device):
                work = work or self._start(device)
                self._run_piece(device, work, rows)
        except BaseException as error:
            self._fail(error, device)
        finally:
            with self._changed:
                self._writing.discard(device)
                self._wake_all()

    def _fail(self, error: BaseException, device: Device) -> None:
        with self._changed:
            self._failure = self._failure or _with_device_name(error, device)
            self._is_over = True
            self._wake_all()

    def _wake_all(self) -> None:
        self._changed.notify_all()
        self._wakeups.put(None)

    def _run_piece(self, device: Device, work: Work, rows: range) -> None:
        began, is_leader = time.perf_counter(), device in self._leaders
        places = [whole[rows.start : rows.stop] for whole in self._outputs]
        targets = places if is_leader else [np.empty_like(place) for place in places]
        for made, value in _results(work, rows, targets):
            rest = range(made.stop, rows.stop)
            if not is_leader:
                with self._changed:
                    if self._is_over or not self._stealable.pop(device, None):  # a leader has taken it over
                        return
                    if rest:
                        self._stealable[device] = rest
                    self._writing.add(device)
                for place, target in zip(places, targets, strict=True):
                    place[...] = target
            with self._changed:
                self._paces[device] = (made.stop - rows.start) / max(time.perf_counter() - began, 1e-9)
                self._size_limits[device] = (16 if is_leader else 4) * len(rows)
                if not (rest and is_leader):
                    self._writing.discard(device)
                self._results.append((device, made, value))
                self._wake_all()
                if rest:
                    self._changed.wait_for(lambda: self._is_over or self._has_room())
                if self._is_over:
                    return

    def _has_room(self) -> bool:
        """Whether `keep` has caught up enough for more results."""
        return len(self._results) <= 2 * len(self._leaders)

    def _take(self, device: Device) -> range:
        """Waits until there is a piece for this device, or it is clear that none will come."""
        with self._changed:
            while not self._is_over:
                if self._has_room():
                    rows = self._for_leader(device) if device in self._leaders else self._for_helper(device)
                    if rows or self._next == self._count:
                        return rows
                self._changed.wait()
            return range(0)

    def _for_leader(self, device: Device) -> range:
        rows = self._first_pieces.pop(device, None) or self._next_rows(self._piece_size(device))
        if not rows and self._stealable:
            rows = self._stealable.popitem()[1]
        if rows:
            self._writing.add(device)
        return rows

    def _for_helper(self, device: Device) -> range:
        pace = sum(self._paces.get(leader, 0) for leader in self._leaders)
        if not pace or (device not in self._paces and (self._count - self._next) / pace < _WORTH_JOINING):
            return range(0)
        size = self._piece_size(device) if device in self._paces else self._count * _FIRST_SLOW_SHARE
        if rows := self._next_rows(size):
            self._stealable[device] = rows
        return rows

    def _piece_size(self, device: Device) -> float:
        """Half its share of what is left, or nothing if the others would be through before it."""
        pace, left = self._paces.get(device, 0), self._count - self._next
        if not pace:
            return self._least
        total = sum(self._paces.values()) + pace * len(self._leaders - self._paces.keys())
        # The fastest leader never stands by: a slower kind of device is not waited for, however well it began.
        fastest = max(self._paces.get(leader, 0) for leader in self._leaders)
        if pace < fastest and self._least / pace > left / (total - pace):
            return 0
        share = left * pace / total
        is_alone = pace == total and left < pace * _WORTH_JOINING  # then no other will come
        size = share if is_alone else max(share / 2, min(share, pace * _SHORTEST))
        return min(size, pace * _LONGEST, self._size_limits[device])

    def _next_rows(self, size: float) -> range:
        first, length = self._next, max(min(math.ceil(size), self._most), self._least) if size else 0
        self._next = min(first + length, self._count)
        return range(first, self._next)


def _with_device_name(error: BaseException, device: Device) -> BaseException:
    """With the device's name, unless the fault is the input's."""
    if isinstance(error, DeviceError | OutOfMemoryError | StateError | UnsupportedError):
        named: BaseException = error if device.id in str(error) else type(error)(f"{device.id}: {error}")
    elif isinstance(error, Error | MemoryError | Warning):
        return error
    else:
        named = DeviceError(f"{device.id}: failed with {type(error).__name__}: {error}")
    named.__cause__ = error if named is not error else error.__cause__
    return named
