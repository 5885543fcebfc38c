import json
import signal

import numpy as np
import pytest
from support import ROOT, start_python

import vkcompute as vkc
from vkcompute.check import notation

SAXPY = ["check", ROOT / "examples/saxpy.comp", "--threads", 1000, "--arg", "y=zeros:float32:1000", "--arg", "a=2.0"]


def test_the_matrix_of_cases(command, tmp_path):
    status, output, _ = command("check", "--only", "engine/copy,engine/fma", "--json", tmp_path / "a.json")
    report = json.loads((tmp_path / "a.json").read_text())
    assert (status, report["format"], report["ok"]) == (0, 1, True)
    assert len(report["results"]) == 2 * len(vkc.devices())
    row = next(line for line in output.splitlines() if line.startswith("engine/fma"))
    assert row.count(" ok ") == len(vkc.devices())
    assert "in (257,) at [" in row


def test_a_users_shader(command, tmp_path, device):
    np.save(tmp_path / "x.npy", np.arange(1000, dtype=np.float32))
    np.save(tmp_path / "y.npy", 2.0 * np.arange(1000))
    given = [*SAXPY, "--arg", f"x={tmp_path}/x.npy", "--expect", f"y={tmp_path}/y.npy", "--device", device.id]
    status, output, _ = command(*given, "--arg", "count=1000")
    assert (status, "nothing was cross-checked" in output) == (0, True)
    status, output, _ = command(*given, "--arg", "count=999")
    assert (status, "[999]: got 0.0, expected 1998.0" in output) == (1, True)


def test_the_report_may_not_overwrite_the_shader(command, tmp_path):
    (shader := tmp_path / "a.comp").write_text(source := SAXPY[1].read_text())
    options = *SAXPY[2:], "--arg", "x=ones:float32:1000", "--arg", "count=1000"
    status, _, errors = command("check", shader, *options, "--json", shader)
    assert (status, "is named twice" in errors, shader.read_text()) == (2, True, source)


def test_macros_and_specialization_constants(command, tmp_path):
    (tmp_path / "[bold]a.comp").write_text(
        "#version 450\nlayout(constant_id = 0) const int TILE = 1; layout(binding = 0) buffer Y { int y[]; };"
        "void main() { y[0] = TILE * SCALE; }"
    )
    np.save(tmp_path / "y.npy", [48])
    options = f"--threads 1 -D SCALE=3 --arg TILE=16 --arg y=ones:int32:1 --expect y={tmp_path}/y.npy"
    assert command("check", tmp_path / "[bold]a.comp", *options.split())[0] == 0


def test_ctrl_c_ends_a_shader_that_never_does(tmp_path):
    endless = [found.id for found in vkc.devices() if found.api == "opencl" and not found.is_gpu]
    if not endless:
        pytest.skip("needs OpenCL on the CPU: lavapipe ends loops, and a GPU should not be hung")
    (tmp_path / "a.comp").write_text(
        "#version 450\nlayout(binding = 0) volatile buffer Y { int y[]; }; void main() { while (y[0] == 0) y[1]++; }"
    )
    arguments = ["check", f"{tmp_path}/a.comp", "--threads=1", "--arg=y=zeros:int32:2", f"--device={endless[0]}"]
    process = start_python(f"""
        from vkcompute import cli
        numpy = vkc.Array.numpy
        vkc.Array.numpy = lambda array: print("waiting", flush=True) or numpy(array)
        cli.run({arguments})
    """)
    try:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    finally:
        process.kill()
        process.communicate()


def test_values():
    values = notation.named(
        ["a=-1e3", "b=0xFF", "c=true", "d=1,2.5", "e=arange:uint8:2x3", "f=random:int16:9", "g=random:int16:9"], ""
    )
    assert [values[name] for name in "abcd"] == [-1000.0, 255, True, (1, 2.5)]
    assert values["e"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert notation.named(["f=random:int16:9"], "")["f"].tolist() == values["f"].tolist() != values["g"].tolist()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x=none.npy"], "none.npy: no such file"),
        (["x=zeros:float64:9"], "x: expected dtype float32, got float64"),
        (["x=zero:float32:9"], "nearest: zeros"),
        (["x=zeros:float32:1,000"], "separators of thousands"),
        (["x=zeros:float32:65,536"], "separators of thousands"),
        (["x=zeros:float32:99999999999999"], "at most 4 GiB"),
        (["x=open('x')"], "expected a .npy file"),
        (["x=3"], "is a buffer"),
        (["x"], "expected NAME=VALUE"),
        (["a=1"], "two values for 'a'"),
        ([], "missing 'x'"),
    ],
)
def test_bad_arguments(command, arguments, words):
    status, _, errors = command(*SAXPY, "--arg", "count=9", *(f"--arg={text}" for text in arguments))
    assert status == 2
    assert words in errors
