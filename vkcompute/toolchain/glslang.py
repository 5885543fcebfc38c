"""Compiling GLSL with the system's glslang."""

import codecs
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from vkcompute.base import files, wording
from vkcompute.base.files import PathLike
from vkcompute.errors import ArgumentError, ShaderError, UnavailableError
from vkcompute.toolchain.binary import MAX_BYTES

Defines = Mapping[str, str | int | float | bool]

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*\n", re.MULTILINE)
_COMMENT = re.compile(r'"[^"\n]*"|(//.*|/\*[\s\S]*?\*/)')  # or a string, in which none can start
_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(?:(if|endif|pragma[ \t]+once)|include[ \t]*"([^"\n]+)")', re.MULTILINE)
_SECONDS = 120


def find_glslang() -> str | None:
    return shutil.which("glslang") or shutil.which("glslangValidator")


def compile_glsl(
    text: str, name: str, include_dirs: Iterable[PathLike] = (), defines: Defines | None = None, lines: bool = False
) -> bytes:
    """SPIR-V for Vulkan 1.1, with names kept, and source `lines` if asked. Errors read `name:line: cause`."""
    program = find_glslang()
    if program is None:
        raise UnavailableError(
            f"{name}: compiling GLSL needs glslang, which is not on the PATH. Install it with "
            "`sudo apt-get install glslang-tools`, `brew install glslang` or the Vulkan SDK, or load a .spv file"
        )
    folders = [Path(path).resolve() for path in include_dirs]
    _check_include_loops(text, folders)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "shader.spv")
        command = [program, "--stdin", "-S", "comp", "--target-env", "vulkan1.1", "--quiet", "-o", str(output)]
        command += [f"-I{path}" for path in folders] + ["-g"] * lines
        source = _with_preamble(text, name, wording.by_name(defines, f"{name}: defines")).encode(errors="replace")
        try:
            done = subprocess.run(command, input=source, capture_output=True, cwd=folder, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise ShaderError(f"{name}: glslang did not finish in {_SECONDS} s; does a file include itself?") from None
        except OSError as error:
            raise UnavailableError(f"{name}: {program} cannot be run: {error.strerror}") from None
        if done.returncode or not output.exists():
            causes = _causes((done.stdout + done.stderr).decode(errors="replace"), name)
            _check_encodings(causes, name)
            raise ShaderError(causes)
        return output.read_bytes()


def without_comments(text: str) -> str:
    """The source with spaces for its comments, and all else where it was."""
    return _COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)


def _with_preamble(text: str, name: str, defines: Defines) -> str:
    """The source with #include switched on and the defines set, and its lines still numbered as in the file."""
    text = "\n".join(re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))) + "\n"
    version = _VERSION.search(without_comments(text))
    if version is None:
        raise ShaderError(f"{name}:1: no #version line; start the shader with `#version 450`")
    lines = ["#extension GL_GOOGLE_include_directive : enable"]
    for key, value in defines.items():
        replacement = str(value).lower() if isinstance(value, bool) else str(value)
        if not re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII) or re.search(r"[\r\n]|\\$", replacement):
            raise ArgumentError(f"{name}: defines: expected an identifier and one line, got {key!r}: {value!r}")
        lines.append(f"#define {key} {replacement}")
    label = re.sub(r'["\n\r]', "?", name).replace("\\", "/")
    lines.append(f'#line {text.count(chr(10), 0, version.start()) + 1} "{label}"')
    # What follows the version on its line is a comment, which may run on: it stays, after the preamble.
    end = version.start() + len(version[0].rstrip())
    return "\n".join([text[:end], *lines, text[end:]])


def _causes(log: str, name: str) -> str:
    errors = [
        line.removeprefix("ERROR: ").replace(": '' :", ":").rstrip() for line in log.splitlines() if "ERROR" in line
    ]
    causes = [line for line in errors if not re.search("compilation (terminated|errors)", line)]
    causes = [name + line.removeprefix("stdin") if line.startswith("stdin:") else line for line in causes]
    text = "\n".join(causes) or log.strip() or "glslang failed without a message"
    return text if re.match(r".+:\d+:", text) else f"{name}: {text}"


def _check_include_loops(text: str, folders: Sequence[Path]) -> None:
    """Follows the includes that no #if guards, since a loop of those never ends."""
    waiting: list[tuple[str, tuple[Path, ...]]] = [(text, ())]
    seen = set()
    while waiting:
        text, within = waiting.pop()
        for name in _unguarded(without_comments(text)):
            places = (folder / name for folder in (*(path.parent for path in within[::-1]), *folders))
            if (path := next(filter(os.path.isfile, places), None)) is None:
                continue
            if (real := path.resolve()) in map(Path.resolve, within):
                raise ShaderError(f"{path}: includes itself, through {within[-1].name}; guard it with #ifndef")
            if real not in seen:
                seen.add(real)
                waiting.append((files.read_text(path, MAX_BYTES, "replace"), (*within, path)))


def _unguarded(text: str) -> list[str]:
    names, depth = [], 0
    for keyword, name in _DIRECTIVE.findall(text):
        if keyword:
            depth += -1 if keyword == "endif" else 1
        elif not depth:
            names.append(name)
    return names


def _check_encodings(causes: str, name: str) -> None:
    """glslang gives no cause for an include that it cannot decode, only an error in its first line."""
    for path in filter(os.path.isfile, re.findall(r"^(.+?):1: .*(?:unexpected token|syntax error)", causes, re.M)):
        data = files.read_bytes(path, MAX_BYTES)
        if path != name and data.startswith(codecs.BOM_UTF8):
            raise ShaderError(f"{path}:1: glslang takes no byte order mark in an include; save it as UTF-8 without BOM")
        files.text_of(data, path, "replace")
