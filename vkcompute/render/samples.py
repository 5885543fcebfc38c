"""Seeded scenes for the cases."""

import math
from typing import Any

import numpy as np

from vkcompute.render._model import Material, Model
from vkcompute.render._parts import Camera, Light, Object
from vkcompute.render.scene import Scene

_RINGS = 24


def _grid_faces(rows: int, columns: int, wraps: bool) -> np.ndarray:
    a = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    b, c, d = np.roll(a, -1, 1), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 0)
    quads = np.stack([a, b, c, a, c, d], axis=-1)
    return (quads if wraps else quads[:-1, :-1]).reshape(-1, 3)


def _ground(triangles: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    side = math.ceil(math.sqrt(triangles / 2)) + 1
    x, z = np.meshgrid(np.linspace(-15, 15, side), np.linspace(-10, 6, side), indexing="ij")
    waves = [(rng.normal(0, 2**octave, 2), rng.uniform(0, 7), 0.12 / 2**octave) for octave in (0, 0, 1, 1, 2, 2, 3)]
    y = sum(size * np.sin(a * x + b * z + phase) for (a, b), phase, size in waves)
    return np.stack([x, y, z], axis=-1).reshape(-1, 3), _grid_faces(side, side, False)


def _ring(triangles: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A ribbed torus, turned at random."""
    across = max(math.ceil(math.sqrt(triangles / 5)), 3)
    around = max(math.ceil(triangles / 2 / across), 3)
    u, v = 2 * np.pi * np.indices((around, across)) / np.reshape((around, across), (2, 1, 1))
    tube = 0.33 + 0.03 * np.sin(rng.integers(5, 12) * u + 2 * v)
    points = np.stack([(0.72 + tube * np.cos(v)) * np.cos(u), tube * np.sin(v), (0.72 + tube * np.cos(v)) * np.sin(u)])
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return points.reshape(3, -1).T @ (turn * np.linalg.det(turn)), _grid_faces(around, across, True)


def garden(triangles: int, seed: int) -> Scene:
    """One mesh of at least so many triangles, which fills the view: half of them rough ground, and half 24 rings over
    it, of paint, mirror and glass in turn. It has two lights and a depth of 4."""
    rng = np.random.default_rng(seed)
    meshes = [_ground(triangles // 2, rng)]
    for number in range(_RINGS):
        points, faces = _ring(triangles // 2 // _RINGS, rng)
        meshes.append((points + np.array([2.4 * (number % 6 - 2.5), 1.45, 2.4 * (number // 6 - 2)]), faces))
    firsts = np.cumsum([0, *(len(points) for points, _ in meshes)])
    materials = [
        Material((0.45, 0.5, 0.35)),
        Material((0.8, 0.2, 0.15), specular=0.6),
        Material((0.9, 0.8, 0.6), reflectance=0.8, specular=0.6),
        Material((0.8, 0.95, 1.0), transparency=1.0, specular=0.8, shininess=200),
    ]
    choices = [0, *(1 + (number + number // 6) % 3 for number in range(_RINGS))]
    model = Model(
        np.vstack([points for points, _ in meshes]).astype(np.float32),
        np.vstack([faces + first for (_, faces), first in zip(meshes, firsts, strict=False)]).astype(np.int32),
        materials=materials,
        face_materials=np.repeat(choices, [len(faces) for _, faces in meshes]),
    )
    lights = [Light((6, 12, 5), intensity=0.7), Light(direction=(0.7, -1, 0.2), intensity=0.4)]
    camera = Camera((0.3, 11, 7.5), (0, 0.5, -0.5), fov=38)
    return Scene([model], camera, lights, background=(0.6, 0.7, 0.9), sky=(0.2, 0.3, 0.7), depth=4)


def room() -> Scene:
    """A Cornell box, with a mirror for its tall block."""
    plane, box, white = Model.shape("plane"), Model.shape("box"), Material(0.73)
    walls = [
        ((0, -1, 0), (0, 0, 0), white),
        ((0, 1, 0), (180, 0, 0), white),
        ((0, 0, -1), (90, 0, 0), white),
        ((-1, 0, 0), (0, 0, -90), Material((0.65, 0.05, 0.05))),
        ((1, 0, 0), (0, 0, 90), Material((0.12, 0.45, 0.15))),
    ]
    objects = [Object(plane, material, translate=place, rotate=turn) for place, turn, material in walls]
    mirror = Material(0.9, reflectance=0.9)
    objects.append(Object(box, mirror, translate=(-0.35, -0.4, -0.3), rotate=(0, 18, 0), scale=(0.3, 0.6, 0.3)))
    objects.append(Object(box, white, translate=(0.35, -0.7, 0.35), rotate=(0, -17, 0), scale=0.3))
    return Scene(objects, Camera((0, 0, 3.7)), [Light((0, 0.9, 0.2))], depth=4)


def slivers(triangles: int, seed: int) -> Scene:
    """A wall behind a stack of thin triangles. Every ray meets all their boxes, and none of them."""
    heights = np.random.default_rng(seed).uniform(0, 0.1, (triangles, 1, 1))
    stack = np.array([[-1, -1, 0], [1, 1, 0], [1, 0.99, 0]]) + heights * (0, 0, 1)
    vertices = np.vstack([stack.reshape(-1, 3), [[-9, -9, -1], [9, -9, -1], [0, 9, -1]]]).astype(np.float32)
    model = Model(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3), smooth=False)
    return Scene([model], Camera((-0.5, 0.5, 5), (-0.5, 0.5, 0), fov=2), [Light((-0.5, 0.5, -0.5), intensity=0.7)])


def medley(objects: int, seed: int) -> Scene:
    """A little of all that a scene can hold: instances stretched and mirrored, textures, colours and glass."""
    rng = np.random.default_rng(seed)
    points, faces = _ring(300, rng)
    colors = rng.integers(100, 256, points.shape, np.uint8)
    models = [Model(points, faces), Model(points, faces, colors=colors, smooth=False), Model.shape("box")]
    texture = rng.integers(256, size=(5, 7, 3), dtype=np.uint8)
    parts = [Object(Model.shape("plane"), Material(texture=texture, reflectance=0.2), scale=5, translate=(0, -2, 0))]
    kinds: list[dict[str, Any]] = [{"emission": 0.1}, {"reflectance": 0.7}]
    kinds += [{"transparency": 0.9}, {"transparency": 1, "ior": 2.4}]
    for number in range(objects):
        material = Material(rng.uniform(0.4, 1, 3), specular=0.5, **kinds[number % 4])
        scale = rng.uniform(0.3, 0.7, 3) * rng.choice([-1, 1], 3)
        place = {"translate": rng.uniform(-1, 1, 3) * (2.5, 1, 2), "rotate": rng.uniform(0, 360, 3), "scale": scale}
        parts.append(Object(models[number % 3], material, **place))
    lights = [Light((2, 4, 3), color=(1, 0.9, 0.7), falloff=4), Light(direction=(1, -2, 0.5), intensity=0.4)]
    return Scene(parts, Camera((1, 2.5, 6), (0, -0.5, 0)), lights, background=0.5, sky=(0.1, 0.2, 0.6), depth=5)


def foliage(cards: int, seed: int) -> Scene:
    """Cards that are cut out or blended, with each way to sample a texture, over a mirror and behind a glass box."""
    rng = np.random.default_rng(seed)
    plane = Model.shape("plane")
    card = Model(plane.vertices, plane.faces, uvs=1.6 * np.asarray(plane.uvs) - 0.3)
    pixels = rng.integers(256, size=(4, 5, 4), dtype=np.uint8)
    pixels[..., 3] = rng.choice([0, 0, 90, 200, 255], (4, 5))
    leaf = {"texture": pixels, "alpha_texture": pixels}
    kinds: list[dict[str, Any]] = [
        {**leaf, "alpha_cutoff": 0.5},
        {**leaf, "wrap": ("clamp", "mirror"), "alpha": 0.9, "reflectance": 0.4},
        {**leaf, "wrap": ("mirror", "repeat"), "filter": "nearest", "alpha_cutoff": 0.3},
        {"alpha_texture": pixels[:3, :3], "transparency": 0.8, "wrap": "clamp"},
        {"alpha": 0.4, "emission": 0.2},
    ]
    fading = Model(plane.vertices, plane.faces, alphas=[0, 0.3, 0.7, 1], materials=[Material((0.9, 0.3, 0.2))])
    parts = [
        Object(plane, Material(0.7, reflectance=0.4), scale=5, translate=(0, -2, 0)),
        Object(Model.shape("box"), Material(0.9, transparency=1), scale=0.5, translate=(1, 1, 3), rotate=20),
    ]
    for number in range(cards):
        place: dict[str, Any] = {"translate": rng.uniform(-1, 1, 3) * (2.5, 0.8, 2), "rotate": rng.uniform(-20, 70, 3)}
        if (kind := number % (len(kinds) + 1)) < len(kinds):
            parts.append(Object(card, Material(rng.uniform(0.5, 1, 3), specular=0.3, **kinds[kind]), **place))
        else:
            parts.append(Object(fading, **place))
    lights = [Light((2, 4, 3), color=(1, 0.9, 0.7)), Light(direction=(1, -2, 0.5), intensity=0.4)]
    return Scene(parts, Camera((1, 2.5, 6), (0, -0.5, 0)), lights, background=0.5, sky=(0.1, 0.2, 0.6), depth=3)
