"""A rewrite for lavapipe 22.3, which can load a vector's first component in place of another.

It does so where the load states its alignment, as each through a buffer reference must, and the shader has already
loaded or stored the whole vector. Its compiler then reuses that value, but never does so for a volatile load.
"""

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import MemoryAccess, Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.types import Pointer, Reference, Scalar, Struct, Type, Vector, part_of


def _aligned_read(op: int, words: tuple[int, ...]) -> tuple[int, int] | None:
    """Of a load or copy that states its source's alignment: that pointer, and which word holds its memory operands."""
    if op == Op.Load and len(words) > 3:
        pointer, mask_at = words[2], 3
    elif op == Op.CopyMemory and len(words) > 2:
        second_mask_at = (
            3 + (words[2] & MemoryAccess.WITH_A_WORD).bit_count()
        )  # without one, the first is the source's too
        pointer, mask_at = words[1], second_mask_at if second_mask_at < len(words) else 2
    else:
        return None
    return (pointer, mask_at) if words[mask_at] & MemoryAccess.Aligned else None


def has_aligned_loads(module: Module) -> bool:
    return any(_aligned_read(*instruction) for instruction in module.instructions)


def with_volatile_component_loads(module: Module) -> bytes:
    """The module in which each aligned load that may be of a vector's component is volatile."""
    rewriter = Rewriter(module)
    chains = {
        words[1]: words[2:] for op, words in module.instructions if op in (Op.AccessChain, Op.InBoundsAccessChain)
    }

    def target_of(pointer: int) -> Type:
        type_ = module.types[rewriter.type_of[pointer]]
        assert isinstance(type_, Pointer | Reference)
        return type_.target

    def may_be_component(pointer: int) -> bool:
        if not isinstance(target_of(pointer), Scalar):
            return False
        base, *indices = chains.get(pointer, (pointer,))
        if not indices:  # a parameter, say, which a caller may have taken from a vector
            return True
        parent = target_of(base)
        for index in indices[:-1]:
            parent = part_of(parent, module.constants[index][1] if isinstance(parent, Struct) else 0)
        return isinstance(parent, Vector)

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if (read := _aligned_read(op, words)) is None:
            return False
        pointer, mask_at = read
        if not may_be_component(pointer):
            return False
        rewriter.emit(op, *words[:mask_at], words[mask_at] | MemoryAccess.Volatile, *words[mask_at + 1 :])
        return True

    return rewriter.replacing(replace)
