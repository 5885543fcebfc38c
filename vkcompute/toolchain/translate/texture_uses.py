"""Which of a shader's textures are written, and how the others are read."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import SAMPLING

_FILTERING = {Op.ImageSampleExplicitLod, Op.ImageSampleProjExplicitLod}  # the hardware neither gathers nor compares
_FETCHING = {Op.ImageFetch, Op.ImageRead}


class TextureUses(NamedTuple):
    """By places in `Interface.texture_elements` and `sampler_elements`."""

    written: tuple[int, ...]
    reads: tuple[tuple[int, int | None], ...]  # that the hardware might serve: a texture and any sampler
    samplings: int  # instructions that sample or gather, once all calls are inlined


def sampled_pairs(interface: Interface) -> Iterator[tuple[int, int, bool]]:
    """The places of each texture and sampler that may be used together, and whether that is to compare."""
    for texture, sampler, compares in interface.samplings:
        textures = [at for at, each in enumerate(interface.texture_elements) if each is texture]
        samplers = [at for at, each in enumerate(interface.sampler_elements) if each is sampler]
        for element, at in enumerate(textures):
            yield from ((at, each, compares) for each in ([samplers[element]] if sampler is texture else samplers))


def texture_uses(module: Module, interface: Interface) -> TextureUses:
    """`reads` may hold more than the code does, since it does not tell which texture each instruction is on."""

    @functools.cache
    def samplings(function: int) -> int:
        body = module.functions[function].body
        return sum(samplings(words[2]) if op == Op.FunctionCall else op in SAMPLING for op, words in body)

    textures = list(enumerate(interface.texture_elements))
    ops = {op for function in module.functions.values() for op, _ in function.body}
    reads: list[tuple[int, int | None]] = []
    if ops & _FILTERING:
        reads += [(texture, sampler) for texture, sampler, compares in sampled_pairs(interface) if not compares]
    if ops & _FETCHING:
        reads += [(at, None) for at, each in textures if each.access == "read"]
    written = tuple(at for at, each in textures if "write" in each.access)
    return TextureUses(written, tuple(reads), samplings(module.entry.id))
