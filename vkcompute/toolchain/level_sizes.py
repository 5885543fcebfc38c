"""A rewrite for lavapipe 22.3, which gives all of a subgroup the size of the mip level that its first lane asks for."""

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.texels import KINDS
from vkcompute.toolchain.types import Image, count_of, scalar_of


def _is_varying_query(module: Module, op: int, words: tuple[int, ...]) -> bool:
    return op == Op.ImageQuerySizeLod and words[3] not in module.constants


def asks_for_level_sizes(module: Module) -> bool:
    """Of a level that is no constant."""
    return any(_is_varying_query(module, *instruction) for instruction in module.instructions)


def with_computed_level_sizes(module: Module) -> bytes:
    """The module that asks only for the first level's size, and halves that itself."""
    rewriter = Rewriter(module)

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if not _is_varying_query(module, op, words):
            return False
        type_id, result, texture, level = words
        type_, image = module.types[type_id], module.types[rewriter.type_of[texture]]
        assert isinstance(image, Image)
        scalar, count = rewriter.type_id(scalar_of(type_)), count_of(type_)
        whole = rewriter.value(op, type_id, texture, rewriter.constant(0))
        sizes = (
            [rewriter.value(Op.CompositeExtract, scalar, whole, at) for at in range(count)] if count > 1 else [whole]
        )
        for axis in range(KINDS[image.kind].axes):  # any further size counts the layers
            halved = rewriter.value(Op.ShiftRightLogical, scalar, sizes[axis], level)
            sizes[axis] = rewriter.glsl(Glsl.UMax, scalar, halved, rewriter.number(scalar_of(type_), 1))
        rewriter.emit(Op.CompositeConstruct if count > 1 else Op.CopyObject, type_id, result, *sizes)
        return True

    return rewriter.replacing(replace)
