"""One frame's camera, instances, lights and materials, as shaders/render/records.glsl reads them.

Places are worked out in float64 from the camera or its target, so a scene far from the origin loses nothing.
"""

import math

import numpy as np

from vkcompute.errors import ArgumentError
from vkcompute.render._keyframes import value_at
from vkcompute.render._model import Material
from vkcompute.render._scene import Light, Object, Scene, matrices
from vkcompute.render._stage import NONE, Stage, Textures

_HEAD, _INSTANCE, _LIGHT, _MATERIAL = 8, 8, 2, 4  # rows of each
_PLAIN = Material()
_THINNEST, _SMALLEST = 1e-6, 1e-15  # scales: of one axis against the largest, and of that one

Palette = tuple[Material, ...]


def palette(part: Object) -> Palette:
    return (part.material,) if part.material else tuple(part.model.materials) or (_PLAIN,)


def pixel_steps(scene: Scene, time: float, height: int) -> np.ndarray:
    """The ray through the image's middle, and what a pixel to the right and one down add to it."""
    right, up, ahead = scene.camera._axes(time)
    pixel = 2 * math.tan(math.radians(value_at(scene.camera, "fov", time)) / 2) / height
    return np.array([ahead, pixel * right, -pixel * up])


def records(scene: Scene, time: float, height: int, depth: int, stage: Stage, textures: Textures) -> np.ndarray:
    palettes = [palette(part) for part in scene.objects]
    first_light = _HEAD + _INSTANCE * stage.capacity
    rows, count = {}, first_light + _LIGHT * len(scene.lights)
    for own in dict.fromkeys(palettes):
        rows[own], count = count, count + _MATERIAL * len(own)
    words = np.zeros((count, 4), np.uint32)
    floats, placings = words.view(np.float32), matrices(scene.objects, time)
    middles = np.reshape([stage.parts[part.model].centre for part in scene.objects], (-1, 3, 1))
    placings[:, :3, 3:] += placings[:, :3, :3] @ middles
    ends = np.array([value_at(scene.camera, name, time) for name in ("target", "position")])
    centre = ends[np.abs(placings[:, None, :3, 3] - ends).sum(axis=(0, 2)).argmin()]  # the one nearer to the objects
    placings[:, :3, 3] -= centre

    eye = ends[1] - centre
    floats[:7, :3] = (
        eye,
        *pixel_steps(scene, time, height),
        scene.background,
        scene.sky or scene.background,
        scene.ambient,
    )
    words[7] = stage.root, first_light, len(scene.lights), depth
    _instances(words[_HEAD:first_light].reshape(-1, _INSTANCE, 4), scene, placings, stage, palettes, rows)
    for row, light in zip(range(first_light, count, _LIGHT), scene.lights, strict=False):
        floats[row : row + _LIGHT] = _light(light, time, centre)
    for own, first in rows.items():
        for row, m in zip(range(first, count, _MATERIAL), own, strict=False):
            glass = m.reflectance, m.transparency, m.ior, 0
            floats[row : row + 3] = (*m.color, m.specular), (*m.emission, m.shininess), glass
            words[row + 3, :3] = textures.place(m.texture)
    return words


def _light(light: Light, time: float, centre: np.ndarray) -> list[tuple[float, ...]]:
    vector, is_point = light._place(time)
    color = np.multiply(value_at(light, "color", time), value_at(light, "intensity", time))
    if is_point:
        return [(*(vector - centre), 1), (*color, (light.falloff or 0) ** 2)]
    return [(*-vector / (math.hypot(*vector) or 1), 0), (*color, 0)]


def _instances(
    words: np.ndarray,
    scene: Scene,
    placings: np.ndarray,
    stage: Stage,
    palettes: list[Palette],
    rows: dict[Palette, int],
) -> None:
    count, parts = len(scene.objects), [stage.parts[part.model] for part in scene.objects]
    words[count:, 6, 0] = NONE
    if not count:
        return
    glasses = {own: sum({1 << min(at, 31) for at, m in enumerate(own) if m.transparency}) for own in rows}
    numbers = []
    for given, part, own in zip(scene.objects, parts, palettes, strict=True):
        model = given.model
        if not given.material and part.material_count > len(own):
            model._check_indices()
        if model.uvs is None and any(material.texture is not None for material in own):
            raise ArgumentError(
                f"{given.name or model}: a material has a texture, and the model has no uvs to place it"
            )
        attribute = NONE if model.uvs is None and model.colors is None else part.first_attribute
        tree = part.root, NONE if given.material and glasses[own] else glasses[own], part.first_face, part.first_normal
        numbers.append((tree, (rows[own], 0 if given.material else _MATERIAL, attribute, part.shading)))
    words[:count, 6:] = numbers

    turns, floats = placings[:, :3, :3], words[:count].view(np.float32)
    floats[:, :3, 3] = placings[:, :3, 3]
    sizes = np.abs(turns).max(axis=(1, 2))
    is_gone = sizes < _SMALLEST
    turns[is_gone], words[:count, 6, 0][is_gone] = np.eye(3), NONE
    if (is_flat := np.abs(np.linalg.det(turns)) < _THINNEST * sizes**3).any():  # such a matrix may have no inverse
        left, scales, right = np.linalg.svd(turns[is_flat])
        turns[is_flat] = left * np.maximum(scales, _THINNEST * scales[:, :1])[:, None] @ right
    floats[:, :3, :3], floats[:, 3:6, :3] = np.linalg.inv(turns), turns
