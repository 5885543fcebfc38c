"""Rays and pixels whose loops take more than the 65,535 turns that lavapipe 22.3 allows a vector of invocations.

The right answer is found last: it lies behind slivers whose boxes a ray meets, and which it misses.
"""

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import (
    Camera,
    Hierarchy,
    Light,
    Material,
    Model,
    Object,
    Renderer,
    Scene,
    _reference,
    intersect,
    render,
    samples,
)
from vkcompute.render._tracing import resume

PLANE = Model.shape("plane")
WALL = [[-9, -9, -1], [9, -9, -1], [0, 9, -1]]


def slivers(count, *others):
    """Along the diagonal of the square from -1 to 1, from z = 0 to 0.1, and then other triangles."""
    heights = np.random.default_rng(4).permutation(count) * 0.1 / count
    corners = np.array([[-1, -1, 0], [1, 1, 0], [1, 0.99, 0]]) + heights[:, None, None] * (0, 0, 1)
    vertices = np.vstack([corners.reshape(-1, 3), *others]).astype(np.float32)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


@pytest.mark.parametrize("stays", [False, True])
def test_deep_rays_and_their_neighbours_find_what_lies_behind(device, stays):
    vertices, faces = slivers(40_000, WALL)
    rng = np.random.default_rng(0)
    origins = np.c_[rng.uniform(-4, 4, (70, 2)), np.full(70, 5)].astype(np.float32)
    origins[[0, 9, 69], :2] = (-0.5, 0.5), (0.5, 0.498), (0.6, -0.3)
    hits = intersect(vertices, faces, device.array(origins) if stays else origins, (0, 0, -1), device=device)
    distance, face, weights = _reference.Soup(vertices[faces]).nearest(origins, np.tile([0, 0, -1], (70, 1)))
    assert face[0] == face[69] == 40_000 > face[9] >= 0 and (face < 0).any()
    np.testing.assert_array_equal(hits.face, face)
    np.testing.assert_allclose(hits.distance, distance, rtol=1e-6)
    np.testing.assert_allclose(hits.barycentric, weights, atol=1e-4)


def test_a_deep_ray_keeps_far_and_the_scale_of_a_tiny_mesh(device):
    vertices, faces = slivers(40_000, WALL)
    tree, origin = Hierarchy(vertices * np.float32(1e-25), faces, device=device), (-0.5e-25, 0.5e-25, 5e-25)
    assert tree.intersect(origin, (0, 0, -1), far=5.5e-25).face == -1
    hits = tree.intersect(origin, (0, 0, -1))
    assert (hits.face, hits.distance * 1e25) == (40_000, pytest.approx(6))


def test_in_a_recording_a_deep_ray_is_right_or_refused(device):
    tree = Hierarchy(*slivers(40_000, WALL), device=device)
    origin = device.array(np.float32([[-0.5, 0.5, 5]]))
    with device.record() as steps:
        hits = tree.intersect(origin, device.array(np.float32([0, 0, -1])))
    try:
        steps.run()
        assert hits.distance.numpy() == pytest.approx([6])
    except vkc.UnsupportedError as error:
        assert "llvmpipe" in device.name and "65,535" in str(error)


def test_pictures_layers_and_picks_see_the_wall_behind_slivers(device):
    """The lamp's rays cross them too, and then a glass pane and a blended one."""
    wall = Object(Model(WALL, [[0, 1, 2]]), Material((0.2, 0.4, 0.8)))
    upright = {"rotate": (90, 0, 0), "scale": 5}
    pane = Object(PLANE, Material((1, 0.5, 1), transparency=1, ior=1), translate=(0, 0, 6), **upright)
    veil = Object(PLANE, Material(alpha=0.5), translate=(0, 0, 7), **upright)
    camera, sun = Camera((-0.5, 0.5, 5), (-0.5, 0.5, 0), fov=2), Light(direction=(0, 0, -1))
    scene = Scene([Model(*slivers(40_000), smooth=False), wall, pane, veil], camera, [sun], ambient=0)
    renderer = Renderer(scene, device=device)
    np.testing.assert_allclose(renderer.frame(3, 2, samples=2, linear=True), np.full((2, 3, 3), (0.1, 0.1, 0.4)), 1e-4)
    layers = renderer.layers(3, 2)
    assert (layers.object_id == 1).all() and (layers.face == 0).all()
    np.testing.assert_allclose(layers.depth, 6, 1e-6)
    np.testing.assert_allclose(layers.normal, np.full((2, 3, 3), (0, 0, 1)), atol=1e-6)
    assert renderer.pick(1, 1, 3, 2).point[2] == pytest.approx(-1)


def test_a_solid_behind_slivers_casts_its_shadow_beside_plain_pixels(device):
    lid = [[-0.9, 0.2, 0.5], [-0.2, 0.2, 0.5], [-0.2, 0.9, 0.5]]
    model = Model(*slivers(40_000, WALL, lid), smooth=False)
    scene = Scene([model], Camera((-0.35, 0.4, -0.5), (-0.35, 0.4, -1), fov=25), [Light(direction=(0, 0, -1))])
    image = render(scene, 12, 1, device=device)
    pixels = np.indices((1, 12))[::-1].reshape(2, -1).T
    expected = _reference.to_srgb(_reference.Tracer(scene).pixels(12, 1, pixels))[None]
    assert expected.min() < 100 < 200 < expected.max()
    np.testing.assert_allclose(image, expected, atol=1)


def test_all_the_lights_and_bounces_that_a_scene_may_have(device):
    """Between mirrors, each of 17 hits looks for 64 lamps through 200 slivers' boxes."""
    mirror = Material(1, reflectance=0.9)
    pair = [Object(PLANE, mirror, rotate=(90, 0, 0), translate=(0, 0, z), scale=9) for z in (-1, 3)]
    lamps = [Light((-0.5 + x, 0.5, 2), intensity=1 / 8) for x in np.linspace(-0.1, 0.1, 64)]
    camera = Camera((-0.5, 0.5, 1), (-0.5, 0.5, 0), fov=1)
    scene = Scene([*pair, Model(*slivers(200))], camera, lamps, depth=16)
    expected = _reference.Tracer(scene).pixels(1, 1, np.zeros((1, 2)))
    np.testing.assert_allclose(render(scene, 1, 1, linear=True, device=device)[0], expected, 1e-4)


@pytest.mark.parametrize(("case", "shader"), [("deep-rays", "intersect_resumed"), ("deep-pixels", "shade_resumed")])
def test_a_case_reaches_each_resumed_shader(device, launched, case, shader):
    if "Mesa 22.3" not in device.driver:
        pytest.skip("it does not cut loops short")
    (result,) = vkc.check.check_cases(f"render/{case}", devices=device).results
    assert result.status == "passed" and f"render/{shader}" in launched


@pytest.mark.slow(api="opencl")
def test_the_resumed_shaders_give_what_the_plain_ones_do(device):
    """Only lavapipe needs them, but they are shipped for any device."""
    renderer = Renderer(samples.foliage(12, 0), device=device)
    image = renderer.frame(12, 9, linear=True)
    points = np.indices((9, 12))[::-1].reshape(2, -1).T + 0.5 - (6, 4.5)
    buffers = renderer._painters[device]._buffers
    colors = resume("render/shade_resumed", buffers, "from_middle", points, "color", is_layers=0)
    np.testing.assert_allclose(colors.reshape(image.shape), image, atol=2e-3)


@pytest.mark.parametrize("count", [200, 500, 5000])
def test_the_hub_of_a_large_fan_has_the_normal_of_all_its_faces(device, count):
    rim = np.exp(2j * np.pi * np.arange(count) / count)
    vertices = np.vstack([np.c_[rim.real, rim.imag, np.zeros(count)], (0, 0, 0.3)])
    faces = np.c_[np.arange(count), np.roll(np.arange(count), -1), np.full(count, count)]
    scene = Scene([Model(vertices, faces)], Camera((0, 0, 5), fov=0.02))
    assert Renderer(scene, device=device).layers(4, 4).normal[..., 2].min() > np.cos(np.radians(0.5))
