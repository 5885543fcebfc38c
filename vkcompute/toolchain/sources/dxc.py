"""Compiling HLSL with `dxc`, the DirectX Shader Compiler."""

import re
import shutil

from vkcompute.base import files
from vkcompute.errors import ShaderError
from vkcompute.toolchain import binary, compilers
from vkcompute.toolchain.entry_points import choose
from vkcompute.toolchain.glslang import without_comments
from vkcompute.toolchain.sources.request import KERNEL, Request

_ERROR = re.compile(r"^(?:(.+?:\d+):\d+: )?(?:fatal )?error: (.*?)\r?$", re.MULTILINE)
_WANTS_LATER_TARGET = re.compile(r"Vulkan 1\.\d|SPIR-V (version )?1\.\d")
_WITHOUT_SPIRV = "SPIR-V CodeGen not available"  # so says the build in the Windows SDK


def compile_hlsl(request: Request, target: str) -> bytes | None:
    """None if there is no `dxc` that writes SPIR-V."""
    if (program := shutil.which("dxc")) is None:
        return None
    name, kernels = str(request.path), _kernels(request)
    entry = request.entry if request.entry is not None else _choose(None, kernels or ["main"], name)
    if not entry.isidentifier():
        _choose(entry, kernels or ["main"], name)
    command = [program, "-spirv", "-T", "cs_6_6", "-E", entry, f"-fspv-target-env={target}", "-Fo", compilers.OUTPUT]
    command += ["-enable-16bit-types"]  # so that `half` is what it is to Slang's compiler
    command += [*["-fspv-debug=line"] * request.lines, *request.preprocessor_options(), str(request.absolute)]
    spirv, log = compilers.run("dxc", command, name)
    if spirv is not None or _WITHOUT_SPIRV in log:
        return spirv
    if kernels and "missing entry point" in log:
        _choose(entry, kernels, name)
    errors = [f"{place}: {cause}" if place else cause for place, cause in _ERROR.findall(log)]
    causes = compilers.located(request.as_given("\n".join(errors) or log.strip()), name)
    raise compilers.TargetTooOldError(causes) if _WANTS_LATER_TARGET.search(causes) else ShaderError(causes)


def _kernels(request: Request) -> list[str]:
    """The functions that the file gives a group size. dxc must be told its entry point, and cannot list them."""
    text = files.read_bytes(request.path, binary.MAX_BYTES).decode(errors="replace")
    return list(dict.fromkeys(KERNEL.findall(without_comments(text))))


def _choose(entry: str | None, kernels: list[str], name: str) -> str:
    try:
        return choose(entry, kernels)
    except ShaderError as error:
        raise ShaderError(f"{name}: {error}") from None
