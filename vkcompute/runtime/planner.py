"""What a stream notes down while a plan is being made (see plan.py)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from vkcompute.runtime.backend import Bindings, Command, Copy, Fill, Launch, Region, TextureCopy
from vkcompute.runtime.varying import Varying
from vkcompute.toolchain.texture_layout import TextureLayout

if TYPE_CHECKING:
    from vkcompute.runtime.array import Store
    from vkcompute.runtime.kernel import Kernel

OTHER_THREAD = "the arrays within a recorded function can be used only by the thread that called it"


@dataclass(eq=False)
class Slot:
    """Stands for memory that each run of the plan is given, or allocates."""

    nbytes: int
    start: int = 0  # the offset of its first byte in the regions of the steps
    content: bytes | Varying | None = None  # a table from the host
    texture: TextureLayout | None = None  # if it is one that the plan makes


class AddressField(NamedTuple):
    """Where in a launch's constants the address of an array goes."""

    block: int | None  # the number of a uniform block, or None for the push constants
    offset: int


class KernelCall(NamedTuple):
    """A launch whose uniform blocks have no memory yet, and which may still have to be cut into parts."""

    kernel: Kernel
    groups: tuple[int, int, int]
    bindings: Bindings  # without the uniform blocks
    push: bytes | Varying
    blocks: list[bytes | Varying | Region]  # a region for an array that is given as one
    addresses: tuple[AddressField, ...]  # for each of the reachable regions


Step = KernelCall | Command  # its regions lie in slots, or in arrays that the function captured


def accesses(step: Step) -> list[tuple[Region, bool]]:
    """Each region of a step, and whether the step writes it."""
    if type(step) is KernelCall:
        given = [(block, False) for block in step.blocks if isinstance(block, Region)]
        return step.bindings.accesses(step.kernel.shader) + given
    if type(step) is Launch:
        return step.bindings.accesses(step.shader)
    if isinstance(step, Copy | TextureCopy):
        return [(step.source, False), (step.target, True)]
    return [(step.target, True)] if type(step) is Fill else []


@dataclass
class Planner:
    stream: object
    is_open: Callable[[], object]  # false once its `with` block has been left
    steps: list[Step] = field(default_factory=list)
    allocated: set[Slot] = field(default_factory=set)
    stores: list[Store] = field(default_factory=list)  # of the placeholders, which are of no use afterwards
    captured: dict[int, object] = field(default_factory=dict)  # by id: what owns the real memory in the steps

    def add(self, step: Step, owners: Iterable[object]) -> None:
        self.captured.update((id(owner), owner) for owner in owners if type(owner) is not Slot)
        self.steps.append(step)
