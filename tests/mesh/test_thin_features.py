"""Necks, rods, fins and handles stay on a reconstructed body. Each shape is a signed distance function."""

import functools

import numpy as np
import pytest
from numpy.linalg import norm
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from vkcompute import mesh
from vkcompute.mesh.reference import measures, unit

pytestmark = pytest.mark.filterwarnings("error")

TILT = Rotation.from_rotvec([0.2, 0.3, 0.1]).as_matrix()  # so that nothing lies along the grid


def ball(p, height=0, radius=1):
    return norm(p - [0, 0, height], axis=1) - radius


def rod(p, length, radius):
    return norm(p - p.clip([0, 0, 0], [0, 0, length]), axis=1) - radius


def slab(p, half_sides):
    beyond = np.abs(p) - half_sides
    return norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)


def ring(p, height, radius, tube):
    return np.hypot(np.hypot(p[:, 0], p[:, 2] - height) - radius, p[:, 1]) - tube


SHAPES = {
    "knob": lambda p: np.min([ball(p), rod(p, 1.5, 0.06), ball(p, 1.5, 0.18)], axis=0),
    "antenna": lambda p: np.minimum(ball(p), rod(p, 1.7, 0.035)),
    "fin": lambda p: np.minimum(ball(p), slab(p - [0, 0, 1], [0.5, 0.035, 0.6])),
    "handle": lambda p: np.minimum(ball(p), ring(p, 1.1, 0.5, 0.045)),
    "plate": lambda p: slab(p, [1, 0.03, 0.8]),
    "wire": lambda p: ring(p, 0, 1, 0.04),
}


@functools.cache
def surface_of(name):
    """Random points, 600 to a unit of area, and their normals."""
    shape = SHAPES[name]
    points = np.random.default_rng(0).uniform([-1.1, -1.1, -1.1], [1.1, 1.1, 1.8], (420_000, 3))
    points = points[np.abs(shape(points)) < 0.01]
    normals = unit(np.column_stack([shape(points + step) - shape(points - step) for step in 1e-6 * np.eye(3)]))
    return (points - shape(points)[:, None] * normals) @ TILT, normals @ TILT


def assert_whole(name, surface, resolution):
    """In one closed part that passes every point, and strays nowhere from the shape."""
    points, found = surface_of(name)[0], measures(surface)
    cell = np.ptp(points, axis=0).max() / resolution
    assert found[:3] == (True, 1, 0 if name in ("handle", "wire") else 2)
    assert KDTree(surface.vertices).query(points)[0].max() < 1.5 * cell
    errors = np.abs(SHAPES[name](surface.vertices @ TILT.T))
    assert errors.mean() < 0.25 * cell and errors.max() < 2 * cell  # what is about a cell thick is thickened


@pytest.mark.parametrize("oriented", [True, False])
@pytest.mark.parametrize("name", SHAPES)
def test_thin_features_are_kept(one_device, name, oriented):
    points, normals = surface_of(name)
    assert_whole(name, mesh.reconstruct(points, 64, normals=normals if oriented else None), 64)


def test_a_sparsely_scanned_neck(device):
    points, normals = (each[:2000] for each in surface_of("knob"))
    assert_whole("knob", mesh.reconstruct(points, 64, normals=normals, device=device), 64)


@pytest.mark.parametrize("name", ["knob", "antenna", "handle"])
def test_thin_features_among_noise_and_outliers(device, name):
    points, rng = surface_of(name)[0], np.random.default_rng(1)
    scan = np.vstack([points + rng.normal(0, 0.003, points.shape), rng.uniform(-1.8, 1.8, (150, 3))])
    assert_whole(name, mesh.reconstruct(scan, 64, device=device), 64)


def test_a_plate_whose_given_normals_alternate_along_the_scan_keeps_them(one_device):
    """Here they are all that shows the plate to be a slit within a ball."""
    points, normals = surface_of("plate")
    shell = unit(np.random.default_rng(0).normal(size=(3000, 3)))
    surface = mesh.reconstruct(np.vstack([1.5 * shell, points]), 96, normals=np.vstack([shell, -normals]))
    assert measures(surface).parts == 2
