"""Writing one piece while the next is made."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


@contextlib.contextmanager
def behind(write: Callable[..., object]) -> Iterator[Callable[..., None]]:
    """`write` in a thread of its own. A call waits for the one before, and raises its error. So nothing piles up."""
    pending: list[Future] = []

    def put(*piece: Any) -> None:
        if pending:
            pending.pop().result()
        pending.append(thread.submit(write, *piece))

    with ThreadPoolExecutor(1, "vkcompute-write") as thread:
        yield put
        if pending:
            pending.pop().result()
