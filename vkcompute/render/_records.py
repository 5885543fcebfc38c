"""One frame's camera, instances, lights and materials, as shaders/render/records.glsl reads them.

Places are worked out in float64 from the camera or its target, so a scene far from the origin loses nothing.
Lengths are in a unit that suits the scene (_units.py).
"""

import math

import numpy as np

from vkcompute.errors import ArgumentError
from vkcompute.primitives.scale import SMALLEST_NORMAL
from vkcompute.render._keyframes import value_at
from vkcompute.render._model import WRAPS, Material
from vkcompute.render._parts import Light, Object, matrices
from vkcompute.render._stage import NONE, RECORDS, Part, Stage, Textures, has_attributes
from vkcompute.render._units import FARTHEST, is_too_near, scene_unit
from vkcompute.render.scene import Scene
from vkcompute.toolchain.shader import glsl_numbers

_MATERIALS = glsl_numbers("render/material.glsl")
_HEAD, _INSTANCE, _LIGHT = RECORDS.HEAD_ROWS, RECORDS.INSTANCE_ROWS, RECORDS.LIGHT_ROWS
_PLAIN = Material()
_THINNEST = 1e-6  # of the scale along one axis, against the largest
_FARTHEST_LAMP = 2**10 * FARTHEST  # from where its light is parallel, and the square of its distance is still finite
_IN_VIEW = 1024  # times the distance from the camera to its target
_BLENDED = -1  # the cutoff of a material without one

Palette = tuple[Material, ...]


def palette(part: Object) -> Palette:
    return (part.material,) if part.material else tuple(part.model.materials) or (_PLAIN,)


def pixel_steps(scene: Scene, time: float, height: int) -> np.ndarray:
    """The ray through the image's middle, and what a pixel to the right and one down add to it."""
    right, up, ahead = scene.camera._axes(time)
    pixel = 2 * math.tan(math.radians(value_at(scene.camera, "fov", time)) / 2) / height
    return np.array([ahead, pixel * right, -pixel * up])


def records(
    scene: Scene, time: float, height: int, depth: int, stage: Stage, textures: Textures
) -> tuple[np.ndarray, float]:
    """The rows, and the unit of their lengths."""
    palettes = [palette(part) for part in scene.objects]
    first_light = _HEAD + _INSTANCE * stage.capacity
    rows, count = {}, first_light + _LIGHT * len(scene.lights)
    for own in dict.fromkeys(palettes):
        rows[own], count = count, count + _MATERIALS.ROWS * len(own)
    words = np.zeros((count, 4), np.uint32)
    floats, placings = words.view(np.float32), matrices(scene.objects, time)
    parts = [stage.parts[part.model] for part in scene.objects]
    middles = np.reshape([part.centre for part in parts], (-1, 3, 1))
    placings[:, :3, 3:] += placings[:, :3, :3] @ middles
    if any(part.unit != 1 for part in parts):
        placings[:, :3, :3] *= np.reshape([part.unit for part in parts], (-1, 1, 1))
    ends = scene.camera._ends(time)[::-1]  # the target first, which wins a tie
    centre = ends[np.abs(placings[:, None, :3, 3] - ends).sum(axis=(0, 2)).argmin()]  # the one nearer to the objects
    placings[:, :3, 3] -= centre

    eye, distance = ends[1] - centre, math.dist(*ends)
    if is_too_near(distance, placings):
        _refuse_specks(scene, time, placings, ends[1], distance)
    if (unit := scene_unit(placings, [part.extent for part in parts], eye)) != 1:
        placings[:, :3] /= unit
    floats[RECORDS.EYE, :3] = eye / unit
    floats[RECORDS.AHEAD : RECORDS.DOWN + 1, :3] = pixel_steps(scene, time, height)
    floats[RECORDS.BACKGROUND : RECORDS.PLACES, :3] = scene.background, scene.sky or scene.background, scene.ambient
    words[RECORDS.PLACES] = stage.root, first_light, len(scene.lights), depth
    instances = words[_HEAD:first_light].reshape(-1, _INSTANCE, 4)
    instances[len(parts) :, RECORDS.TREE, 0] = NONE
    if parts:
        instances[: len(parts), RECORDS.TREE :] = _trees_and_looks(scene, parts, palettes, rows)
        _write_matrices(instances[: len(parts)], placings)
    for row, light in zip(range(first_light, count, _LIGHT), scene.lights, strict=False):
        floats[row : row + _LIGHT] = _light(light, time, centre, unit)
    for own, first in rows.items():
        for row, m in zip(range(first, count, _MATERIALS.ROWS), own, strict=False):
            shares = m.reflectance, m.transparency, m.ior, m.alpha
            floats[row : row + 3] = (*m.color, m.specular), (*m.emission, m.shininess), shares
            if m._has_texture():
                words[row + _MATERIALS.TEXTURE] = *textures.place(m.texture), _sampling(m)
                words[row + _MATERIALS.ALPHA_TEXTURE, :3] = textures.place(m.alpha_texture)
            floats[row + _MATERIALS.ALPHA_TEXTURE, 3] = _BLENDED if m.alpha_cutoff is None else m.alpha_cutoff
    return words, unit


def _refuse_specks(scene: Scene, time: float, placings: np.ndarray, eye: np.ndarray, distance: float) -> None:
    """Refuse a view of triangles that are too small for the model that they are part of."""
    for part, matrix, placing in zip(scene.objects, matrices(scene.objects, time), placings, strict=True):
        if is_too_near(distance, placing[None]):
            vertices, faces = np.asarray(part.model.vertices), np.asarray(part.model.faces)
            with np.errstate(invalid="ignore"):
                from_eye = np.abs(vertices @ matrix[:3, :3].T + (matrix[:3, 3] - eye)).max(axis=1)
            if (from_eye < _IN_VIEW * distance).take(faces, mode="clip").all(axis=1).any():
                raise ArgumentError(
                    f"{part.name or part.model}: the camera looks from {distance:.3g} away at triangles that are too "
                    "small for float32 beside the rest of their model; make them a model of their own"
                )


def _sampling(material: Material) -> int:
    """The word of material.glsl."""
    across, up = map(WRAPS.index, material.wrap)
    return across | up << 2 | _MATERIALS.NEAREST * (material.filter == "nearest")


def _light(light: Light, time: float, centre: np.ndarray, unit: float) -> list[tuple[float, ...]]:
    vector, is_point = light._place(time)
    color = np.multiply(value_at(light, "color", time), value_at(light, "intensity", time))
    if is_point:
        scale = max(unit, math.hypot(*(vector - centre)) / _FARTHEST_LAMP)  # one beyond that is brought nearer
        falloff = (light.falloff or 0) / scale
        if falloff > _FARTHEST_LAMP:
            raise ArgumentError(f"Light: a falloff of {light.falloff:g} is too bright for float32 in so small a scene")
        square = max(falloff**2, SMALLEST_NORMAL) if light.falloff else 0
        return [(*(vector - centre) / scale, 1), (*color, square)]
    return [(*-vector / (math.hypot(*vector) or 1), 0), (*color, 0)]


def _trees_and_looks(scene: Scene, parts: list[Part], palettes: list[Palette], rows: dict[Palette, int]) -> list[tuple]:
    """The two rows of integers of each instance."""
    glasses = {own: sum({1 << min(at, 31) for at, m in enumerate(own) if m.transparency}) for own in rows}
    numbers = []
    for given, part, own in zip(scene.objects, parts, palettes, strict=True):
        model = given.model
        if not given.material and part.material_count > len(own):
            model._check_indices()
        if model.uvs is None and any(material._has_texture() for material in own):
            raise ArgumentError(
                f"{given.name or model}: a material has a texture, and the model has no uvs to place it"
            )
        attribute = part.first_attribute if has_attributes(model) else NONE
        tree = part.root, NONE if given.material and glasses[own] else glasses[own], part.first_face, part.first_normal
        numbers.append((tree, (rows[own], 0 if given.material else _MATERIALS.ROWS, attribute, part.shading)))
    return numbers


def _write_matrices(words: np.ndarray, placings: np.ndarray) -> None:
    turns, floats = placings[:, :3, :3], words.view(np.float32)
    floats[:, :3, 3] = placings[:, :3, 3]
    sizes = np.abs(turns).max(axis=(1, 2))
    is_gone = sizes == 0
    turns[is_gone], words[is_gone, RECORDS.TREE, 0] = np.eye(3), NONE
    if (is_flat := np.abs(np.linalg.det(turns)) < _THINNEST * sizes**3).any():  # such a matrix may have no inverse
        left, scales, right = np.linalg.svd(turns[is_flat])
        turns[is_flat] = left * np.maximum(scales, _THINNEST * scales[:, :1])[:, None] @ right
    floats[:, :3, :3], floats[:, RECORDS.TO_SCENE : RECORDS.TREE, :3] = np.linalg.inv(turns), turns
