"""Cooperative matrices that only a Vulkan driver can run: NVIDIA's own, and those of bfloat16 or 8-bit floats.

No lowering stands in for them, and NVIDIA's driver crashes on those that do not fit it. They are often placeholders.
"""

import math

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.lowering.target import Target
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.types import CooperativeMatrix


def check_fit(module: Module, features: frozenset[str], target: Target) -> None:
    """Their elements' types are not known here, so any product of the right size will do."""
    if features.isdisjoint({"cooperative_matrix", "cooperative_matrix_nv"}):
        return
    if (invocations := math.prod(module.group_size)) % target.subgroup_size:
        raise UnsupportedError(
            f"its cooperative matrices need whole subgroups of {target.subgroup_size}, and its group has "
            f"{invocations} invocations"
        )
    if "cooperative_matrix2" in features:  # which allows other sizes
        return
    offered = [((each.m, each.k), (each.k, each.n), (each.m, each.n)) for each in target.matrix_shapes]
    for matrix in (type_ for type_ in module.types.values() if isinstance(type_, CooperativeMatrix)):
        if all(sizes[matrix.use] != (matrix.rows, matrix.columns) for sizes in offered):
            raise UnsupportedError(
                f"has a cooperative matrix of {matrix.rows} by {matrix.columns}, which the device does not offer"
            )
