"""What the benchmark reports. No test here depends on how fast anything is."""

import csv
import dataclasses
import io
import itertools
import json

import numpy as np
import pytest
from scipy import ndimage
from support import NO_DRIVERS, ROOT, python

import vkcompute as vkc
from vkcompute.bench import _measure, _timing, runner, tables
from vkcompute.bench import results as bench_results
from vkcompute.bench.peers import Entry, _scipy
from vkcompute.check import engine_cases
from vkcompute.check.cases import verify
from vkcompute.cli._shared import show
from vkcompute.operations.case import Deviation
from vkcompute.runtime.internals import stand_in_for_a_gpu


@pytest.fixture
def bench(command, tmp_path):
    def run(*options):
        status, output, _ = command("bench", "--quick", "--json", tmp_path / "a.json", *options)
        return status, output, json.loads((tmp_path / "a.json").read_text())

    return run


def test_stages_ceilings_and_files(bench, device, tmp_path):
    status, output, report = bench(
        "--only", "engine", "--only", "image/box-7", "--device", device.id, "--csv", tmp_path / "a.csv"
    )
    results, (described,) = report["results"], report["machine"]["devices"]
    assert (status, report["format"], described["name"], len(results)) == (0, 1, device.name, 10)
    for result in results:
        assert (result["ok"], result["device"], "peer" in result) == (True, device.id, False)
        assert all(result[f"{stage}_ms"] > 0 for stage in ("allocate", "upload", "download", "total", "call"))
        assert result["replayed"] == (result["clock"] == "device")
        assert result["case"] in output
    box = results[-1]
    gb_s = 2 * np.prod(box["shape"]) / box["device_ms"] / 1e6
    assert (box["ceiling"], box["ceiling_share"]) == ("copy", pytest.approx(gb_s / described["copy_gb_s"]))
    with open(tmp_path / "a.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[5:7] == ["device_ms", "total_ms"] and set(rows[0]) >= set(box) - {"peers"}
    for name in ("total_ms", "call_ms"):
        assert [float(row[name]) for row in rows] == [result[name] for result in results]
    assert {"call", "replayed", "258×145"} <= set(output.split()) and box["size"] == "258×145"


def test_a_series_is_timed_without_a_gpu_only_when_named(bench, monkeypatch):
    timed = []
    monkeypatch.setattr(runner, "run", lambda found, cases, *_: timed.append({case.name for case in cases}))
    monkeypatch.setattr(vkc.Device, "is_gpu", False)
    bench()
    bench("--only", "geo/universal-1m-6")
    assert "geo/krige-1m" in timed[0] and "geo/universal-1m-6" in timed[1] - timed[0]


def test_a_wrong_result_is_not_timed(bench, monkeypatch, one_device):
    monkeypatch.setattr(engine_cases.RoundTrip, "judge", lambda self, result: Deviation(np.inf, "[1, 2]"))
    status, output, report = bench("--only", "engine/round-trip", "--device", one_device.id)
    (result,) = report["results"]
    assert (status, result["ok"], result["device_ms"], result["total_ms"]) == (1, False, None, None)
    assert "FAILED: engine/round-trip" in output


@pytest.mark.parametrize("fault", ["writes nothing", "is wrong"])
def test_a_call_that_goes_wrong_only_when_warm_is_not_timed(bench, monkeypatch, one_device, fault):
    def bind_call(self, device, source):
        target, calls = device.empty(source.shape, source.dtype), itertools.count()

        def step():
            if next(calls) < _timing.WARM_UPS:
                target[...] = source
            elif fault == "is wrong":
                target.fill(7)
            return target

        return step

    monkeypatch.setattr(_measure, "ROTATION", 1)
    monkeypatch.setattr(engine_cases.Copy, "bind_call", bind_call)
    status, output, report = bench("--only", "engine/copy", "--device", one_device.id)
    (result,) = report["results"]
    assert (status, result["ok"], result["call_ms"], result["device_ms"]) == (1, False, None, None)
    assert "FAILED: engine/copy: a timed call" in output and result["error"] > 0


def test_the_call_is_the_plain_one_and_replays_do_not_overlap(bench, monkeypatch, one_device):
    seen, marching_cubes = [], vkc.mesh.marching_cubes

    def noted(volume, level, **options):
        seen.append(("replay" if volume.device.is_recording else "call", *options))
        return marching_cubes(volume, level, **options)

    monkeypatch.setattr(vkc.mesh, "marching_cubes", noted)
    monkeypatch.setattr(_measure, "barrier", lambda device: seen.append("barrier"))
    assert bench("--only", "mesh/marching-cubes-128", "--device", one_device.id)[0] == 0
    assert seen.count(("call",)) >= _timing.WARM_UPS + _timing.QUICK.fewest
    after_replays = [then for first, then in itertools.pairwise(seen) if first == ("replay", "max_triangles")]
    assert set(after_replays) == {"barrier"}


def test_no_two_calls_of_the_varying_case_have_one_sigma(one_device):
    (case,) = runner.timed_cases(["image/gaussian-1920x1080-varying"])
    problem = case.problem((33, 64), 0)
    made = [problem.bind(one_device, one_device.array(problem.inputs[0]))() for _ in range(3)]
    assert len({sigma for _, sigma in made}) == 3
    assert (
        problem.judge(problem.fetch(made[0])).error <= 1 < problem.judge(problem.fetch((made[0][0], made[1][1]))).error
    )


def test_equal_results_are_judged_once(monkeypatch):
    problem, judged = engine_cases.Copy((5,), 0), []
    monkeypatch.setattr(problem, "judge", lambda result: judged.append(1) or Deviation(result.max(), ""))
    result = np.ones(3)
    assert [problem.verdict((each,)).error for each in (result, result.copy())] == [1, 1] and len(judged) == 1
    result[1] = 2
    assert problem.verdict((result,)).error == 2


def test_a_large_host_checks_all_before_it_times_any(monkeypatch, one_device):
    def small(case):
        return dataclasses.replace(case, timed=case.timed._replace(gpu=case.timed.quick))

    timed_cases, events = runner.timed_cases, []
    monkeypatch.setattr(runner, "timed_cases", lambda only: [*map(small, timed_cases(only))])
    monkeypatch.setattr(runner, "_ROOM_FOR_ALL", 0)
    monkeypatch.setattr(runner, "measure", lambda *_: events.append("time"))
    monkeypatch.setattr(runner, "verify", lambda *given: events.append("check") or verify(*given))
    monkeypatch.setattr(engine_cases.Launches, "judge", lambda self, result: Deviation(np.inf, "[1]"))
    monkeypatch.setattr(vkc.Device, "is_gpu", True)
    found = bench_results.Run([one_device], quick=False)
    runner.run(found, runner.timed_cases(["engine/round-trip", "engine/one-launch"]), False, lambda *_: None)
    assert events == ["check"] * 4 + ["time"] * 3
    assert [result.ok for result in found.results] == [True, False]


def test_a_command_is_timed_as_a_process_and_judged_by_its_file(one_device, monkeypatch):
    (case,) = runner.timed_cases(["command"])
    monkeypatch.setattr(_timing, "QUICK", _timing.Effort(1, 1, 0))
    runner.run(found := bench_results.Run([one_device], quick=True), [case], False, lambda *_: None)
    (result,) = found.results
    assert (result.ok, result.data, result.call_ms > 0, result.device_ms) == (True, "file", True, None)
    problem = case.problem(case.timed.quick, 0)
    for sigma in (0, 1.5, 2.5):
        assert problem.judge(ndimage.gaussian_filter(problem.inputs[0], (sigma, sigma, 0))).error > case.tolerance
    folder = problem.source.parent
    del problem
    assert not folder.exists()


def test_an_interrupted_run_shows_what_it_has_and_writes_no_file(command, monkeypatch, one_device, tmp_path):
    def interrupt(self, result):
        raise KeyboardInterrupt

    monkeypatch.setattr(engine_cases.RoundTrip, "judge", interrupt)
    status, output, _ = command("bench", "--quick", "--device", one_device.id, "--json", tmp_path / "a.json")
    assert (status, "engine/fma" in output, list(tmp_path.iterdir())) == (130, True, [])


def test_the_peer_is_the_fastest_that_gives_the_right_answer(bench, monkeypatch, one_device, reopened):
    def entries(problem):
        yield from honest(problem)
        yield Entry("idle", lambda: problem.image, np.asarray)
        raise RuntimeError("no room")

    honest, host = _scipy.entries, reopened(one_device, "cpu")
    if one_device.is_gpu:  # its compiler takes minutes over a CPU driver's shaders
        stand_in_for_a_gpu(host)
    monkeypatch.setattr(_scipy, "entries", entries)
    monkeypatch.setattr("vkcompute.runtime.registry.devices", lambda: [host])
    _, output, report = bench("--only", "image/general-7,image/box-7,image/gaussian,image/sharpen", "--peers")
    for result in report["results"]:
        timed = {peer["name"]: peer["ms"] for peer in result["peers"] if peer["ms"]}
        assert {peer["name"] for peer in result["peers"]} - set(timed) == {"idle"}
        assert result["peer_ms"] == timed[result["peer"]] == min(timed.values())
        assert result["peer_call_ms"] == min(peer["call_ms"] for peer in result["peers"] if peer["ms"])
    assert "gives another answer" in output and "RuntimeError: no room" in output


def test_peers_of_meshes_searches_and_kriging(bench, one_device):
    only = "mesh/marching-cubes-512-numpy,geo/krige-1m-numpy,primitives/knn-3d,primitives/fft"
    _, _, report = bench("--only", only, "--peers", "--device", one_device.id)
    assert all(result["ok"] and result["peer_ms"] > 0 and result["peer_call_ms"] > 0 for result in report["results"])


def test_the_peer_by_transforms_does_not_transform_the_taps_on_the_clock(monkeypatch):
    (case,) = runner.timed_cases(["image/general-39"])
    *_, entry = _scipy.entries(problem := case.problem(case.timed.quick, 0))
    shapes, rfft2 = [], _scipy.fft.rfft2
    monkeypatch.setattr(_scipy.fft, "rfft2", lambda data, size: shapes.append(data.shape) or rfft2(data, size))
    assert problem.judge_peer(entry.fetch(entry.step())).error <= case.tolerance and shapes == [(3, 145, 258)]


def test_with_no_driver_the_references_are_timed(tmp_path):
    arguments = ["bench", "--only", "image/box-7", "--json", str(tmp_path / "a.json")]
    output = python(f"from vkcompute import cli; raise SystemExit(cli.main({arguments}))", **NO_DRIVERS)
    (result,) = json.loads((tmp_path / "a.json").read_text())["results"]
    assert "apt-get install" in output
    assert (result["device"], result["device_ms"], result["total_ms"] > 0) == ("reference", None, True)


@pytest.mark.parametrize(
    "options", [["--only", "imgae"], ["--device", "vulkan:9"], ["--json", "none/a.json"], ["--fast"]]
)
def test_bad_usage(command, options):
    status, output, errors = command("bench", *options)
    assert (status, output) == (2, "")
    assert options[-1].split("/")[0] in errors


def test_a_figure_is_the_median_with_the_spread_of_the_quartiles():
    samples = iter([4, 100, 5, 6, 1])
    assert _timing.sample(lambda: next(samples), _timing.Effort(5, 9, 0)) == (5, 0.4)


def test_apis_on_one_card_are_compared_and_its_name_stays_text(one_device, capsys):
    infos = [
        dataclasses.replace(one_device._info, id=id_, kind="discrete", name="=[red]1") for id_ in ("vulkan:0", "cuda:0")
    ]
    run = bench_results.Run(
        [vkc.Device(info, None) for info in infos], False, {info.id: bench_results.Ceilings() for info in infos}
    )
    for case, device, ms in [("a", "vulkan:0", 4), ("a", "cuda:0", 1), ("b", "vulkan:0", 3), ("b", "cuda:0", 3)]:
        run.results.append(
            bench_results.Result(case=case, device=device, ok=True, shape=(1,), clock="device", device_ms=ms, call_ms=5)
        )
    show(*tables.report(run, False))
    output = " ".join(capsys.readouterr().out.split())
    assert "=[red]1: time over" in output and "geometric mean 1.00 1.00 2.00 1.00" in output
    assert next(csv.DictReader(io.StringIO(run.to_csv())))["device_name"] == "'=[red]1"


def test_todays_results_have_every_field_of_the_stored_ones():
    today = bench_results.Result(
        case="", device="", ok=True, shape=(), clock="", peers=[bench_results.PeerResult("a", 1, call_ms=1)]
    ).to_dict()
    stored = [json.loads(path.read_text()) for path in (ROOT / "bench").glob("*.json")]
    assert stored
    for report in stored:
        assert report["format"] == bench_results.FORMAT
        assert all(result["ok"] and set(result) <= set(today) for result in report["results"])


def test_embree_gives_the_same_hits():
    pytest.importorskip("embreex")
    from embreex import mesh_construction, rtcore_scene

    (case,) = runner.timed_cases(["render/primary"])
    problem = case.problem(case.timed.quick, 0)
    model, rays = problem.scene.objects[0].model, problem.all_rays
    mesh_construction.TriangleMesh(scene := rtcore_scene.EmbreeScene(), model.vertices.copy(), model.faces.copy())
    found = scene.run(np.tile(problem.eye, (rays[..., 0].size, 1)), rays.reshape(-1, 3), output=1)
    hits = np.where(found["primID"] < 0, np.inf, found["tfar"]), found["primID"]
    assert problem.judge([each.reshape(rays.shape[:2]) for each in hits]).error <= case.tolerance


def test_two_outputs_of_one_name_are_refused(command, tmp_path):
    status, _, errors = command("bench", "--json", tmp_path / "a", "--csv", tmp_path / "a")
    assert status == 2 and "named twice" in errors
