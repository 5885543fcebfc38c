"""Launching a shader on copies of its arguments, with its outputs poisoned, and its indices and addresses tested."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from vkcompute.check._arguments import Arguments, Host, HostArray, HostTexture
from vkcompute.check._guards import GUARD_BYTES, Guards, poison_bytes
from vkcompute.runtime import Array, Device
from vkcompute.runtime.internals import watched_kernel
from vkcompute.runtime.texture import Texture
from vkcompute.toolchain import reference_bounds
from vkcompute.toolchain.bounds import bounded
from vkcompute.toolchain.shader import Shader, interface_of, module_of, rewritten

_REFERENCE_SLACK = GUARD_BYTES // 2  # the rest is for the bytes that an access takes, and for telling the next array's
_NEAR_BYTES = 1 << 20


class StrayAccessError(Exception):
    """The shader went outside an array."""


class GuardedLaunch:
    def __init__(self, shader: Shader, invocations: Any, arguments: Arguments, poisoned: Collection[str]) -> None:
        self._invocations, self._arguments, self._poisoned = invocations, arguments, poisoned
        sizes = defaultdict(list)
        for buffer, host in zip(interface_of(shader).buffer_elements, arguments.buffers, strict=True):
            sizes[buffer.set, buffer.binding].append(host.data.nbytes)
        spirv, self._sites = bounded(module_of(shader), sizes, GUARD_BYTES)
        self._shader = rewritten(shader, spirv)
        self._has_references = "buffer_reference" in shader.features
        if self._has_references:
            spirv = reference_bounds.with_addresses_tested(module_of(self._shader), len(arguments.referenced))
            self._shader = rewritten(shader, spirv)

    def run(
        self, device: Device, poison: int, other_texels: Mapping[HostTexture, list[np.ndarray]] | None = None
    ) -> dict[str, np.ndarray]:
        """What each output then holds. `other_texels` has levels that take the place of some textures' own."""
        kernel = watched_kernel(device, self._shader, {}, on_fault="raise")
        textures = {
            host: self._texture(device, host, (other_texels or {}).get(host, host.levels), poison)
            for host in self._arguments.textures
        }
        arrays: dict[HostArray, Array] = {}

        def upload(host: Host) -> Any:
            if isinstance(host, HostTexture):
                return textures[host].sampled(host.sampler) if host.sampler else textures[host]
            if host not in arrays:
                data = host.data
                arrays[host] = (
                    device.empty(data.shape, data.dtype) if host.name in self._poisoned else device.array(data)
                )
            return arrays[host]

        with Guards(device, poison) as guards, contextlib.ExitStack() as cleanup:
            resources, constants = self._arguments.on_device(upload)
            added = [device.zeros(len(self._sites), np.uint32)]
            referenced = {host.name: arrays[host] for host in self._arguments.referenced}
            if self._has_references:
                added.append(_address_table(device, referenced.values(), cleanup))
            kernel(self._invocations, *resources, *added, *constants)
            self._refuse_stray_indices(added[0].numpy())
            if self._has_references:
                _refuse_stray_address(reference_bounds.stray_address(added[1].numpy()), referenced)
            if overrun := guards.overrun({host.name: array for host, array in arrays.items()}):
                raise StrayAccessError(overrun)
            made: dict[Any, Array | Texture] = {**arrays, **textures}
            return {host.name: made[host].numpy() for host in self._arguments.hosts if "write" in host.access}

    def _texture(self, device: Device, host: HostTexture, levels: list[np.ndarray], poison: int) -> Texture:
        layout = host.layout
        texture = device.empty_texture(layout.shape, layout.format, kind=layout.kind, levels=layout.levels)
        for number, texels in enumerate(levels):
            if host.name in self._poisoned:
                texels = poison_bytes(poison, texels.nbytes).view(texels.dtype).reshape(texels.shape)
            texture.level(number).write(texels)
        return texture

    def _refuse_stray_indices(self, indices: np.ndarray) -> None:
        for (name, length), index in zip(self._sites, indices.view(np.int32), strict=True):
            if index:
                raise StrayAccessError(f"{name} was indexed at {index}, outside its {length} elements")


def _address_table(device: Device, arrays: Collection[Array], cleanup: contextlib.ExitStack) -> Array:
    """An array whose address was taken lasts until it is freed. The scratch is zeros, so a stray list ends there."""
    scratch = device.zeros(GUARD_BYTES, np.uint8)
    for array in (scratch, *arrays):
        cleanup.callback(array.free)
    spans = [(array.address, array.nbytes + _REFERENCE_SLACK) for array in arrays]
    return device.array(reference_bounds.address_table(scratch.address, spans))


def _refuse_stray_address(address: int | None, arrays: Mapping[str, Array]) -> None:
    if address is None:
        return
    if address < _NEAR_BYTES:
        raise StrayAccessError("a buffer reference that is null, or that no array was given for, was followed")
    offsets = {name: address - array.address for name, array in arrays.items()}
    distances = {name: max(-offset, offset - arrays[name].nbytes) for name, offset in offsets.items()}
    if near := [name for name in distances if distances[name] < _NEAR_BYTES]:
        name = min(near, key=distances.__getitem__)
        where = f"the nearest is {name}, at byte {offsets[name]:,} of its {arrays[name].nbytes:,}"
    else:
        where = "look for an index that is negative or too large, or an address that was given as a number"
    raise StrayAccessError(f"a buffer reference led outside every array that was given; {where}")
