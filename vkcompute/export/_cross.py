"""OpenGL's GLSL, HLSL and Metal, through the system's SPIRV-Cross.

It lets some constructs through that it cannot translate, so what it writes is checked as far as the tools allow.
"""

import re
import shutil
import subprocess
import tempfile
from typing import Any

from vkcompute.errors import UnavailableError, UnsupportedError
from vkcompute.export import _hlsl, _rewrite
from vkcompute.export.describe import Json, slot_names
from vkcompute.toolchain.glslang import find_glslang
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.shader import Shader, interface_of, module_of
from vkcompute.toolchain.translate.values import stem

_SECONDS = 120
_GLSL_ONLY = re.compile(
    r"\b(atomic[A-Z]\w+|[ui]mulExtended|uaddCarry|usubBorrow|\w+BitsTo[A-Z]\w+|(?:un)?pack[A-Z\d]\w*)\("
)


def vulkan_glsl(shader: Shader) -> str:
    """For a shader whose own source is not to be had."""
    return _cross(shader.spirv, "--vulkan-semantics", "--version", "450", "--no-es")


def opengl(shader: Shader) -> tuple[str, Json]:
    text = _cross(_prepared(shader), "--version", "430", "--no-es")
    blocks = re.findall(r"^layout\(binding = (\d+)[^)]*\)[a-z ]* (?:buffer|uniform) (\w+)$", text, re.MULTILINE)
    return text, {"entry": "main", "version": "4.3", "checked": _check(text)} | _bindings(shader, blocks)


def hlsl(shader: Shader) -> tuple[str, Json]:
    if lacking := sorted(feature for feature in shader.features if re.search("[a-z]8$|_atomic", feature)):
        raise UnsupportedError(f"needs {', '.join(lacking)}, which HLSL's shader model 6.2 lacks")
    if _hlsl.rounds_doubles(module_of(shader)):
        raise UnsupportedError("calls a function on doubles, such as sqrt, that HLSL has only for floats")
    model = "62" if shader.features - {"scalar_layout"} else "50"
    options = ["--hlsl", "--shader-model", model, "--hlsl-force-storage-buffer-as-uav"]
    options += ["--hlsl-enable-16bit-types"] * (model == "62")
    counts = len(interface_of(shader).bound) + 1
    text, has_counts = _hlsl.mended(_cross(_prepared(shader), *options), counts)
    _refuse_leftovers(text)
    blocks = [(number, name) for name, number in re.findall(r"(\w+) : register\([ub](\d+)", text)]
    # glslang reads no HLSL as new as 6.2.
    checked = model == "50" and _check(text, "-D", "-V", "-e", "main")
    known = {"entry": "main", "version": ".".join(model), "checked": checked}
    return text, known | _bindings(shader, blocks) | {"group_count_binding": counts if has_counts else None}


def metal(shader: Shader) -> tuple[str, Json]:
    major, minor = (3, 0) if any("_atomic" in feature for feature in shader.features) else (2, 3)
    if "float64" in shader.features:
        raise UnsupportedError("needs float64, which Metal lacks")
    text = _cross(_prepared(shader), "--msl", "--msl-version", f"{major}0{minor}00", "--msl-decoration-binding")
    _refuse_leftovers(text)
    blocks = [(number, name) for name, number in re.findall(r"(\w+) \[\[buffer\((\d+)\)\]\]", text)]
    sizes = next((int(number) for number, name in blocks if name == "spvBufferSizeConstants"), None)
    (entry,) = re.findall(r"^kernel void (\w+)", text, re.MULTILINE)
    known = {"entry": entry, "version": f"{major}.{minor}", "checked": False}
    return text, known | _bindings(shader, blocks) | {"sizes_binding": sizes}


def _prepared(shader: Shader) -> bytes:
    """Slot n is binding n, the push constants are the binding after the last, and no constant is left to set."""
    names = [*(stem(name, "buffer") for name in slot_names(shader)), "push"]
    module = Module(_rewrite.frozen(module_of(_rewrite.by_slot(shader))))
    return _rewrite.with_named_blocks(Module(_rewrite.without_push(module, len(names) - 1)), names)


def _bindings(shader: Shader, blocks: list[tuple[str, str]]) -> Json:
    """A block that the code never uses may have been left out, and then has no name."""
    names = {int(number): name for number, name in reversed(blocks)}
    kinds = ["storage"] * len(shader.buffers) + ["uniform"] * len(shader.uniforms)
    if storage := _rewrite.push_storage(module_of(shader)):
        kinds.append("uniform" if storage == Storage.Uniform else "storage")
    slots: list[Any] = [{"name": names.get(at), "kind": kind, "binding": at} for at, kind in enumerate(kinds)]
    return {"slots": slots[: -1 if storage else None], "push_constants": slots[-1] if storage else None}


def _refuse_leftovers(text: str) -> None:
    for name in dict.fromkeys(_GLSL_ONLY.findall(re.sub("//.*", "", text))):
        if not re.search(rf"^\w[\w<> ]* {name}\(", text, re.MULTILINE):
            raise UnsupportedError(f"SPIRV-Cross has no translation of {name}")


def _check(text: str, *options: str) -> bool:
    """Whether glslang was there to compile the text."""
    if (program := find_glslang()) is None:
        return False
    with tempfile.TemporaryDirectory() as folder:
        done = _run([program, "--stdin", "-S", "comp", *options], text.encode(), folder)
    if done.returncode:
        cause = re.search(r"ERROR: (?:\w*:\d+: )?(.*\S)", (done.stdout + done.stderr).decode(errors="replace"))
        raise UnsupportedError(
            f"what SPIRV-Cross makes of it does not compile: {cause[1] if cause else 'no cause given'}"
        )
    return True


def _run(command: list[str], data: bytes, folder: str | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, input=data, capture_output=True, cwd=folder, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"{command[0]} did not finish in {_SECONDS} s") from None
    except OSError as error:
        raise UnavailableError(f"{command[0]} cannot be run: {error.strerror}") from None


def _cross(spirv: bytes, *options: str) -> str:
    program = shutil.which("spirv-cross")
    if program is None:
        raise UnavailableError(
            "needs spirv-cross, which is not on the PATH. Install it with `sudo apt-get install spirv-cross`, "
            "`brew install spirv-cross` or the Vulkan SDK"
        )
    done = _run([program, "-", *options], spirv)
    text = done.stdout.decode(errors="replace").replace("\r\n", "\n")
    if done.returncode or not text:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("SPIRV-Cross threw an exception: ")
        raise UnsupportedError(f"SPIRV-Cross: {cause.rstrip('.') or f'it failed with status {done.returncode}'}")
    if gap := re.search(r"// (unimplemented .*)", text):
        raise UnsupportedError(f"SPIRV-Cross: {gap[1]}")
    return text
