"""A call as the simulator takes it, and the outputs that the simulator leaves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.base.arguments import whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.check._arguments import HostArray, HostTexture
from vkcompute.check._compare import BufferContents, Contents, ImageContents, Output
from vkcompute.check._trial import Trial
from vkcompute.errors import ArgumentError
from vkcompute.simulator import Address, Budget, HostLaunch, Outcome
from vkcompute.toolchain.interface import elements
from vkcompute.toolchain.reflection import blocks_of
from vkcompute.toolchain.shader import interface_of, module_of
from vkcompute.toolchain.texels import FORMATS

# For all the simulations of a user's shader together. Groups are left out after the first figure.
BUDGET = Budget(steps=1e6, most_steps=1.5e7)


class Watched(NamedTuple):
    """An output of a launch."""

    name: str
    slot: tuple[int, int, int]
    dtype: np.dtype
    contents: Contents
    answer: Output | None = None
    must_be_written: bool = False

    def within(self, of_memory: np.ndarray) -> np.ndarray:
        """Its part of an array that has an element for each byte of its memory."""
        _, start, size = self.slot
        return of_memory[start : start + size]

    def output_of(self, outcome: Outcome) -> Output:
        return Output(self.within(outcome.memories[self.slot[0]].data).view(self.dtype))


def launch_of(trial: Trial) -> HostLaunch:
    """Making it refuses bad counts before any process is started."""
    shader, invocations = trial.shader, trial.invocations
    what = f"{shader.name}: invocations"
    counts = list(invocations) if isinstance(invocations, tuple | list | np.ndarray) else [invocations]
    if not 1 <= len(counts) <= 3:
        raise ArgumentError(f"{what}: expected one to three ints, got {invocations!r:.80}")
    sizes = zip([*counts, 1, 1], shader.group_size, strict=False)
    x, y, z = (ceil_div(whole_number(count, 1, (1 << 32) // size * size, what), size) for count, size in sizes)
    arguments, has_push = trial.arguments, shader.push_constants is not None
    uniforms = arguments.blocks[has_push:]
    memories = [host.data.tobytes() for host in arguments.buffers] + [block.data for block in uniforms]
    memories += map(_packed, arguments.textures)
    bound = len(memories)
    memories += [host.data.tobytes() for host in arguments.referenced]
    slots = [(at, 0, len(data)) for at, data in enumerate(memories)]
    holders = [*[None] * has_push, *range(len(arguments.buffers), len(arguments.buffers) + len(uniforms))]
    addresses = tuple(
        Address(holder, offset, slots[bound + arguments.referenced.index(host)], host.name)
        for holder, block in zip(holders, arguments.blocks, strict=True)
        for offset, host in block.addresses
    )
    push, layouts = arguments.blocks[0].data if has_push else b"", tuple(host.layout for host in arguments.textures)
    samplers = tuple(arguments.samplers)
    return HostLaunch(shader, (x, y, z), tuple(memories), tuple(slots[:bound]), push, layouts, samplers, addresses)


def _packed(texture: HostTexture) -> bytes:
    data = b""
    for number, level in enumerate(texture.levels):
        data = data.ljust(texture.layout.offset_of(number), b"\0") + level.tobytes()
    return data


def outputs_of_trial(trial: Trial) -> Iterator[Watched]:
    arguments = trial.arguments
    uniforms = [None] * (len(arguments.blocks) - (trial.shader.push_constants is not None))
    for number, host in enumerate([*arguments.buffers, *uniforms, *arguments.textures, *arguments.referenced]):
        if isinstance(host, HostArray | HostTexture) and "write" in host.access:
            data, name = host.data if isinstance(host, HostArray) else host.levels[0], host.name
            slot = number, 0, data.nbytes
            yield Watched(name, slot, data.dtype, trial.contents[name], trial.answers.get(name), name in trial.poisoned)


def outputs_of_launch(launch: HostLaunch) -> Iterator[Watched]:
    """For one that was captured, of whose arrays nothing is known but what the shader declares."""
    interface, bytes_ = interface_of(launch.shader), np.dtype(np.uint8)
    for buffer, slot in zip(interface.buffer_elements, launch.slots, strict=False):
        if "write" in buffer.access:
            block = blocks_of(module_of(launch.shader), buffer)[0]
            yield Watched(buffer.name, slot, bytes_, BufferContents(np.empty(slot[2], bytes_), block))
    slots = launch.slots[len(launch.slots) - len(launch.layouts) :]
    for texture, layout, slot in zip(elements(interface.textures), launch.layouts, slots, strict=True):
        if "write" in texture.access:
            contents = ImageContents(layout, computes_in_halves="float16" in launch.shader.features)
            yield Watched(texture.name, slot, FORMATS[layout.format].dtype, contents)
