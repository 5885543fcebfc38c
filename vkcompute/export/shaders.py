"""Exporting one shader."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from vkcompute.base import wording
from vkcompute.base.arguments import whole_number
from vkcompute.base.files import PathLike
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.export import _rewrite, _targets, describe, portable
from vkcompute.export._folder import Folder
from vkcompute.toolchain.shader import Shader, check_runnable, module_of, shipped, shipped_names, with_lengths
from vkcompute.toolchain.sizes import array_fault

_LONGEST_ARRAY = 1 << 20  # of bindings


def names() -> list[str]:
    """The package's own shaders, such as "image/correlate"."""
    return shipped_names()


def shader(
    shader: Shader | str,
    folder: PathLike,
    *,
    constants: Mapping[str, bool | int | float] | None = None,
    lengths: Mapping[str, int] | None = None,
    targets: Iterable[str] | None = None,
) -> dict[str, Any]:
    """Write a `Shader`, or one of `names()`, into a folder of its own, and return the manifest that is written with it.

    `constants` sets specialization constants by name, and `lengths` those of arrays of bindings that state none.
    `targets` chooses among glsl, spirv, header, cuda, opencl, opengl, hlsl and metal, and one that cannot express the
    shader is an error. Without it, all that can are written, and the manifest's "refused" gives the reason for each
    of the others.
    """
    wanted = _targets.chosen(targets, "export: targets")
    specialized = resolve(shader).specialized(**wording.by_name(constants, "export: constants"))
    specialized = sized(specialized, wording.by_name(lengths, "export: lengths"))
    has_fault = array_fault(module_of(specialized))  # which matters only in code that can run
    check_runnable(_rewrite.without_dead_code(specialized) if has_fault else specialized)
    heading = describe.heading("shader", describe.format_of(specialized))
    place = Folder(folder, heading | {"name": specialized.name})
    described, files = _targets.write(specialized, _targets.file_stem(specialized), wanted)
    manifest = place.write(heading | described, files)
    portable.warn(specialized.name, manifest["needs"])
    return manifest


def sized(shader: Shader, lengths: dict[str, Any]) -> Shader:
    """The shader with these lengths, by name, for its arrays of bindings of unstated length."""
    unstated, by_slot = _targets.unstated_lengths(shader), {}
    for name, length in lengths.items():
        if name not in unstated:
            hint = wording.choices(str(name), unstated) if unstated else "it has none"
            raise ArgumentError(
                f"{shader.name}: no array of bindings of unstated length is called {name!r:.80}; {hint}"
            )
        by_slot[unstated[name]] = whole_number(length, 1, _LONGEST_ARRAY, f"{shader.name}: the length of {name}")
    return with_lengths(shader, by_slot) if by_slot else shader


def resolve(given: Shader | str, others: Iterable[str] = ()) -> Shader:
    """`others` are further names that the caller takes, and that a wrong one may have meant."""
    if isinstance(given, Shader):
        return given
    if not isinstance(given, str):
        raise ArgumentTypeError(
            f"export: expected a Shader, from Shader.load, or a shipped shader's name; got {type(given).__name__}"
        )
    known = shipped_names()
    if given not in known:
        meant = [name for name in known if name.rpartition("/")[2] == given]
        meant = meant or difflib.get_close_matches(given.lower(), [*known, *others], n=1)
        hint = f" (nearest: {', '.join(meant)})" if meant else ""
        raise ArgumentError(f"no shipped shader is called {given!r:.80}{hint}; `vkcompute export --list` names them")
    return shipped(given)
