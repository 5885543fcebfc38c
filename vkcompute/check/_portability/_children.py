"""Work in child processes, each with an environment of its own, where a driver can crash or hang without taking us."""

import concurrent.futures
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from vkcompute.base.arguments import Progress
from vkcompute.errors import Error

SECONDS = 300  # for a child to start, and then for each of its items
_MOST_AT_ONCE = 8

Started = tuple[Any, Callable[[Any], Any]]  # facts for the parent, and what does an item


@dataclass(frozen=True)
class Batch:
    """`start` and the items are pickled. After a crash or a hang, a new child takes the items that are left."""

    start: Callable[[], Started]
    items: Sequence[Any]
    environment: Mapping[str, str] = field(default_factory=dict)
    launcher: Sequence[str] = ()
    seconds: float | None = None  # in the place of SECONDS


class Stopped(NamedTuple):
    """What stands for the outcome of an item that gave none."""

    how: Literal["refused", "crashed", "hung"]  # refused: it raised an error, or its child did not start
    cause: str


@dataclass
class Done:
    facts: Any = None  # None if the child did not start
    outcomes: list[Any] = field(default_factory=list)


def run_batches(batches: Sequence[Batch], label: str, progress: Progress) -> list[Done]:
    done, children = [Done() for _ in batches], _Children()
    with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        try:
            futures = [pool.submit(children.work, *pair) for pair in zip(batches, done, strict=True)]
            while concurrent.futures.wait(futures, 0.2).not_done:
                progress(label, sum(len(each.outcomes) for each in done), sum(len(batch.items) for batch in batches))
        finally:
            children.stop()
    for future in futures:
        future.result()
    return done


class _Children:
    def __init__(self) -> None:
        self._lock, self._children, self._is_stopped = threading.Lock(), list[subprocess.Popen[bytes]](), False

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for child in self._children:
                child.kill()

    def work(self, batch: Batch, done: Done) -> None:
        while len(done.outcomes) < len(batch.items) and not self._is_stopped:
            with tempfile.TemporaryDirectory(prefix="vkcompute-", ignore_cleanup_errors=True) as folder:
                try:
                    self._child(batch, done, Path(folder))
                except OSError as error:
                    _give_up(batch, done, f"its process could not be started: {error}")

    def _child(self, batch: Batch, done: Done, folder: Path) -> None:
        (folder / "batch").write_bytes(pickle.dumps((batch.start, batch.items[len(done.outcomes) :])))
        command = [*batch.launcher, sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": str(folder)}
        with self._lock, open(folder / "batch", "rb") as given, open(folder / "log", "wb") as log:
            if self._is_stopped:
                return
            environment = {**os.environ, **ours, **batch.environment}
            child = subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=log, env=environment)
            self._children.append(child)
        answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(child.stdout, answers), daemon=True).start()

        seconds = batch.seconds or SECONDS

        def answer() -> Any:
            try:
                got = answers.get(timeout=seconds)
                return _crash(child.wait(seconds), folder / "log") if got is EOFError else got
            except (queue.Empty, subprocess.TimeoutExpired):
                return Stopped("hung", f"it did not end within {seconds:g} s")

        try:
            if isinstance(facts := answer(), Stopped):
                _give_up(batch, done, facts.cause if facts.how == "refused" else f"on starting, {facts.cause}")
                return
            done.facts = facts
            while len(done.outcomes) < len(batch.items):
                done.outcomes.append(outcome := answer())
                if isinstance(outcome, Stopped):
                    return
        finally:
            child.kill()
            child.wait()


def _give_up(batch: Batch, done: Done, cause: str) -> None:
    done.outcomes += [Stopped("refused", cause)] * (len(batch.items) - len(done.outcomes))


def _listen(pipe: IO[bytes], answers: queue.SimpleQueue[Any]) -> None:
    try:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                answers.put(pickle.load(pipe))
    finally:
        answers.put(EOFError)


def _crash(status: int, log: Path) -> Stopped:
    how = f"{signal.strsignal(-status)} (signal {-status})" if status < 0 else f"status {status}"
    last = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    return Stopped("crashed", f"the process ended with {how}" + (f": {last:.300}" if last else ""))


def serve() -> None:
    """Be the child. Whatever a driver prints goes to the log, and not among the answers."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(value: Any) -> None:
        pipe.write(pickle.dumps(value))
        pipe.flush()

    try:
        start, items = pickle.load(sys.stdin.buffer)
        facts, work = start()
        send(facts)
        for item in items:
            send(work(item))
    except Exception as error:
        send(Stopped("refused", str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"))
    os._exit(0)
