"""Cutting a launch of more groups than a device allows into parts."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.errors import ArgumentError
from vkcompute.runtime.backend import Launch
from vkcompute.toolchain.shader import Shader

Triple = tuple[int, int, int]
MOST_INVOCATIONS = 1 << 32  # on an axis, since the ids are 32 bits wide
_MOST_PARTS = 1 << 17


class Split(NamedTuple):
    """A launch as it was asked for, and as it was made. A recording keeps it, so that an export can cut it anew."""

    whole: Launch
    parts: list[Launch]


def plan_parts(shader: Shader, groups: Triple, most: Triple) -> Iterator[tuple[Triple, bytes]]:
    """The groups of each part, and the block that tells `for_parts(shader)` where in the whole they are."""
    starts = [range(0, count, step) for count, step in zip(groups, most, strict=True)]
    if math.prod(map(len, starts)) > _MOST_PARTS:
        raise ArgumentError(f"{shader.name}: a launch of {groups} groups needs over {_MOST_PARTS} dispatches")

    def part(first: tuple[int, ...]) -> tuple[Triple, bytes]:
        x, y, z = (min(step, count - start) for step, count, start in zip(most, groups, first, strict=True))
        fields = np.zeros((3, 4), np.uint32)  # in the order of rewrite.LAUNCH_FIELDS
        fields[:, :3] = first, np.multiply(first, shader.group_size), np.mod(groups, MOST_INVOCATIONS)
        return (x, y, z), fields.tobytes()

    return map(part, itertools.product(*starts))
