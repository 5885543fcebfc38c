"""The features that the translator can supply."""

import functools

from vkcompute.toolchain.translate.dialect import Dialect

PASSING_POINTERS = frozenset({"variable_buffer_pointers", "variable_pointers", "shared_blocks"})
_BINDINGS = ("uniform", "buffer", "texture", "image", "texel_buffer")


@functools.cache
def translatable(dialect: Dialect) -> frozenset[str]:
    """A device may still lack doubles, 64-bit atomics or addresses."""
    found = {"float16", "float64", "int8", "int16", "int64", "scalar_layout", "memory_model", "buffer_reference"}
    found |= {f"{memory}{bits}" for memory in ("storage", "uniform", "push_constant") for bits in (8, 16)}
    subgroup = ["basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative", "extended_types"]
    found |= {f"subgroup_{name}" for name in subgroup + ["clustered", "quad"] * (dialect.subgroup_size >= 4)}
    atomics = ["int64_atomic", *(f"float{bits}_atomic{op}" for bits in (32, 64) for op in ("", "_add", "_min_max"))]
    found |= {memory + name for memory in ("", "shared_", "image_") for name in atomics}
    found |= {f"{kind}_array_{way}" for kind in _BINDINGS for way in ("indexing", "nonuniform")}
    found |= {f"texture_{name}" for name in ("gather_offsets", "cube_array", "min_lod")}
    found |= {f"image_{name}" for name in ("extended_formats", "read_without_format", "write_without_format", "int64")}
    found |= {f"{control}{bits}" for control in ("round_to_even", "special_values_kept") for bits in (16, 32, 64)}
    found |= {f"denormals_kept{bits}" for bits in (16, 32, 64) if bits != 32 or dialect.keeps_denormals}
    found |= {f"round_to_zero{bits}" for bits in (16, 32, 64) if dialect.takes_ptx}
    found |= {name for name in ("subgroup_clock", "device_clock") if name in dialect.forms}
    found |= {*PASSING_POINTERS, "shared_blocks8", "shared_blocks16"}
    found |= {"subgroup_uniform_control_flow"}  # a subgroup is joined again after each construct that all leave alike
    found |= {"cooperative_matrix", "integer_dot_product"} if dialect.takes_ptx else set()
    return frozenset(found)
