"""Telling of shaders whose results a fault of the driver has spoiled. `toolchain/probes.py` finds those faults."""

import threading
from collections.abc import Iterable
from typing import Literal

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import DriverFaultWarning, UnsupportedError
from vkcompute.runtime.backend import Backend, Program
from vkcompute.toolchain.probes import CUT_LOOPS

OnFault = Literal["warn", "raise", "ignore"]


class DriverFaultError(UnsupportedError):
    """A result is refused, since a fault of the driver has spoiled it."""


class FaultWatch:
    """Each thread hears, at its next wait, of the programs that it launched. Its stream's lock guards it.

    The first thread to wait is warned in any case, since it may have been handed their results.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._watched: dict[Program, tuple[str, OnFault]] = {}  # with the shader's name
        self._unchecked: dict[Program, set[int]] = {}  # with the threads that launched them
        self._untold: dict[int, dict[str, OnFault]] = {}  # by thread, then by message
        self._unheard: list[str] = []  # messages that no thread has been given

    def watch(self, program: Program, name: str, on_fault: OnFault) -> None:
        if on_fault != "ignore" and self._backend.fault_flags(program) is not None:
            self._watched[program] = name, on_fault

    def forget(self, program: Program) -> None:
        self._watched.pop(program, None)

    def launching(self, programs: Iterable[Program]) -> None:
        for program in programs:
            if program in self._watched:
                self._unchecked.setdefault(program, set()).add(threading.get_ident())

    def check(self) -> None:
        """Wait for what was launched, and note which of it met a fault."""
        if self._unchecked:
            self._backend.synchronize()
        for program, threads in list(self._unchecked.items()):
            if (flags := self._backend.fault_flags(program)) is not None and flags.any():
                name, on_fault = self._watched[program]
                self._unheard.append(message := self._message(name, flags))
                for thread in threads:
                    self._untold.setdefault(thread, {})[message] = on_fault
                flags.fill(0)
            del self._unchecked[program]

    def report(self) -> None:
        """Warn of, or raise for, each fault that a shader which this thread launched has met, or that is news."""
        self.check()
        untold = self._untold.pop(threading.get_ident(), {})
        unheard, self._unheard = self._unheard, []
        for message in unheard:
            untold.setdefault(message, "warn")
        for message, on_fault in sorted(untold.items(), key=lambda item: item[1] == "raise"):
            if on_fault == "raise":
                raise DriverFaultError(message)
            wording.warn(message, DriverFaultWarning)

    def _message(self, name: str, flags: np.ndarray) -> str:
        info = self._backend.info
        if flags[CUT_LOOPS]:
            return (
                f"{name}: {info.id} ({info.driver}) ended its loops early, so its results are wrong. That driver "
                f"allows 65,535 turns for all the loops of {info.subgroup_size} neighbouring invocations. Give each "
                "invocation less to do, or use OpenCL, a GPU or a newer Mesa"
            )
        return (
            f"{name}: {info.id} ({info.driver}) let some invocations pass a barrier before others had reached it, so "
            "its results may be wrong. That driver does so after a loop with a barrier, if not all of a group leave "
            "that loop at the same point. Have them all leave together, or use OpenCL or a GPU"
        )
