"""Rewrites from SPIR-V to SPIR-V that let a shader run without a feature that it asks for.

None of them changes what a launch binds.
"""

from typing import NamedTuple

from vkcompute.toolchain.lowering.matrix_shapes import Shape
from vkcompute.toolchain.shader import Shader


class Target(NamedTuple):
    """What is to run a shader: a device, or a dialect of the translator."""

    features: frozenset[str]
    subgroup_size: int
    matrix_shapes: frozenset[Shape] = frozenset()  # the products that it has in hardware


def lowered(shader: Shader, target: Target) -> Shader:
    """The shader, whose constants are final, with as few features as possible that the target lacks."""
    return shader
