"""Seeded volumes, meshes and scans for the cases. A volume's surface is at 0, with the inside above."""

import numpy as np

from vkcompute.mesh.reference import unit
from vkcompute.operations.case import Size


def _axes(size: Size) -> tuple[np.ndarray, ...]:
    """From the middle."""
    return np.ix_(*(np.arange(side, dtype=np.float32) - np.float32((side - 1) / 2) for side in size))


def sphere(size: Size, seed: int) -> np.ndarray:
    """Of radius 200 in 512 samples."""
    x, y, z = _axes(size)
    return np.float32(min(size) * 200 / 512) - np.sqrt(x * x + y * y + z * z)


def gyroid(size: Size, seed: int) -> np.ndarray:
    """Four periods along the longest side, at a random phase."""
    phases = np.random.default_rng(seed).random(3).tolist()
    x, y, z = (axis * (8 * np.pi / max(size)) + phase for axis, phase in zip(_axes(size), phases, strict=True))
    return np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)


def noise_with_gaps(size: Size, seed: int) -> np.ndarray:
    values, gaps = np.random.default_rng(seed).standard_normal((2, *size), np.float32)
    return np.where(gaps > 2, np.float32("nan"), values)


def terraces(size: Size, seed: int) -> np.ndarray:
    """Whole numbers, a third of which equal the level."""
    return np.random.default_rng(seed).integers(-1, 2, size, np.int16)


def noisy_sphere(count: int, radius: float, noise: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return (unit(rng.normal(size=(count, 3))) * (radius + rng.uniform(-noise, noise, (count, 1)))).astype(np.float32)


def rough_torus(size: Size, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, both row by row as a mesher makes them."""
    jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, (3, *size))
    around, across = 2 * np.pi * (np.indices(size) + jitter[:2]) / np.reshape(size, (2, 1, 1))
    tube = 0.4 + jitter[2] / max(size)
    ring = 1 + tube * np.cos(across)
    vertices = np.stack([ring * np.cos(around), ring * np.sin(around), tube * np.sin(across)], axis=-1)
    a = np.arange(size[0] * size[1], dtype=np.int32).reshape(size)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return vertices.reshape(-1, 3).astype(np.float32), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def lobes(directions: np.ndarray) -> np.ndarray:
    """The radius of a lumpy body in each direction."""
    x, y, z = directions.T
    return 1 + 0.2 * np.sin(4 * x + 1) * np.cos(3 * y) + 0.12 * np.sin(5 * z + 2 * y)


def scan_of_lobes(count: int, seed: int) -> np.ndarray:
    """With noise, a hole, and one outlier in fifty."""
    rng = np.random.default_rng(seed)
    directions = unit(rng.normal(size=(2 * count, 3)))
    directions = directions[directions[:, 2] > -0.985][:count]
    points = directions * lobes(directions)[:, None] + rng.normal(0, 0.002, (count, 3))
    points[::50] = rng.uniform(-1.5, 1.5, points[::50].shape)
    return points.astype(np.float32)
