"""Python values as the bytes of a block of constants."""

import functools
import struct

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.toolchain.packing import Packer

SCALARS = "int a; uint b; float c; double d;"
PAIRS = "Pair pairs[2];"


@functools.cache
def packer(members, layout="push_constant"):
    shader = vkc.Shader.from_glsl(
        "#version 450\nstruct Pair { int key; vec2 at; };\n"
        f"layout({layout}) uniform P {{ {members} }};\nvoid main() {{}}"
    )
    return Packer(shader.push_constants or shader.uniforms[0], "mine")


@pytest.mark.parametrize("kind", [lambda value: value, np.array, lambda value: np.array(value)[()]])
def test_scalars_of_python_and_numpy_pack_alike(kind):
    values = [-(2**31), 2**32 - 1, 0.1, -np.inf]
    assert packer(SCALARS)([kind(value) for value in values]) == struct.pack("<iIf4xd", *values)


def test_a_bool_is_a_word():
    assert packer("bool a; bool b;")([True, np.False_]) == struct.pack("<II", 1, 0)


def test_std140_pads_arrays():
    packed = packer("float a[2]; vec3 b; float c;", "binding = 0")([[1, 2], (3, 4, 5), 6])
    assert packed == struct.pack("<f12xf12x4f", 1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("order", "expected"),
    [("column_major", struct.pack("<3f4x3f", 1, 3, 5, 2, 4, 6)), ("row_major", struct.pack("<6f", 1, 2, 3, 4, 5, 6))],
)
def test_a_matrix_is_given_by_rows_whatever_its_layout(order, expected):
    assert packer(f"layout({order}) mat2x3 m;")([[[1, 2], [3, 4], [5, 6]]])[: len(expected)] == expected


@pytest.mark.parametrize(
    "pairs",
    [
        [(1, (2, 3)), (4, (5, 6))],
        [{"at": [2, 3], "key": 1}, {"key": 4, "at": np.array([5, 6])}],
        np.array([(1, (2, 3)), (4, (5, 6))], [("key", "i8"), ("at", "2f8")]),
    ],
    ids=["tuples", "mappings", "records"],
)
def test_structs(pairs):
    assert packer(PAIRS)([pairs]) == struct.pack("<i4x2fi4x2f", 1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("members", "values", "error", "message"),
    [
        (SCALARS, [2**31, 0, 0, 0], vkc.ArgumentError, "a: expected int32 from .* got 2147483648"),
        (SCALARS, [0, -1, 0, 0], vkc.ArgumentError, "b: expected uint32 from 0"),
        (SCALARS, [0, 0, 1e39, 0], vkc.ArgumentError, "c: expected float32 from"),
        (SCALARS, [0, 0, 0, 10**400], vkc.ArgumentError, "d: expected float64 from"),
        (SCALARS, [1.0, 0, 0, 0], vkc.ArgumentTypeError, "a: expected int32, got 1.0"),
        (SCALARS, [0, 0, "1", 0], vkc.ArgumentTypeError, "c: expected float32, got '1'"),
        (SCALARS, [0, 0, None, 0], vkc.ArgumentTypeError, "c: expected float32, got NoneType"),
        (SCALARS, [0, 0, 1j, 0], vkc.ArgumentTypeError, "c: expected float32, got complex"),
        ("vec3 v;", [(1, 2)], vkc.ArgumentError, r"v: expected float32 of shape \(3,\), got shape \(2,\)"),
        ("mat2 m;", [[(1, 2), (3,)]], vkc.ArgumentTypeError, "m: expected float32 of shape"),
        ("mat2 m;", [[np.eye(2), np.ones((2, 3))]], vkc.ArgumentTypeError, "m: expected float32 of shape"),
        (PAIRS, [[(1, (2, 3))]], vkc.ArgumentTypeError, "pairs: expected 2 items"),
        (PAIRS, [np.array(1)], vkc.ArgumentTypeError, "pairs: expected 2 items"),
        (PAIRS, [[{"key": 1}] * 2], vkc.ArgumentTypeError, r"pairs\[0\]: the member 'at' is missing"),
        (PAIRS, [[(1, (2, 3)), (0.5, (2, 3))]], vkc.ArgumentTypeError, r"pairs\[1\]\.key: expected int32"),
    ],
)
def test_a_value_that_would_change_is_refused(members, values, error, message):
    with pytest.raises(error, match=f"^mine: {message}"):
        packer(members)(values)
