"""Giving a program the kernel that was tuned for its device."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vkcompute.base.files import PathLike
from vkcompute.bench._recipe import GROUP_AXES, Recipe
from vkcompute.errors import Error
from vkcompute.operations import tuned as store
from vkcompute.runtime import Device, Kernel, registry
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.shader import Shader


@dataclass(frozen=True)
class Tuned:
    """What `tuned` gives."""

    kernel: Kernel
    constants: dict[str, store.Value]  # its specialization constants, its group's sizes, and any macros that were tuned
    is_tuned: bool  # if not, the kernel is the shader at its defaults


def tuned(
    shader: Shader | PathLike,
    device: Device | str | None = None,
    *,
    tag: str | None = None,
    constants: Mapping[str, bool | int | float] | None = None,
    defines: Defines | None = None,
    include_dirs: Iterable[PathLike] = (),
    language: str | None = None,
    entry: str | None = None,
    target: str | None = None,
) -> Tuned:
    """The shader as `tune` found it quickest on this device and driver, or else at its defaults. It runs nothing.

    Give the tag, the fixed constants and the options of loading that `tune` was given. A stored result is used only if
    it leads to the very module that was checked, so after a change to the shader the defaults are back.

        found = vkc.bench.tuned("blur.comp", device)
        found.kernel(pixels // found.constants["PER_INVOCATION"], source, target)
    """
    recipe = Recipe(shader, constants, defines, include_dirs, language=language, entry=entry, target=target)
    chosen = registry.device(device)
    if (stored := store.load(chosen, recipe.key(tag))) and (best := _still_valid(recipe, stored)):
        return Tuned(chosen.kernel(best), _values(best) | stored.best, is_tuned=True)
    plain = recipe.shader({})
    return Tuned(chosen.kernel(plain), _values(plain), is_tuned=False)


def _still_valid(recipe: Recipe, stored: store.Entry) -> Shader | None:
    try:
        best = recipe.shader(stored.best)
    except Error:
        return None
    return best if fingerprint(best, stored.best) == stored.fingerprint else None


def fingerprint(shader: Shader, values: Mapping[str, store.Value]) -> str:
    """With the values, since a program may size its launch by one that leaves no trace in the module."""
    return store.digest(shader.spirv + ascii(sorted(values.items())).encode())


def _values(shader: Shader) -> dict[str, store.Value]:
    sizes: dict[str, store.Value] = dict(zip(GROUP_AXES, shader.group_size, strict=True))
    return sizes | {each.name: each.default for each in shader.constants}
