"""Blocks of calls: recorded to be replayed, or timed on the device."""

from __future__ import annotations

from vkcompute.errors import StateError
from vkcompute.runtime.backend import Mark, Pause, Replay
from vkcompute.runtime.pool import ANYONE, Lease
from vkcompute.runtime.stream import Recording, Stream


class Sequence:
    """The calls that this thread made on a device within `with device.record() as steps:`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._recording: Recording | None = None
        self._prepared: Replay = None
        self._unused: list[Lease] = []  # memory that its first run may be the first to touch

    def __enter__(self) -> Sequence:
        if self._recording is not None:
            raise StateError("a sequence is recorded once; start another with device.record()")
        self._stream.start_recording()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        recording = self._stream.end_recording()
        if error is None:
            self._stream.tidy()
            with self._stream as backend:
                self._prepared = backend.prepare(recording.commands)
            self._recording = recording
            self._unused = [owner for owner in recording.owners() if type(owner) is Lease]

    def __del__(self) -> None:
        if self._recording is not None:
            prepared = self._prepared
            self._stream.retired.append(lambda backend: backend.discard_replay(prepared))

    def __len__(self) -> int:
        """The number of launches, copies and fills."""
        return sum(not isinstance(command, Pause) for command in self._recording.commands) if self._recording else 0

    def run(self) -> None:
        """Queue the calls again, and return without waiting. Within another recording, they become part of it."""
        if self._recording is None:
            raise StateError("the sequence cannot run: its `with` block has not ended, or ended with an error")
        with self._stream as backend:
            if outer := self._stream.recording():
                outer.commands += self._recording.commands
                outer.kept.append(self._recording)
            else:
                backend.replay(self._prepared)
                while self._unused:
                    lease = self._unused.pop()
                    lease.user = self._recording.token if lease.user is None else ANYONE


class Timer:
    """The device's own time for the calls made within `with device.timer() as timer:`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._marks: list[Mark] = []

    def _mark(self) -> Mark:
        self._stream.refuse_if_recording("use a timer")
        with self._stream as backend:
            return backend.mark()

    def __enter__(self) -> Timer:
        self._marks = [self._mark()]
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._marks.append(self._mark())

    @property
    def ms(self) -> float:
        """Milliseconds from the end of the work before the block to the end of its own. Reading it waits."""
        if len(self._marks) != 2:
            raise StateError("the timer has no reading: its `with` block has not ended, or ended with an error")
        with self._stream as backend:
            return backend.elapsed_ms(*self._marks)
