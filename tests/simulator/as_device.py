"""The simulator as a device, so that the tests of what real devices compute can be run on it."""

import dataclasses
import functools
import time

import numpy as np

import vkcompute as vkc
from vkcompute import simulator
from vkcompute.runtime.backend import ON_DEVICE, Backend, Copy, Fill, Launch, TextureCopy
from vkcompute.runtime.info import DeviceInfo
from vkcompute.runtime.profiles import profiles
from vkcompute.simulator import preparation
from vkcompute.simulator.memory import ADDRESS_BITS
from vkcompute.toolchain.lowering.matrix_shapes import TENSOR_CORES

SIMULATED = "simulator:0"
WHOLE = simulator.Budget(np.inf, np.inf)


class Slab:
    def __init__(self, nbytes):
        self.host = np.zeros(nbytes, np.uint8)


def bytes_of(region):
    return region.memory.host[region.offset : region.offset + region.size]


class SimulatedBackend(Backend):
    alignment = 16

    def __init__(self, info):
        self.info, self.slabs, self.faults, self._addressed = info, set(), [], []

    def allocate(self, nbytes, options=ON_DEVICE):
        self.slabs.add(slab := Slab(nbytes))
        return slab

    def release(self, memory):
        self.slabs.discard(memory)

    def allocate_texture(self, layout):
        return Slab(layout.nbytes)

    def address(self, region):
        if region not in self._addressed:
            self._addressed.append(region)
        return self._addressed.index(region) + 1 << ADDRESS_BITS

    def write(self, region, data):
        bytes_of(region)[:] = data

    def read(self, region, data):
        data[:] = bytes_of(region)

    def submit(self, command):
        if isinstance(command, Launch):
            self._launch(command)
        elif isinstance(command, Copy | TextureCopy):
            bytes_of(command.target)[:] = bytes_of(command.source)
        elif isinstance(command, Fill):
            bytes_of(command.target).view("u4")[:] = command.word

    def _launch(self, launch):
        bindings = launch.bindings
        groups = tuple(bytes_of(bindings.counts[0]).view("u4").tolist()) if bindings.counts else launch.groups
        addressed = self._addressed if "buffer_reference" in launch.shader.features else []
        regions = [*bindings.by_slot(), *addressed]
        spans = _spans(regions)
        slots = [next((at, r.offset - s.offset, r.size) for at, s in enumerate(spans) if _holds(s, r)) for r in regions]
        bound = len(bindings.by_slot())
        given = simulator.HostLaunch(
            launch.shader,
            groups,
            tuple(bytes_of(span).tobytes() for span in spans),
            tuple(slots[:bound]),
            launch.push,
            bindings.layouts,
            bindings.samplers,
            tuple(simulator.Address(-1, 0, slot, "") for slot in slots[bound:]),  # the data holds them already
        )
        if all(groups):
            size = self.info.subgroup_size
            outcome = simulator.simulate(given, simulator.Subgroups(size, size), WHOLE)
            assert not outcome.unfinished
            self.faults += [(launch.shader.name, fault) for fault in outcome.faults]
            for span, memory in zip(spans, outcome.memories, strict=True):
                bytes_of(span)[:] = memory.data[: span.size]

    def replay(self, prepared):
        for command in prepared:
            self.submit(command)

    def compile(self, shader):
        return shader

    def prepare(self, commands):
        return list(commands)

    def mark(self):
        return time.perf_counter()

    def elapsed_ms(self, start, end):
        return 1000 * (end - start)

    def _nothing(self, *_):
        pass

    release_texture = discard_program = discard_replay = synchronize = close = _nothing


def _holds(span, region):
    return span.memory is region.memory and span.offset <= region.offset <= span.offset + span.size - region.size


def _spans(regions):
    """Those that overlap, joined."""
    spans = []
    for region in sorted(regions, key=lambda each: (id(each.memory), each.offset)):
        if spans and spans[-1].overlaps(region):
            last = spans.pop()
            region = last._replace(size=max(last.size, region.offset + region.size - last.offset))
        spans.append(region)
    return spans


@functools.cache
def simulated_device(subgroup_size=32):
    limits = dataclasses.replace(profiles()["nvidia"].limits, memory_bytes=4 << 30, allocation_bytes=1 << 30)
    info = DeviceInfo(
        id=SIMULATED,
        name="the simulator",
        vendor="",
        kind="cpu",
        driver="NumPy",
        subgroup_size=subgroup_size,
        limits=limits,
        features=preparation._FEATURES,
        matrix_shapes=TENSOR_CORES,
        stands_in_for_gpu=True,
    )
    return vkc.Device(info, lambda: SimulatedBackend(info))


def device_named(id_):
    return simulated_device() if id_ == SIMULATED else vkc.device(id_)
