"""Planted faults that the cross-check must catch, and harmless differences that it must not."""

import numpy as np
import pytest
from support import glsl

import vkcompute as vkc
from vkcompute.check import cross_check

DECLARED = "layout(binding = 0) buffer X { float x[]; }; layout(binding = 1) buffer Y { float y[]; };"
X = np.linspace(1, 2, 100, dtype=np.float32)


def checked(body, **options):
    return cross_check(glsl(DECLARED, body), 100, {"x": X, "y": np.zeros_like(X)}, **options)


@pytest.fixture
def several():
    if len(vkc.devices()) < 2:
        pytest.skip("there is one device")


def test_a_sound_shader(several):
    report = checked("if (i < 100) y[i] = exp(x[i]) * sin(x[i]) / 3 + x[i];")
    assert report.ok, report
    assert report.cross_checked
    assert "nothing was cross-checked" not in repr(report)


def test_one_device_cross_checks_nothing(device):
    report = checked("if (i < 100) y[i] = x[i];", devices=device)
    assert (report.ok, report.cross_checked) == (True, False)
    assert "nothing was cross-checked" in repr(report)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[i] = 1;", "y was written past its end, at elements 100 to 127 of 100"),
        ("if (i <= 100) y[i] = x[i];", "y was written past its end, at element 100 of 100"),
        ("if (i < 100 && i != 41) y[i] = x[i];", "1 of 100 values were never written, the first at [41]"),
        ("if (i < 100) y[i] = x[i + 1];", "two runs differ at [99]"),
        ("if (i < 100) y[i] = x[i] - x[i - 1];", "x was indexed at -1, outside its 100 elements"),
        ("if (i < 100) y[int(i) - 1] = 1;", "y was indexed at -1, outside its 100 elements"),
        ("y[i == 5 ? 900000000 : i % 100] = 1;", "y was indexed at 900000000"),
        ("y[90000000] = 1;", "y was indexed at 90000000"),
        ("float own[3] = float[](1, 2, x[0]); y[i % 100] = own[i % 4];", "own was indexed at 3, outside its 3"),
    ],
)
def test_faults_that_one_device_shows(device, body, words):
    report = checked(body, devices=device)
    assert not report
    assert words in repr(report)


def test_an_index_outside_shared_memory(device):
    shader = glsl(DECLARED + "shared vec2 s[2][64];", "s[1][i] = vec2(x[i]); barrier(); y[i] = s[1][i - 1].x;")
    assert "s[] was indexed at -1, outside its 64" in repr(cross_check(shader, 64, {"x": X, "y": X}, devices=device))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"invocations": 0}, "nothing would run"),
        ({"invocations": (8, 0)}, "nothing would run"),
        ({"arguments": [X, X]}, "arguments: expected a dict"),
        ({"expected": X}, "expected: expected a dict"),
        ({"constants": [4]}, "constants: expected a dict"),
        ({"partial": True}, "partial: expected the names"),
        ({"shader": None}, "the shader: expected a str or a Path"),
    ],
)
def test_bad_calls(changes, words):
    with pytest.raises(vkc.Error, match=words):
        cross_check(
            **{"shader": glsl(DECLARED, "y[0] = 1;"), "invocations": 1, "arguments": {"x": X, "y": X}} | changes
        )


def test_an_output_that_is_meant_to_be_partial():
    assert checked("if (i < 50) y[i] = x[i];", partial=["y"])


def test_a_known_answer(device):
    body = "if (i < 100) y[i] = x[i] * (i == 7 ? 2.01 : 2.0);"
    report = checked(body, expected={"y": 2 * X}, devices=device)
    assert not report
    assert "against the answer at [7]" in report.results[0].detail
    assert report.results[0].error == pytest.approx(0.01 * X[7], rel=1e-3)
    assert checked(body, expected={"y": 2 * X}, rtol=0.01, devices=device)


def test_the_device_that_differs_is_the_one_blamed(one_device, reopened, monkeypatch):
    trio = [reopened(one_device) for _ in range(3)]
    for number, device in enumerate(trio):
        device._info = type(device._info)(**vars(device._info) | {"id": f"{device.api}:{number}"})
    unused = "layout(binding = 2) buffer Strays { uint strays[]; };"
    planted = trio[0].kernel(glsl(DECLARED + unused, "if (i < 100) y[i] = i == 63 ? -9 : x[i];"))
    monkeypatch.setattr(trio[0], "_kernel", lambda *arguments: planted)
    report = checked("if (i < 100) y[i] = x[i];", devices=trio)
    assert [result.status for result in report.results] == ["failed", "passed", "passed"]
    assert "at [63]" in report.results[0].detail
    pair = checked("if (i < 100) y[i] = x[i];", devices=trio[:2])
    assert [result.status for result in pair.results] == ["failed", "failed"]
    assert f"has -9.0 at [63] where {trio[1].id} has" in pair.results[0].detail


def test_a_shader_that_assumes_a_subgroup_size():
    if len({device.subgroup_size for device in vkc.devices()}) < 2:
        pytest.skip("all devices have one subgroup size")
    declared = "#extension GL_KHR_shader_subgroup_arithmetic : require\nlayout(binding = 0) buffer Y { uint y[]; };"
    assert not cross_check(glsl(declared, "y[i] = subgroupAdd(1u);"), 64, {"y": np.zeros(64, np.uint32)})


def test_padding_is_neither_compared_nor_missed():
    shader = glsl("layout(binding = 0) buffer Y { vec3 y[]; };", "y[i] = vec3(i);")
    assert cross_check(shader, 64, {"y": np.zeros((64, 4), np.float32)})


def test_a_device_that_cannot_run_it_is_no_pass(one_device, reopened):
    report = checked("y[i] = 1;", devices=reopened(one_device, group_invocations=32))
    assert (report.ok, report.results[0].status) == (False, "not run")


def test_a_name_that_a_constant_and_an_argument_share_is_explained():
    head = "layout(constant_id = 0) const int n = 1; layout(push_constant) uniform P { int n; } p;"
    shader = glsl(head + "layout(binding = 0) buffer Y { int y[]; };", "y[i] = n + p.n;")
    with pytest.raises(vkc.ArgumentTypeError, match=r"give the second as p\.n"):
        vkc.check.cross_check(shader, 64, {"y": np.zeros(64, "i4"), "n": 2})
