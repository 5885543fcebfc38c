"""Work in child processes, each with an environment of its own, where a driver can crash or hang without taking us."""

import concurrent.futures
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from vkcompute.base.arguments import Progress
from vkcompute.base.children import Child, ChildLostError, Parent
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
        self._lock, self._children, self._is_stopped = threading.Lock(), list[Child](), False

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for child in self._children:
                child.process.kill()  # the thread that listens to it does the rest

    def work(self, batch: Batch, done: Done) -> None:
        while len(done.outcomes) < len(batch.items) and not self._is_stopped:
            try:
                child = self._start(batch)
            except OSError as error:
                _give_up(batch, done, f"its process could not be started: {error}")
                return
            if child:
                try:
                    _take_outcomes(child, batch, done)
                finally:
                    child.stop()

    def _start(self, batch: Batch) -> Child | None:
        with self._lock:
            if self._is_stopped:
                return None
            self._children.append(child := Child(serve, batch.environment, batch.launcher))
            return child


def _take_outcomes(child: Child, batch: Batch, done: Done) -> None:
    """Of the items that are left, up to the first that stops the child."""

    def answer() -> Any:
        try:
            return child.receive(batch.seconds or SECONDS)
        except ChildLostError as lost:
            return Stopped(lost.how, str(lost))

    child.send((batch.start, batch.items[len(done.outcomes) :]))
    if isinstance(facts := answer(), Stopped):
        _give_up(batch, done, facts.cause if facts.how == "refused" else f"on starting, {facts.cause}")
        return
    done.facts = facts
    while len(done.outcomes) < len(batch.items):
        done.outcomes.append(outcome := answer())
        if isinstance(outcome, Stopped):
            return


def _give_up(batch: Batch, done: Done, cause: str) -> None:
    done.outcomes += [Stopped("refused", cause)] * (len(batch.items) - len(done.outcomes))


def serve() -> None:
    """Be the child."""
    parent = Parent()
    try:
        start, items = parent.receive()
        facts, work = start()
        parent.send(facts)
        for item in items:
            parent.send(work(item))
    except Exception as error:
        parent.send(Stopped("refused", str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"))
    os._exit(0)
