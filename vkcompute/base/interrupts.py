"""Building blocks for code that must stay consistent wherever KeyboardInterrupt lands.

Python raises it between any two steps of the main thread: on entering a function, `__exit__` and `__del__` included,
and on returning from a C function, before the result is stored. So no `finally`, `__exit__` or `__del__` is sure to
run. The runtime orders its steps so that it may stop after any of them, and uses these where no such order exists.
"""

import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


def holding(lock: Any, function: Callable[..., R], *arguments: Any) -> R:
    """Call a function with a `threading.RLock` held.

    Such a lock enters and exits in C. With the statement on one line, not even a debugger or another trace function
    can raise between the call and the release.
    """
    with lock: return function(*arguments)  # fmt: skip # noqa: E701


def locked(method: Callable[Concatenate[T, P], R]) -> Callable[Concatenate[T, P], R]:
    """Make a method hold `self._lock`, as `holding` does. It then takes no keywords, which cost every launch time."""

    @functools.wraps(method)
    def with_lock(*arguments: Any) -> R:
        with arguments[0]._lock: return method(*arguments)  # type: ignore[call-arg] # fmt: skip # noqa: E701

    return with_lock  # type: ignore[return-value]


def call_once(results: list[R], function: Callable[..., R], *arguments: Any) -> R:
    """Call a C function, unless `results` already has what it returned. No interrupt can lose that."""
    if not results:
        results.extend(itertools.starmap(function, [arguments]))  # calls and stores without returning to Python
    return results[0]


class Loans(Generic[T]):
    """Things that are lent to objects, and come back when those are garbage collected.

    No Python code runs at that moment. An interrupt within a `__del__` would lose the thing, and be lost itself.
    """

    def __init__(self) -> None:
        self._loans: dict[int, tuple[weakref.ref, T]] = {}  # by the id of the weak reference to the borrower
        self.ended: deque[weakref.ref] = deque()  # any thread may add to it, at any time

    def lend(self, thing: T, borrower: object) -> None:
        reference = weakref.ref(borrower, self.ended.append)
        self._loans[id(reference)] = reference, thing

    def take_back(self) -> T | None:
        """The thing whose loan ended first, if any has ended."""
        while self.ended:
            loan = self._loans.pop(id(self.ended[0]), None)
            self.ended.popleft()
            if loan:
                return loan[1]
        return None

    def outstanding(self) -> list[T]:
        """All that has not been taken back."""
        return [thing for _, thing in self._loans.values()]


class WithBlock:
    """A context manager that can tell when its `with` block was left without `_leave` having run.

    A `with` statement looks `__exit__` up before it calls `__enter__`, and holds on to it until the block is left, by
    whatever way. So each look-up makes a new object, which is alive exactly as long as the block is running.
    """

    _last_exit: Callable[[], object] = staticmethod(lambda: None)

    def _leave(self, error: BaseException | None) -> None:
        raise NotImplementedError

    def _watch_block(self) -> Callable[[], object]:
        """For `__enter__`: a function whose result is true until the block is left."""
        is_in_statement = self._last_exit() is not None  # and not entered by hand, or by an ExitStack
        return self._last_exit if is_in_statement else lambda: True

    class _Exit:
        def __get__(self, block: "WithBlock | None", owner: object = None) -> Callable[..., None]:
            if block is None:
                return _exit
            bound = functools.partial(_exit, block)
            block._last_exit = weakref.ref(bound)
            return bound

    __exit__ = _Exit()


def _exit(block: WithBlock, kind: object, error: BaseException | None, traceback: object) -> None:
    block._leave(error)
