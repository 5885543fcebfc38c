"""The forms in which a shader is written, each with the names that a host needs to call it."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

from vkcompute.base.arguments import option
from vkcompute.errors import ArgumentError, ArgumentTypeError, UnavailableError, UnsupportedError
from vkcompute.export import _cross, describe
from vkcompute.export._glsl import own_glsl
from vkcompute.export._header import header
from vkcompute.export.describe import Json
from vkcompute.runtime.backends import translated
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.translate import CUDA, OPENCL, OPENCL_POCL6, Dialect, translate
from vkcompute.toolchain.translate.values import stem

Files = dict[str, bytes]

_OPENCL = dataclasses.replace(OPENCL, name="OpenCL C 1.2")
_IS_POCL_ON_A_CPU = "defined(POCL_DEVICE_ADDRESS_BITS) && !defined(__NVPTX__) && !defined(__SPIR__)"


class _Target(NamedTuple):
    ending: str
    write: Callable[[Shader, str], tuple[str | bytes, Json]]  # given the stem of its files


def _spirv(shader: Shader, _: str = "") -> tuple[bytes, Json]:
    """Little-endian, whichever way the shader came."""
    module = module_of(shader)
    return module.encode(module.instructions), {"entry": module.entry_name, "version": "{}.{}".format(*module.version)}


def _glsl(shader: Shader, _: str) -> tuple[str, Json]:
    own = own_glsl(shader)
    return own or _cross.vulkan_glsl(shader), {"entry": "main", "decompiled": own is None}


def _c(shader: Shader, dialect: Dialect) -> tuple[str, Json]:
    if missing := shader.features - translated.features(dialect, float64=True, atomics64=True):
        raise UnsupportedError(f"needs {', '.join(sorted(missing))}, which {dialect.name} lacks")
    made = translate(shader, dialect)
    kinds = ("buffer", "offset") if dialect.binds_offsets else ("buffer",)
    slots = range(len(shader.buffers) + len(shader.uniforms))
    roles: list[Json] = [{"kind": kind, "slot": slot} for slot in slots for kind in kinds]
    roles += [{"kind": "size", "slot": slot} for slot in made.measured]
    roles += [{"kind": "push_constants", "bytes": made.push_bytes}] * bool(made.push_bytes)
    parameters = [{"name": name} | role for name, role in zip(made.parameters, roles, strict=True)]
    return made.source, {"entry": made.entry, "subgroup_size": dialect.subgroup_size, "parameters": parameters}


def _opencl(shader: Shader, _: str) -> tuple[str, Json]:
    """The kernel twice, with one signature: plainly, and in the shape that every version of PoCL compiles rightly."""
    plain, known = _c(shader, _OPENCL)
    for_pocl = translate(shader, OPENCL_POCL6).source
    return f"#if !({_IS_POCL_ON_A_CPU})\n\n{plain}\n#else\n\n{for_pocl}\n#endif\n", known


TARGETS = {
    "glsl": _Target(".comp", _glsl),
    "spirv": _Target(".spv", _spirv),
    "header": _Target(".h", lambda shader, stem: header(shader, _spirv(shader)[0], stem)),
    "cuda": _Target(".cu", lambda shader, _: _c(shader, CUDA)),
    "opencl": _Target(".cl", _opencl),
    "opengl": _Target(".glsl", lambda shader, _: _cross.opengl(shader)),
    "hlsl": _Target(".hlsl", lambda shader, _: _cross.hlsl(shader)),
    "metal": _Target(".metal", lambda shader, _: _cross.metal(shader)),
}


def chosen(targets: str | Iterable[str] | None, what: str) -> list[str] | None:
    if targets is None:
        return None
    if not isinstance(targets, Iterable):
        raise ArgumentTypeError(f"{what}: expected names such as ['spirv', 'cuda'], got {targets!r:.80}")
    known = tuple(TARGETS)
    numbers = {option(name, known, what) for name in ([targets] if isinstance(targets, str) else targets)}
    if not numbers:
        raise ArgumentError(f"{what}: expected at least one of {', '.join(known)}")
    return [known[number] for number in sorted(numbers)]


def file_stem(shader: Shader) -> str:
    """Only ASCII letters, digits and underscores, so that it suits any file system and C."""
    name = shader.name.removesuffix(".comp").removesuffix(".spv")
    return stem(name, "") or stem(f"shader {name}", "shader")


def write(shader: Shader, path: str, targets: list[str] | None) -> tuple[Json, Files]:
    """A shader's description, and its files at `path` plus an ending.

    A target that was asked for by name must succeed. Any other that cannot be written is listed with the reason.
    """
    written, refused, files = {}, {}, {}
    for name in targets or TARGETS:
        ending, write_target = TARGETS[name]
        try:
            content, known = write_target(shader, path.rpartition("/")[2])
        except (UnsupportedError, UnavailableError) as error:
            refused[name] = str(error).removeprefix(f"{shader.name}: ")
            if targets:
                raise type(error)(f"{shader.name}: cannot be exported as {name}: {refused[name]}") from None
        else:
            files[path + ending] = content.encode(errors="replace") if isinstance(content, str) else content
            written[name] = {"file": path + ending} | known
    made = {"needs": describe.needs(shader), "targets": written, "refused": refused}
    return describe.interface(shader) | made, files
