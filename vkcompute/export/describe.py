"""A shader's interface, and what it asks of a device, as a manifest states them."""

import math
from typing import Any

import numpy as np

from vkcompute._version import __version__
from vkcompute.runtime.parameters import Signature
from vkcompute.toolchain.interface import Block, Buffer
from vkcompute.toolchain.language import language_of
from vkcompute.toolchain.reflection import blocks_of
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.types import Matrix, Member, Struct, innermost

Json = dict[str, Any]

FORMAT = 1


def heading(kind: str) -> Json:
    return {"format": FORMAT, "kind": kind, "generator": f"vkcompute {__version__}"}


def slot_names(shader: Shader) -> list[str]:
    """Of the buffers, as a kernel takes them, and then of the uniform blocks."""
    uniforms = [block.name or f"uniform_{at}" for at, block in enumerate(shader.uniforms)]
    return [*Signature(shader).names[: len(shader.buffers)], *uniforms]


def interface(shader: Shader) -> Json:
    names, transposes = slot_names(shader), language_of(module_of(shader)).transposes
    buffers = [
        {"name": name, "set": buffer.set, "binding": buffer.binding, "access": buffer.access}
        | _with_order(typed(buffer.dtype), _element(shader, buffer), transposes)
        | {"stride": buffer.views[0].stride, "least_bytes": max(view.fixed_bytes for view in buffer.views)}
        for name, buffer in zip(names, shader.buffers, strict=False)
    ]
    uniforms = [
        {"name": name, "set": block.set, "binding": block.binding} | _block(block)
        for name, block in zip(names[len(buffers) :], shader.uniforms, strict=True)
    ]
    constants = [
        {"name": constant.name, "id": constant.id, "dtype": constant.dtype.name, "value": _number(constant.default)}
        for constant in shader.constants
    ]
    return {
        "name": shader.name,
        "group_size": list(shader.group_size),
        "buffers": buffers,
        "uniforms": uniforms,
        "push_constants": _block(shader.push_constants) if shader.push_constants else None,
        "constants": constants,
    }


def needs(*shaders: Shader) -> Json:
    """The features, and the least limits by the names of `vkc.Limits`."""
    spirv = max(module_of(shader).version for shader in shaders) if shaders else (1, 0)
    sizes = [(1, 1, 1), *(shader.group_size for shader in shaders)]
    return {
        "vulkan": "1.1" if spirv <= (1, 3) else "1.2" if spirv <= (1, 5) else "1.3",
        "features": sorted({feature for shader in shaders for feature in shader.features}),
        "group_invocations": max(map(math.prod, sizes)),
        "group_size": [max(axis) for axis in zip(*sizes, strict=True)],
        "shared_bytes": max((shader.shared_bytes for shader in shaders), default=0),
        "buffers": max((len(shader.buffers) for shader in shaders), default=0),
        "uniform_blocks": max((len(shader.uniforms) for shader in shaders), default=0),
        "uniform_bytes": max((block.size for shader in shaders for block in shader.uniforms), default=0),
        "push_constant_bytes": max((s.push_constants.size for s in shaders if s.push_constants), default=0),
    }


def typed(dtype: np.dtype) -> Json:
    """A value as it lies in memory: a scalar or a record, and the shape of the array of those, padding included."""
    base = dtype.base
    if base.fields is None:
        return {"dtype": base.name if base.isnative else base.str, "shape": list(dtype.shape)}
    fields = [{"name": name, "offset": part[1]} | typed(part[0]) for name, part in base.fields.items()]
    return {"dtype": {"bytes": base.itemsize, "fields": fields}, "shape": list(dtype.shape)}


def _element(shader: Shader, buffer: Buffer) -> Member:
    """What a buffer's dtype describes: the only member of its first block, or else all of that block."""
    block = blocks_of(module_of(shader), buffer)[0]
    return block.members[0] if len(block.members) == 1 else Member("", block, 0, None, False)


def _with_order(described: Json, member: Member, transposes: bool) -> Json:
    """With `row_major` on each matrix that lies by the rows of its source, however deep in structs."""
    type_ = innermost(member.type)
    if isinstance(type_, Struct):
        fields = [
            _with_order(*pair, transposes) for pair in zip(described["dtype"]["fields"], type_.members, strict=True)
        ]
        return described | {"dtype": described["dtype"] | {"fields": fields}}
    return described | ({"row_major": True} if isinstance(type_, Matrix) and member.row_major != transposes else {})


def _block(block: Block) -> Json:
    fields = [
        {"name": field.name or f"member_{at}", "offset": field.offset}
        | _with_order(typed(field.dtype), field.member, block.language.transposes)
        for at, field in enumerate(block.fields)
    ]
    return {"bytes": block.size, "fields": fields}


def _number(value: float) -> float | str:
    """JSON has no infinity and no NaN."""
    return value if math.isfinite(value) else str(value)
