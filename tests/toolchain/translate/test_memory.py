"""The corpus: layouts, constants, aliasing, shared memory and atomics."""

import numpy as np
from numpy.testing import assert_array_equal
from toolchain.translate.tools import corpus

import vkcompute as vkc

N = 128
# Where the 19 floats of an Outer lie, in words: first, two of (v, s[0], s[1]), the two columns of m, and last.
STD140 = [0, 4, 5, 6, 8, 12, 16, 17, 18, 20, 24, 28, 29, 30, 32, 33, 34, 36, 37], 40
STD430_BY_ROWS = [0, 4, 5, 6, 7, 8, 12, 13, 14, 15, 16, 20, 22, 24, 21, 23, 25, 26, 27], 28


def test_layouts(run, rng):
    items = rng.integers(1, 999, (N, 19)).astype("f4")
    a = np.zeros((N, STD140[1]), "f4")
    a[:, STD140[0]] = items
    result = run("layouts", N, a=a, b=np.zeros((N, STD430_BY_ROWS[1]), "f4"), c=np.zeros((N, 19), "f4"))
    for i, item in enumerate(items):
        item[5 + 5 * (i & 1)] += 1000
        column = slice(11 + 3 * (i & 1), 14 + 3 * (i & 1))
        item[column] = item[column][[2, 0, 1]]
    assert_array_equal(result.b[:, STD430_BY_ROWS[0]], items)
    assert_array_equal(result.c, items)


def test_lengths(run):
    for floats in (6, 7, 40):
        pairs = (floats - 4) // 2
        result = run("lengths", 1, x=np.arange(floats, dtype="f4"), y=np.zeros(floats - 1, "u4"))
        assert_array_equal(result.y[:3], [pairs, floats - 1, 3 + 2 * pairs + 2])


def test_constants(run, rng):
    view, colours, weights = rng.integers(-9, 9, (4, 4)), rng.integers(-9, 9, (2, 4)), [2, 3, 5]
    given = {"view": view.tolist(), "colours": colours.tolist(), "weights": weights, "shift": (-1, 6)}
    result = run("constants", N, y=np.zeros((N, 4), "f4"), pick=1, gain=0.5, **given)
    assert_array_equal(result.y, np.outer(np.resize(weights, N), view @ colours[1]) / 2 + [-1, 6, -1, 6])


def test_specialization(run):
    constants = {"local_size_x": 16, "N": 5, "NEGATE": True, "GAIN": 0.5}
    result = run("specialization", 32, constants, y=np.zeros(32, "f4"))
    assert_array_equal(result.y, -np.tile(np.arange(16)[::-1] * sum(range(9)) / 2 + 9, 2))


def test_blocks_on_one_binding(run):
    source = np.arange(2 * N, dtype="u4")
    result = run("aliasing", N, floats=np.zeros((N, 4), "f4"), source=source, target=0 * source)
    assert_array_equal(result.floats, [[2, 2 + i, 2 + i, 2] for i in range(N)])
    assert_array_equal(result.target.reshape(N, 2), [[2 * i + 1, 4 * i] for i in range(N)])


def test_one_array_on_two_bindings(device):
    kernel = device.kernel(corpus("aliasing"))  # not through spirv-opt, which may drop the second load
    floats, both = device.zeros((N, 4)), device.array(np.arange(2 * N, dtype="u4"))
    with device.record() as steps:
        kernel(N, floats, both, both)
    steps.run()
    kernel(N, floats, both, both)
    # Vulkan lets a driver assume that two bindings are apart, and so read the old value again.
    first, second = both.numpy().reshape(N, 2).T
    assert_array_equal(first, 2 * np.arange(N) + 2)
    assert (second == 2 * first).all() or (device.api == "vulkan" and (second == 2 * first - 2).all())


def test_barriers(run, rng):
    x = rng.integers(0, 2**32, (3, 64, 4), "u4")
    scanned = x.cumsum(axis=1, dtype="u4").cumsum(axis=1, dtype="u4")
    expected = scanned[:, -1:] - scanned
    expected[1] = expected[:, 5] = 7
    assert_array_equal(run("barriers", 192, x=x, y=np.full_like(x, 7), rounds=2).y, expected)


def test_ids(run):
    counts, size = np.array([2, 3, 5]), np.array([4, 3, 2])
    at = np.indices((counts * size)[::-1]).reshape(3, -1)[::-1].T
    expected = np.column_stack([at % size, at % size @ [1, 4, 12], at // size, np.resize(counts, len(at))])
    assert_array_equal(run("ids", (8, 9, 10), y=np.zeros((len(at), 8), "u4")).y, expected)


def test_atomics(run, rng):
    x = rng.integers(-(2**31), 2**31, N, "i4")
    bits = x.view("u4")
    start = np.array([0, 0, 0, 0, 2**32 - 1, 0, 0, 0, 40], "u4")
    result = run("atomics", N, x=x, y=start.view("u1"), tickets=np.zeros((2, 64), "u4"))
    logic = np.bitwise_and.reduce(bits | 0xFF00), np.bitwise_or.reduce(bits & 0xFF0), np.bitwise_xor.reduce(bits)
    expected = np.array([x.sum(), x.min(), x.max(), bits.max(), *logic, 3 * N, 41], "i8").astype("u4")
    assert_array_equal(result.y.view("u4"), expected)
    assert_array_equal(np.sort(result.tickets), [range(64)] * 2)


def test_atomics_wide(run, rng):
    x = rng.integers(-(2**62), 2**62, N)
    result = run("atomics_wide", N, x=x, y=np.zeros(32, "u1"))
    assert_array_equal(result.y.view("i8"), [x.sum(), x.min(), x[x < 0].max(), np.bitwise_xor.reduce(x)])


def test_atomics_float(run, rng):
    x = rng.integers(-99, 99, N).astype("f4") / 4  # so that sums in any order are exact
    result = run("atomics_float", N, x=x, y=np.array([0, 0, 0, 1.5, 0], "f4"))
    assert_array_equal(result.y, [x[::2].sum(), x[1::2].sum(), x.sum(), -2.5, 1.5])


def test_atomics_extremes(run, rng):
    x = rng.normal(size=N).astype("f4")
    assert_array_equal(run("atomics_extremes", N, x=x, y=np.zeros(2, "f4")).y, [x.min(), x.max()])


def test_matrices_with_narrow_columns_are_read_whole(device, rng):
    shader = vkc.Shader.from_glsl(
        """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 8) in;
        layout(binding = 0) readonly buffer X { f16mat2x4 x[]; };
        layout(binding = 1) readonly buffer Y { mat4x2 y[]; };
        layout(binding = 2) writeonly buffer Z { mat2 z[]; };
        void main() { uint i = gl_LocalInvocationIndex; z[i] = y[i] * mat2x4(x[i]); }"""
    )
    x, y = rng.integers(-9, 9, (8, 2, 4)).astype("f2"), rng.integers(-9, 9, (8, 4, 2)).astype("f4")
    z = device.zeros((8, 2, 2), "f4")
    device.kernel(shader)(8, device.array(x), device.array(y), z)
    assert_array_equal(z.numpy(), x @ y)  # as memory holds them, each is its transpose
