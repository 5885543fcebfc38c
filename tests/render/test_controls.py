"""The viewer's camera, pointer and pacing, with no window."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from vkcompute.render import Camera, Light, Material, Model, Object, Renderer, Scene
from vkcompute.render.viewer.controls import Controls
from vkcompute.render.viewer.orbit import Orbit
from vkcompute.render.viewer.pacing import Pacer

SIZE, MIDDLE = (80, 60), (40, 30)
UTM = (665187.5, 5648349.9, 241.7)
SETTINGS = pytest.mark.parametrize(
    ("scale", "origin", "up"),
    [(1, (0, 0, 0), (0, 1, 0)), (1e-3, (0, 0, 0), (0, 0, 1)), (1e3, (0, 0, 0), (1, -2, 0.5)), (1, UTM, (0, 0, 3))],
)


def staged(scale=1, origin=(0, 0, 0), up=(0, 1, 0), **options):
    box = Object(Model.shape("box"), Material(), scale=0.5 * scale, translate=origin, **options)
    return Scene([box], Camera(np.add(origin, np.multiply((1, 2, 6), scale)), origin, up=up))


def offset(scene):
    return np.subtract(scene.camera.position, scene.camera.target)


def elevation(scene):
    return math.degrees(
        math.asin(offset(scene) @ scene.camera.up / math.hypot(*offset(scene), 0) / math.hypot(*scene.camera.up))
    )


def controlled(scene):
    renderer = Renderer(scene)
    return Controls(renderer, SIZE), renderer


def stroke(controls, gesture, start, *points):
    controls.press(start, gesture)
    for point in points:
        controls.drag(point)
    controls.release()


@SETTINGS
def test_turning_goes_round_up_and_stops_short_of_the_poles(scale, origin, up):
    scene = staged(scale, origin, up)
    orbit, start, rise, right = Orbit(scene), offset(scene), elevation(scene), scene.camera._axes(0)[0]
    orbit.turn(90, 0)
    assert elevation(scene) == pytest.approx(rise)
    assert offset(scene) @ right == pytest.approx(math.hypot(*start) * math.cos(math.radians(rise)))
    orbit.turn(270, 0)
    assert_allclose(offset(scene), start, rtol=1e-6)
    for degrees in (200, 200, -400):
        orbit.turn(0, degrees)
        assert elevation(scene) == pytest.approx(math.copysign(89.99, degrees), abs=1e-3)
        assert_allclose(scene.camera._axes(0)[0], right, atol=1e-4)


def test_a_camera_that_looks_straight_down_can_turn():
    scene = Scene(camera=Camera((0, 5, 0)))
    Orbit(scene).turn(90, 0)
    assert_allclose(scene.camera._axes(0)[0], (0, 0, -1), atol=1e-6)


@SETTINGS
def test_zoom_is_a_ratio_and_never_reaches_the_target(scale, origin, up):
    scene = staged(scale, origin, up)
    orbit, start = Orbit(scene), offset(scene)
    orbit.zoom(2)
    assert_allclose(offset(scene), start / 2, rtol=1e-6)
    for factor, ratio in ((1e30, 1e-4), (1e-30, 1e4)):
        orbit.zoom(factor)
        assert_allclose(offset(scene), start * ratio, rtol=1e-4)


def test_a_step_out_of_the_range_of_coordinates_is_not_taken():
    scene = staged(1e11)
    Orbit(scene).zoom(0.01)
    assert scene.camera.position == (1e11, 2e11, 6e11)
    stroke(controlled(scene)[0], "move", MIDDLE, (30_000, 30))
    assert scene.objects[0].translate == (0, 0, 0)


def test_only_the_default_suns_go_with_the_camera():
    scene = staged()
    seen = scene.camera._axes(0) @ scene.lights[0].direction
    Orbit(scene).turn(170, 20)
    assert_allclose(scene.camera._axes(0) @ scene.lights[0].direction, seen)
    scene.lights = [Light(direction=(0, -1, 0))]
    Orbit(scene).turn(170, 20)
    assert [light.direction for light in scene.lights] == [(0, -1, 0)]


def test_an_animated_camera_is_taken_over_where_it_is_and_given_back():
    keys = [{"time": 0, "position": (0, 0, 4), "fov": 20}, {"time": 2, "position": (0, 0, 8), "fov": 60}]
    scene = Scene(camera=(home := Camera((9, 9, 9), keyframes=keys)))
    orbit = Orbit(scene)
    orbit.zoom(2, time=1)
    assert (scene.camera.position, scene.camera.fov, scene.camera.keyframes) == ((0, 0, 3), 40, ())
    orbit.reset()
    assert scene.camera is home and len(home.keyframes) == 2


@SETTINGS
def test_panning_keeps_the_target_under_the_pointer(scale, origin, up):
    controls, renderer = controlled(staged(scale, origin, up, name="box"))
    renderer.scene.objects[0].scale = 0.15 * scale
    before = np.argwhere(renderer.layers(*SIZE).object_id == 0).mean(axis=0)
    stroke(controls, "pan", (5, 5), (10, 9), (25, -5))
    assert_allclose(np.argwhere(renderer.layers(*SIZE).object_id == 0).mean(axis=0) - before, (-10, 20), atol=0.7)


def test_dragging_turns_the_scene_the_way_of_the_pointer():
    scene = staged()
    controls, rise, right = controlled(scene)[0], elevation(scene), scene.camera._axes(0)[0]
    stroke(controls, "orbit", MIDDLE, (50, 40))
    assert offset(scene) @ right < 0 and elevation(scene) == pytest.approx(rise + 30)
    assert controls.picked is None


@SETTINGS
def test_the_point_that_was_picked_follows_the_pointer_at_its_depth(scale, origin, up):
    controls, renderer = controlled(staged(scale, origin, up))
    before = renderer.pick(42, 28, *SIZE)
    stroke(controls, "move", (42, 28), (50, 50), (65, 12))
    shift = np.subtract(renderer.scene.objects[0].translate, origin)
    assert_allclose(np.subtract(renderer.pick(65, 12, *SIZE).point, before.point), shift, atol=1e-4 * scale)
    assert abs(shift @ renderer.scene.camera._axes(0)[2]) < 1e-6 * scale and controls.picked == 0


def test_a_click_picks_and_lets_go_and_a_drag_moves_only_what_is_picked():
    scene = staged()
    controls, camera = controlled(scene)[0], scene.camera
    for pixel, picked in ((MIDDLE, 0), (MIDDLE, None), (MIDDLE, 0), ((2, 2), None), ((-1, 70), None), (MIDDLE, 0)):
        stroke(controls, "orbit", pixel, (pixel[0] + 1, pixel[1] - 1))
        assert controls.picked == picked
    assert scene.camera is camera and scene.objects[0].translate == (0, 0, 0)
    stroke(controls, "orbit", MIDDLE, (60, 30))
    assert scene.camera is camera and scene.objects[0].translate[0] > 1 and controls.picked == 0
    stroke(controls, "orbit", (2, 2), (20, 2))
    assert scene.camera is not camera and controls.picked == 0


def test_an_animated_object_waits_while_it_is_held_and_takes_its_path_along():
    keys = [{"time": 0, "translate": (-1, 0, 0)}, {"time": 1, "rotate": 0}, {"time": 2, "translate": (1, 0, 0)}]
    controls, renderer = controlled(staged(keyframes=keys))
    controls.advance(5)
    first = renderer.frame(*SIZE, time=0)
    controls.press(MIDDLE, "move")
    controls.advance(0.5)
    controls.zoom(5)
    controls.drag((40, 8))
    assert controls.time == 1 and renderer.pick(40, 8, *SIZE, time=1) and not renderer.pick(*MIDDLE, *SIZE, time=1)
    controls.release()
    start, _, end = (key.get("translate") for key in renderer.scene.objects[0].keyframes)
    assert_allclose(np.subtract(end, start), (2, 0, 0))
    controls.advance(0.5)
    controls.is_paused, controls.has_changed = True, False
    controls.advance(0.25)
    assert controls.time == 1.5 and not controls.has_changed
    controls.turn(40, 10)
    controls.reset()
    assert np.array_equal(renderer.frame(*SIZE, time=controls.time), first) and controls.picked is None


@SETTINGS
def test_the_outline_of_a_box_is_its_own_edges_cut_to_the_window(scale, origin, up):
    controls, renderer = controlled(staged(scale, origin, up, rotate=(10, 20, 30)))
    assert controls.outline() == []
    stroke(controls, "orbit", MIDDLE)
    ends, seen = np.concatenate(controls.outline()), np.argwhere(renderer.layers(*SIZE).object_id == 0)[:, ::-1] + 0.5
    assert len(ends) == 24
    assert_allclose([ends.min(axis=0), ends.max(axis=0)], [seen.min(axis=0), seen.max(axis=0)], atol=2)
    controls.zoom(19)  # to inside it
    ends = np.concatenate(controls.outline())
    assert len(ends) < 24 and (ends > -1e-6).all() and (ends < np.add(SIZE, 1e-6)).all()


@pytest.mark.parametrize("is_gpu", [False, True])
@pytest.mark.parametrize(("seconds", "width"), [(0.004, 1280), (0.045, 1280), (0.3, 453), (100, 160)])
def test_moving_frames_settle_on_the_most_pixels_that_keep_up(is_gpu, seconds, width):
    pacer, widths = Pacer(8, is_gpu), []
    for _ in range(200):
        widths.append(pacer.moving((1280, 720)).width)
        pacer.note(spent := seconds * (widths[-1] / 1280) ** 2)
    assert set(widths[10:]) <= {width, round(width / 2**0.5)} and len(set(widths[10:])) == 1
    assert pacer.rate == pytest.approx(1 / spent, rel=0.05)


def test_pixels_are_not_given_up_where_the_time_goes_on_something_else():
    pacer = Pacer(8, True, overhead=0.2)
    pacer.note(0.25)
    assert pacer.moving(SIZE) == (*SIZE, 1)
    pacer.note(0.5)
    assert pacer.moving(SIZE) == (57, 42, 1)


def test_a_picture_at_rest_gains_pixels_and_then_samples_and_then_no_more():
    pacer = Pacer(8, False)
    steps = [pacer.moving(SIZE)]
    assert pacer.finer(steps[0], SIZE, 0.01) is None
    while finer := pacer.finer(steps[-1], SIZE, 1):
        steps.append(finer)
    assert steps == [(20, 15, 1), (80, 60, 1), (80, 60, 8)]
