"""Running one launch on Oclgrind's simulated device, in such a way that what it logs is true and can be placed."""

import math
from dataclasses import replace

import numpy as np

from vkcompute.check._portability._capture import Captured
from vkcompute.errors import UnavailableError
from vkcompute.runtime.backend import Bindings, Region
from vkcompute.runtime.backends import opencl
from vkcompute.runtime.backends.opencl import api
from vkcompute.runtime.backends.opencl.backend import Slab
from vkcompute.runtime.backends.opencl.compiler import Variant
from vkcompute.toolchain.translate import OPENCL, Row, listing

# Optimized or inlined code has instructions that Oclgrind does not know, and accesses that the shader never made.
_OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-opt-disable"]
_DIALECT = replace(OPENCL, inline="static", exact_lines=True, strict_atomics=True)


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
    def run(self, launch: Captured, most_groups: int) -> list[Row]:
        """Run the first and the last groups of a launch. Gives the rows of C, which the log numbers from 1."""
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
        kernel.bind(Bindings(regions), launch.push)
        x, y, z = shader.group_size
        cl.enqueue_nd_range_kernel(self._queue, kernel.kernel, (x * len(chosen), y, z), (x, y, z))
        self._queue.finish()
        return rows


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
