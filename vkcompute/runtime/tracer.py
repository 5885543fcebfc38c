"""What stands between a stream and its backend during a profile, and notes when each command ran.

At other times it is not there, so that profiling costs nothing when it is off.
"""

from __future__ import annotations

import functools
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from vkcompute.runtime.backend import (
    Backend,
    Barrier,
    Command,
    Copy,
    Fill,
    Launch,
    Mark,
    Pause,
    PendingDownload,
    Program,
    Region,
    TextureCopy,
)
from vkcompute.toolchain.shader import Shader

Kind = Literal["kernel", "copy", "transfer", "wait", "compile"]
R = TypeVar("R")

_MOST_PENDING = 2048  # events whose marks are unread, since each mark holds a resource of the driver's
_CLOCK_READINGS = 3


class ProfileEvent(NamedTuple):
    """A kernel, copy or transfer on the device's clock, or a wait or compilation on the host's."""

    name: str
    kind: Kind
    start_ms: float = 0.0  # since the profile began
    ms: float = 0.0
    nbytes: int = 0  # that a copy or transfer moved
    groups: tuple[int, int, int] | None = None  # of a kernel, unless its launch was indirect
    thread: str | None = None  # of the host's that waited or compiled; None for the device's work


def host_ms() -> float:
    return time.perf_counter() * 1e3


def _event_of(command: Launch | Copy | TextureCopy | Fill) -> ProfileEvent:
    if isinstance(command, Launch):
        return ProfileEvent(command.label, "kernel", groups=None if command.bindings.counts else command.groups)
    name = "fill" if isinstance(command, Fill) else "copy" if isinstance(command, Copy) else "texture copy"
    return ProfileEvent(name, "copy", nbytes=command.target.size)


class Tracer:
    """It acts as the backend, under its stream's lock. The times in `events` are those of `host_ms`."""

    def __init__(self, backend: Backend, detach: Callable[[], None]) -> None:
        self._backend, self._detach = backend, detach
        self.blocks: list[Callable[[], object]] = []  # for each profile, whether its `with` block is still running
        self.events: dict[int, ProfileEvent] = {}  # by number, each once its times are known
        self.count = 0  # of the numbers given out
        self._pending: deque[tuple[int, ProfileEvent, Mark, Mark]] = deque()
        backend.synchronize()
        readings = [self._read_both_clocks() for _ in range(_CLOCK_READINGS)]
        _, self._origin, self._origin_ms = min(readings, key=lambda reading: reading[0])

    def _read_both_clocks(self) -> tuple[float, Mark, float]:
        """How far apart the readings may be, the device's, and the host's."""
        before, mark = host_ms(), self._backend.mark()
        self._backend.elapsed_ms(mark, mark)
        after = host_ms()
        return after - before, mark, (before + after) / 2

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def is_idle(self) -> bool:
        return not [is_open for is_open in self.blocks if is_open()]

    def _is_needed(self) -> bool:
        """If it is not, as after an interrupt that kept a profile from ending, it leaves its stream."""
        if is_idle := self.is_idle():
            self._detach()
        return not is_idle

    def read_marks(self, keep: int = 0) -> None:
        """Wait for all the pending events but the last few, and note their times."""
        while len(self._pending) > keep:
            number, event, start, end = self._pending[0]
            elapsed = self._backend.elapsed_ms
            start_ms = self._origin_ms + elapsed(self._origin, start)
            self.events[number] = event._replace(start_ms=start_ms, ms=max(elapsed(start, end), 0.0))
            self._pending.popleft()

    def _next_number(self) -> int:
        self.count += 1
        return self.count - 1

    def _note(self, event: ProfileEvent, start: Mark, end: Mark) -> None:
        self._pending.append((self._next_number(), event, start, end))
        if len(self._pending) > _MOST_PENDING:
            self.read_marks(keep=_MOST_PENDING // 2)

    def _on_host(self, name: str, kind: Kind, work: Callable[..., R], *arguments: Any) -> R:
        start = host_ms()
        result = work(*arguments)
        if self._is_needed():
            event = ProfileEvent(name, kind, start, host_ms() - start, thread=threading.current_thread().name)
            self.events[self._next_number()] = event
        return result

    def _transfer(self, name: str, region: Region, work: Callable[..., R], *arguments: Any) -> R:
        """Its time runs from the end of the earlier work to its own, and so includes the host's staging."""
        if not self._is_needed():
            return work(*arguments)
        start = self._submitted_mark()
        result = work(*arguments)
        self._note(ProfileEvent(name, "transfer", nbytes=region.size), start, self._submitted_mark())
        return result

    def _submitted_mark(self) -> Mark:
        mark = self._backend.mark()
        self._backend.submit(Pause())
        return mark

    def _waiting(self, name: str, wait: Callable[..., R]) -> Callable[..., R]:
        return functools.partial(self._on_host, f"wait for {name}", "wait", wait)

    # The methods of a backend that take time.

    def submit(self, command: Command) -> None:
        if isinstance(command, Pause | Barrier) or not self._is_needed():
            self._backend.submit(command)
        else:
            self._note(_event_of(command), *self._backend.submit_timed(command))

    def write(self, region: Region, data: np.ndarray) -> None:
        self._transfer("upload", region, self._waiting("upload", self._backend.write), region, data)

    def read(self, region: Region, data: np.ndarray) -> None:
        self._transfer("download", region, self._waiting("download", self._backend.read), region, data)

    def start_transfer(self, region: Region, registered: Region, upload: bool) -> Callable[[], None]:
        name = "upload" if upload else "download"
        wait = self._transfer(name, region, self._backend.start_transfer, region, registered, upload)
        return self._waiting(name, wait)

    def start_read(self, region: Region) -> PendingDownload | None:
        start = self._submitted_mark()
        if (pending := self._backend.start_read(region)) is None:  # nothing has moved yet
            return None
        self._note(ProfileEvent("download", "transfer", nbytes=region.size), start, self._submitted_mark())
        return self._waiting("download", pending)

    def host_view(self, region: Region) -> np.ndarray | None:
        return self._waiting("download", self._backend.host_view)(region)

    def synchronize(self) -> None:
        self._on_host("synchronize", "wait", self._backend.synchronize)

    def elapsed_ms(self, start: Mark, end: Mark) -> float:
        return self._waiting("timer", self._backend.elapsed_ms)(start, end)

    def compile(self, shader: Shader) -> Program:
        return self._on_host(f"compile {shader.name}", "compile", self._backend.compile, shader)
