"""Removing the code that a module's constants switch off, and the declarations that only this code needed."""

from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.pruning.dead_blocks import without_dead_blocks
from vkcompute.toolchain.pruning.unused import without_unused
from vkcompute.toolchain.sizes import array_fault, check_sizes

__all__ = ["check_live_sizes", "without_dead_blocks", "without_unused"]


def check_live_sizes(module: Module, interface: Interface) -> None:
    """As `check_sizes`, but an array that only dead code uses may have any length."""
    if array_fault(module):
        module = Module(without_unused(Module(without_dead_blocks(module, None)), interface))
    check_sizes(module)
