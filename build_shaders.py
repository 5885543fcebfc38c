#!/usr/bin/env python3
"""Compile shaders/**/*.comp into vkcompute/spirv, where they or the files they include have changed.

The output is checked in, so that installing needs no compiler. The manifest holds a hash of each source and of each
module: staleness is judged by those and not by compiling again, since versions of glslang give different bytes.
"""

import argparse
import hashlib
import json
import re
import sys
from pathlib import Path

from vkcompute.errors import Error
from vkcompute.toolchain.glslang import compile_glsl
from vkcompute.toolchain.shader import Shader

_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _sources(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """The text of a shader and of all that it includes. A missing file is left for the compiler to report."""
    if path not in found and path.is_file():
        found[path] = path.read_text(encoding="utf-8")
        for name in _INCLUDE.findall(found[path]):
            _sources((path.parent / name).resolve(), found)
    return found


def build(root: Path, check_only: bool = False) -> list[str]:
    """Bring the built shaders up to date, unless only checking, and give the names of those that were not."""
    shaders, built = root.resolve() / "shaders", root / "vkcompute" / "spirv"
    manifest = built / "manifest.json"
    old = json.loads(manifest.read_text())["shaders"] if manifest.exists() else {}
    new, stale = {}, []
    for source in sorted(shaders.rglob("*.comp")):
        name = source.relative_to(shaders).with_suffix("").as_posix()
        module = built / f"{name}.spv"
        texts = _sources(source, {})
        hashes = {path.relative_to(shaders).as_posix(): _hash(text.encode()) for path, text in texts.items()}
        if not module.exists() or old.get(name) != {"sources": hashes, "spirv": _hash(module.read_bytes())}:
            stale.append(name)
            if check_only:
                continue
            spirv = compile_glsl(texts[source], f"shaders/{name}.comp", [source.parent])
            module.parent.mkdir(parents=True, exist_ok=True)
            module.write_bytes(Shader(spirv, name).spirv)
        new[name] = {"sources": hashes, "spirv": _hash(module.read_bytes())}
    present = {module.relative_to(built).with_suffix("").as_posix() for module in built.rglob("*.spv")}
    orphans = sorted((present | set(old)) - set(new) - set(stale))
    if (stale or orphans) and not check_only:
        for name in orphans:
            (built / f"{name}.spv").unlink(missing_ok=True)
        manifest.write_text(json.dumps({"format": 1, "shaders": new}, indent=1, sort_keys=True) + "\n")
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
