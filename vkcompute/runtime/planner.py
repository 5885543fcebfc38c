"""What a stream notes down while a plan is being made (see plan.py)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vkcompute.runtime.backend import Region


@dataclass(eq=False)
class Slot:
    """Stands for memory that each run of the plan is given, or allocates."""

    nbytes: int
    start: int = 0  # the offset of its first byte in the regions of the steps
    content: np.ndarray | None = None  # a table from the host, which each run uploads


class Step(NamedTuple):
    regions: tuple[Region, ...]  # within slots
    submit: Callable[[tuple[Region, ...], list[object]], None]  # given the real regions, and what owns them


@dataclass
class Planner:
    is_open: Callable[[], object]  # false once its `with` block has been left
    steps: list[Step] = field(default_factory=list)
    allocated: set[Slot] = field(default_factory=set)
