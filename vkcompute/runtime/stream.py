"""An open device's one ordered stream of commands: the lock, the recordings, and what has made it unusable."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import TracebackType

from vkcompute.errors import DeviceLostError, Error, StateError
from vkcompute.runtime.backend import Backend, Command
from vkcompute.runtime.pool import ANYONE, Lease, Pool

_MOST_RETIRED = 64


@dataclass
class Recording:
    commands: list[Command] = field(default_factory=list)
    kept: list[object] = field(default_factory=list)  # what owns the memory and programs in the commands
    token: object = field(default_factory=object)  # stands for it in `Lease.user`, without keeping it alive

    def owners(self) -> Iterator[object]:
        """Each thing once that it keeps, or that a recording within it does."""
        seen, todo = set(), [*self.kept]
        while todo:
            if id(owner := todo.pop()) not in seen:
                seen.add(id(owner))
                if isinstance(owner, Recording):
                    todo += owner.kept
                else:
                    yield owner


class Stream:
    """`with stream as backend:` holds the lock, having checked that the device can be used."""

    def __init__(self, backend: Backend) -> None:
        self.alignment = backend.alignment
        self.pool = Pool(backend)
        self.failure: Error | None = None
        # Programs and sequences that were dropped. Commands may still use them, so they are freed after a wait.
        self.retired: deque[Callable[[Backend], None]] = deque()
        self._backend = backend
        self._lock = threading.RLock()
        self._recordings: dict[int, Recording] = {}  # by thread
        self._closed = False

    def __enter__(self) -> Backend:
        self._lock.acquire()
        if self.failure:
            self._lock.release()
            raise type(self.failure)(*self.failure.args)
        return self._backend

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, DeviceLostError) and not self.failure:
            error.args = (f"{self._backend.info.id}: {error}",)
            self.failure = DeviceLostError(*error.args)
        self._lock.release()

    def submit(self, command: Command, owners: Iterable[object] = ()) -> None:
        """Queue a command or, if this thread is recording, add it to the recording, which keeps `owners` alive."""
        with self as backend:
            if self._recordings and (recording := self.recording()):
                recording.commands.append(command)
                recording.kept += owners
            else:
                backend.submit(command)
                for owner in owners:
                    if type(owner) is Lease:
                        owner.user = ANYONE

    def allocate(self, nbytes: int) -> Lease:
        with self:
            return self.pool.allocate(nbytes)

    def synchronize(self) -> None:
        with self as backend:
            dropped = len(self.retired)
            backend.synchronize()
            for _ in range(dropped):
                self.retired.popleft()(backend)

    def tidy(self) -> None:
        """Called before making a program or sequence, so that those dropped never pile up."""
        if len(self.retired) > _MOST_RETIRED:
            self.synchronize()

    def recording(self) -> Recording | None:
        return self._recordings.get(threading.get_ident())

    def refuse_if_recording(self, what: str) -> None:
        if self.recording():
            raise StateError(f"{self._backend.info.id}: cannot {what} while recording, since nothing has run yet")

    def start_recording(self) -> None:
        self.refuse_if_recording("start another recording")
        with self:
            self._recordings[threading.get_ident()] = Recording()

    def end_recording(self) -> Recording:
        return self._recordings.pop(threading.get_ident())

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self.failure = self.failure or StateError(f"{self._backend.info.id}: the device was closed")
                self._backend.close()

    def abandon(self, reason: Error) -> None:
        """Give the device up without a word to its driver, in a forked child, where the lock may be held for ever."""
        self._lock = threading.RLock()
        self._closed = True
        self.failure = reason
