"""Sharing work among devices: the scheduler itself, and then each family."""

import dataclasses
import threading
import time

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.mesh import _shapes, host
from vkcompute.mesh.frame import Frame
from vkcompute.render import samples
from vkcompute.runtime import registry
from vkcompute.runtime.info import DeviceInfo
from vkcompute.scaling import sharing
from vkcompute.scaling.team import each_card


@pytest.fixture
def team():
    """Equals, of two APIs where there are two."""
    best = vkc.device()
    found = [each for each in vkc.devices() if registry.rank(each) == registry.rank(best)]
    if len(found) < 2:
        pytest.skip("needs two devices of one kind")
    return vkc.Team(found)


@pytest.fixture
def unequal(reopened, monkeypatch):
    """A GPU and a CPU, which joins however little is left."""
    monkeypatch.setattr(sharing, "_WORTH_JOINING", 0)
    monkeypatch.setattr(sharing, "_SHORTEST", 0)  # or work that takes no time would all go in one piece
    first, second = vkc.devices()[0], vkc.devices()[-1]
    if first is second:
        pytest.skip("needs two devices")
    return vkc.Team([reopened(second, "cpu"), reopened(first, "discrete")])


def numbering(before=lambda device, rows: None):
    def start(device):
        def work(rows, part):
            before(device, rows)
            part[:] = rows
            return device

        return work

    return start


@pytest.mark.parametrize("count", [0, 1, 2, 17, 1000])
def test_each_row_is_made_once(team, count):
    made, kept = np.full(count, -1), []
    sharing.share_rows(team, count, numbering(), [made], least=3, keep=lambda rows, device: kept.extend(rows))
    assert made.tolist() == sorted(kept) == list(range(count))
    assert sum(team.shares.values()) == pytest.approx(min(count, 1))


def test_pieces_follow_each_devices_pace(team, monkeypatch):
    """On a clock of its own, the last device is a hundred times as slow as the others."""
    clock = threading.local()
    monkeypatch.setattr(sharing.time, "perf_counter", lambda: getattr(clock, "now", 0))
    slow = team[-1]

    def spend(device, rows):
        clock.now = getattr(clock, "now", 0) + len(rows) * (0.1 if device is slow else 0.001)
        time.sleep(0.002)

    sizes = {device: [] for device in team}
    sharing.share_rows(
        team, 20_000, numbering(spend), [np.empty(20_000)], keep=lambda rows, by: sizes[by].append(len(rows))
    )
    assert max(sizes[slow][1:]) <= 11
    assert 900 <= max(sizes[team[0]]) <= 1001


def test_a_gpu_takes_over_from_a_cpu_that_is_stuck(unequal):
    has_begun, is_free, made = threading.Event(), threading.Event(), np.full(1000, -1)

    def stall(device, rows):
        if not device.is_gpu:
            has_begun.set()
            is_free.wait(60)
        elif rows.start:
            has_begun.wait(60)

    sharing.share_rows(unequal, 1000, numbering(stall), [made])
    assert has_begun.is_set()
    assert (made.tolist(), list(unequal.shares.values())) == (list(range(1000)), [1, 0])
    made[:] = -1
    is_free.set()
    sharing._threads[unequal[1]].submit(int).result()
    assert (made == -1).all()


def test_a_cpu_helps_a_gpu(unequal):
    has_helped, made = threading.Event(), np.full(1000, -1)

    def wait_for_help(device, rows):
        if device.is_gpu and rows.start:
            has_helped.wait(60)

    sharing.share_rows(
        unequal, 1000, numbering(wait_for_help), [made], keep=lambda _, by: by.is_gpu or has_helped.set()
    )
    assert made.tolist() == list(range(1000))
    assert min(unequal.shares.values()) > 0


def test_a_gpu_takes_over_the_rest_of_a_piece_that_comes_in_steps(unequal):
    has_helped, is_free, kept = threading.Event(), threading.Event(), []

    def start(device):
        def work(rows):
            if device.is_gpu and rows.start:
                has_helped.wait(60)
            for row in rows:
                yield range(row, row + 1), device
                if not device.is_gpu:
                    has_helped.set()
                    is_free.wait(60)

        return work

    sharing.share_rows(unequal, 100, start, least=5, keep=lambda rows, _: kept.extend(rows))
    is_free.set()
    assert (sorted(kept), list(unequal.shares.values())) == (list(range(100)), [0.99, 0.01])


def test_a_dense_surface_does_not_pile_up(team, monkeypatch):
    """The devices make only a few parts more than were kept, however many a piece has."""

    def counting(*arguments):
        for core, part in real(*arguments):
            made.append(core)
            yield core, part

    def keep(first, part):
        parts[first] = part
        ahead.append(len(made) - len(parts))
        time.sleep(0.002)

    volume, real, made, parts, ahead = np.random.default_rng(0).random((200, 4, 4)), host.Cubes.parts, [], {}, []
    expected = vkc.mesh.marching_cubes(volume, 0.5)
    monkeypatch.setattr(host.Cubes, "parts", counting)
    monkeypatch.setattr(host, "_FRUGAL_ROWS", 1)
    marcher = host.HostMarcher.of(volume, 0.5, 1, Frame.of(1, 0, None), closed=False)
    dataclasses.replace(marcher, is_frugal=True).run(team, keep, lambda *_: None)
    assert len(parts) == 200 and max(ahead) <= 4 * len(team)
    np.testing.assert_array_equal(host.renumbered([parts[at] for at in sorted(parts)]).faces, expected.faces)


@pytest.mark.parametrize("error", [vkc.DeviceLostError("gone"), vkc.OutOfMemoryError("full"), KeyError("odd")])
def test_a_device_that_fails_is_named(team, error):
    def fail(device, rows):
        if device is team[1]:
            raise error

    with pytest.raises(type(error) if isinstance(error, vkc.Error) else vkc.DeviceError, match=f"^{team[1].id}: "):
        sharing.share_rows(team, 100, numbering(fail), [np.empty(100)])


def test_a_device_that_is_alone_works_in_the_calling_thread(one_device):
    team, made, calls = vkc.Team(one_device), np.empty(1000), []
    sharing.share_rows(
        team, 1000, numbering(lambda _, rows: calls.append((rows, threading.get_ident()))), [made], most=9
    )
    assert calls == [(range(1000), threading.get_ident())] and team.shares == {one_device.id: 1}
    assert made.tolist() == list(range(1000))


def test_a_closed_device_is_named(team, reopened):
    (closed := reopened(team[1])).close()
    with pytest.raises(vkc.StateError, match=closed.id):
        vkc.image.box(np.zeros((99, 99), np.uint8), 3, device=[team[0], closed])


def test_all_counts_each_card_once(monkeypatch):
    listed = [
        ("vulkan:0", "Intel", "integrated"),
        ("vulkan:1", "NVIDIA", "discrete"),
        ("vulkan:2", "Mesa", "cpu"),
        ("cuda:0", "NVIDIA", "discrete"),
        ("cuda:1", "NVIDIA", "discrete"),
        ("opencl:0", "NVIDIA", "discrete"),
        ("opencl:1", "NVIDIA", "discrete"),
        ("opencl:2", "Intel", "integrated"),
        ("opencl:3", "Intel", "cpu"),
        ("opencl:4", "AMD", "cpu"),
    ]
    rest = {"name": "", "driver": "", "subgroup_size": 1, "limits": None, "features": frozenset()}
    fakes = [vkc.Device(DeviceInfo(id=id, vendor=vendor, kind=kind, **rest), None) for id, vendor, kind in listed]
    monkeypatch.setattr(registry, "devices", lambda: fakes)
    assert len(each_card()) == 4
    assert [each.id for each in vkc.Team("all")] == ["cuda:0", "cuda:1", "vulkan:0", "vulkan:2"]


def test_the_forms_of_a_list(team):
    ids = [each.id for each in team]
    assert list(vkc.Team(" , ".join(ids * 2))) == list(vkc.Team([team[0], *ids[1:]])) == list(team)
    assert vkc.primitives.reduce(np.ones(5, np.int32), device=ids) == 5
    assert vkc.image.box(team[1].zeros((4, 4)), 3, device=ids).device is team[1]
    with pytest.raises(vkc.ArgumentError, match="at least one"):
        vkc.Team([])


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
@pytest.mark.parametrize("shape", [(301, 40, 3), (5, 900), (3000,)])
def test_filters_have_no_seam(team, mode, shape):
    rng = np.random.default_rng(0)
    image, taps = rng.random(shape, np.float32), rng.random((9, 4)[: len(shape)])
    expected = vkc.image.correlate(image, taps, mode, 0.5)
    np.testing.assert_allclose(vkc.image.correlate(image, taps, mode, 0.5, device=team), expected, rtol=2e-6)
    assert min(team.shares.values()) > 0


@pytest.mark.parametrize("options", [{}, {"closed": True, "origin": (5e6, 0, 0)}])
def test_meshes_have_no_seam(team, options):
    volume = _shapes.noise_with_gaps((70, 9, 11), 0)
    one, shared = (vkc.mesh.marching_cubes(volume, 0.1, device=device, **options) for device in (None, team))
    np.testing.assert_array_equal(shared.faces, one.faces)
    np.testing.assert_allclose(shared.vertices, one.vertices, rtol=0, atol=1e-4)
    np.testing.assert_allclose(shared.normals, one.normals, atol=1e-4)
    assert shared.skipped_cells == one.skipped_cells > 0
    assert min(team.shares.values()) > 0


@pytest.mark.parametrize("neighbors", [8, None])
def test_interpolation_has_no_seam(team, neighbors):
    rng, grid = np.random.default_rng(0), vkc.geo.Grid((0, 0), 2, (50, 41))
    points, values = rng.random((60, 2)) * 100, rng.random(60)
    model, external = (
        vkc.geo.Variogram("spherical", partial_sill=1, range=40, nugget=0.1),
        (points[:, 0], grid.points()[..., 0]),
    )
    calls = [
        lambda **device: vkc.geo.krige(points, values, grid, model, neighbors, external=external, **device),
        lambda **device: vkc.geo.adaptive_idw(points, values, grid.points(), neighbors=neighbors, **device),
    ]
    for call in calls:
        np.testing.assert_allclose(call(device=team), call(), atol=1e-4)
    assert min(team.shares.values()) > 0


def test_pictures_have_no_seam(team):
    scene = samples.room()
    renderer = vkc.render.Renderer(scene, device=team)
    for place in ((0.1, 0.03, 3.7), (0.5, 0.2, 3)):
        scene.camera.position = place
        np.testing.assert_allclose(
            renderer.frame(40, 150, samples=2), vkc.render.render(scene, 40, 150, samples=2), atol=1
        )
    assert min(team.shares.values()) > 0
