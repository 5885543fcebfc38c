"""What a simulation finds."""

from typing import Literal, NamedTuple

import numpy as np

from vkcompute.toolchain.lines import Line

Severity = Literal["failure", "warning"]


class Fault(NamedTuple):
    severity: Severity
    kind: str
    cause: str  # with the values of one invocation that met it
    remedy: str
    line: Line | None
    subject: str = ""  # the variable or function, which tells apart the faults of one line
    is_safe_if_robust: bool = False  # a read outside a buffer, whose value is never used

    @property
    def key(self) -> tuple[object, ...]:
        """The same for the same fault in another invocation or simulation."""
        return self.kind, self.line, self.remedy, self.subject


class Faults:
    """The first example of each."""

    def __init__(self) -> None:
        self._found: dict[object, Fault] = {}

    def add(self, fault: Fault) -> None:
        self._found.setdefault(fault.key, fault)

    def all(self) -> list[Fault]:
        """A stray read that is used is told once, with that use."""
        used = {
            (each.line, each.subject)
            for each in self._found.values()
            if each.kind == "stray-access" and not each.is_safe_if_robust
        }
        return [
            each for each in self._found.values() if not (each.is_safe_if_robust and (each.line, each.subject) in used)
        ]


def written(value: np.ndarray | np.generic) -> str:
    """A number or a vector, as a message shows it."""
    if value.ndim:
        return f"({', '.join(map(written, np.asarray(value)))})"
    return str(value).removesuffix(".0").replace("nan", "NaN")


def first_of(bits: np.ndarray) -> tuple[int, ...]:
    """The index of a true element in the lowest lane that has one."""
    lane = int(bits.reshape(-1, bits.shape[-1]).any(axis=0).argmax())
    return *(int(at) for at in np.unravel_index(bits[..., lane].argmax(), bits.shape[:-1])), lane
