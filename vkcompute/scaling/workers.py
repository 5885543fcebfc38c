"""Pieces of work on the workers of a Dask cluster, for a client that has no device and shares no disk with them.

What all pieces need is the result of a task, which Dask makes again if a worker dies with it. Each worker has that
under a key of its own, since Dask soon drops the copies of a key from idle workers. Tasks are the standard library's
functions and bytes, so the scheduler needs no vkcompute.
"""

import collections
import contextlib
import functools
import operator
import pickle
import pkgutil
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

from vkcompute._version import __version__
from vkcompute.base.libraries import require
from vkcompute.errors import ArgumentError, DeviceError, Error, UnavailableError
from vkcompute.runtime import registry
from vkcompute.scaling.team import Team

Task = tuple[int, tuple[Any, ...]]  # a piece for `map`: its size, and the arguments of the work

_TO_CONNECT, _TO_COME_BACK = 5.0, 60.0  # seconds: for the scheduler and a first worker; for one after all have died
_POLL = 1.0  # seconds between checks of the cluster, while a piece is awaited
_PIECES_A_WORKER, _MOST_SENT_BYTES = 3, 1 << 30  # in flight


class _Sent(NamedTuple):
    future: Any
    worker: str
    amount: int
    nbytes: int


class ClusterTeam:
    """A Dask scheduler's workers. Each opens `device`, or else its default. `id` and `is_gpu` are the best device's."""

    def __init__(self, address: str, device: str | None, stack: contextlib.ExitStack) -> None:
        self.address, self._distributed = address, require("distributed", "--scheduler")
        self._warned: set[str] = set()
        try:
            client = self._distributed.Client(address, timeout=_TO_CONNECT, set_as_default=False)
        except (ValueError, TypeError, AssertionError) as error:
            raise ArgumentError(
                f"--scheduler: expected one such as tcp://host:8786, got {address!r}: {error}"
            ) from None
        except (OSError, RuntimeError) as error:
            raise UnavailableError(f"{address}: no Dask scheduler answers: {error.__cause__ or error}") from None
        self._client = stack.enter_context(contextlib.closing(client))
        with self._failures():
            try:
                client.wait_for_workers(1, timeout=_TO_CONNECT)
            except TimeoutError:
                raise UnavailableError(f"{address}: has no workers; start one with `dask worker {address}`") from None
            self._check_versions()
            found = self._on_each(_describe, device).values()
        _, self.id, self.is_gpu = min(each[1:] for each in found)
        self._done = collections.Counter(dict.fromkeys(sorted(each[0] for each in found), 0))

    def __len__(self) -> int:
        return len(self._done)

    @property
    def shares(self) -> dict[str, float]:
        return {name: done / (self._done.total() or 1) for name, done in self._done.items()}

    def map(self, work: Callable[..., Any], tasks: Iterable[Task]) -> Iterator[tuple[int, Any]]:
        """Each task's amount, and what `work` gives for it, in order. Tasks are taken only as there is room."""
        shared = self._submit(None, pickle.loads, pickle.dumps(_Shared(uuid.uuid4().hex, pickle.dumps(work))))
        copies: dict[str, Any] = {}  # of `shared`, by worker
        in_flight: collections.deque[_Sent] = collections.deque()
        for amount, arguments in tasks:
            loads = dict.fromkeys(self._live_workers(), 0)
            for sent in in_flight:
                if sent.worker in loads and not sent.future.done():
                    loads[sent.worker] += 1
            worker = min(loads, key=lambda each: (loads[each], each in copies))
            if worker not in copies:
                copies[worker] = self._submit(worker, operator.call, shared)
            packed = pickle.dumps(arguments, protocol=5)
            future = self._submit(worker, operator.call, copies[worker], packed)
            in_flight.append(_Sent(future, worker, amount, len(packed)))
            most = _PIECES_A_WORKER * len(loads)
            while len(in_flight) >= most or sum(each.nbytes for each in in_flight) > _MOST_SENT_BYTES:
                yield self._result(in_flight.popleft())
        while in_flight:
            yield self._result(in_flight.popleft())

    def _submit(self, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
        """The worker is only a preference: Dask takes another if that one dies, or falls behind."""
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        with self._failures(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=f"vkcompute-{uuid.uuid4().hex}", **where)

    def _result(self, sent: _Sent) -> tuple[int, Any]:
        with self._failures():
            while True:
                try:
                    sent.future.exception(timeout=_POLL)  # which waits, and fetches nothing
                    name, value, caught = sent.future.result(timeout=_TO_COME_BACK)
                    break
                except TimeoutError:
                    self._live_workers()
        self._done[name] += sent.amount
        for warning in caught:
            if str(warning) not in self._warned:
                self._warned.add(str(warning))
                warnings.warn(warning, stacklevel=1)
        return sent.amount, value

    def _live_workers(self) -> list[str]:
        with self._failures():
            while not (found := self._client.nthreads()):
                try:
                    self._client.wait_for_workers(1, timeout=_TO_COME_BACK)
                except TimeoutError:
                    raise DeviceError(f"{self.address}: all its workers are gone, and none came back") from None
            return sorted(found)

    def _check_versions(self) -> None:
        for worker, version in self._on_each(pkgutil.resolve_name, "vkcompute:__version__").items():
            if version != __version__:
                raise UnavailableError(f"worker {worker}: has vkcompute {version}, and this is {__version__}")

    def _on_each(self, function: Callable[..., Any], argument: Any) -> dict[str, Any]:
        answers = self._client.run(function, argument, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, ImportError):
                raise UnavailableError(f"worker {worker}: cannot import vkcompute ({answer}); install it there")
            if isinstance(answer, Error):
                raise type(answer)(f"worker {worker}: {answer}")
        alive = {worker: answer for worker, answer in answers.items() if not isinstance(answer, Exception)}
        if not alive:
            cause = next(iter(answers.values()), "all have left")
            raise UnavailableError(f"{self.address}: no worker answers: {cause}")
        return alive

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (Error, MemoryError):
            raise
        except self._distributed.KilledWorker as error:
            raise DeviceError(
                f"{self.address}: each worker that tried one of the pieces died, the last being "
                f"{error.last_worker.address}; see its log, and its --memory-limit"
            ) from None
        except Exception as error:  # Dask's are of many types
            cause = str(error).strip().partition("\n")[0]
            raise DeviceError(f"{self.address}: the cluster failed with {type(error).__name__}: {cause:.300}") from None


class _Shared:
    """The work, on a worker. It is one object in a process however often it arrives, so it is readied once."""

    _known: ClassVar[weakref.WeakValueDictionary[str, "_Shared"]] = weakref.WeakValueDictionary()
    _lock = threading.Lock()  # catching warnings is not safe among threads

    def __init__(self, token: str, pickled: bytes) -> None:
        self._token, self._pickled = token, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared._arrived, (self._token, self._pickled)

    def __sizeof__(self) -> int:
        """By which Dask judges whether a piece is worth moving to another worker."""
        return len(self._pickled)

    @staticmethod
    def _arrived(token: str, pickled: bytes) -> "_Shared":
        return _Shared._known.setdefault(token, _Shared(token, pickled))

    @functools.cached_property
    def _work(self) -> Callable[..., Any]:
        return pickle.loads(self._pickled)

    def __call__(self, packed: bytes | None = None) -> Any:
        """With a piece's arguments, the worker's name, the result and the warnings. Without, itself."""
        if packed is None:
            return self
        with self._lock, warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            name = str(require("distributed", "--scheduler").get_worker().name)
            try:
                return name, self._work(*pickle.loads(packed)), [each.message for each in caught]
            except (DeviceError, UnavailableError, MemoryError) as error:
                kind = type(error) if isinstance(error, Error) else MemoryError
                raise kind(f"worker {name}: {error}") from None


def _describe(device: str | None, dask_worker: Any = None) -> tuple[str, int, str, bool]:
    best = Team(device)[0]
    return str(dask_worker.name), registry.rank(best), best.id, best.is_gpu
