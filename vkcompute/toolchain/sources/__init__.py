"""Compiling HLSL and Slang files, each with its own compiler."""

from collections.abc import Iterable
from pathlib import Path

from vkcompute.base import files
from vkcompute.errors import ShaderError, UnavailableError
from vkcompute.toolchain import binary, compilers
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.entry_points import only_entry
from vkcompute.toolchain.language import for_older_tools
from vkcompute.toolchain.sources import dxc, slang
from vkcompute.toolchain.sources.debug_info import with_source_files
from vkcompute.toolchain.sources.names import with_names_of_the_source
from vkcompute.toolchain.sources.registers import with_own_bindings
from vkcompute.toolchain.sources.request import Request


def language_by_ending(path: Path) -> str:
    return {".hlsl": "hlsl", ".slang": "slang"}.get(path.suffix.lower(), "glsl")


def compile_file(
    path: Path,
    language: str,
    include_dirs: Iterable[Path],
    defines: Defines | None,
    entry: str | None,
    target: str | None,
    lines: bool,
) -> bytes:
    """SPIR-V of one entry point, with source `lines` if asked. Errors read `file:line: cause`."""
    files.check_size(path, binary.MAX_BYTES)
    macros = compilers.macros(defines, str(path), "0", "1")
    request = Request(path, language, tuple(folder.absolute() for folder in include_dirs), macros, entry, lines)

    def compile_for(target: str) -> bytes:
        spirv = (dxc.compile_hlsl(request, target) if language == "hlsl" else None) or slang.compile_(request, target)
        if spirv is None:
            program = "a `dxc` that writes SPIR-V, or `slangc`," if language == "hlsl" else "`slangc`"
            raise UnavailableError(
                f"{path}: compiling {'HLSL' if language == 'hlsl' else 'Slang'} needs the slang extra: "
                f'`pip install "vkcompute[slang]"`. Or put {program} on the PATH, or load a .spv file'
            )
        try:
            spirv = only_entry(spirv, entry)
        except ShaderError as error:
            raise ShaderError(f"{path}: {error}") from None
        slang.check_target(spirv, target, str(path))
        return spirv

    module = binary.decode(compilers.for_target(compile_for, target, str(path)))
    code = with_names_of_the_source(with_own_bindings(for_older_tools(module.instructions, language)))
    return binary.encode(module.version, module.bound, with_source_files(code, request), module.generator)
