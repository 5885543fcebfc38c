"""`vkcompute export`."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from vkcompute import export, mesh
from vkcompute.base import wording
from vkcompute.check import notation
from vkcompute.cli import _values
from vkcompute.cli._filter import filters_of
from vkcompute.cli._shared import Json, Texts, check_outputs, show, takes, write_json
from vkcompute.cli._sources import Entry, Language, SpirvTarget
from vkcompute.errors import ArgumentError
from vkcompute.export import describe, portable, shaders
from vkcompute.runtime import Array, Device, registry
from vkcompute.runtime.array import dtype_of
from vkcompute.runtime.internals import info_of
from vkcompute.runtime.support import check_support
from vkcompute.toolchain.shader import Shader, shipped, shipped_names

_FILTER, _CUBES, _SHIPPED, _FILE = "the filter bundle", "the marching-cubes bundle", "a shipped shader", "a file"
_BUNDLES = {"filter": _FILTER, "marching-cubes": _CUBES}
_APPLIES = {
    **dict.fromkeys(("constant", "length"), (_SHIPPED, _FILE)),
    **dict.fromkeys(("define", "include", "language", "entry", "spirv_target"), (_FILE,)),
    **dict.fromkeys(("shape", "dtype"), (_FILTER, _CUBES)),
    **dict.fromkeys(("box", "gaussian", "highpass", "sharpen", "taps", "amount", "normalize", "mode"), (_FILTER,)),
    **dict.fromkeys(("level", "inside", "spacing", "max_triangles", "max_vertices"), (_CUBES,)),
}


def command(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A shipped shader, a source or .spv file, or a bundle.")
    ] = None,
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="New, empty, or the same export.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Name the shipped shaders and the bundles.")] = False,
    target: Annotated[
        Texts, takes("T", "glsl, spirv, header, cuda, opencl, opengl, hlsl or metal. Repeatable. Default: all.")
    ] = None,
    constant: Annotated[Texts, takes("NAME=VALUE", "A specialization constant.")] = None,
    length: Annotated[Texts, takes("NAME=N", "Of an array of bindings that states none.")] = None,
    define: Annotated[Texts, takes("NAME[=VALUE]", "A macro.", "--define", "-D")] = None,
    include: Annotated[Texts, takes("DIR", "A folder for #include.", "--include", "-I")] = None,
    language: Language = None,
    entry: Entry = None,
    spirv_target: SpirvTarget = None,
    shape: Annotated[str | None, takes("SIZES", "Of a bundle's input, such as 480x640x3.")] = None,
    dtype: Annotated[str | None, takes("TYPE", "Of that input. Default: uint8 images, float32 volumes.")] = None,
    box: Annotated[list[int] | None, takes("N", "filter: the mean of N×N pixels.")] = None,
    gaussian: Annotated[list[float] | None, takes("S", "filter: blur with a deviation of S pixels.")] = None,
    highpass: Annotated[bool, typer.Option("--highpass", help="filter: keep only the fine detail.")] = False,
    sharpen: Annotated[bool, typer.Option("--sharpen", help="filter: add the fine detail, --amount times.")] = False,
    taps: Annotated[list[Path] | None, takes("FILE", "filter: correlate with the rows of numbers in FILE.")] = None,
    amount: Annotated[float, takes("A", "filter: for each --sharpen.")] = 1.0,
    normalize: Annotated[bool, typer.Option("--normalize", help="filter: scale each --taps to sum to 1.")] = False,
    mode: Annotated[str, takes("MODE", "filter: reflect, mirror, nearest, wrap or constant.", "--mode")] = "reflect",
    level: Annotated[float | None, takes("L", "marching-cubes: the value that the surface follows.")] = None,
    inside: Annotated[str, takes("SIDE", "marching-cubes: above or below the level.")] = "above",
    spacing: Annotated[str, takes("A,B,C", "marching-cubes: a voxel's size along each axis.")] = "1,1,1",
    max_triangles: Annotated[int | None, takes("N", "marching-cubes: the room for triangles.")] = None,
    max_vertices: Annotated[int | None, takes("N", "marching-cubes: for vertices. Default: 3 a triangle.")] = None,
    device: Annotated[
        str | None, takes("ID", "Export for this device's limits. Default: for any GPU.", "--device")
    ] = None,
    json: Json = None,
) -> None:
    """Write a shader, or a whole algorithm, for other programs.

    A shader is written as GLSL, SPIR-V, a C header, CUDA C, OpenCL C, OpenGL's GLSL, HLSL and Metal, with a manifest.
    The bundles, filter and marching-cubes, also hold buffers, data and dispatches, for a host to replay without Python.

    \b
    Examples:
      vkcompute export --list
      vkcompute export image/box box --constant CHANNELS=4
      vkcompute export saxpy.comp saxpy --target cuda --target metal
      vkcompute export filter blur --shape 480x640x3 --gaussian 2
      vkcompute export marching-cubes cubes --shape 64x64x64 --level 0.5 \\
          --max-triangles 100000
    """
    order = context.meta["order"]
    check_outputs(json)
    if listing:
        if name or set(order) - {"listing", "json", "name", "folder"}:
            raise ArgumentError("--list goes with nothing but --json")
        _list(json)
        return
    if name is None or folder is None:
        raise ArgumentError("give what to export and a folder, as in `vkcompute export image/box box`, or --list")
    if json and _is_within(json, folder):
        raise ArgumentError(f"--json: {json} is within {folder}, which gets a manifest.json of its own")
    is_file = name not in shipped_names() and (os.path.isfile(name) or bool(Path(name).suffix))
    kind = _BUNDLES.get(name, _FILE if is_file else _SHIPPED)
    if kind == _SHIPPED:
        shaders.resolve(name, _BUNDLES)  # a wrong name is the cause, and not the options that go with the right one
    for given in order:
        if kind not in _APPLIES.get(given, [kind]):
            raise ArgumentError(f"--{given.replace('_', '-')} is for {' or '.join(_APPLIES[given])}, not for {kind}")
    for path in [Path(name)] if kind == _FILE else taps or []:
        check_outputs(json, inputs=[path])
        if path.is_file() and _is_within(path, folder):
            raise ArgumentError(f"{folder}: holds {path}, which is being read; give a new or empty folder")
    targets = target and [each.strip() for text in target for each in text.split(",")]

    def filtered(image: Array) -> dict[str, Array]:
        result: Any = image
        for each in filters_of(order, box, gaussian, taps, [amount], mode):
            result = each.run(result, mode=mode)
        return {"result": result}

    def surface(volume: Array) -> dict[str, Array]:
        if level is None or max_triangles is None:
            raise ArgumentError("marching-cubes needs a level and a capacity, such as --level 0 --max-triangles 100000")
        sizes = _values.spacing(spacing)
        made = mesh.marching_cubes(
            volume, level, sizes, inside=inside, max_triangles=max_triangles, max_vertices=max_vertices
        )
        parts = ("vertices", "faces", "normals", "vertex_count", "triangle_count", "overflow", "skipped_cells")
        return {part: getattr(made, part) for part in parts}

    if name in _BUNDLES:
        source, usual, algorithm = ("image", "uint8", filtered) if kind == _FILTER else ("volume", "float32", surface)
        chosen = registry.device(device) if device else portable.device()
        data = _input(chosen, shape, dtype or usual, source)
        with chosen.record() as steps:
            outputs = algorithm(data)
        manifest = export.bundle(steps, folder, inputs={source: data}, outputs=outputs, targets=targets)
    else:
        loading: dict[str, Any] = {"defines": notation.macros(define), "include_dirs": include or []}
        loading |= {"language": language, "entry": entry, "target": spirv_target}
        shader = Shader.load(name, **loading) if is_file else shipped(name)
        constants, lengths = notation.named(constant, "--constant"), notation.named(length, "--length")
        if device:
            check_support(info_of(registry.device(device)), shaders.sized(shader.specialized(**constants), lengths))
        manifest = export.shader(shader, folder, constants=constants, lengths=lengths, targets=targets)
    write_json(json, manifest)
    show(*_summary(manifest, folder))


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _input(device: Device, shape: str | None, dtype: str, what: str) -> Array:
    if shape is None:
        example = "480x640x3" if what == "image" else "64x64x64"
        raise ArgumentError(f"give the {what}'s shape, such as --shape {example}")
    sizes, element, most = notation.shape(shape, "--shape"), dtype_of(dtype, "--dtype"), device.limits.allocation_bytes
    if 0 in sizes or len(sizes) > 3:
        raise ArgumentError(f"--shape: expected at most three axes, and no size of 0; got {shape}")
    if (nbytes := math.prod(sizes) * element.itemsize) > most:
        raise ArgumentError(
            f"--shape: {shape} takes {wording.size(nbytes)}, and a buffer holds up to {wording.size(most)}"
        )
    return device.empty(sizes, element)


def _list(json: Path | None) -> None:
    every = map(shipped, shipped_names())
    described: list[Any] = [describe.interface(shader) | {"needs": describe.needs(shader)} for shader in every]
    write_json(json, describe.heading("list") | {"shaders": described, "bundles": list(_BUNDLES)})
    table = Table("shader", "needs", "constants", box=None, pad_edge=False)
    for each in described:
        constants = " ".join(constant["name"] for constant in each["constants"])
        table.add_row(each["name"], ", ".join(portable.excess(each["needs"])), constants)
    show(table, "", f"bundles: {', '.join(_BUNDLES)}")


def _summary(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    if manifest["kind"] == "bundle":
        counts = ", ".join(f"{part}: {len(manifest[part])}" for part in ("shaders", "buffers", "steps"))
        yield f"{folder}: {counts}, in {wording.size(manifest['needs']['memory_bytes'])} of device memory"
        for side in ("input", "output"):
            for name, place in manifest[f"{side}s"].items():
                yield f"  {side:6} {name}: {'×'.join(map(str, place['shape'])) or 'one'} {place['dtype']}"
        yield f"  written as {', '.join(manifest['targets'])}"
    else:
        yield f"{folder}: {manifest['name']}"
        yield from (f"  {name:6} {target['file']}" for name, target in manifest["targets"].items())
    yield from (f"  {name:6} refused: {reason}" for name, reason in manifest["refused"].items())
