"""A call's push constants and uniform blocks: packed from the values of their members, or given as arrays."""

from typing import Any

import numpy as np

from vkcompute.runtime.array import Array
from vkcompute.runtime.binder import Binder, elements_of
from vkcompute.runtime.parameters import Signature, WholeBlock, members_of
from vkcompute.runtime.planner import AddressField
from vkcompute.runtime.varying import Varying, current, derived
from vkcompute.toolchain.interface import Block
from vkcompute.toolchain.packing import Packer
from vkcompute.toolchain.references import can_be_address, take_arrays
from vkcompute.toolchain.shader import Shader

Packed = Any  # the bytes of a block, the region of its array or, within a plan, a `Varying` of its bytes

_NOT_PLAIN = frozenset({Varying, WholeBlock, Array})


def _is_array(value: Any) -> bool:
    """One of NumPy's counts too, so that the binder can say how to upload it."""
    return isinstance(value, Array) or (isinstance(value, np.ndarray) and value.ndim > 0 and value.shape != (2,))


class BlockValues:
    """Each method takes a value for each of the signature's parameters."""

    def __init__(self, shader: Shader, signature: Signature) -> None:
        self._name, self._first = shader.name, len(signature.resources)
        blocks = zip(signature.blocks, signature.members, strict=True)
        self._uniforms = [(Packer(block, shader.name), members) for block, members in blocks]
        self._push = self._uniforms.pop(0) if shader.push_constants else None
        self._has_references = "buffer_reference" in shader.features
        self._can_be_plain = not self._has_references and all(block.count is None for block in shader.uniforms)

    def plain(self, values: list[Any]) -> tuple[bytes, list[Packed]] | None:
        """The push constants and the uniform blocks, if all their members are given as plain values."""
        if not self._can_be_plain or not _NOT_PLAIN.isdisjoint(map(type, values[self._first :])):
            return None
        push = self._push[0](values[self._push[1]]) if self._push else b""
        return push, [pack(values[members]) for pack, members in self._uniforms] if self._uniforms else []

    def with_arrays(
        self, values: list[Any], binder: Binder, is_planned: bool
    ) -> tuple[Packed, list[Packed], tuple[AddressField, ...]]:
        """As `plain`, for any values, and where the addresses of arrays belong. The binder is given those arrays."""
        addresses: list[AddressField] = []

        def packed(pack: Packer, members: list[Any], number: int | None) -> Packed:
            if self._has_references:
                members, found = take_arrays(pack.block, members, _is_array)
                for each in found:
                    binder.add_reference(each, f"{self._name}: {each.name}")
                    addresses.append(AddressField(number, each.offset))
            if is_planned and Varying in map(type, members):  # so it is packed anew for each run
                return derived(lambda *now: pack(now), *members)
            return pack(list(map(current, members)))

        push = packed(self._push[0], values[self._push[1]], None) if self._push else b""
        blocks: list[Packed] = []
        for pack, members in self._uniforms:
            for given, what in self._elements(pack.block, values[members]):
                is_array = isinstance(given, Array)
                blocks.append(
                    binder.uniform_region(pack.block, given, what) if is_array else packed(pack, given, len(blocks))
                )
        return push, blocks, tuple(addresses)

    def _elements(self, block: Block, values: list[Any]) -> list[tuple[Any, str]]:
        """For a block, or each in an array of them: an array or the values of its members, and what to call it."""
        what, first = f"{self._name}: {block.name}", values[0] if values else None
        is_sole_array = (
            len(values) == 1 and isinstance(first, Array) and not can_be_address(block.fields[0].member.type)
        )
        if block.count is None and type(first) is not WholeBlock and not is_sole_array:
            return [(values, what)]
        elements = elements_of(block, first.value if type(first) is WholeBlock else first, what)
        return [(each if isinstance(each, Array) else members_of(block, each, name), name) for each, name in elements]
