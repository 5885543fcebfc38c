"""Telling of shaders whose loops the driver ended early, as lavapipe 22.3 does after 65,535 turns."""

import threading
from collections.abc import Iterable
from typing import Literal

from vkcompute import _text
from vkcompute.errors import CutLoopWarning, UnsupportedError
from vkcompute.runtime.backend import Backend, Program

OnCut = Literal["warn", "raise", "ignore"]


class CutLoopError(UnsupportedError):
    """A result is refused, since the driver ended the shader's loops early."""


class LoopWatch:
    """Each thread hears, at its next wait, of the programs that it launched. Its stream's lock guards it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._watched: dict[Program, tuple[str, OnCut]] = {}  # with the shader's name
        self._unchecked: dict[Program, set[int]] = {}  # with the threads that launched them
        self._untold: dict[int, dict[str, OnCut]] = {}  # by thread, then by the shader's name

    def watch(self, program: Program, name: str, on_cut: OnCut) -> None:
        if on_cut != "ignore":
            self._watched[program] = name, on_cut

    def forget(self, program: Program) -> None:
        self._watched.pop(program, None)

    def launching(self, programs: Iterable[Program]) -> None:
        for program in programs:
            if program in self._watched:
                self._unchecked.setdefault(program, set()).add(threading.get_ident())

    def check(self) -> None:
        """Wait for what was launched, and note which of it was cut."""
        if self._unchecked:
            self._backend.synchronize()
        for program, threads in list(self._unchecked.items()):
            if (flag := self._backend.cut_flag(program)) is not None and flag[0]:
                name, on_cut = self._watched[program]
                for thread in threads:
                    self._untold.setdefault(thread, {})[name] = on_cut
                flag[0] = 0
            del self._unchecked[program]

    def report(self) -> None:
        """Warn of, or raise for, each shader that this thread launched and that was cut."""
        self.check()
        cut = self._untold.pop(threading.get_ident(), {})
        for name, on_cut in sorted(cut.items(), key=lambda item: item[1] == "raise"):
            if on_cut == "raise":
                raise CutLoopError(self._message(name))
            _text.warn(self._message(name), CutLoopWarning)

    def _message(self, name: str) -> str:
        info = self._backend.info
        return (
            f"{name}: {info.id} ({info.driver}) ended its loops early, so its results are wrong. That driver allows "
            f"65,535 turns for all the loops of {info.subgroup_size} neighbouring invocations. Give each invocation "
            "less to do, or use OpenCL, a GPU or a newer Mesa"
        )
