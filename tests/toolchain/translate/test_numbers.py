"""The corpus: arithmetic on every kind of number."""

import itertools

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

N = 128
EDGES = [0, 1, -1, 7, -7, 2**31 - 1, -(2**31), 65536]


def columns(*values, dtype=None):
    table = np.stack(np.broadcast_arrays(*values), axis=-1)
    return table if dtype is None else table.astype(dtype)


def pairs(rng):
    return np.concatenate([list(itertools.product(EDGES, EDGES)), rng.integers(-(2**31), 2**31, (N - 64, 2))])


def truncated(a, b):
    return np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b)


def test_integers(run, rng):
    x = pairs(rng)
    (a, b), (u, v), by = x.T, x.T % 2**32, x[:, 1] & 31
    divisor, above = np.where((b == 0) | (b == -1), 7, b), np.maximum(v, 1)
    expected = [a + b, a - b, a * b, -a, truncated(a, divisor), u // above, u % above, a << by, a >> by, u >> by]
    expected += [~a & b | (a ^ 5), abs(a), np.sign(a), np.minimum(a, b), np.maximum(u, v), a.clip(-9, 9)]
    expected += [a != 2**31 - 1, u < v, truncated(a, 4), -(2**31)]
    result = run("integers", N, x=x.astype("i4"), y=np.zeros((N, 20), "i4"))
    assert_array_equal(result.y, columns(*expected, dtype="i4"))


def test_remainders(run, rng, device):
    x = pairs(rng)
    if device.api == "vulkan":  # which leaves the remainder of negative numbers undefined
        x = x % 2**31
    a, b = x.T
    safe = np.where(b == 0, 1, b)
    expected = columns(a % safe, a % 7, np.where((b == 0) | (b == -1), 0, truncated(a, safe)))
    assert_array_equal(run("remainders", N, x=x.astype("i4"), y=np.zeros((N, 4), "i4")).y[:, :3], expected)


def test_bits(run, rng):
    def row(a, b, offset, count):
        signed_a, signed_b, mask = (a ^ 2**31) - 2**31, (b ^ 2**31) - 2**31, (1 << count) - 1
        field = a >> offset & mask
        fields = [field, field - (field * 2 & 1 << count), a & ~(mask << offset) | (b & mask) << offset]
        counts = [int(f"{a:032b}"[::-1], 2), a.bit_count(), (a & -a).bit_length() - 1, a.bit_length() - 1]
        counts.append(max(signed_a, ~signed_a).bit_length() - 1)
        sums = [a + b, a + b >> 32, a - b, a < b, a * b >> 32, a * b, signed_a * signed_b >> 32, signed_a * signed_b]
        return [value % 2**32 for value in fields + counts + sums]

    count = np.resize([0, 32, 1, 31, 5, 16, 9], N)
    x = np.column_stack([pairs(rng) % 2**32, rng.integers(0, np.minimum(32, 33 - count)), count])
    result = run("bits", N, x=x.astype("u4"), y=np.zeros((N, 16), "u4"))
    assert_array_equal(result.y, [row(*numbers) for numbers in x.tolist()])


def test_narrow(run, rng, device):
    a, b = rng.integers(-128, 128, (N, 2), "i1"), rng.integers(0, 2**16, (N, 2), "u2")
    a[0], b[0] = -128, 65535
    if (device.api, device.vendor) == ("vulkan", "NVIDIA"):  # whose driver negates -128 to 128 before it shifts
        a = a.clip(-127, 127)
    (s, t), (v, w) = a.T, b.T
    expected = [s + t, s * t, -s >> 1, s.astype("u1") >> 1, v * w, (v - w) // 3, v.astype("i2"), b.view("i4")[:, 0]]
    result = run("narrow", N, a=a, b=b, y=np.zeros((N, 8), "i4"), z=np.zeros(N, "u1"), step=200)
    assert_array_equal(result.y, columns(*expected))
    assert_array_equal(result.z, v.astype("u1") + np.uint8(200))


def test_wide(run, rng):
    a, b = rng.integers(-(2**63) + 1, 2**63, (N, 2)), rng.uniform(-4, 4, (N, 4))
    (p, q), (x, y, z, w) = a.T, b.T
    result = run("wide", N, a=a, b=b, y=np.zeros((N, 8), "i8"), z=np.zeros((N, 6)), small=0.5, large=100 / 3)
    top, low = (p >> 40) % 2**24, (p >> 32) % 2**32
    integers = [p + q, p * q, p >> 40, top, truncated(p, 1000003), np.minimum(p, q), (x * 1e12).astype("i8")]
    assert_array_equal(result.y, columns(*integers, p << 32 | low))
    # A few roundings of a double, and far too tight for any step taken in float32.
    assert_allclose(result.z, columns(x * y + 100 / 3, z / w, abs(x) ** 0.5, np.floor(y * 1e10), p / 2, -w), rtol=1e-14)


def test_half_stored(run, rng):
    x = (rng.uniform(0.01, 900, (N, 4)) * rng.choice([-1, 1], (N, 4))).astype("f2")
    result = run("half_stored", N, x=x, y=np.zeros(N, "f2"), z=np.zeros((N, 4), "f4"))
    assert_array_equal(result.z, x)
    assert_array_equal(result.y, x[:, 1] / 2)


def test_half_computed(run, rng):
    x = rng.uniform(0.1, 9, (N, 2)).astype("f2") * np.array([1, -1], "f2") ** rng.integers(0, 2, (N, 1), "i1")
    a, b = x.T
    expected = columns(a * b + np.float16(0.25), np.maximum(a, -b), np.where(a < b, 1.5, np.arange(N)), -a)
    assert_array_equal(run("half_computed", N, x=x, y=np.zeros((N, 4), "f2")).y, expected)


def test_rounding(run, rng):
    a, b = np.arange(-N // 2, N // 2) / 8, rng.choice([-4, -0.5, 0.25, 2], N)
    ends = np.resize([-np.inf, np.inf], N)
    significand, exponent = np.frexp(b)
    expected = [np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.rint(a + 0.0625), a % 1, a % b, np.sign(a), b >= a]
    expected += [a.clip(-1, 2), *np.modf(a), significand, exponent, np.ldexp(a, exponent), np.trunc(a), abs(a) // 1]
    result = run("rounding", N, x=columns(a, b, dtype="f4"), y=np.zeros((N, 20), "f4"), nan=np.nan)
    assert_array_equal(result.y, columns(*expected, 5, 1, ends))


def test_transcendental(run, rng):
    x = columns(rng.uniform(-0.9, 0.9, N), rng.uniform(1.1, 3, N), dtype="f4")
    a, b = x.T.astype("f8")
    t = ((a + 0.5) / (b + 0.5)).clip(0, 1)
    expected = [f(a) for f in (np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh)]
    expected += [np.arcsinh(a), np.arccosh(b), np.arctanh(a), np.arctan2(a, -b), b**a, np.exp(a), np.log(b), 2**a]
    expected += [np.log2(b), b**0.5, b**-0.5, np.radians(a), np.degrees(a), 0.75 * a + 0.25 * b, t * t * (3 - 2 * t)]
    result = run("transcendental", N, x=x, y=np.zeros((N, 25), "f4"))
    assert_allclose(result.y, columns(*expected, a * b + a), rtol=2**-11, atol=2**-11)  # Vulkan's bound for sin and cos


def test_precise(run, rng):
    a, b = rng.uniform(1, 2, (2, N)).astype("f4")
    assert np.count_nonzero(a.astype("f8") * b - a * b) > N / 2, "a fused product would leave a residue"
    result = run("precise", N, x=columns(a, b, a * b, a * b), y=np.ones((N, 2), "f4"))
    assert_array_equal(result.y, 0)


def test_packing(run, rng):
    x = (rng.integers(-80, 80, (N, 4)) * 2 + 1).astype("f4") / 128  # exact as halves, and never halfway between fields
    result = run("packing", N, x=x, words=np.zeros((N, 5), "u4"), y=np.zeros((N, 14), "f4"))
    kinds = [(x, 0, 255, "u1"), (x, -1, 127, "i1"), (x[:, :2], 0, 65535, "u2"), (x[:, :2], -1, 32767, "i2")]
    fields = [np.rint(v.clip(least, 1) * one).astype(dtype) for v, least, one, dtype in kinds] + [x[:, 2:].astype("f2")]
    assert_array_equal(result.words, np.hstack([np.ascontiguousarray(field).view("u4") for field in fields]))
    unpacked = [field / one for field, one in zip(fields, (255, 127, 65535, 32767, 1), strict=True)]
    assert_allclose(result.y, np.hstack(unpacked), rtol=1e-6)


def test_vectors(run, rng):
    def row(i, a, b):
        c, less, ray, axis = a[[3, 1, 2, 0]], a < b, a / np.linalg.norm(a), b / np.linalg.norm(b)
        c[i % 4] += b[::-1][i % 3]
        square = 1 - 1.25**2 * (1 - (axis @ ray) ** 2)
        return [
            c,
            np.where(less, b, a),
            [less.any(), less.all(), not less[:2].any(), 0],
            [*np.cross(a[:3], b[:3]), a @ b],
            [np.linalg.norm(a), np.linalg.norm((a - b)[:2]), abs(a[0]), (a + b)[i % 4]],
            ray,
            a - 2 * (axis @ a) * axis,
            1.25 * ray - (1.25 * (axis @ ray) + square**0.5) * axis if square >= 0 else 0 * a,
            a if b[[1, 0, 3, 2]] @ b < 0 else -a,
        ]

    x = rng.uniform(-1, 1, (N, 2, 4)).astype("f4")
    result = run("vectors", N, x=x, y=np.zeros((N, 9, 4), "f4"))
    assert_allclose(result.y, [row(i, *x[i].astype("f8")) for i in range(N)], atol=1e-5)


def test_matrices(run, rng):
    def padded(matrix):
        whole = np.eye(4)
        whole[: len(matrix), : matrix.shape[1]] = matrix
        return whole

    def row(i, m):
        squares = [m, m[:3, :3], m[:2, :2]]
        several = np.column_stack([m @ m[:, 3], m[:, 3] @ m, m[:, i % 4], [*map(np.linalg.det, squares), 0]])
        changed = m.copy()
        changed[i % 3, i % 4] = 9
        products = [m @ m.T / 2 + m * m, m[:3, :2] @ m[:2]]
        found = [*products, *map(np.linalg.inv, squares), np.outer(m[:3, 0], m[:2, 1]), several, changed]
        return [padded(matrix).T for matrix in found]

    x = (rng.uniform(-1, 1, (N, 4, 4)) + 4 * np.eye(4)).astype("f4")  # well conditioned
    result = run("matrices", N, x=x, y=np.zeros((N, 8, 4, 4), "f4"))
    assert_allclose(result.y, [row(i, x[i].T.astype("f8")) for i in range(N)], rtol=1e-5, atol=1e-5)
