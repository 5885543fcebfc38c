"""CUDA C and OpenCL C, with all that a host must know to call their kernels."""

import dataclasses
from typing import Any

from vkcompute.export.describe import Json
from vkcompute.toolchain.interface import Bound, Interface, TextureBinding
from vkcompute.toolchain.sampler import ADDRESSES, BORDERS, COMPARISONS, FILTERS, Sampler
from vkcompute.toolchain.shader import Shader, interface_of
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.translate import CUDA, OPENCL, OPENCL_POCL6, Dialect, translate
from vkcompute.toolchain.translate.texture_state import TABLE_FIELDS, format_word, sampler_word

_OPENCL = dataclasses.replace(OPENCL, name="OpenCL C 1.2")
_IS_POCL_ON_A_CPU = "defined(POCL_DEVICE_ADDRESS_BITS) && !defined(__NVPTX__) && !defined(__SPIR__)"


def cuda(shader: Shader) -> tuple[str, Json]:
    return _translated(shader, CUDA)


def opencl(shader: Shader) -> tuple[str, Json]:
    """The kernel twice, with one signature: plainly, and in the shape that every version of PoCL compiles rightly."""
    plain, known = _translated(shader, _OPENCL)
    for_pocl = translate(shader, OPENCL_POCL6).source
    return f"#if !({_IS_POCL_ON_A_CPU})\n\n{plain}\n#else\n\n{for_pocl}\n#endif\n", known


def _translated(shader: Shader, dialect: Dialect) -> tuple[str, Json]:
    made, interface = translate(shader, dialect), interface_of(shader)
    blocks = _elements(interface, *interface.buffers, *interface.uniforms)
    textures = _elements(interface, *interface.textures)
    offset = ["offset"] * dialect.binds_offsets
    roles: list[Json] = [{"kind": kind} | each for each in blocks for kind in ("buffer", *offset)]
    roles += [{"kind": kind} | each for each in textures for kind in ("texels", *offset)]
    roles += [{"kind": "size"} | blocks[at] for at in made.measured]
    if made.table_bytes:
        roles.append({"kind": "texture_table", "bytes": made.table_bytes} | _texture_table(interface))
    if made.push_bytes:
        roles.append({"kind": "push_constants", "bytes": made.push_bytes})
    parameters = [{"name": name} | role for name, role in zip(made.parameters, roles, strict=True)]
    return made.source, {"entry": made.entry, "subgroup_size": dialect.subgroup_size, "parameters": parameters}


def _elements(interface: Interface, *bindings: Bound) -> list[Json]:
    """Each binding's slot, and each element's number too in an array of bindings."""
    return [
        {"slot": interface.slot_of[each.variables[0]]} | ({"element": element} if each.count else {})
        for each in bindings
        for element in range(each.count or 1)
    ]


def _texture_table(interface: Interface) -> Json:
    """What each of its words holds, and the numbers that stand for formats and samplers."""
    with_samplers: list[TextureBinding] = [each for each in interface.textures if each.usage == "sampled"]
    words = [each | {"holds": field} for each in _elements(interface, *interface.textures) for field in TABLE_FIELDS]
    words += [each | {"holds": "sampler"} for each in _elements(interface, *with_samplers, *interface.samplers)]
    return {"words": words, "formats": {name: format_word(name) for name in FORMATS}, "sampler_bits": _sampler_bits()}


def _sampler_bits() -> Json:
    """For each value of each option, what it adds to a sampler's word. "address" has a table for each axis."""

    def word(**option: Any) -> int:
        adding_nothing: Json = {"filter": "nearest", "mip_filter": "nearest", "address": "repeat"}
        return sampler_word(Sampler(**adding_nothing | option))

    options = {"filter": FILTERS, "mip_filter": FILTERS, "border": BORDERS, "compare": COMPARISONS}
    bits: Json = {name: {value: word(**{name: value}) for value in values} for name, values in options.items()}
    addresses = [
        {mode: word(address=(*["repeat"] * axis, mode, "repeat")[:3]) for mode in ADDRESSES} for axis in range(3)
    ]
    return bits | {"address": addresses}
