"""Tuning a user's shader, and asking for the result."""

import itertools
import json
import runpy
import signal
import time

import numpy as np
import pytest
from support import ROOT

import vkcompute as vkc
from vkcompute.bench import _space, _worker, tune, tuned
from vkcompute.bench._recipe import Recipe
from vkcompute.bench._timing import Timing

pytestmark = pytest.mark.usefixtures("store")
ARGUMENTS = "--arg", "x=random:float32:1000", "--arg", "y=ones:float32:1000", "--arg", "count=1000"


def statuses(found, name):
    return {each.constants[name]: each.status for each in found.candidates}


@pytest.fixture
def workers(monkeypatch):
    made, enter = [], _worker.Worker.__enter__
    monkeypatch.setattr(_worker.Worker, "__enter__", lambda worker: made.append(worker) or enter(worker))
    return made


def test_only_a_right_candidate_wins(add, addends, device):
    found = tune(
        vkc.Shader.load(add), 1000, addends | {"x": device.array(addends["x"])}, {"FAULT": range(5)}, None, device
    )
    assert statuses(found, "FAULT") == {0: "ok", 1: "wrong", 2: "does not compile", 3: "unsupported", 4: "wrong"}
    assert found.best == {"FAULT": 0} and all(each.ms is None for each in found.candidates[1:])
    for cause in ("y differs from that at the defaults", "unfinished", "bytes of shared memory", "past its end"):
        assert cause in repr(found)


def test_the_command_keeps_the_best_for_programs(command, add, addends, one_device, tmp_path, store):
    add.write_text(add.read_text().replace("WASTE = 0", "WASTE = 5000"))
    space = "--try=RUN=1,3,7", "--try=local_size_x=16", "--try=FAULT=0", "--try=WASTE=0", "--restrict=1 < RUN < 5"
    status, output, _ = command("tune", add, "--threads", "{1000/RUN}", *ARGUMENTS, *space, "--json", tmp_path / "a")
    report = json.loads((tmp_path / "a").read_text())
    assert status == 0 and report["best"] == {"RUN": 3, "local_size_x": 16, "FAULT": 0, "WASTE": 0}
    assert report["restricted"] == 2
    assert "Best: RUN=3" in output and "RUN=3" in command("tune", "--stored")[1]
    assert "it is one of tuning" in command("bench", "--compare", tmp_path / "a", tmp_path / "a")[2]

    source = add.read_text()
    add.write_text(f"{source}// a comment changes nothing")
    for shader in (add, vkc.Shader.load(add)):
        best, y = tuned(shader), one_device.array(addends["y"])
        assert best.is_tuned and best.constants["RUN"] == 3 and best.kernel.shader.group_size == (16, 1, 1)
        best.kernel(334, one_device.array(addends["x"]), y, count=1000)
        np.testing.assert_array_equal(y.numpy(), addends["x"] + addends["y"])
    others = [each for each in vkc.devices() if each is not one_device] + [f"{one_device.id}@intel"]
    assert not any(tuned(add, other).is_tuned for other in others)
    assert not tuned(add, tag="other").is_tuned and not tuned(add, constants={"WASTE": 1}).is_tuned

    (path,) = store.rglob("*.json")
    whole = path.read_text()
    for damaged in (whole[:50], whole.replace('"RUN": 3', '"RUN": 4'), whole.replace('"RUN"', '"R N"'), "[]"):
        path.write_text(damaged)
        assert not (plain := tuned(add)).is_tuned and plain.constants["RUN"] == 1
    path.write_text(whole)
    add.write_text(source.replace("y[i] += term", "y[i] -= term"))
    assert not tuned(add).is_tuned
    assert "Removed 1 result" in command("tune", "--forget")[1] and not path.exists()


def test_a_change_to_the_winning_variant_alone_makes_it_stale(add, addends):
    expected = {"y": addends["x"] + addends["y"] + 1}
    found = tune(add, 1000, addends, {"FAULT": [0, 1]}, expected)
    assert found.best == {"FAULT": 1} and found.defaults.status == "wrong" and tuned(add).is_tuned
    add.write_text(add.read_text().replace("term += 1.0", "term += 2.0"))
    assert not tuned(add).is_tuned


def test_the_quickest_wins_and_a_crash_costs_only_its_candidate(add, addends, workers, monkeypatch, tmp_path):
    def crash(label, *_):
        if label == "WASTE=1":
            workers[0]._child.process.send_signal(signal.SIGKILL)

    (tmp_path / "file").touch()
    monkeypatch.setenv("VKCOMPUTE_TUNED", str(tmp_path / "file" / "folder"))
    found = tune(add, 1000, addends, {"WASTE": [5000, 1, 0]}, progress=crash)
    assert statuses(found, "WASTE") == {0: "ok", 5000: "ok", 1: "crashed"} and found.best == {"WASTE": 0}
    assert "signal 9" in found.candidates[-1].detail
    assert found.stored is None and "Not stored" in repr(found)


def test_a_lucky_time_does_not_win(add, addends, monkeypatch):
    def answer(worker, method, shader, *_, seconds):
        waste = shader.constants[1].default
        return {} if method == "take_reference" else Timing(1 if (method, waste) == ("examine", 3) else 9 + waste, 0)

    monkeypatch.setattr(_worker.Worker, "call", answer)
    found = tune(add, 1000, addends, {"WASTE": [3, 2, 1]})
    assert [(each.constants["WASTE"], each.ms) for each in found.candidates] == [(1, 10), (2, 11), (3, 12)]


def test_the_defaults_do_not_beat_themselves(add, addends, monkeypatch):
    def answer(worker, method, shader, *_, seconds):
        return {} if method == "take_reference" else Timing(5 if shader.constants[1].default else next(times), 0)

    times = itertools.chain([1, 9], itertools.repeat(1))
    monkeypatch.setattr(_worker.Worker, "call", answer)
    found = tune(add, 1000, addends, {"WASTE": [0, 1]})
    assert found.best == found.winner == {"WASTE": 0} and found.candidates[0] == found.defaults


def test_a_texture_on_a_device_keeps_its_format_levels_and_sampler(one_device):
    shader = vkc.Shader.from_glsl("""#version 450
    #extension GL_EXT_debug_printf : require
    layout(local_size_x_id = 0) in;
    layout(binding = 0) uniform sampler2D encoded;
    layout(binding = 1) uniform sampler2D tiled;
    layout(binding = 2, rgba32f) uniform writeonly image2D seen;
    void main() {
        debugPrintfEXT("here");
        float beyond = textureLod(tiled, vec2(1.25, 0.5), 0).r;
        imageStore(seen, ivec2(0), vec4(texelFetch(encoded, ivec2(0), 0).r, textureSize(encoded, 1).x, beyond, 0));
    }""")
    arguments = {
        "encoded": one_device.texture(np.full((4, 4, 4), 128, "u1"), "srgb8_alpha8", levels=2),
        "tiled": one_device.texture(np.float32([[3, 4]]), "r32f").sampled(filter="nearest", address="repeat"),
        "seen": one_device.empty_texture((1, 1), "rgba32f"),
    }
    expected = {"seen": one_device.texture(np.float32([[[0.216, 2, 3, 0]]]), "rgba32f")}
    found = tune(shader, 1, arguments, {"local_size_x": [1]}, expected, one_device, atol=0.01)
    assert found.best == {"local_size_x": 1} and "debugPrintfEXT prints nothing" in repr(found)


@pytest.mark.parametrize("invocations", [-8, 1.5, "8", (), (1, 1, 1, 1)])
def test_a_bad_size_of_launch_is_no_fault_of_the_shader(add, addends, invocations):
    with pytest.raises((vkc.ArgumentError, vkc.ArgumentTypeError), match="invocations: expected"):
        tune(add, invocations, addends, {"WASTE": [0]})


def test_a_candidate_that_never_ends_is_stopped(add, addends):
    """Through OpenCL on the CPU, since lavapipe ends all loops, and a GPU would freeze a display."""
    endless = [each for each in vkc.devices() if each.api == "opencl" and not each.is_gpu]
    if not endless:
        pytest.skip("needs PoCL")

    def shorten(label, *_):
        limit.append(2 if label == "FAULT=5" else 300)

    limit, call = [300], _worker.Worker.call
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_worker.Worker, "call", lambda *given, seconds: call(*given, seconds=min(seconds, limit[-1])))
        found = tune(add, 1000, addends, {"FAULT": [5, 1, 0]}, device=endless[0], progress=shorten)
    assert statuses(found, "FAULT") == {0: "ok", 5: "hung", 1: "wrong"}


def test_a_budget_ends_the_search_and_what_is_slower_than_the_defaults_is_not_kept(add, addends):
    found = tune(add, 1000, addends, {"WASTE": range(5000, 5050), "FAULT": [0]}, budget=1e-6)
    assert found and (len(found.candidates), found.untried) == (1, 49) and "Best: the defaults" in repr(found)
    assert found.best["WASTE"] >= 5000 and found.winner == found.to_dict()["winner"] == {"WASTE": 0, "FAULT": 0}
    assert tuned(add).constants.items() >= {"WASTE": 0, "FAULT": 0}.items()


def test_an_interrupt_tells_what_was_found_and_leaves_no_process(add, addends, workers):
    children = []

    def interrupt(label, *_):
        if label == "WASTE=1":
            children.append(workers[0]._child.process)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        tune(add, 1000, addends, {"WASTE": [0, 1]}, progress=interrupt)
    assert "Best: WASTE=0" in caught.value.__notes__[0] and children[0].poll() is not None


def test_a_child_ends_with_its_parent():
    with _worker.Worker(time.time) as worker:
        assert worker.call("is_integer", seconds=60) in (True, False)
        worker._child.process.stdin.close()
        assert worker._child.process.wait(60) == 1


def test_faulty_defaults_are_no_reference(add, addends):
    with pytest.raises(vkc.DeviceError, match=r"(?s)at its defaults it fails.*give the expected answer for y"):
        tune(add, 1000, addends, {"WASTE": [0]}, defines={"FAULT": 4})


def test_when_nothing_passes_nothing_is_kept(command, add, tmp_path, store):
    add.write_text(add.read_text().replace("#ifndef FAULT", "#if 1"))
    status, output, _ = command(
        "tune", add, "--threads", 1000, *ARGUMENTS, "--try", "FAULT=1", "--json", tmp_path / "a"
    )
    assert status == 1 and "needs #ifndef" in output and not store.exists()
    assert json.loads((tmp_path / "a").read_text())["best"] is None


def test_a_shader_may_lack_a_default(add, addends):
    add.write_text(add.read_text().replace("local_size_x = 32", "local_size_x = GROUP"))
    found = tune(add, lambda values: 1000 // values["RUN"], addends, {"GROUP": [32], "RUN": [2]})
    assert "GROUP=32 RUN=2 stands for its defaults" in repr(found) and tuned(add).constants["GROUP"] == 32


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give the values to try"),
        (["--try", "RUNS=1,2"], "nearest: RUN"),
        (["--try", "RUN=1,-2"], "RUN: expected uint32 from 0"),
        (["--try", "RUN=1,,2"], "commas between"),
        (["--try", "count=1,2"], "count is an argument"),
        (["--try", "RUN=1,2", "--restrict", "RUN > 2"], "none of 2 combinations"),
        (["--try", "RUN=1,2", "--restrict", "RUM > 1"], "nothing is called 'RUM'"),
        (["--try", "RUN=1", "--budget", "0"], "budget: expected a number above 0"),
        (["--try", "RUN=1", "--only", "image"], "--only chooses among the library's"),
        (["--try", "RUN=1", "--arg", "z=1"], "no buffer or constant 'z'"),
        (["--forget"], "does not go with --forget"),
    ],
)
def test_bad_usage_is_named(command, add, options, cause):
    status, _, errors = command("tune", add, "--threads", 1000, *ARGUMENTS, *options)
    assert status == 2 and cause in errors


def test_a_module_has_no_macros_and_a_fixed_group(add, addends):
    module = vkc.Shader(vkc.Shader.load(add).spirv)
    for name, cause in (("FAULT", "give the path of the source"), ("local_size_x", "make the size a specialization")):
        with pytest.raises(vkc.ArgumentError, match=cause):
            tune(module, 1000, addends, {name: [1]})


def test_a_group_is_resized_in_the_source_so_that_what_depends_on_it_follows():
    source = """#version 450
    // This line ends as on a classic Mac.\r    layout(local_size_x = (2 * (1 + 1)) /* local_size_y = 3, */) in;
    shared uint all[gl_WorkGroupSize.x * gl_WorkGroupSize.y];
    layout(binding = 0) buffer Y { uint y[]; };
    void main() { all[gl_LocalInvocationIndex] = 1u; barrier(); y[0] = all[0]; }"""
    shader = Recipe(vkc.Shader.from_glsl(source), None, None, ()).shader({"local_size_x": 8, "local_size_y": 2})
    assert (shader.group_size, shader.shared_bytes) == ((8, 2, 1), 64)


def test_a_climb_finds_a_valley_early_and_misses_nothing():
    space = _space.Space(dict.fromkeys("XYZ", range(8)), "candidates")
    climb, order = _space.Climb(space), []
    for _ in space.combinations:
        order.append(number := climb.pick())
        x, y, z = space.combinations[number].values()
        climb.note(number, (x - 6) ** 2 + (y - 1) ** 2 + (z - 3) ** 2)
    assert sorted(order) == list(range(512)) and order.index(space.combinations.index({"X": 6, "Y": 1, "Z": 3})) < 50


def test_the_worked_example(capsys, one_device):
    example = runpy.run_path(str(ROOT / "examples/matmul/matmul.py"))
    example["GROUPS"].update(local_size_x=[16], local_size_y=[8])
    example["TILES"].update(HEIGHT=[8], ACROSS=[2], DOWN=[2], DEPTH=[4], PREFETCH=[1])
    example["main"](one_device, 68, None)
    output = capsys.readouterr().out
    assert "tiled and tuned" in output and float(output.partition("relative error is ")[2][:7]) < 1e-5
