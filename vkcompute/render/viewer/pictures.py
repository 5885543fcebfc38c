"""Pictures of what has no colours of its own: a frame's layers, and a bare mesh."""

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.mesh import Mesh
from vkcompute.render._model import Material, Model
from vkcompute.render._parts import Object
from vkcompute.render.renderer import Layers, Renderer
from vkcompute.render.scene import Scene
from vkcompute.runtime import DeviceLike

_PREVIEW_SIDE, _PREVIEW_SAMPLES = 800, 5
_FARTHEST_GREY = 48  # which is still told from the black of a miss
_ID_STEP = 0x4F1B9D  # odd, so that its multiples are 2²¹ different colours


def viewable(layers: Layers, name: str) -> np.ndarray:
    """A layer as bytes, black where nothing is hit."""
    is_hit = layers.object_id >= 0
    if name == "depth":
        nearness = 1 / layers.depth[is_hit].clip(1e-30)  # so that a far horizon does not take all the greys
        most, least = nearness.max(initial=0), nearness.min(initial=np.inf)
        grey = np.zeros(is_hit.shape, np.uint8)
        grey[is_hit] = np.rint(255 - (255 - _FARTHEST_GREY) * ((most - nearness) / ((most - least) or 1)))
        return grey
    if name == "normal":
        return np.rint(127.5 * (layers.normal + 1)).astype(np.uint8) * is_hit[..., None]
    codes = np.arange(layers.object_id.max() + 2)[:, None] * _ID_STEP
    colors = (64 + 1.5 * (codes >> np.array([0, 7, 14]) & 127)).astype(np.uint8)
    colors[0] = 0
    return colors[layers.object_id + 1]


def preview(mesh: Mesh, is_z_up: bool, progress: Progress, device: DeviceLike) -> np.ndarray:
    """Seen from +z with +y up, or else from +y with +z up; and a little from above and from the right."""
    model, clay = Model(mesh.vertices, mesh.faces), Material((0.8, 0.72, 0.6), specular=0.15, shininess=30)
    scene = Scene([Object(model, clay, rotate=(-90, 180, 0) if is_z_up else (0, 0, 0))], ambient=0.12)
    renderer = Renderer(scene, device=device)
    return renderer.frame(_PREVIEW_SIDE, _PREVIEW_SIDE, samples=_PREVIEW_SAMPLES, progress=progress)
