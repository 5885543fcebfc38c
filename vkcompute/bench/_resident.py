"""Timing a user's shader on copies of its arguments that stay on the device."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from vkcompute.bench._measure import replayed
from vkcompute.bench._timing import ROTATION, WARM_UPS, Calls, Effort, Timing, batch_size, is_slow, on_wall, sample
from vkcompute.check.trials import Host, HostArray, HostTexture, Trial
from vkcompute.runtime import Array, Device
from vkcompute.runtime.internals import barrier, watched_kernel
from vkcompute.runtime.texture import Texture

_Resources = dict[Host, Array | Texture]

_MOST_SPARE_BYTES = 1 << 30  # for the copies that let one sample hold many launches of a shader that changes its inputs
_SHARE_OF_MEMORY = 8  # nor more than this fraction of the device's


class ResidentCall:
    """Within `with ResidentCall(trial, device) as call:`, the shader is compiled and warm.

    What it both reads and writes is put back before each launch, while no clock runs.
    """

    def __init__(self, trial: Trial, device: Device) -> None:
        self._trial, self._device = trial, device
        self._hosts = trial.arguments.hosts
        self._changed = [host for host in self._hosts if host.access == "read-write"]
        self._room = min(_MOST_SPARE_BYTES, device.limits.memory_bytes // _SHARE_OF_MEMORY)
        self._made: list[Array | Texture] = []

    def __enter__(self) -> ResidentCall:
        try:
            self._prepare()
        except BaseException:
            self._free()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._free()

    def _free(self, kept: int = 0) -> None:
        """An array whose address was taken lasts until it is freed."""
        while len(self._made) > kept:
            self._made.pop().free()

    def _prepare(self) -> None:
        device, start = self._device, time.perf_counter()
        self._kernel = watched_kernel(device, self._trial.shader, {}, on_fault="raise")
        building = time.perf_counter() - start
        self._sets = [self._upload(self._hosts)]
        if device.is_gpu and sum(each.nbytes for each in self._made) <= device.limits.memory_bytes // _SHARE_OF_MEMORY:
            self._sets += [self._copies(self._sets[0]) for _ in range(ROTATION - 1)]
        self._originals = self._copies({host: self._sets[0][host] for host in self._changed})
        self._next_call_ms = self._call_timer()
        first_ms, second_ms = self._next_call_ms(), self._next_call_ms()
        self.compile_ms = building * 1e3 + max(first_ms - second_ms, 0)  # a CPU driver compiles at the first launch
        for _ in range(0 if is_slow(second_ms) else WARM_UPS * len(self._sets) - 2):
            self._next_call_ms()

    def _upload(self, hosts: Iterable[Host]) -> _Resources:
        resources: _Resources = {}
        for host in hosts:
            if isinstance(host, HostArray):
                resources[host] = self._device.array(host.data)
            else:
                resources[host] = self._texture(host)
            self._made.append(resources[host])
        return resources

    def _texture(self, host: HostTexture) -> Texture:
        layout = host.layout
        texture = self._device.empty_texture(layout.shape, layout.format, kind=layout.kind, levels=layout.levels)
        for number, texels in enumerate(host.levels):
            texture.level(number).write(texels)
        return texture

    def _copies(self, resources: _Resources) -> _Resources:
        copies: _Resources = {}
        for host, resource in resources.items():
            copies[host] = resource.copy()
            self._made.append(copies[host])
        return copies

    def _launcher(self, resources: Mapping[Host, Any]) -> Callable[[], None]:
        def bound(host: Host) -> Any:
            if isinstance(host, HostTexture):
                return resources[host].sampled(host.sampler) if host.sampler else resources[host]
            if host not in resources:  # a uniform block that is given as an array
                return self._upload([host])[host]
            return resources[host]

        bindings, constants = self._trial.arguments.on_device(bound)
        return functools.partial(self._kernel, self._trial.invocations, *bindings, *constants)

    def _restore(self, resources: _Resources) -> None:
        for host, original in self._originals.items():
            if isinstance(target := resources[host], Texture):
                target.write(original)
            else:
                target[...] = original

    def _call_timer(self) -> Callable[[], float]:
        calls, sets = (
            Calls(list(map(self._launcher, self._sets)), self._device.synchronize),
            itertools.cycle(self._sets),
        )

        def next_ms() -> float:
            self._restore(next(sets))
            return calls.next_ms()  # which waits before it starts the clock

        return next_ms

    def calls(self, effort: Effort) -> Timing:
        """The launch and the wait, on the wall clock."""
        return sample(self._next_call_ms, effort.for_calls)

    def replays(self, effort: Effort) -> Timing:
        """A recorded launch, on the device's clock."""
        if not self._changed:
            return replayed(self._device, list(map(self._launcher, self._sets)), effort)
        sets, batch_ms = list(self._sets), self._batch_timer(self._sets)
        most = self._room // max(sum(each.nbytes for each in self._originals.values()), 1)
        for shared in itertools.islice(
            itertools.cycle(self._sets), min(len(sets) * (batch_size(batch_ms()) - 1), most)
        ):
            sets.append(shared | self._copies(self._originals))
        return sample(self._batch_timer(sets), effort).each(len(sets))

    def _batch_timer(self, sets: list[_Resources]) -> Callable[[], float]:
        """One launch on each set. No two sets share what the shader changes, so all can be put back beforehand."""
        device, launchers = self._device, list(map(self._launcher, sets))
        with device.record() as restoring:
            for resources in sets:
                self._restore(resources)
            barrier(device)
        with device.record() as batch:
            for launch in launchers:
                launch()
                barrier(device)  # or launches on different arrays would overlap

        def batch_ms() -> float:
            if device.is_gpu:  # so that it is busy when the clock starts
                restoring.run()
                batch.run()
            restoring.run()
            with device.timer() as timer:
                batch.run()
            return timer.ms

        return batch_ms

    def outputs(self) -> dict[str, np.ndarray]:
        """What the last timed launch on the first set left."""
        return self._download(self._sets[0])

    def _download(self, resources: _Resources) -> dict[str, np.ndarray]:
        return {host.name: resources[host].numpy() for host in self._hosts if "write" in host.access}

    def stages(self, effort: Effort) -> tuple[Timing, Timing, Timing]:
        """The upload, the download, and all from NumPy to NumPy, on the wall clock."""
        kept, wait = len(self._made), self._device.synchronize

        def upload() -> _Resources:
            self._free(kept)
            return self._upload(self._hosts)

        def whole() -> object:
            self._launcher(resources := upload())()
            return self._download(resources)

        return on_wall(upload, wait, effort), on_wall(self.outputs, wait, effort), on_wall(whole, wait, effort)
