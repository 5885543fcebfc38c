"""Refusing a texture or a sampler that does not fit what the shader does with it."""

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from vkcompute.toolchain.interface import TextureBinding
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS, KINDS
from vkcompute.toolchain.texture_layout import TextureLayout

_NUMBERS = {"f": "float", "i": "int", "u": "uint"}


def glsl_type(binding: TextureBinding) -> str:
    prefix, stem = (
        binding.dtype.kind.replace("f", ""),
        {"storage": "image", "sampled": "sampler"}.get(binding.usage, "texture"),
    )
    return prefix + stem + KINDS[binding.kind].glsl


def usual_format(binding: TextureBinding) -> str:
    """One that fits the binding, for compiling a shader before any texture is given."""
    if binding.dtype.itemsize == 8:
        return binding.format or f"r64{'ui' if binding.dtype.kind == 'u' else 'i'}"
    return (
        binding.format
        or ("r" if binding.has_atomics else "rgba") + {"f": "32f", "i": "32i", "u": "32ui"}[binding.dtype.kind]
    )


def format_of_array(binding: TextureBinding, shape: tuple[int, ...], dtype: np.dtype, what: str) -> str:
    """For an array that is given as a texel buffer: the stated format, or else that of its dtype and last axis."""
    if binding.format:
        return binding.format
    wanted = (dtype, shape[-1] if len(shape) > 1 else 1, _NUMBERS[binding.dtype.kind])
    for each in FORMATS.values():
        if (each.dtype, each.channels, each.reads_as) == wanted and not each.is_packed:
            return each.name
    raise ArgumentTypeError(
        f"{what}: no format of the shader's {glsl_type(binding)} is like an array of {dtype} of shape {shape}"
    )


def check_texture(binding: TextureBinding, layout: TextureLayout, what: str) -> None:
    format_, declared = FORMATS[layout.format], glsl_type(binding)
    if layout.kind != binding.kind:
        hint = f'; make it with kind="{binding.kind}"' * (binding.kind not in ("1d", "2d", "3d"))
        raise ArgumentError(
            f"{what}: the shader's {declared} takes a {binding.kind} texture, "
            f"got a {layout.kind} one of {layout.shape}{hint}"
        )
    if binding.format not in (None, layout.format):
        raise ArgumentTypeError(
            f"{what}: expected the format {binding.format}, as the shader states, got {layout.format}"
        )
    if format_.reads_as != _NUMBERS[binding.dtype.kind] or (format_.bits[0] == 64) != (binding.dtype.itemsize == 8):
        raise ArgumentTypeError(
            f"{what}: the shader's {declared} takes a format that is read as {binding.dtype}, "
            f"such as {usual_format(binding)}, got {layout.format}"
        )
    if binding.usage == "storage" and not format_.spirv:
        raise ArgumentTypeError(f"{what}: {layout.format} can be sampled, but cannot be a storage image")
    if binding.has_atomics and format_.bits not in ((32,), (64,)):
        raise ArgumentTypeError(f"{what}: atomics need a format of one channel of 32 or 64 bits, got {layout.format}")


def check_uses(binding: TextureBinding, layout: TextureLayout, uses: frozenset[str], device: str, what: str) -> None:
    """`uses` are those that the device allows the format."""
    needed = "atomic" if binding.has_atomics else "storage" if binding.usage == "storage" else "sampled"
    if needed not in uses:
        verb = {"atomic": "do atomics on", "storage": "have a storage image of", "sampled": "sample"}[needed]
        raise UnsupportedError(f"{what}: {device} cannot {verb} {layout.format} as a {layout.kind} texture")


def check_sampling(
    layout: TextureLayout, sampler: Sampler, compares: bool, uses: frozenset[str], device: str, what: str
) -> None:
    format_ = FORMATS[layout.format]
    if compares and sampler.compare is None:
        raise ArgumentError(f'{what}: the shader compares with it, so its sampler needs a compare, such as "less"')
    if not compares and sampler.compare is not None:
        raise ArgumentError(f"{what}: its sampler has a compare, which only a shadow sampler in the shader takes")
    if compares and not format_.is_depth:
        raise ArgumentTypeError(
            f"{what}: the shader compares with it, which needs depth32f or depth16, got {layout.format}"
        )
    if "linear" in (sampler.filter, sampler.mip_filter):
        if format_.reads_as != "float":
            raise ArgumentError(f'{what}: the integers of {layout.format} cannot be blended; use filter="nearest"')
        if "linear" not in uses and not compares:
            raise UnsupportedError(f'{what}: {device} cannot filter {layout.format} linearly; use filter="nearest"')
