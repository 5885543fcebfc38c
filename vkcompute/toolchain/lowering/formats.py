"""Stating the format of storage images whose shader leaves it open."""

from collections.abc import Mapping

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import texels
from vkcompute.toolchain.ids import is_known, operands_of
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.signatures import CHAINS, IMAGE_OPS
from vkcompute.toolchain.types import ArrayType, Image

_HANDING_ON = {*CHAINS, Op.Load, Op.CopyObject, Op.CompositeExtract}
_FORMAT = 6  # its place among the operands of OpTypeImage


def state_formats(module: Module, formats: Mapping[int, str]) -> bytes:
    """`formats` are by the ids of variables, none of which may be passed to a function."""
    rewriter = Rewriter(module)
    rewriter.require(Capability.StorageImageExtendedFormats)
    numbers = {id_: texels.FORMATS[name].spirv for id_, name in formats.items()}  # for what is derived from them too
    for id_, name in formats.items():
        if not numbers[id_]:
            raise UnsupportedError(
                f"{module.names.get(id_) or 'an image'} states no format, which this device needs, "
                f"and SPIR-V has no name for {name}"
            )

    def retyped(type_: int, number: int) -> int:
        """An image, or a pointer to or an array of them, with this format."""
        operands = module.type_operands[type_]
        if isinstance(module.types[type_], Image):
            return rewriter.once(Op.TypeImage, *operands[:_FORMAT], number, *operands[_FORMAT + 1 :])
        if isinstance(module.types[type_], ArrayType):
            op = Op.TypeArray if operands[1:] else Op.TypeRuntimeArray
            return rewriter.once(op, retyped(operands[0], number), *operands[1:])
        return rewriter.once(Op.TypePointer, operands[0], retyped(operands[1], number))

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if op == Op.Variable and words[1] in formats:
            rewriter.redeclare(Op.Variable, retyped(words[0], numbers[words[1]]), *words[1:])
            return True
        if op in _HANDING_ON and words[2] in numbers:
            numbers[words[1]] = numbers[words[2]]
            rewriter.emit(op, retyped(words[0], numbers[words[1]]), *words[1:])
            return True
        if is_known(op) and op not in IMAGE_OPS and not numbers.keys().isdisjoint(operands_of(module, op, words)):
            raise UnsupportedError(f"hands an image of unstated format to Op{Op(op).name}, and this device needs one")
        return False

    return rewriter.replacing(replace)
