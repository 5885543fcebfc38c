"""The materials of other programs, whose numbers may lie outside the ranges of ours."""

from typing import Any

import numpy as np

Material = dict[str, Any]  # the keyword arguments of `vkc.render.Material`

_RANGES = {"specular": (0, 1), "shininess": (1, 10_000), "emission": (0, 1e6), "ior": (1, 10)}


def material(
    color: Any, texture: np.ndarray | None = None, alpha_texture: np.ndarray | None = None, **numbers: Any
) -> Material:
    """Black under a texture or in clear glass means that the program does not use the colour there."""
    if not np.any(color) and (texture is not None or numbers.get("transparency", 0) >= 1):
        color = 1
    clipped = {name: np.clip(value, *_RANGES.get(name, (0, 1))) for name, value in (numbers | {"color": color}).items()}
    return clipped | {"texture": texture, "alpha_texture": alpha_texture}
