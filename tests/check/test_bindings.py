"""Checking shaders with arrays of bindings, buffer references, arrays as uniform blocks, and placeholder constants."""

import numpy as np
import pytest
from support import ROOT, glsl
from toolchain.translate.tools import validation_errors

import vkcompute as vkc
from vkcompute.check import cross_check
from vkcompute.check._arguments import Arguments
from vkcompute.check._trial import Trial

X = np.arange(4, dtype=np.float32)
PARTS = """#extension GL_EXT_nonuniform_qualifier : require
layout(binding = 0) writeonly buffer Part { float at[]; } parts[];
layout(push_constant) uniform P { int which, place; };"""
FILL = """if (i == 0) {
    for (int k = 0; k < 2; k++) for (int n = 0; n < (k == 0 ? 4 : 40000); n++) parts[k].at[n] = k;
    parts[nonuniformEXT(which)].at[place] = which;
}"""
REFERENCES = """#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
struct Pair { Floats from, to; };
"""
PAIR = REFERENCES + "layout(push_constant) uniform P { Pair pair; uvec2 bare; int shift, count; };"
COPY = "if (i < count) pair.to.at[int(i) + shift] = pair.from.at[i];"


@pytest.mark.parametrize(
    ("which", "place", "words"),
    [
        (1, 39999, "Passed"),
        (2, 0, "parts was indexed at 2, outside its 2 elements"),
        (0, 39999, "parts[0].at was indexed at 39999, outside its 4 elements"),
        (0, 4, "parts[0] was written past its end, at element 4 of 4"),
    ],
)
def test_each_block_of_an_array_has_its_own_length(device, which, place, words):
    arguments = {"parts[1]": np.zeros(40000, "f4"), "parts[0]": X, "which": which, "place": place}
    report = cross_check(glsl(PARTS, FILL), 1, arguments, expected={"parts[0]": 0 * X}, devices=device)
    assert words in repr(report)
    assert [result.name for result in report.results] == ["parts[0]", "parts[1]"]


def test_naming_all_the_elements_of_an_array(one_device):
    arguments = {"parts": [np.zeros(5, "f4"), np.zeros(40001, "f4")], "which": 0, "place": 0}
    options = {"devices": one_device, "expected": {"parts": [np.zeros(5), np.append(np.ones(40000), 0)]}}
    assert not cross_check(glsl(PARTS, FILL), 1, arguments, partial=["parts[0]"], **options)
    assert cross_check(glsl(PARTS, FILL), 1, arguments, partial=["parts"], **options)


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        ({"parts": X}, {}, "is an array of bindings; expected a list"),
        ({"parts[1]": X}, {}, r"parts: is given by its elements, and \[0\] is missing"),
        ({"parts": [X], "parts[0]": X}, {}, r"two values for 'parts\[0\]'"),
        ({"parts": [X, 1.0]}, {}, r"parts\[1\]: is a buffer"),
        ({"parts": [X]}, {"expected": {"parts": X}}, "expected a list of 1"),
        ({"parts": [X]}, {"partial": ["parts[3]"]}, r"does not write 'parts\[3\]'"),
    ],
)
def test_lists_that_do_not_fit(given, options, words):
    with pytest.raises(vkc.Error, match=words):
        cross_check(glsl(PARTS, FILL), 1, given | {"which": 0, "place": 0}, **options)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Passed"),
        ({"count": 3}, "1 of 4 values were never written, the first at [3]"),
        ({"shift": 1}, "pair.to was written past its end, at element 4 of 4"),
        ({"shift": 10000}, "outside every array that was given; the nearest is pair."),
        ({"shift": 1 << 28}, "outside every array that was given; look for an index"),
        ({"pair.from": 0}, "a buffer reference that is null"),
        ({"pair.from": 0x123456789A00}, "outside every array that was given"),
    ],
)
def test_arrays_behind_references_are_outputs_and_are_guarded(device, changes, words):
    arguments = {"pair.from": X, "pair.to": 0 * X, "bare": np.array([0, 0]), "shift": 0, "count": 4} | changes
    used = device.memory_used
    report = cross_check(glsl(PAIR, COPY), 4, arguments, expected={"pair.to": X}, devices=device)
    assert words in repr(report)
    assert [result.name for result in report.results] == ["pair.to"]
    assert device.memory_used - used < 1024


@pytest.mark.parametrize(
    ("body", "accesses"),
    [
        (COPY, ["read", "write", "none"]),
        ("Floats own = Floats(bare + uvec2(4, 0)); put(own, pair.to.at[0]);", ["none", "read", "write"]),
        ("Floats own; choose(own); own.at[0] += 1;", ["none", "read-write", "none"]),
        ("Floats own = count > 0 ? pair.from : pair.to; own.at[0] = 1;", ["read-write", "read-write", "none"]),
    ],
)
def test_what_is_done_behind_each_reference(body, accesses):
    functions = "void put(Floats to, float value) { to.at[0] = value; } void choose(out Floats to) { to = pair.to; }"
    given = {"pair": (X, X), "bare": X, "shift": 0, "count": 0}
    assert [host.access for host in Arguments(glsl(PAIR + functions, body), given).referenced] == accesses
    assert not validation_errors(Trial(glsl(PAIR + functions, body), 1, given)._launch._shader.spirv)


def test_a_reference_keeps_its_layout():
    declared = """layout(buffer_reference, row_major) buffer Turn { mat2 matrix; uint uses; };
    layout(binding = 0) buffer Y { vec2 y; }; layout(binding = 1) uniform U { Turn turn; };"""
    shader = glsl(REFERENCES + declared, "y = turn.matrix * vec2(1, 10); atomicAdd(turn.uses, 1);", "local_size_x = 1")
    turn = np.array([(X.reshape(2, 2), 5)], [("matrix", "f4", (2, 2)), ("uses", "u4")])
    after = np.array([(X.reshape(2, 2), 6)], turn.dtype)
    assert (report := cross_check(shader, 1, {"y": X[:2], "turn": turn}, expected={"y": [10, 32], "turn": after})), (
        report
    )


def test_a_reference_to_numbers_that_are_only_stored():
    declared = """#extension GL_EXT_shader_16bit_storage : require
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference, buffer_reference_align = 2) buffer Halves { float16_t at[]; };
    layout(push_constant) uniform P { Halves to; };"""
    shader, arguments = glsl(declared, "to.at[i] = float16_t(float(i));"), {"to": np.zeros(64, "f2")}
    assert not validation_errors(Trial(shader, 64, arguments)._launch._shader.spirv)
    assert (report := cross_check(shader, 64, arguments, expected={"to": np.arange(64)})), report


def test_cooperative_matrices_raise_no_false_alarm():
    a, b = np.random.default_rng(0).random((2, 16, 16)).astype("f2")
    arguments = {"a": a, "b": b, "c": np.ones(256, "f4"), "d": np.zeros(256, "f4"), "start": 0, "steps": 1}
    arguments |= {"a_stride": 16, "b_stride": 16, "c_stride": 16, "a_step": 0, "b_step": 0}
    shader = vkc.Shader.load(ROOT / "tests/toolchain/translate/corpus/cooperative/half.spv")
    assert (report := cross_check(shader, 64, arguments, expected={"d": a.astype("f8") @ b + 1})), report
    assert "d was written past its end" in repr(cross_check(shader, 64, arguments | {"c_stride": 32}))


def test_arrays_as_uniform_blocks():
    declared = """layout(binding = 0) buffer Y { float y[]; }; layout(binding = 1) uniform Line { float a, b; } line;
    layout(binding = 2) uniform T { float table[2]; }; layout(binding = 3) uniform M { float c; } more[2];"""
    shader = glsl(declared, "y[0] = line.b + table[1] + more[0].c + more[1].c;", "local_size_x = 1")
    arguments = {"y": X[:1], "line": X, "more[0].c": 1000, "more[1]": np.float32([100])}
    for table in (10 * np.arange(8, dtype="f4"), np.float32([0, 40])):
        assert (report := cross_check(shader, 1, arguments | {"table": table}, expected={"y": [1141]})), report
    with pytest.raises(vkc.ArgumentError, match="line: expected at least 8 bytes"):
        cross_check(shader, 1, arguments | {"table": [0, 1], "line": X[:1]})


def test_placeholders_are_judged_once_they_could_have_been_given():
    declared = "layout(constant_id = 0) const int N = 0; layout(binding = 0) buffer Y { float y[]; };"
    shader = glsl(declared, "y[i] = N;", "local_size_x_id = 0")
    assert cross_check(shader, 4, {"y": X, "N": 4}, expected={"y": [4] * 4})
    assert cross_check(shader, None, {"y": X, "local_size_x": 2}, groups=2, expected={"y": [2] * 4})
    for check in (lambda: cross_check(shader, 4, {"y": X}), lambda: vkc.check.check_portability(shader)):
        with pytest.raises(vkc.ArgumentError, match=r"the group size is \(0, 1, 1\).*placeholders, as in --arg N="):
            check()


def test_an_array_of_bindings_on_the_command_line(command, tmp_path, one_device):
    (tmp_path / "a.spv").write_bytes(glsl(PARTS, FILL).spirv)
    given = ["check", tmp_path / "a.spv", "--threads=1", "--arg=which=1", "--arg=place=0", f"--device={one_device.id}"]
    given += ["--arg=parts[0]=zeros:float32:5", "--arg=parts[1]=zeros:float32:40000"]
    status, output, _ = command(*given)
    assert (status, f"failed: parts[0] on {one_device.id}: 1 of 5 values" in output) == (1, True), output
    assert command(*given, "--partial=parts[0]")[0] == 0
