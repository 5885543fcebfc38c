"""A real cluster of two worker processes on loopback."""

import json
import os
import pickle
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support import NO_DRIVERS, python

import vkcompute as vkc
from vkcompute.cli import _team
from vkcompute.mesh import _shapes, host
from vkcompute.scaling import workers

distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")

RNG = np.random.default_rng(0)
POINTS, VALUES = RNG.random((300, 2)) * 1000 + 5000, RNG.random(300)
MODEL = vkc.geo.Variogram("spherical", partial_sill=0.1, range=400, nugget=0.02)
IMAGE, VOLUME = RNG.integers(256, size=(90, 40, 3), dtype=np.uint8), _shapes.terraces((40, 9, 8), 0)
KRIGE = "interpolate in.csv {}.tif --cell 10 --neighbors 8 --model model.json"


@pytest.fixture(scope="module")
def client():
    before = os.environ.get("LP_NUM_THREADS")
    with vkc.cluster.local([vkc.device()] * 2, threads=1) as started:
        assert os.environ.get("LP_NUM_THREADS") == before
        yield started
    assert started.cluster.status.name == "closed"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vkcompute.formats.gis.geotiff._TILE", 16)
    rows = np.column_stack([POINTS, VALUES])
    np.savetxt("in.csv", [*rows, rows[0]], delimiter=",", header="x,y,v", comments="")
    MODEL.save("model.json")
    np.save("image.npy", IMAGE)
    np.save("volume.npy", VOLUME)


@pytest.fixture
def both(command, client):
    """Runs a command with the name "here", and on the cluster with "there". Gives the reports, and the last errors."""

    def run(line):
        reports = []
        for name, more in (("here", ()), ("there", ("--scheduler", client.scheduler.address))):
            status, output, errors = command(*line.replace("{}", name).split(), "--json", "a.json", *more)
            assert status == 0, errors
            reports.append(json.loads(Path("a.json").read_text()))
        shares = reports[1]["shares"]
        assert set(shares) == {"worker-0", "worker-1"} and sum(shares.values()) == pytest.approx(1)
        assert "shares: worker-0 " in output and reports[1]["scheduler"] == client.scheduler.address
        return *reports, errors

    return run


def test_each_worker_has_its_device_and_threads_on_loopback(client):
    found = client.run(lambda: (os.environ["VKCOMPUTE_DEVICE"], os.environ["LP_NUM_THREADS"], os.getpid()))
    assert [each[:2] for each in found.values()] == [(vkc.device().id, "1")] * 2
    assert len({os.getpid(), *(each[2] for each in found.values())}) == 3
    assert all(address.startswith("tcp://127.0.0.1:") for address in (*found, client.scheduler.address))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"devices": []}, "at least one"), ({"devices": "vulkan:9"}, "no device"), ({"threads": 0}, "threads: expected")],
)
def test_a_cluster_that_cannot_be(options, cause):
    with pytest.raises(vkc.Error, match=cause):
        vkc.cluster.local(**options)


def test_dask_arrays(client):
    grid = vkc.geo.Grid.covering(POINTS, 25)
    blurred = vkc.image.gaussian(da.from_array(IMAGE, (32, 16, 3)), 1.5)
    assert_array_equal(client.compute(blurred).result(), vkc.image.gaussian(IMAGE, 1.5))
    kriged = client.gather(client.compute(list(vkc.geo.krige(POINTS, VALUES, grid, MODEL, 8, chunks=16))))
    assert_allclose(kriged, vkc.geo.krige(POINTS, VALUES, grid, MODEL, 8), rtol=0, atol=1e-9)
    with distributed.get_task_stream(client) as stream:
        lazy = vkc.mesh.marching_cubes(da.from_array(VOLUME, 9), 0.5)
    one = vkc.mesh.marching_cubes(VOLUME, 0.5)
    assert stream.data and np.array_equal(lazy.vertices, one.vertices) and np.array_equal(lazy.faces, one.faces)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_filter(both, mode):
    both(f"filter image.npy {{}}.tif --gaussian 1.5 --sharpen --mode {mode}")
    assert_array_equal(tifffile.imread("there.tif"), tifffile.imread("here.tif"))


def test_isosurface(both):
    here, there, _ = both("isosurface volume.npy {}.stl --level 0.5 --closed")
    assert Path("there.stl").read_bytes() == Path("here.stl").read_bytes() and here["triangles"] > 0
    assert there["peak_device_bytes"] is None and there["device"] == here["device"]


def test_a_worker_draws_the_preview(client, command):
    line = "isosurface volume.npy a.stl --level 0.5 --preview a.png --scheduler"
    status, _, errors = command(*line.split(), client.scheduler.address)
    assert status == 0, errors
    assert np.ptp(np.asarray(Image.open("a.png"))) > 0


def test_a_dense_surface_comes_back_a_little_at_a_time(both, monkeypatch):
    def spy(workers, sent):
        amount, parts = result(workers, sent)
        sizes.append(sum(len(part.faces) for _, part in parts))
        return amount, parts

    sizes, result = [], workers.ClusterTeam._result
    np.save("volume.npy", np.random.default_rng(0).random((40, 9, 8)))  # some 180 triangles a plane
    monkeypatch.setattr(workers.ClusterTeam, "_result", spy)
    monkeypatch.setattr(host, "_SENT_ROWS", 400)
    here, _, _ = both("isosurface volume.npy {}.ply --level 0.5")
    assert Path("there.ply").read_bytes() == Path("here.ply").read_bytes()
    assert max(sizes) <= 600 and sum(sizes) == here["triangles"] > 6000


def test_a_grid_with_each_warning_once(both):
    here, there, errors = both(KRIGE)
    assert_array_equal(tifffile.imread("there.tif"), tifffile.imread("here.tif"))
    assert errors.count("were merged") == 1 and there["warnings"] == here["warnings"]
    assert min(there["shares"].values()) > 0


def test_the_client_needs_no_device(client, command):
    line = "interpolate in.csv {}.csv --targets in.csv --thin 30 --neighbors 8 --cross-validate --json {}.json"
    assert command(*line.replace("{}", "here").split())[0] == 0
    there = [*line.replace("{}", "there").split(), "--scheduler", client.scheduler.address]
    python(f"from vkcompute import cli; assert cli.main({there}) == 0 and not vkc.devices()", **NO_DRIVERS)
    assert Path("there.csv").read_text() == Path("here.csv").read_text()
    here, there = (json.loads(Path(f"{name}.json").read_text()) for name in ("here", "there"))
    assert all(there[name] == here[name] for name in ("model", "cross_validation", "thinned_samples"))


def test_render_by_bands_of_a_turntable(both):
    Path("a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    both("render a.obj {}-%d.png --width 48 --height 32 --samples 2 --frames 3 --id-image {}-%d.npy")
    for number in range(3):
        here, there = (np.asarray(Image.open(f"{name}-{number}.png"), int) for name in ("here", "there"))
        assert_allclose(there, here, rtol=0, atol=1)
        assert_array_equal(np.load(f"there-{number}.npy"), np.load(f"here-{number}.npy"))
    assert not np.array_equal(np.load("there-0.npy"), np.load("there-1.npy"))


def test_the_samples_are_sent_and_readied_once(client, command, monkeypatch):
    def count():
        from vkcompute.geo import interpolator

        real, interpolator.made = interpolator.SampleSet, []
        interpolator.SampleSet = lambda *arguments: interpolator.made.append(real) or real(*arguments)

    def counted():
        from vkcompute.geo import interpolator

        interpolator.SampleSet = (interpolator.made or [interpolator.SampleSet])[0]
        return len(interpolator.made)

    def spy(workers, worker, function, *arguments):
        sent.append((function, sum(len(each) for each in arguments if isinstance(each, bytes))))
        return submit(workers, worker, function, *arguments)

    sent, submit = [], workers.ClusterTeam._submit
    monkeypatch.setattr(workers.ClusterTeam, "_submit", spy)
    client.run(count)
    status = command(*KRIGE.format("a").split(), "--scheduler", client.scheduler.address)[0]
    assert (status, list(client.run(counted).values())) == (0, [1, 1])
    assert len(sent) > 16 and [function for function, nbytes in sent if nbytes > VALUES.nbytes] == [pickle.loads]


def test_only_a_few_pieces_are_in_flight(client):
    def tasks():
        for number in range(30):
            taken.append(number)
            yield 1, (-number,)

    taken = []
    with _team.open_team(None, client.scheduler.address) as team:
        ahead = {value: len(taken) - value for value in team.map(abs, tasks(), lambda _: None)}
    assert list(ahead) == taken and max(ahead.values()) == 6


def test_a_workers_refusal_is_the_commands(client, command):
    there = "--scheduler", client.scheduler.address
    for more, cause in (
        ("--drift quadratic --neighbors 3", "in.csv: the drift has 6 terms"),
        ("--device vulkan:9", ": no device 'vulkan:9'"),
    ):
        status, _, errors = command(*KRIGE.format("a").split(), *more.split(), *there)
        assert status == 2 and cause in errors and errors.count("\n") == 1 and not Path("a.tif").exists()


def test_workers_without_this_vkcompute(client, command, monkeypatch):
    def hide(is_hidden):
        import sys

        sys.hidden, sys.modules["vkcompute"] = sys.modules["vkcompute"], None if is_hidden else sys.hidden

    line = "filter", "image.npy", "a.npy", "--box", 3, "--scheduler", client.scheduler.address
    monkeypatch.setattr(workers, "__version__", "0.0.1")
    assert f"has vkcompute {vkc.__version__}, and this is 0.0.1" in command(*line)[2]
    client.run(hide, True)
    try:
        status, _, errors = command(*line)
    finally:
        client.run(hide, False)
    assert status == 2 and "cannot import vkcompute" in errors and errors.count("\n") == 1


def test_no_scheduler_and_no_workers(command, monkeypatch):
    def refusal(address):
        status, _, errors = command("filter", "image.npy", "a.npy", "--box", 3, "--scheduler", address)
        assert status == 2 and errors.count("\n") == 1 and not Path("a.npy").exists()
        return errors

    monkeypatch.setattr(workers, "_TO_CONNECT", 1.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "no Dask scheduler answers" in refusal(f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert "expected an address" in refusal("")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
    ) as empty:
        assert "has no workers" in refusal(empty.scheduler_address)


def test_a_worker_killed_on_the_way_loses_nothing(client, command, monkeypatch):
    """It dies with its copy of the samples, and with pieces that are yet to be fetched."""

    def kill_at_first(workers, sent):
        if not killed:
            killed.append(processes[sent.worker])
            os.kill(killed[0], signal.SIGKILL)
        return result(workers, sent)

    assert command(*KRIGE.format("here").split())[0] == 0
    killed, processes, result = [], client.run(os.getpid), workers.ClusterTeam._result
    monkeypatch.setattr(workers.ClusterTeam, "_result", kill_at_first)
    status, _, errors = command(*KRIGE.format("there").split(), "--scheduler", client.scheduler.address)
    assert status == 0 and killed, errors
    assert_array_equal(tifffile.imread("there.tif"), tifffile.imread("here.tif"))
    client.wait_for_workers(2, timeout=120)
    found = client.run(lambda: (os.getpid(), os.environ["VKCOMPUTE_DEVICE"], os.environ["LP_NUM_THREADS"])).values()
    assert [each[1:] for each in found if each[0] != killed[0]] == [(vkc.device().id, "1")] * 2
