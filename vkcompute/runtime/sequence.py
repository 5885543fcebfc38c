"""Blocks of calls: recorded to be replayed, or timed on the device."""

from __future__ import annotations

from vkcompute.base.interrupts import WithBlock
from vkcompute.errors import StateError
from vkcompute.runtime.backend import Backend, Copy, Fill, Launch, Mark, Program, Replay, TextureCopy
from vkcompute.runtime.pool import ANYONE, Lease
from vkcompute.runtime.stream import Recording, Stream


class Sequence(WithBlock):
    """The calls that this thread made on a device within `with device.record() as steps:`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._recording: Recording | None = None
        self._prepared: Replay = None
        self._programs: set[Program] = set()
        self._unused: list[Lease] = []  # memory that its first run may be the first to touch

    def __enter__(self) -> Sequence:
        if self._recording is not None:
            raise StateError("a sequence is recorded once; start another with device.record()")
        self._stream.start_recording(self._watch_block())
        return self

    def _leave(self, error: BaseException | None) -> None:
        recording = self._stream.end_recording()
        if error is None:
            self._prepared = self._stream.prepare(recording.commands, self)
            self._programs = {command.program for command in recording.commands if type(command) is Launch}
            self._unused = [owner for owner in recording.owners() if type(owner) is Lease]
            self._recording = recording  # last, since this is what lets it run

    def __len__(self) -> int:
        """The number of launches, copies and fills."""
        commands = self._recording.commands if self._recording else []
        return sum(isinstance(command, Launch | Copy | TextureCopy | Fill) for command in commands)

    def run(self) -> None:
        """Queue the calls again, and return without waiting. Within another recording, they become part of it."""
        if self._recording is None:
            raise StateError("the sequence cannot run: its `with` block has not ended, or ended with an error")
        if self._stream.planners and (planner := self._stream.planner()):
            for command in self._recording.commands:
                planner.add(command, [self._recording])
            return
        if outer := self._stream.recording():
            outer.kept.append(self._recording)
            outer.commands += self._recording.commands
            return
        if self._unused:
            for lease in self._unused:
                lease.user = self._recording.token if lease.user in (None, self._recording.token) else ANYONE
            self._unused = []
        self._stream.replay(self._prepared, self._programs, self._recording.commands)


class Timer:
    """The device's own time for the calls made within `with device.timer() as timer:`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._marks: list[Mark] = []

    def _mark(self) -> Mark:
        self._stream.refuse_if_recording("use a timer")
        return self._stream.use(lambda backend: backend.mark())

    def __enter__(self) -> Timer:
        self._marks = [self._mark()]
        self._stream.timers.add(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stream.timers.discard(self)
        if error is None:
            self._marks.append(self._mark())

    @property
    def ms(self) -> float:
        """Milliseconds from the end of the work before the block to the end of its own. Reading it waits."""
        if len(self._marks) != 2:
            raise StateError("the timer has no reading: its `with` block has not ended, or ended with an error")
        return self._stream.use(self._elapsed_ms)

    def _elapsed_ms(self, backend: Backend) -> float:
        elapsed = backend.elapsed_ms(*self._marks)
        self._stream.report_faults()
        return elapsed
