"""The kernels of a shader that cannot be compiled until a call's arguments are known."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vkcompute.errors import UnsupportedError
from vkcompute.runtime import texture_fit
from vkcompute.runtime.array import Array
from vkcompute.runtime.binder import elements_of
from vkcompute.runtime.info import DeviceInfo
from vkcompute.runtime.parameters import Signature, WholeBlock
from vkcompute.runtime.texture import Texture
from vkcompute.toolchain.interface import Block, Bound, TextureBinding
from vkcompute.toolchain.lowering import with_formats
from vkcompute.toolchain.shader import Shader, interface_of, with_its_twin, with_lengths

if TYPE_CHECKING:
    from vkcompute.runtime.kernel import Kernel

_KEPT = 32
WITHOUT_FORMAT = {"image_read_without_format", "image_write_without_format"}


class Variants:
    """One for each length of its arrays of bindings of unstated length and, on a device that must know them, for each
    format of its storage images that state none. A first one is compiled at once, so that errors come early.
    """

    @staticmethod
    def of(shader: Shader, info: DeviceInfo, make_kernel: Callable[[Shader], Kernel]) -> Variants | None:
        """None for the usual shader, which needs only one kernel."""
        bound = dict(enumerate(interface_of(shader).bound))
        unsized = {slot: each for slot, each in bound.items() if each.count == 0}
        images = {
            slot: each for slot, each in bound.items() if isinstance(each, TextureBinding) and each.usage == "storage"
        }
        must_know = shader.features & WITHOUT_FORMAT - info.features
        unstated = {slot: each for slot, each in images.items() if must_know and not each.format}
        return Variants(shader, unsized, unstated, make_kernel) if unsized or unstated else None

    def __init__(
        self,
        shader: Shader,
        unsized: dict[int, Bound],
        unstated: dict[int, TextureBinding],
        make_kernel: Callable[[Shader], Kernel],
    ) -> None:
        self._name, self._unsized, self._unstated = shader.name, unsized, unstated

        @functools.lru_cache(maxsize=_KEPT)
        def kernel(lengths: tuple[int, ...], formats: tuple[str, ...]) -> Kernel:
            def settled(given: Shader) -> Shader:
                sized = with_lengths(given, dict(zip(unsized, lengths, strict=True))) if unsized else given
                return with_formats(sized, dict(zip(unstated, formats, strict=True)))

            return make_kernel(with_its_twin(shader, settled))

        self._kernel = kernel
        kernel((1,) * len(unsized), tuple(map(texture_fit.usual_format, unstated.values())))

    def kernel_for(self, signature: Signature, values: list[Any]) -> Kernel:
        def given(binding: Bound) -> list[tuple[Any, str]]:
            if isinstance(binding, Block):
                at = next(
                    members.start
                    for each, members in zip(signature.blocks, signature.members, strict=True)
                    if each is binding
                )
            else:
                at = signature.position_of(binding)
            value = values[at].value if type(values[at]) is WholeBlock else values[at]
            return elements_of(binding, value, f"{self._name}: {signature.names[at]}")

        lengths = tuple(len(given(binding)) for binding in self._unsized.values())
        return self._kernel(lengths, tuple(_one_format(binding, given(binding)) for binding in self._unstated.values()))


def _one_format(binding: TextureBinding, elements: list[tuple[Any, str]]) -> str:
    first, *others = (_format(binding, value, what) for value, what in elements)
    for format_, (value, what) in zip(others, elements[1:], strict=True):
        if format_ != first and isinstance(value, Texture | Array):
            raise UnsupportedError(
                f"{what}: this device needs one format for a whole array of images, got {first} and {format_}"
            )
    return first


def _format(binding: TextureBinding, value: Any, what: str) -> str:
    """What is no texture is left for the kernel to refuse."""
    if isinstance(value, Texture):
        texture_fit.check_texture(binding, value._layout, what)
        return value.format
    if isinstance(value, Array) and binding.kind == "buffer":
        return texture_fit.format_of_array(binding, value.shape, value.dtype, what)
    return texture_fit.usual_format(binding)
