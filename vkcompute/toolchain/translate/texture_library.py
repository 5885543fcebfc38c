"""The C that texture instructions call: textures.h, sampling.h, and the way into a device's texture hardware."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

from vkcompute.base import files
from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import KINDS
from vkcompute.toolchain.translate.texture_calls import sampling_functions
from vkcompute.toolchain.translate.texture_state import (
    PITCHED_KINDS,
    PITCHED_LEVEL_ALIGNMENT,
    PITCHED_ROW_ALIGNMENT,
    TextureState,
    format_word,
    sampler_word,
)
from vkcompute.toolchain.translate.tree import Declare
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import FLOAT, HALF, UINT, VOID, Value
from vkcompute.toolchain.types import Scalar, Vector

_OPENCL_ADDRESSES = {"repeat": "REPEAT", "mirror": "MIRRORED_REPEAT", "clamp": "CLAMP_TO_EDGE", "border": "CLAMP"}
# A texture of one dimension is given to the hardware as one of two, with one row.
_OPENCL_IMAGES = {"2d": "image2d_t", "2d_array": "image2d_array_t", "3d": "image3d_t"}
_OPENCL_COORDINATES = {"2d": "(float2)(p.x, p.y)", "2d_array": "(float4)(p.x, p.y, r.layer, 0)"}
_OPENCL_COORDINATES |= {"3d": "(float4)(p.x, p.y, p.z, 0)"}
_PTX_OUTPUTS = '"=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)'
_PTX_COORDINATES = {  # the instruction's name for each kind, and its four coordinates
    "2d": ("2d", '"f"(p.x), "f"(p.y)'),
    "3d": ("3d", '"f"(p.x), "f"(p.y), "f"(p.z), "f"(0.0f)'),
    "cube": ("cube", '"f"(p.x), "f"(p.y), "f"(p.z), "f"(0.0f)'),
    "2d_array": ("a2d", '"r"(r.layer), "f"(p.x), "f"(p.y), "f"(0.0f)'),
    "cube_array": ("acube", '"r"(r.layer), "f"(p.x), "f"(p.y), "f"(p.z)'),
}


def hardware_kind(kind: str) -> str:
    return kind.replace("1d", "2d")


def unit_parameters(unit: Unit, interface: Interface, state: TextureState | None) -> list[Declare]:
    """In CUDA each is a texture object, and in OpenCL an image."""
    kinds = [hardware_kind(interface.texture_elements[each.texture].kind) for each in (state.units if state else ())]
    types = ["u64" if unit.dialect.has_texture_objects else f"read_only {_OPENCL_IMAGES[kind]}" for kind in kinds]
    return [Declare(c_type, f"unit{at}", VOID) for at, c_type in enumerate(types)]


def library(unit: Unit, interface: Interface, state: TextureState | None, reads: bool) -> list[str]:
    """Paragraphs of C, which follow the unit's helpers."""
    paragraphs = [_macros(unit, interface, state), _text("textures.h")]
    return [*paragraphs, _text("sampling.h"), *_reading_functions(unit, interface, state)] if reads else paragraphs


@functools.cache
def _text(name: str) -> str:
    return files.read_text(Path(__file__).with_name(name)).rstrip()


def _macros(unit: Unit, interface: Interface, state: TextureState | None) -> str:
    """What the two files take from the dialect and from the state."""
    dialect, uvecs = unit.dialect, (Vector(UINT, 2), Vector(UINT, 4))
    unit.type(Vector(FLOAT, 4))
    for type_ in (Scalar("uint", 16), UINT, *uvecs):
        unit.stored_type(type_)

    def form(name: str, result: Scalar, *operands: Scalar) -> str:
        return unit.form(name, result, *(Value(type_, f"({x})") for type_, x in zip(operands, "xy", strict=False))).text

    macros = {
        "GLOBAL": dialect.spaces["global"],
        "NOT_INLINE": "static " + dialect.not_inline.removeprefix("static "),
        "ANY(type)": "any_##type" if dialect.may_alias else "type",
        "BITS_OF_FLOAT(x)": form("bits_of_float", UINT, FLOAT),
        "FLOAT_OF_BITS(x)": form("float_of_bits", FLOAT, UINT),
        "FROM_HALF(x)": form("from_half", FLOAT, HALF),
        "TO_HALF(x)": form("to_half", HALF, FLOAT),
        "POWER(x, y)": form("quick_pow", FLOAT, FLOAT, FLOAT) if "quick_pow" in dialect.forms else "pow(x, y)",
        "HAS_MIPS": str(int(not state or any(state.have_mips))),
        "IS_PITCHED(t)": _pitched_test(interface) if state and state.is_pitched else "0",
        "ROW_ALIGNMENT": f"{PITCHED_ROW_ALIGNMENT}u",
        "PITCHED_LEVEL_ALIGNMENT": f"{PITCHED_LEVEL_ALIGNMENT}u",
    }
    if state:
        macros["EACH_FORMAT(X)"] = " ".join(f"X(0x{format_word(name):x}u)" for name in sorted(set(state.formats)))
    return "\n".join(f"#define {name} {text}".rstrip() for name, text in macros.items())


def _pitched_test(interface: Interface) -> str:
    """Whether the texture `t` is of one of the PITCHED_KINDS."""
    tests, first = [], 0
    for is_pitched, run in itertools.groupby(each.kind in PITCHED_KINDS for each in interface.texture_elements):
        count = len(list(run))
        tests += [f"(uint)(t.number - {first}) < {count}u"] * is_pitched
        first += count
    return f"({' || '.join(tests) or 0})"


def _reading_functions(unit: Unit, interface: Interface, state: TextureState | None) -> list[str]:
    """`sample` and `fetch`, which take the hardware where they can. Once inlined, their tests are all decided."""
    parameters = unit_parameters(unit, interface, state)
    listed = "".join(f", {each.c_type} {each.name}" for each in parameters)
    sample = [f"INLINE Texel sample(Texture t, int axes, Request r, float lod{listed}) {{"]
    fetch = [f"INLINE Texel fetch(Texture t, Index i, int level, bool is_3d{listed}) {{"]
    for parameter, (texture, sampler) in zip(parameters, state.units if state else (), strict=True):
        assert state
        kind, has_mips = interface.texture_elements[texture].kind, state.have_mips[texture]
        if sampler is None:
            read = _ptx_fetch if unit.dialect.has_texture_objects else _opencl_fetch
            fetch += _branch(f"t.number == {texture} && !t.is_coherent", read(parameter.name))
            continue
        test = f"t.number == {texture} && t.sampler == 0x{sampler_word(sampler):x}u && !r.compares"
        test += " && !(r.offset.x | r.offset.y | r.offset.z)" * has_mips  # which counts texels of each level
        body = ["Point p = with_offset(t, r);", *["p.y = 0.5f;"] * (KINDS[kind].axes == 1)]
        if unit.dialect.has_texture_objects:
            body += _ptx_read(parameter.name, hardware_kind(kind), has_mips)
        else:
            body += _opencl_read(parameter.name, hardware_kind(kind), sampler)
        sample += _branch(test, body)
    sample += ["    return sample_in_software(t, axes, r, lod);", "}"]
    fetch += ["    return fetch_texel(t, i, level, is_3d);", "}"]
    return [*sampling_functions(interface, state), "\n".join(sample), "\n".join(fetch)]


def _branch(test: str, body: Sequence[str]) -> list[str]:
    """`body` leaves what the hardware gave in `v`."""
    return [f"    if ({test}) {{", *(f"        {row}" for row in (*body, "return from_hardware(t, v);")), "    }"]


def _ptx_fetch(name: str) -> Sequence[str]:
    """The texture has one level, and a border of zeros."""
    instruction = "tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
    inputs = f'"l"({name}), "r"(level ? -1 : i.x), "r"(i.y)'
    return ["vec4 v;", f'asm("{instruction}"', f"    : {_PTX_OUTPUTS} : {inputs});"]


def _opencl_fetch(name: str) -> Sequence[str]:
    return [
        "const sampler_t how = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;",
        f"const vec4 v = read_imagef({name}, how, (int2)(level ? -1 : i.x, i.y));",
    ]


def _ptx_read(name: str, kind: str, has_mips: bool) -> Sequence[str]:
    geometry, coordinates = _PTX_COORDINATES[kind]
    numbers = "%6, %7" if kind == "2d" else "%6, %7, %8, %9"
    instruction = f"tex.level.{geometry}.v4.f32.f32 {{%0, %1, %2, %3}}, [%4, {{{numbers}}}], %5;"
    lod = "lod" if has_mips else "0.0f"
    return ["vec4 v;", f'asm("{instruction}"', f'    : {_PTX_OUTPUTS} : "l"({name}), "f"({lod}), {coordinates});']


def _opencl_read(name: str, kind: str, sampler: Sampler) -> Sequence[str]:
    """OpenCL has one mode of addressing for all axes, and no mip levels."""
    flags = f"CLK_ADDRESS_{_OPENCL_ADDRESSES[sampler.address[0]]} | CLK_FILTER_{sampler.filter.upper()}"
    return [
        f"const sampler_t how = CLK_NORMALIZED_COORDS_TRUE | {flags};",
        f"const vec4 v = read_imagef({name}, how, {_OPENCL_COORDINATES[kind]});",
    ]
