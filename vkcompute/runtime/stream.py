"""An open device's one ordered stream of commands: the lock, the recordings, and what has made it unusable."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from vkcompute.base.interrupts import Loans, locked
from vkcompute.errors import DeviceLostError, Error, OutOfMemoryError, StateError
from vkcompute.runtime import host_pool, shared_memory
from vkcompute.runtime.backend import Backend, Command, Launch, Program, Region, Replay
from vkcompute.runtime.debug_log import DebugLog
from vkcompute.runtime.fault_watch import FaultWatch, OnFault
from vkcompute.runtime.planner import OTHER_THREAD, Planner, Slot
from vkcompute.runtime.pool import ANYONE, Lease, Pool
from vkcompute.runtime.shared_memory import Borrowed
from vkcompute.runtime.tables import Tables
from vkcompute.runtime.texture_pool import TexturePool
from vkcompute.runtime.tracer import Tracer
from vkcompute.toolchain.debugging import Debugged
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.texture_layout import TextureLayout

_MOST_DROPPED = 64
_planners: dict[int, Planner] = {}  # by thread, for all devices; a plan may be made during a recording

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class Recording:
    is_open: Callable[[], object]  # false once its `with` block has been left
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


class MemoryChecker(Protocol):
    """A tool that takes over the allocation of arrays, to find out what shaders do outside them."""

    def reserve(self, nbytes: int) -> tuple[object, Region]: ...

    def rebound(self, launch: Launch) -> Launch: ...


def _exclusive(method: Callable[Concatenate["Stream", P], R]) -> Callable[Concatenate["Stream", P], R]:
    """Make a method hold the lock, refuse a device that cannot be used, and remember a loss of the device."""

    def checked(self: "Stream", arguments: Any) -> R:
        if self.failure:
            raise type(self.failure)(*self.failure.args)
        try:
            return method(self, *arguments)  # type: ignore[call-arg]
        except DeviceLostError as error:
            if not self.failure:
                latest = f" (the last launch was {self._last_label})" if self._last_label else ""
                error.args = (f"{self._backend.info.id}: {error}{latest}",)
                self.failure = DeviceLostError(*error.args)
            raise

    def exclusive(self: "Stream", *arguments: Any) -> R:
        with self._lock: return checked(self, arguments)  # fmt: skip # noqa: E701 (one line, as in `holding`)

    return exclusive  # type: ignore[return-value]


class _RunningCall(threading.local):
    borrowers: "set[Stream] | None" = None  # the streams that have borrowed a host array within `returning_inputs`


_running_call = _RunningCall()


def returning_inputs(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that still holds a `lent` array at its last readback: let go of the host's array as it returns.

    The device would otherwise keep that until its next wait, and NumPy refuses to resize an array that is held.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        borrowers: set[Stream] = set()
        outer, _running_call.borrowers = _running_call.borrowers, borrowers
        try:
            result = function(*arguments, **options)
        finally:
            _running_call.borrowers = outer
        for stream in borrowers:
            stream.discard_dropped()
        return result

    return call


class Stream:
    """All use of a backend goes through here, one thread at a time."""

    def __init__(self, backend: Backend) -> None:
        self.alignment = backend.alignment
        self.uniform_alignment, self.texel_alignment = backend.uniform_alignment, backend.texel_alignment
        self.texture_uses = functools.cache(backend.texture_uses)
        self.pool = Pool(backend)
        self.textures = TexturePool(backend, self.pool)
        self.addressed: dict[tuple[Any, Region], None] = {}  # the store and region of each array with a known address
        self.tables = Tables(backend, self.pool)
        self.host_pool = host_pool.HostPool(backend)
        self._handed_over = shared_memory.HandedOver(backend, self.pool)
        self.failure: Error | None = None
        self.checker: MemoryChecker | None = None
        self.tracer: Tracer | None = None  # during a profile, when it also stands in for the backend
        self.timers: weakref.WeakSet[object] = weakref.WeakSet()  # those that are running
        self._backend = self._untraced = backend
        self._last_label = ""
        self._lock = threading.RLock()
        self.recordings: dict[int, Recording] = {}  # by thread
        self.planners = _planners
        # How to free each program, replay and borrowed array. Commands may still use one that was dropped, so that
        # follows a wait.
        self._discards: Loans[Callable[[], None]] = Loans()
        self._fault_watch = FaultWatch(backend) if backend.has_probes else None
        self.debug_log: DebugLog | None = None  # from when a shader that prints or is debugged is compiled
        self._closed = False

    @_exclusive
    def use(self, action: Callable[..., R], *arguments: Any) -> R:
        """Call `action(backend, *arguments)` while no other thread can use the device."""
        return action(self._backend, *arguments)

    @_exclusive
    def submit(self, command: Command, owners: Iterable[object] = ()) -> None:
        """Queue a command or, if this thread is recording, add it to the recording, which keeps `owners` alive."""
        if self.planners and (planner := self.planner()):
            planner.add(command, owners)
            return
        if self.checker and type(command) is Launch:
            command = self.checker.rebound(command)
        if self.recordings and (recording := self.recording()):
            recording.kept += owners
            recording.commands.append(command)
            return
        for owner in owners:
            if type(owner) is Lease:
                owner.user = ANYONE
            elif type(owner) is Slot:
                raise StateError(OTHER_THREAD)
        if type(command) is Launch:
            self._last_label = command.label
            if self._fault_watch:
                self._fault_watch.launching([command.program])
            if self.debug_log:
                (command,) = self.debug_log.launching([command])
        self._backend.submit(command)

    def reserve(self, nbytes: int) -> tuple[object, Region]:
        """The memory of a new array, and what owns it."""
        if self.planners and (planner := self.planner()):
            planner.allocated.add(slot := Slot(nbytes))
            return slot, Region(slot, 0, nbytes)
        if self.checker:
            return self.checker.reserve(nbytes)
        lease = self.allocate(nbytes)
        return lease, lease.region

    def reserve_texture(self, layout: TextureLayout) -> tuple[object, Region]:
        if self.planners and (planner := self.planner()):
            planner.allocated.add(slot := Slot(layout.nbytes, texture=layout))
            return slot, Region(slot, 0, layout.nbytes)
        lease = self.use(lambda _: self.textures.allocate(layout))
        return lease, lease.region

    @_exclusive
    def allocate(self, nbytes: int) -> Lease:
        try:
            return self.pool.allocate(nbytes)
        except OutOfMemoryError:
            if not self.textures.trim():
                raise
        return self.pool.allocate(nbytes)

    @_exclusive
    def reachable(self) -> list[tuple[object, Region]]:
        """The owner and region of each array that a buffer reference may lead to, since its address was taken."""
        self.addressed = {entry: None for entry in self.addressed if entry[0].owner is not None}
        return [(store.owner, region) for store, region in self.addressed]

    @_exclusive
    def memory_used(self) -> int:
        return self.pool.used() + self.textures.used() - self.tables.nbytes() - self._handed_over.nbytes()

    @_exclusive
    def trim(self) -> None:
        self.tables.clear()
        self._wait_and_discard()
        self.pool.trim()
        self.textures.trim()
        self.host_pool.trim()

    @_exclusive
    def write(self, region: Region, data: np.ndarray, may_read_later: bool) -> None:
        """`may_read_later` says that `data` will stay as it is until the device has been waited for."""
        if wait := self.host_pool.start_transfer(region, data, upload=True):
            if not may_read_later:
                wait()
        elif data.size:
            self._backend.write(region, data)

    @_exclusive
    def read(self, region: Region, data: np.ndarray) -> None:
        if wait := self.host_pool.start_transfer(region, data, upload=False):
            wait()
        elif data.size:
            self._backend.read(region, data)
        self._after_reading()

    @_exclusive
    def start_direct_read(self, region: Region, data: np.ndarray) -> Callable[[], None] | None:
        return self.host_pool.start_transfer(region, data, upload=False)

    def host_bytes(self, nbytes: int, is_bounded: bool) -> np.ndarray | None:
        """From the pool of memory that the card reaches directly, if that is of use and has room."""
        if nbytes < host_pool.SMALLEST or not self.host_pool.is_possible:
            return None
        return self.use(lambda _: self.host_pool.take(nbytes, is_bounded))

    def borrow(self, host: np.ndarray) -> Borrowed | None:
        """The memory of a host array for kernels to read in place, if the device can. It is not the pool's."""
        is_possible = self._backend.shares_memory and self._backend.can_register and host.flags.c_contiguous
        if not is_possible or host.nbytes < shared_memory.SMALLEST or self.checker or self.is_recording():
            return None
        return self.use(self._borrow, host)

    def _borrow(self, backend: Backend, host: np.ndarray) -> Borrowed | None:
        if self._discards.ended:  # or a loop of calls would keep many of its inputs alive
            self._wait_and_discard()
        if _running_call.borrowers is not None:
            _running_call.borrowers.add(self)
        if (region := shared_memory.borrow(backend, host)) is None:
            return None
        self._discards.lend(lambda: backend.unregister(region.memory), borrowed := Borrowed(region))
        return borrowed

    @locked
    def discard_dropped(self) -> None:
        """Free what was dropped since the last wait. A device that was closed meanwhile is no error here."""
        if self._discards.ended and not self.failure:
            self.use(lambda _: self._wait_and_discard())

    @_exclusive
    def hand_over(self, owner: object, region: Region) -> np.ndarray | None:
        """The bytes of a region that the device will not use again, in place, if NumPy can own them."""
        if not self._backend.shares_memory or self.checker or type(owner) is not Lease:
            return None
        if (host := self._handed_over.add(owner, region)) is not None:
            self._after_reading()
        return host

    def _after_reading(self) -> None:
        if self._discards.ended:  # the device is idle, so this costs no wait
            self._wait_and_discard()
        self.report_faults()

    @_exclusive
    def compile(self, shader: Shader, on_fault: OnFault, owner: object, debugged: Debugged) -> Program:
        """A program that lasts as long as `owner`, of a shader that was made runnable from `debugged`."""
        self._limit_dropped()
        program = self._backend.compile(shader)
        self._discards.lend(lambda: self._discard_program(program), owner)
        if self._fault_watch:
            self._fault_watch.watch(program, shader.name, on_fault)
        if debugged.sites:
            self.debug_log = self.debug_log or DebugLog(self._untraced, self.allocate, self.reachable)
            self.debug_log.watch(program, debugged)
        return program

    def _discard_program(self, program: Program) -> None:
        if self._fault_watch:
            self._fault_watch.forget(program)
        if self.debug_log:
            self.debug_log.forget(program)
        self._backend.discard_program(program)

    @_exclusive
    def prepare(self, commands: list[Command], owner: object) -> Replay:
        """A replay that lasts as long as `owner`."""
        self._limit_dropped()
        prepared = self._backend.prepare(self.debug_log.bound(commands) if self.debug_log else commands)
        self._discards.lend(lambda: self._backend.discard_replay(prepared), owner)
        return prepared

    @_exclusive
    def replay(self, prepared: Replay, programs: Iterable[Program], commands: list[Command]) -> None:
        """Queue what was prepared of these commands. A profile takes them one by one, to time each."""
        self.launching(programs, "part of a sequence")
        if self.debug_log:
            commands = self.debug_log.launching(commands)
        if self.tracer:
            for command in commands:
                self._backend.submit(command)
        else:
            self._backend.replay(prepared)

    def launching(self, programs: Iterable[Program], label: str) -> None:
        """Note, with the lock held, what is about to be queued otherwise than by `submit`."""
        if self._fault_watch:
            self._fault_watch.launching(programs)
        self._last_label = label

    @_exclusive
    def synchronize(self) -> None:
        self._wait_and_discard()
        self.report_faults()

    def report_faults(self) -> None:
        """After a wait, with the lock held."""
        if self.debug_log:
            self.debug_log.check()  # so that its lines come before any error
        if self._fault_watch:
            self._fault_watch.report()
        if self.debug_log:
            self.debug_log.report()

    def _wait_and_discard(self) -> None:
        dropped = len(self._discards.ended)
        self._backend.synchronize()
        if self._fault_watch:
            self._fault_watch.check()
        if self.debug_log:
            self.debug_log.check()
        for _ in range(dropped):
            if discard := self._discards.take_back():
                discard()

    def _limit_dropped(self) -> None:
        if len(self._discards.ended) > _MOST_DROPPED:
            self._wait_and_discard()

    def start_tracing(self, is_open: Callable[[], object]) -> Tracer:
        """For a profile, with the lock held. Those that overlap share a tracer."""
        self._drop_idle_tracer()
        tracer = self.tracer or Tracer(self._untraced, self._drop_idle_tracer)
        tracer.blocks.append(is_open)
        self._send_commands_to(cast(Backend, tracer))
        self.tracer = tracer
        return tracer

    @locked
    def end_tracing(self, tracer: Tracer, is_open: Callable[[], object]) -> None:
        tracer.blocks.remove(is_open)
        self._drop_idle_tracer()

    def _drop_idle_tracer(self) -> None:
        """If an interrupt leaves one half in place, it calls this again at its next use."""
        if not self.tracer or self.tracer.is_idle():
            self.tracer = None
            self._send_commands_to(self._untraced)

    def _send_commands_to(self, backend: Backend) -> None:
        self.tables._backend = self.host_pool._backend = self._handed_over._backend = self._backend = backend

    def recording(self) -> Recording | None:
        """This thread's recording. One whose block was left by an interrupt, without being ended, ends here."""
        recording = self.recordings.get(threading.get_ident())
        if recording and not recording.is_open():
            del self.recordings[threading.get_ident()]
            return None
        return recording

    def planner(self) -> Planner | None:
        """That of the plan which this thread is making. It ends after an interrupt as a recording does."""
        planner = self.planners.get(threading.get_ident())
        if planner and not planner.is_open():
            self.end_planning()
            return None
        if planner and planner.stream is not self:
            raise StateError(f"a recorded function works on one device, and cannot also use {self._backend.info.id}")
        return planner

    def start_planning(self, is_open: Callable[[], object]) -> Planner:
        planner = self.planners[threading.get_ident()] = Planner(self, is_open)
        return planner

    def end_planning(self) -> None:
        del self.planners[threading.get_ident()]

    def is_recording(self) -> bool:
        return bool((self.planners and self.planner()) or (self.recordings and self.recording()))

    def is_observed(self) -> bool:
        """Whether a recording, a timer or a profile is taking note of its commands."""
        return self.is_recording() or bool(self.timers) or bool(self.tracer and not self.tracer.is_idle())

    def refuse_if_recording(self, what: str) -> None:
        if self.is_recording():
            raise StateError(f"{self._backend.info.id}: cannot {what} while recording, since nothing has run yet")

    @_exclusive
    def start_recording(self, is_open: Callable[[], object]) -> None:
        self.refuse_if_recording("start another recording")
        self.recordings[threading.get_ident()] = Recording(is_open)

    def end_recording(self) -> Recording:
        return self.recordings.pop(threading.get_ident())

    @locked
    def close(self) -> None:
        if not self._closed:
            if self.debug_log and not self.failure:
                self.debug_log.close()
            self.failure = self.failure or StateError(f"{self._backend.info.id}: the device was closed")
            self._backend.close()
            self.host_pool.forget()
            self._closed = True

    def abandon(self, reason: Error) -> None:
        """Give the device up without a word to its driver, in a forked child, where the lock may be held for ever."""
        self._lock = threading.RLock()
        self._closed = True
        self.failure = reason
