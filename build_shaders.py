#!/usr/bin/env python3
"""Compile shaders/**/*.comp into vkcompute/spirv, where they or the files they include have changed.

The output is checked in, so that installing needs no compiler. The manifest holds a hash of each source and of each
module: staleness is judged by those and not by compiling again, since versions of glslang give different bytes.

A source gives one module of its own name, or else one for each line such as this, with those defines:

    // build geo/tall_dots64: DOUBLE=1

Some shaders need a newer glslang than Debian 12's. They are left alone while their sources are unchanged. A shader that
cannot be compiled keeps its old module and stays stale, and the others are still built.

The manifest also holds the numbers that each file declares with `const`, which Python reads with `glsl_numbers`.
"""

import argparse
import contextlib
import hashlib
import json
import re
import sys
from pathlib import Path

from vkcompute.errors import Error, ShaderError
from vkcompute.toolchain.glslang import compile_glsl
from vkcompute.toolchain.shader import Shader

_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)

_BUILD = re.compile(r"^// build ([\w/]+)(?::(.*))?$", re.MULTILINE)
_CONSTANTS = re.compile(r"^const (uint|int|float) ([^;]+);", re.MULTILINE)


class BuildError(Error):
    """Some shaders could not be compiled."""


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _sources(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """The text of a shader and of all that it includes. A missing file is left for the compiler to report."""
    if path not in found and path.is_file():
        found[path] = path.read_text(encoding="utf-8")
        for name in _INCLUDE.findall(found[path]):
            _sources((path.parent / name).resolve(), found)
    return found


def _modules(source: Path, shaders: Path) -> dict[str, dict[str, str]]:
    """The name and the defines of each module that is built from a source."""
    declared = _BUILD.findall(source.read_text(encoding="utf-8"))
    modules = {name: dict(define.split("=", 1) for define in defines.split()) for name, defines in declared}
    return modules or {source.relative_to(shaders).with_suffix("").as_posix(): {}}


def _numbers(text: str) -> dict[str, float]:
    """A file's constants that are plain arithmetic on its own numbers, and have one value whatever the defines."""
    known: dict[str, float] = {}
    declared = [
        (type_, *map(str.strip, declaration.split("=", 1)))
        for type_, declarations in _CONSTANTS.findall(re.sub("//.*", "", text))
        for declaration in re.split(r",(?=\s*\w+\s*=[^=])", declarations)
    ]
    names = [name for _, name, _ in declared]
    for type_, name, expression in declared:
        in_python = re.sub(r"\b(0x[\dA-Fa-f]+|\d+)u\b", r"\1", expression)
        with contextlib.suppress(NameError, SyntaxError):  # it calls a function, or is not made of numbers alone
            value = eval(in_python if type_ == "float" else in_python.replace("/", "//"), {"__builtins__": {}}, known)
            if names.count(name) == 1:
                known[name] = value % 2**32 if type_ == "uint" else value
    return known


def _failure(name: str, error: ShaderError) -> str:
    """For an extension that glslang does not know, its own errors are about the lines that use it, and only mislead."""
    if unknown := re.search(r"(glslang .+? does not know .+?)\. If", str(error)):
        return (
            f"{name} has changed and needs a newer glslang: {unknown[1]}. "
            "Put one from conda-forge or the Vulkan SDK first on the PATH, and run `make shaders` again."
        )
    return str(error)


def build(root: Path, check_only: bool = False) -> list[str]:
    """Bring the built shaders up to date, unless only checking, and give the names of those that were not."""
    shaders, built = root.resolve() / "shaders", root / "vkcompute" / "spirv"
    manifest = built / "manifest.json"
    old = json.loads(manifest.read_text())["shaders"] if manifest.exists() else {}
    new: dict[str, object] = {}
    stale, failures = [], []
    numbers: dict[str, dict[str, float]] = {}
    for source in sorted(shaders.rglob("*.comp")):
        texts, file = _sources(source, {}), source.relative_to(shaders).as_posix()
        hashes = {path.relative_to(shaders).as_posix(): _hash(text.encode()) for path, text in texts.items()}
        numbers |= {path.relative_to(shaders).as_posix(): _numbers(text) for path, text in texts.items()}
        for name, defines in _modules(source, shaders).items():
            module, recipe = built / f"{name}.spv", {"source": file, "defines": defines, "sources": hashes}
            if not module.exists() or old.get(name) != recipe | {"spirv": _hash(module.read_bytes())}:
                stale.append(name)
                if check_only:
                    continue
                try:
                    spirv = compile_glsl(texts[source], f"shaders/{file}", [source.parent], defines)
                except ShaderError as error:
                    failures.append(_failure(name, error))
                    new |= {name: old[name]} if name in old else {}
                    continue
                module.parent.mkdir(parents=True, exist_ok=True)
                module.write_bytes(Shader(spirv, name).spirv)
            new[name] = recipe | {"spirv": _hash(module.read_bytes())}
    present = {module.relative_to(built).with_suffix("").as_posix() for module in built.rglob("*.spv")}
    orphans = sorted((present | set(old)) - set(new) - set(stale))
    if (stale or orphans) and not check_only:
        for name in orphans:
            (built / f"{name}.spv").unlink(missing_ok=True)
        content = {"format": 2, "shaders": new, "numbers": {file: each for file, each in numbers.items() if each}}
        manifest.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
    if failures:
        raise BuildError("\n".join(dict.fromkeys(failures)))
    return stale + orphans


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if any output is stale")
    check_only = parser.parse_args().check
    try:
        changed = build(Path(__file__).parent, check_only)
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    if changed and check_only:
        print(f"stale: {', '.join(changed)}. Run `make shaders`.", file=sys.stderr)
        return 1
    print(f"updated {', '.join(changed)}" if changed else "the built shaders are up to date")
    return 0


if __name__ == "__main__":
    sys.exit(main())
