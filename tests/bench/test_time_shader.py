"""Timing a user's shader."""

import csv
import json

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.bench import _resident, expressions, time_shader

# It stores how often it has run on this memory, so a launch that did not start afresh leaves a trace.
COUNTING = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Runs { uint runs[]; };
layout(binding = 1, r32ui) uniform uimage2D tally;
layout(binding = 2) uniform sampler2D ones;
layout(binding = 3) uniform Step { uvec4 step; };
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.x, 0);
    runs[at.x] += step.x;
    imageStore(tally, at, imageLoad(tally, at) + uint(texelFetch(ones, at, 0).x));
}
"""
ARGUMENTS = "--arg", "x=random:float32:{N}", "--arg", "y=ones:float32:{N}", "--arg", "count={N}"


def test_each_device_gets_its_times(add, addends):
    before = addends["y"].copy()
    times = time_shader(add, 1000, addends, expected={"y": before + addends["x"]}, quick=True)
    assert times and [each.device for each in times.results] == [each.id for each in vkc.devices()]
    for each in times.results:
        assert min(each.device_ms, each.call_ms, each.compile_ms, each.upload_ms, each.total_ms) > 0
        assert (each.case, each.shape, each.ceiling) == ("add.comp", (1000,), None) and each.spread >= 0
    np.testing.assert_array_equal(addends["y"], before)


@pytest.mark.parametrize("kind", ["cpu", "discrete"])
def test_every_launch_starts_from_the_same_inputs(device, kind, reopened, monkeypatch):
    seen, free = [], _resident.ResidentCall._free

    def look_first(call, kept=0):
        seen.extend(int(made.numpy().max()) for made in call._made[kept:] if made.dtype == np.uint32)
        free(call, kept)

    monkeypatch.setattr(_resident.ResidentCall, "_free", look_first)
    own, zeros = reopened(device, kind), np.zeros((1, 8), np.uint32)
    arguments = {"runs": zeros, "tally": zeros, "ones": np.ones((1, 8), "f4"), "Step": np.ones(4, np.uint32)}
    times = time_shader(vkc.Shader.from_glsl(COUNTING), 8, arguments, own, quick=True)
    assert times and "changes runs, tally" in repr(times)
    assert seen.count(1) > 6 and max(seen) == 1


def test_putting_back_is_outside_the_timed_span(add, addends, one_device, monkeypatch):
    events, restore, mark = [], _resident.ResidentCall._restore, vkc.Timer._mark
    monkeypatch.setattr(_resident.ResidentCall, "_restore", lambda *a: events.append("restore") or restore(*a))
    monkeypatch.setattr(vkc.Timer, "_mark", lambda timer: events.append("mark") or mark(timer))
    run = vkc.Sequence.run
    monkeypatch.setattr(vkc.Sequence, "run", lambda steps: events.append(steps._recording.commands) or run(steps))
    assert time_shader(add, 1000, addends, one_device, quick=True)
    marks = [at for at, event in enumerate(events) if event == "mark"]
    timed = [event for start, end in zip(marks[::2], marks[1::2], strict=True) for event in events[start + 1 : end]]
    assert {type(command).__name__ for commands in timed for command in commands} == {"Launch", "Barrier"}


@pytest.mark.parametrize(("fault", "cause"), [(1, "y: against the answer at"), (4, "add.comp:")])
def test_a_wrong_shader_gets_no_time(add, addends, one_device, fault, cause):
    expected = {"y": addends["x"] + addends["y"]}
    times = time_shader(add, 1000, addends, one_device, expected=expected, defines={"FAULT": fault})
    (result,) = times.results
    assert not times and cause in result.detail and result.device_ms is result.call_ms is None


def test_a_timed_launch_is_judged_too(add, addends, one_device, monkeypatch):
    monkeypatch.setattr(_resident.ResidentCall, "_restore", lambda *_: None)
    (result,) = time_shader(add, 1000, addends, one_device, quick=True).results
    assert not result.ok and "a timed launch: y differs" in result.detail and result.device_ms is None


def test_a_device_that_cannot_run_it_is_listed(add, addends, one_device):
    times = time_shader(add, 1000, addends, one_device, defines={"FAULT": 3})
    assert not times and "shared memory" in times.to_dict()["not_run"][0]["detail"] and "not run: add" in repr(times)


def test_scratch_is_not_compared(one_device):
    source = """#version 450
    layout(local_size_x = 8) in;
    layout(binding = 0) writeonly buffer Notes { uint notes[]; };
    layout(binding = 1) writeonly buffer Y { uint y[]; };
    void main() { notes[0] = 1u; y[gl_GlobalInvocationID.x] = 2u; }"""
    call = vkc.Shader.from_glsl(source), 8, {"notes": np.zeros(8, "u4"), "y": np.zeros(8, "u4")}, one_device
    assert not time_shader(*call) and time_shader(*call, scratch="notes", quick=True)
    for names, cause in ((["notes", "y"], "nothing would be checked"), (["note"], "nearest: notes")):
        with pytest.raises(vkc.ArgumentError, match=cause):
            time_shader(*call, scratch=names)


def test_the_command_sweeps_and_writes_each_format(command, add, one_device, tmp_path):
    files = [word for kind in ("json", "csv", "html") for word in (f"--{kind}", tmp_path / f"a.{kind}")]
    sizes = "--sweep", "N=1000,4096", "--threads", "{N/3}", "--arg", "RUN=3", "--bytes", "12*N"
    status, output, _ = command("bench", add, *sizes, *ARGUMENTS, *files, "--device", one_device.id, "--name", "<i>")
    report = json.loads((tmp_path / "a.json").read_text())
    first, second = report["results"]
    assert status == 0 and "<i> N=4096" in output
    assert (first["size"], second["sweep"], second["shape"]) == ("334 invocations", {"N": 4096}, [4096])
    assert second["gb_s"] == pytest.approx(12 * 4096 / second["device_ms"] / 1e6)
    assert second["ceiling_share"] == pytest.approx(second["gb_s"] / report["machine"]["devices"][0]["copy_gb_s"])
    assert [row["sweep"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())] == [
        "N=1000",
        "N=4096",
    ]
    page = (tmp_path / "a.html").read_text()
    assert "By N" in page and "<svg" in page and "<i>" not in page and "float64" not in page
    assert command("bench", "--compare", tmp_path / "a.json", tmp_path / "a.json", "--max-slowdown", 0)[0] == 0


@pytest.mark.parametrize(
    ("second", "status", "verdict"),
    [
        ({"device_ms": 1.09}, 0, "Passed"),
        ({"device_ms": 1.2}, 1, "a on vulkan:0 is 20.0% slower"),
        ({"device_ms": 1.2, "spread": 0.3}, 0, "Passed"),
        ({"device_ms": None, "ok": False}, 1, "gives a wrong result"),
        ({"shape": [10]}, 1, "no time could be compared"),
        ({"case": "renamed"}, 1, "Not compared: a on vulkan:0 (only in A)"),
    ],
)
def test_a_slowdown_fails_a_job(command, tmp_path, second, status, verdict):
    first = {"case": "a", "device": "vulkan:0", "ok": True, "shape": [9], "clock": "device", "device_ms": 1}
    for name, result in (("a", first), ("b", first | second)):
        (tmp_path / name).write_text(json.dumps({"format": 1, "results": [result]}))
    compare = "bench", "--compare", tmp_path / "a", tmp_path / "b"
    found, output, _ = command(*compare, "--max-slowdown", 10)
    assert found == status and verdict in output and command(*compare)[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give the number of invocations"),
        (["--threads", "8", "--peers"], "--peers does not go with a shader"),
        (["--threads", "{M}", "--sweep", "N=8"], "nothing is called 'M'"),
        (["--threads", "{N}", "--sweep", "N=1,024"], "separators of thousands"),
        (["--threads", "{N}", "--sweep", "N=big"], "expected sizes"),
        (["--threads", "8", "--sweep", "N=8", "--bytes", "-N"], "--bytes: expected a number above 0"),
        (["--threads", "8", "--max-slowdown", "5"], "applies to --compare"),
    ],
)
def test_bad_usage_is_named(command, add, options, cause):
    status, _, errors = command("bench", add, *options)
    assert status == 2 and cause in errors


def test_no_source_is_overwritten_and_no_option_ignored(command, add):
    assert command("bench", add, "--threads", 8, "--html", add)[0] == 2 and add.read_text().startswith("#version")
    assert "--threads is for a shader" in command("bench", "--threads", 8)[2]


@pytest.mark.parametrize("text", ["1 < A <= B and not A == 3", "min(A, B) << 1 == 4 or 1 / 0", "-A % 3 == ceil(B / 5)"])
def test_expressions_mean_what_they_do_in_python(text):
    assert expressions.Expression(text, ["A", "B"], "test")({"A": 2, "B": 4}) is True


@pytest.mark.parametrize("text", ["A.real", "print(A)", "A && A", "A / 0", "9 ** 9 ** 9", "'a' * A", "", "(" * 999])
def test_other_expressions_are_refused(text):
    with pytest.raises(vkc.ArgumentError, match="test: "):
        expressions.Expression(text, ["A"], "test")({"A": 2})
