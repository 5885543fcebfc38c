"""An object that lives in a child process, where a driver can crash or hang without taking the search along."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Literal

from vkcompute.errors import DeviceError, Error

PATIENCE = 300  # seconds, for a child to start and for work whose length nothing foretells
_SECONDS_TO_DIE = 10


class WorkerLostError(Exception):
    """The child is gone. The next call starts another."""

    def __init__(self, how: Literal["crashed", "hung"], cause: str) -> None:
        super().__init__(cause)
        self.how = how


class NoWorkerError(DeviceError):
    """No child can be started, as when a driver has not recovered."""


class Worker:
    """`make` is pickled, and gives the object in each new child. Use it in a `with` block."""

    def __init__(self, make: Callable[[], object]) -> None:
        self.make = make
        self.last_seconds = 0.0  # that the last call took, without any start
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Worker:
        self._folder = tempfile.TemporaryDirectory(prefix="vkcompute-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    def call(self, method: str, *arguments: object, seconds: float) -> Any:
        """What the object's method gives. An error of vkcompute's that it raises is raised here."""
        if self._child is None:
            try:
                self._start()
            except (OSError, Error, WorkerLostError) as error:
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
            child.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be held within the kernel's driver
                child.wait(_SECONDS_TO_DIE)
            with contextlib.suppress(OSError):
                assert child.stdin
                child.stdin.close()

    def _start(self) -> None:
        """In a session of its own, so that Ctrl-C reaches only the parent and is not taken for a candidate's crash."""
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": self._folder.name}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(command, **pipes, stderr=log, env=os.environ | ours, start_new_session=True)
        self._answers = answers = queue.SimpleQueue[Any]()
        threading.Thread(
            target=_listen, args=(self._child.stdout, answers, lambda: answers.put(None)), daemon=True
        ).start()
        self._ask(self.make, PATIENCE)

    def _ask(self, request: object, seconds: float) -> Any:
        child = self._child
        assert child and child.stdin
        with contextlib.suppress(BrokenPipeError):  # then its answers end too
            _send(child.stdin, request)
        try:
            answer = self._answers.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            self.stop()
            raise WorkerLostError("hung", f"it did not end within {seconds:.3g} s") from None
        if answer is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_DIE)
            self.stop()
            raise WorkerLostError("crashed", self._how_it_ended(child.returncode or 0))
        value, error = answer
        if error:
            raise error
        return value

    def _how_it_ended(self, status: int) -> str:
        how = f"{signal.strsignal(-status)} (signal {-status})" if status < 0 else f"status {status}"
        last_words = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return f"its process ended with {how}" + (f": {last_words:.300}" if last_words else "")


def _send(pipe: IO[bytes], value: object) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _listen(pipe: IO[bytes], messages: queue.SimpleQueue[Any], at_end: Callable[[], object]) -> None:
    try:
        while True:
            messages.put(pickle.load(pipe))
    except EOFError:
        pass
    except Exception as error:
        if not isinstance(error, pickle.UnpicklingError):  # which is a message that was cut short
            traceback.print_exc()
    finally:
        pipe.close()
        at_end()


def serve() -> None:
    """Be the child. It ends as soon as the parent's pipe closes, even in the midst of a shader that never ends."""
    answers, requests = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # what a driver prints goes to the log
    threading.Thread(target=_listen, args=(sys.stdin.buffer, requests, lambda: os._exit(1)), daemon=True).start()
    try:
        target = requests.get()()
        _send(answers, (None, None))
        while True:
            method, arguments = requests.get()
            try:
                _send(answers, (getattr(target, method)(*arguments), None))
            except Error as error:
                _send(answers, (None, error))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # closing a device could wait for ever
