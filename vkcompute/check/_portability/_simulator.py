"""Running one launch on Oclgrind's simulated device, in such a way that what it logs is true and can be placed."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vkcompute.check._portability._capture import Captured
from vkcompute.errors import UnavailableError, UnsupportedError
from vkcompute.runtime.backend import Bindings, Region
from vkcompute.runtime.backends import opencl
from vkcompute.runtime.backends.opencl import api
from vkcompute.runtime.backends.opencl.backend import Slab
from vkcompute.runtime.backends.opencl.compiler import ADDRESS_KERNEL, Variant
from vkcompute.toolchain.interface import TextureBinding
from vkcompute.toolchain.shader import interface_of
from vkcompute.toolchain.translate import OPENCL, Row, listing

# Optimized or inlined code has instructions that Oclgrind does not know, and accesses that the shader never made.
_OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-opt-disable"]
_DIALECT = replace(OPENCL, inline="static", exact_lines=True, strict_atomics=True)


class Image(NamedTuple):
    """To Oclgrind it is one more buffer."""

    address: int
    nbytes: int
    binding: TextureBinding


class Simulated(NamedTuple):
    """What it takes to read the log."""

    rows: list[Row]  # of C, which the log numbers from 1
    images: list[Image]


class Simulator:
    """For a process that was started by `oclgrind`."""

    def __init__(self) -> None:
        devices = [device for device in opencl.find_devices() if device.platform.name == "Oclgrind"]
        if not devices:
            raise UnavailableError("pyopencl does not see Oclgrind's device")
        self.version: str = devices[0].driver_version
        self._context = api.cl.Context(devices[:1])
        self._queue = api.cl.CommandQueue(self._context)

    @api.typed_errors
    def run(self, launch: Captured, most_groups: int) -> Simulated:
        """Run the first and the last groups of a launch."""
        if launch.addresses is None:
            raise UnsupportedError("the addresses in its buffer references belong to the device that it was taken from")
        cl, shader, chosen = api.cl, launch.shader, _sample(launch.groups, most_groups)
        dialect = replace(_DIALECT, prelude=f"{_renumbering(launch.groups, chosen)}\n{_DIALECT.prelude}")
        translation, rows = listing(shader, dialect)
        program = cl.Program(self._context, translation.source)
        built = program.build(_OPTIONS, cache_dir=False)
        kernel = Variant(cl.Kernel(built, translation.entry), translation, len(launch.slots))
        # Each buffer ends where its binding does: within one of the pool's slabs, no overrun would show.
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        slabs = [Slab(cl.Buffer(self._context, flags, hostbuf=data or b"\0")) for data in launch.memories]
        regions = tuple(Region(slabs[index], offset, size) for index, offset, size in launch.slots)
        first_texture, push = len(regions) - len(launch.layouts), bytearray(launch.push)
        for block, offset, target in launch.addresses:
            address = self._address_of(slabs[target]).to_bytes(8, "little")
            if block is None:
                push[offset : offset + 8] = address
            else:
                cl.enqueue_copy(self._queue, slabs[block].buffer, address, dst_offset=offset)
        pairs = zip(regions[first_texture:], interface_of(shader).texture_elements, strict=True)
        images = [Image(self._address_of(region.memory) + region.offset, region.size, each) for region, each in pairs]
        bindings = Bindings(regions[:first_texture], (), regions[first_texture:], launch.layouts, launch.samplers)
        kernel.bind(bindings, bytes(push))
        x, y, z = shader.group_size
        cl.enqueue_nd_range_kernel(self._queue, kernel.kernel, (x * len(chosen), y, z), (x, y, z))
        self._queue.finish()
        return Simulated(rows, images)

    @functools.cached_property
    def _address_kernel(self) -> Any:
        return api.cl.Kernel(api.cl.Program(self._context, ADDRESS_KERNEL).build(_OPTIONS, cache_dir=False), "address")

    def _address_of(self, slab: Slab) -> int:
        found, buffer = np.zeros(1, np.uint64), api.cl.Buffer(self._context, api.cl.mem_flags.READ_WRITE, 8)
        self._address_kernel(self._queue, (1,), (1,), slab.buffer, buffer)
        api.cl.enqueue_copy(self._queue, found, buffer)
        return int(found[0])


def _sample(groups: tuple[int, int, int], most: int) -> list[tuple[int, ...]]:
    """All groups, or else the first ones, which have neighbours, and the last ones, which meet the buffers' ends."""
    count, last = math.prod(groups), max(most // 4, 1)
    numbers = range(count) if count <= most else [*range(most - last), *range(count - last, count)]
    return [(n % groups[0], n // groups[0] % groups[1], n // (groups[0] * groups[1])) for n in numbers]


def _renumbering(groups: tuple[int, int, int], chosen: list[tuple[int, ...]]) -> str:
    """The C that makes a row of groups take themselves for the chosen ones of the whole launch."""
    table = ", ".join(f"{number}u" for number in np.ravel([groups, *chosen]))
    return f"""\
__constant uint vkc_groups[] = {{{table}}};
#define get_num_groups(axis) vkc_groups[axis]
#define get_group_id(axis) vkc_groups[3 + 3 * get_group_id(0) + axis]"""
