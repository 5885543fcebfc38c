"""An object that lives in a child process, where a driver can crash or hang without taking the search along."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Callable
from typing import Any

from vkcompute.base.children import Child, ChildLostError, Parent
from vkcompute.errors import DeviceError, Error

PATIENCE = 300  # seconds, for a child to start and for work whose length nothing foretells


class NoWorkerError(DeviceError):
    """No child can be started, as when a driver has not recovered."""


class Worker:
    """`make` is pickled, and gives the object in each new child. Use it in a `with` block."""

    def __init__(self, make: Callable[[], object]) -> None:
        self.make = make
        self.last_seconds = 0.0  # that the last call took, without any start
        self._child: Child | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, method: str, *arguments: object, seconds: float) -> Any:
        """What the object's method gives. An error of vkcompute's that it raises is raised here.

        After a ChildLostError, the next call starts another child.
        """
        if self._child is None:
            try:
                self._child = Child(serve)
                self._ask(self.make, PATIENCE)
            except (OSError, Error, ChildLostError) as error:
                self.stop()
                raise NoWorkerError(f"the process that runs the candidates did not start: {error}") from None
        start = time.monotonic()
        try:
            return self._ask((method, arguments), seconds)
        finally:
            self.last_seconds = time.monotonic() - start

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def _ask(self, request: object, seconds: float) -> Any:
        assert self._child
        self._child.send(request)
        try:
            value, error = self._child.receive(seconds)
        except ChildLostError:
            self._child = None
            raise
        if error:
            raise error
        return value


def serve() -> None:
    """Be the child."""
    parent = Parent()
    try:
        target = parent.receive()()
        parent.send((None, None))
        while True:
            method, arguments = parent.receive()
            try:
                parent.send((getattr(target, method)(*arguments), None))
            except Error as error:
                parent.send((None, error))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # closing a device could wait for ever
