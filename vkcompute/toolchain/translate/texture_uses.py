"""Which of a shader's textures are written, and how the others are read."""

import functools
from collections.abc import Container, Iterator
from typing import NamedTuple

from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import SAMPLING

_FILTERING = {Op.ImageSampleExplicitLod, Op.ImageSampleProjExplicitLod}  # the hardware neither gathers nor compares
_FETCHING = {Op.ImageFetch, Op.ImageRead}
_OFTEN = 8


class TextureUses(NamedTuple):
    """By places in `Interface.texture_elements` and `sampler_elements`."""

    written: tuple[int, ...]
    reads: tuple[tuple[int, int | None], ...]  # that the hardware might serve: a texture and any sampler
    samplings: int  # instructions that sample or gather, once all calls are inlined
    pairs: tuple[tuple[int, int], ...]  # each texture and sampler that those may use
    reads_often: bool  # an invocation reads in a loop, or in many places


def sampled_pairs(interface: Interface) -> Iterator[tuple[int, int, bool]]:
    """The places of each texture and sampler that may be used together, and whether that is to compare."""
    for texture, sampler, compares in interface.samplings:
        textures = [at for at, each in enumerate(interface.texture_elements) if each is texture]
        samplers = [at for at, each in enumerate(interface.sampler_elements) if each is sampler]
        for element, at in enumerate(textures):
            yield from ((at, each, compares) for each in ([samplers[element]] if sampler is texture else samplers))


def texture_uses(module: Module, interface: Interface) -> TextureUses:
    """`reads` may hold more than the code does, since it does not tell which texture each instruction is on."""
    textures = list(enumerate(interface.texture_elements))
    ops = {op for function in module.functions.values() for op, _ in function.body}
    reads: list[tuple[int, int | None]] = []
    if ops & _FILTERING:
        reads += [(texture, sampler) for texture, sampler, compares in sampled_pairs(interface) if not compares]
    if ops & _FETCHING:
        reads += [(at, None) for at, each in textures if each.access == "read"]
    written = tuple(at for at, each in textures if "write" in each.access)
    reads_often = _count(module, _FILTERING | _FETCHING, turns=_OFTEN) >= _OFTEN
    pairs = tuple(dict.fromkeys((texture, sampler) for texture, sampler, _ in sampled_pairs(interface)))
    return TextureUses(written, tuple(reads), _count(module, SAMPLING, turns=1), pairs, reads_often)


def _count(module: Module, ops: Container[int], turns: int) -> int:
    """How many of these instructions would run, if every branch were taken and every loop had so many turns."""

    @functools.cache
    def in_function(function: int) -> int:
        total, open_loops = 0, set[int]()  # by the labels that follow them
        for op, words in module.functions[function].body:
            if op == Op.LoopMerge:
                open_loops.add(words[0])
            elif op == Op.Label:
                open_loops.discard(words[0])
            total += (in_function(words[2]) if op == Op.FunctionCall else op in ops) * turns ** len(open_loops)
        return total

    return in_function(module.entry.id)
