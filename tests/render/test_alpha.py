"""Surfaces that are cut out or blended."""

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import Camera, Light, Material, Model, Object, Renderer, Scene, render

PLANE = Model.shape("plane")
SUN = Light(direction=(0, -1, 0))
FLOOR, GLOW = Object(PLANE, Material(1)), Object(PLANE, Material(0, emission=(0, 0, 1)))
HOLE = np.pad(np.zeros((2, 2), np.uint8), 1, constant_values=255)  # a frame round the middle


def middle(device, objects, eye=(0, 500, 0), lights=(), **options):
    """The linear colour at the origin, which is on the diagonal that the triangles of each plane above it share."""
    scene = Scene(objects, Camera(eye), lights, **{"ambient": 0, "background": 0} | options)
    return render(scene, 1, 1, linear=True, device=device)[0, 0]


def layers_of(material, count=1):
    return [Object(PLANE, material, translate=(0, 2 + height, 0)) for height in range(count)]


@pytest.mark.parametrize(
    "options, cover",
    [
        ({"alpha": 0.25}, 0.25),
        ({"alpha": 0.5, "alpha_texture": [[0.4]]}, 0.2),
        ({"alpha": 0}, 0),
        ({"alpha_texture": HOLE}, 0),
        ({"alpha": 0.49, "alpha_cutoff": 0.5}, 0),
        ({"alpha": 0.5, "alpha_cutoff": 0.5}, 1),
        ({"alpha": 0.8, "alpha_texture": [[0.6]], "alpha_cutoff": 0.5}, 0),
        ({"alpha_texture": np.ones((3, 5)), "alpha_cutoff": 1}, 1),
        ({"alpha": 0, "alpha_cutoff": 0}, 1),
        ({"alpha_cutoff": 1.1}, 0),
    ],
)
def test_a_surface_covers_its_share_of_what_is_behind_it_and_of_the_light(device, options, cover):
    red = layers_of(Material((1, 0, 0), emission=(1, 0, 0), **options))
    np.testing.assert_allclose(middle(device, [GLOW, *red]), (cover, 0, 1 - cover), atol=1e-6)
    np.testing.assert_allclose(middle(device, [FLOOR, *red], (4, 1, 0), [SUN]), 1 - cover, atol=1e-6)


@pytest.mark.parametrize("options, left", [({"alpha_texture": HOLE, "alpha_cutoff": 0.5}, 1), ({"alpha": 0.02}, 0.98)])
@pytest.mark.parametrize("is_one_model", [False, True])
def test_many_layers_use_no_bounces_and_do_not_go_black(device, options, left, is_one_model):
    material = Material(0, emission=(1, 0, 0), **options)
    leaves = layers_of(material, 100)
    if is_one_model:
        vertices = np.vstack([PLANE.vertices + leaf.translate for leaf in leaves])
        faces = np.vstack([PLANE.faces + 4 * number for number in range(100)])
        leaves = [Model(vertices, faces, uvs=np.tile(PLANE.uvs, (100, 1)), materials=[material])]
    np.testing.assert_allclose(middle(device, [GLOW, *leaves], depth=0), (1 - left**100, 0, left**100), atol=1e-4)
    np.testing.assert_allclose(middle(device, [FLOOR, *leaves], (4, 1, 0), [SUN]), left**100, atol=1e-4)


def test_a_ray_through_a_corner_of_many_triangles_is_blended_once(device):
    rim = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (0, 0)])
    faces = [[at, (at + 1) % 8, 8][:: 1 if at % 3 else -1] for at in range(8)]
    fan = Object(Model(np.insert(rim, 1, 2, axis=1), faces), Material(0, alpha=0.5))
    assert middle(device, [GLOW, fan])[2] == pytest.approx(0.5)
    assert middle(device, [FLOOR, fan], (4, 1, 0), [SUN]) == pytest.approx(0.5)


def test_thin_layers_are_all_lit(device):
    """Each one's light is fainter than a ray that is traced."""
    lamp, leaves = Light(direction=(-1, -0.1, 0)), layers_of(Material(0.5, alpha=0.01), 50)
    expected = 0.5 * 0.1 / np.hypot(1, 0.1) * (1 - 0.99**50)
    assert middle(device, leaves, lights=[lamp]) == pytest.approx(expected, 1e-4)


def test_mirrored_and_refracted_rays_blend_too(device):
    veil = Material(0, emission=(1, 0, 0), alpha=0.25)
    mirror = Object(PLANE, Material(1, reflectance=1))
    seen = middle(device, [mirror, *layers_of(veil)], (0, 1, 0), background=(0, 0, 1), depth=1)
    np.testing.assert_allclose(seen, (0.25, 0, 0.75), atol=1e-6)
    glass = Object(PLANE, Material(1, transparency=1), translate=(0, 4, 0))
    seen = middle(device, [GLOW, *layers_of(veil), glass], depth=1)
    np.testing.assert_allclose(seen, 0.96 * np.array([0.25, 0, 0.75]), atol=1e-5)


def test_the_shadow_of_blended_glass(device):
    glass = layers_of(Material((1, 0.5, 0), transparency=1, alpha=0.5))
    expected = 0.5 + 0.5 * 0.96 * np.array([1, 0.5, 0])
    np.testing.assert_allclose(middle(device, [FLOOR, *glass], (4, 1, 0), [SUN]), expected, 1e-5)


@pytest.mark.parametrize("order", [1, -1])
def test_decals_on_a_slanted_wall_blend_with_it(device, order):
    wall = Object(PLANE, Material(0, emission=(0, 0, 1)), scale=4, rotate=(20, 30, 10))
    decals = [Object(PLANE, Material(0, emission=(1, 0, 0), alpha=0.5), scale=s, rotate=(20, 30, 10)) for s in (2, 3)]
    scene = Scene([wall, *decals][::order], Camera((0.3, 3, 0.5), fov=30))
    np.testing.assert_allclose(render(scene, 24, 24, linear=True, device=device), np.full((24, 24, 3), (0.75, 0, 0.25)))


def row_of(device, material, uvs=PLANE.uvs, **more):
    """Eight pixels across a plane that is lit evenly, over black."""
    model = Model(PLANE.vertices, PLANE.faces, uvs=uvs, materials=[material], **more)
    camera = Camera((0, 8, 0), fov=np.degrees(2 * np.arctan(1 / 64)))
    return render(Scene([model], camera, [], ambient=1, background=0), 8, 1, linear=True, device=device)[0]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, [1, 1, 3, 3, 1, 1, 3, 3]),
        ({"wrap": "clamp"}, [0, 0, 0, 0, 0, 1, 3, 4]),
        ({"wrap": ("mirror", "clamp")}, [4, 3, 1, 0, 0, 1, 3, 4]),
        ({"filter": "nearest"}, [0, 0, 4, 4, 0, 0, 4, 4]),
    ],
)
def test_wrapping_and_filtering(device, options, expected):
    """Two texels, with u from -1 to 1."""
    for image in ("texture", "alpha_texture"):
        found = row_of(device, Material(1, **{image: [[0.0, 1.0]]}, **options), 2 * PLANE.uvs - 1)
        np.testing.assert_allclose(4 * found[:, 0], expected, atol=1e-4)


def test_the_colour_of_transparent_texels_gives_no_fringe(device):
    pixels = np.uint8([[[255, 0, 0, 0], [0, 255, 0, 255]]])
    found = row_of(device, Material(1, texture=pixels, alpha_texture=pixels, alpha_cutoff=0.5))
    np.testing.assert_allclose(found, [(0, 0, 0)] * 4 + [(0, 1, 0)] * 4, atol=1e-6)


def test_alphas_of_vertices_belong_to_the_models_own_materials(device):
    alphas = (PLANE.vertices[:, 0] + 1) / 2
    found = row_of(device, Material(1, alpha=0.5), None, alphas=alphas)
    np.testing.assert_allclose(found[:, 0], 0.5 * (np.arange(8) + 0.5) / 8, atol=1e-5)
    model = Model(PLANE.vertices, PLANE.faces, alphas=alphas)
    assert middle(device, [model], ambient=1) == pytest.approx(0.4)
    assert middle(device, [Object(model, Material(1))], ambient=1) == pytest.approx(1)


def test_layers_picks_and_later_frames_see_through_holes(device):
    leaf = Object(PLANE, Material(0, alpha_texture=HOLE, alpha_cutoff=0.5), translate=(0, 2, 0))
    leaf.keyframes = [{"time": 0, "translate": (0, 2, 0)}, {"time": 1, "translate": (0.8, 2, 0)}]
    renderer = Renderer(Scene([GLOW, leaf], Camera((0, 5, 0)), []), device=device)
    assert [renderer.pick(0, 0, 1, 1, time=time).object_id for time in (0, 1)] == [0, 1]
    assert [renderer.frame(1, 1, time=time)[0, 0, 2] for time in (0, 1)] == [255, 0]
    leaf.material.alpha_texture, leaf.material.alpha_cutoff = None, None
    assert renderer.frame(1, 1)[0, 0, 2] == 0
    leaf.material.alpha = 0.1
    assert renderer.frame(1, 1, linear=True)[0, 0, 2] == pytest.approx(0.9)
    assert renderer.layers(1, 1).depth[0, 0] == pytest.approx(3, 1e-6)


def test_a_textures_own_alpha_counts_only_when_it_is_asked_for(one_device):
    clear = np.uint8([[[255, 255, 255, 0]]])
    assert middle(one_device, layers_of(Material(1, texture=clear)), ambient=1) == pytest.approx(1)
    assert not middle(one_device, layers_of(Material(1, texture=clear, alpha_texture=clear)), ambient=1).any()


@pytest.mark.parametrize(
    "pixels", [[[0.2]], np.uint8([[[9, 51]]]), np.uint8([[[51, 51, 51]]]), np.uint16([[[1, 2, 3, 51 * 257]]])]
)
def test_an_alpha_texture_is_an_images_alpha_or_else_its_grey(pixels):
    assert Material(alpha_texture=pixels).alpha_texture.tolist() == [[51]]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Material(alpha=1.5), "alpha: expected 0 to 1"),
        (lambda: Material(alpha_cutoff=-1), "alpha_cutoff: expected 0 to"),
        (lambda: Material(alpha_texture=np.zeros(3)), "alpha_texture: expected an image"),
        (lambda: Material(wrap=("clamp", "tile")), "wrap: got 'tile'"),
        (lambda: Material(filter="cubic"), "filter: got 'cubic'"),
        (lambda: Model(PLANE.vertices, PLANE.faces, alphas=[1, 1, 1]), "alphas: expected one for each of 4"),
        (lambda: Model(PLANE.vertices, PLANE.faces, alphas=[0, 0, 0, 255]), "alphas: expected numbers from 0 to 1"),
        (lambda: render(Scene([Object(Model(PLANE.vertices, PLANE.faces), Material(alpha_texture=HOLE))])), "no uvs"),
    ],
)
def test_bad_values(make, message):
    with pytest.raises(vkc.ArgumentError, match=message):
        make()
