"""bfloat16 and 8-bit floats on every device, natively or as integers. corpus/cooperative/build.py makes the modules."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.test_cooperative_matrices import module
from toolchain.translate.tools import ptx_of, validation_errors

from vkcompute.toolchain.lowering import Target, lowered
from vkcompute.toolchain.narrow_floats import BFLOAT16, E4M3, E5M2, FORMATS
from vkcompute.toolchain.translate import CUDA, OPENCL, translatable, translate

KINDS = {"bfloat": BFLOAT16, "e4m3": E4M3, "e5m2": E5M2}


@functools.cache
def table(kind):
    """The number for each pattern of bits."""
    if kind == "bfloat":
        with np.errstate(invalid="ignore"):
            return (np.arange(1 << 16, dtype="u4") << 16).view("f4").astype("f8")
    if kind == "e5m2":
        return (np.arange(256, dtype="u2") << 8).view("f2").astype("f8")
    exponent, fraction = np.arange(128) // 8, np.arange(128) % 8 / 8
    sizes = np.where(exponent, (1 + fraction) * 2.0 ** (exponent - 7), fraction * 2.0**-6)
    sizes[-1] = np.nan
    return np.concatenate([sizes, -sizes])


def steps_of(kind):
    """The finite sizes in order, and then the one that would come next."""
    sizes = table(kind)[: len(table(kind)) // 2]
    finite = sizes[np.isfinite(sizes)]
    return np.append(finite, 2 * finite[-1] - finite[-2])


def bits_of(kind, numbers, saturates=False):
    """Of the nearest number, and of two the even one."""
    steps, sign = steps_of(kind), len(table(kind)) // 2
    middles = (steps[:-1] + steps[1:]) / 2
    below, above = (np.searchsorted(middles, np.abs(numbers), side) for side in ("left", "right"))
    size = np.minimum(np.where(below % 2, above, below), len(steps) - 1 - saturates)
    return np.where(np.isnan(numbers), sign - 1, size + sign * np.signbit(numbers)).astype(KINDS[kind].dtype)


def hard_numbers(kind, dtype):
    """Ties, their two neighbours, and what lies out of range. A device may flush a float's denormals."""
    steps = steps_of(kind)
    ties = ((steps[:-1] + steps[1:]) / 2).astype(dtype)
    ties = ties[ties > np.finfo("f4").tiny]
    far = np.array([0, 1e-30, np.finfo(dtype).max, np.inf, np.nan], dtype)
    sizes = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), far])
    return np.stack([sizes, -sizes], 1)


@pytest.mark.parametrize("kind", KINDS)
def test_constants_are_converted_exactly(kind):
    format_, numbers = FORMATS[KINDS[kind]], hard_numbers(kind, "f8").ravel()
    assert_array_equal([format_.decode(bits) for bits in range(len(table(kind)))], table(kind))
    assert_array_equal([format_.encode(number) for number in numbers.tolist()], bits_of(kind, numbers))


@pytest.mark.parametrize("kind", KINDS)
def test_conversions_round_to_even(device, kind):
    """Vulkan lets a driver round either way, so they are lowered for one that has them too."""
    shader = module(f"narrow_{kind}").specialized(GAIN=int(bits_of(kind, -2.5)))
    shader = lowered(shader, Target(device.features - {"bfloat16", "float8"}, device.subgroup_size))
    assert validation_errors(shader.spirv) == ""
    floats, doubles, dtype = hard_numbers(kind, "f4"), hard_numbers(kind, "f8"), KINDS[kind].dtype
    count = -(-len(floats) // 32) * 32
    floats, doubles, i = np.resize(floats, (count, 2)), np.resize(doubles, (count, 2)), np.arange(count)
    given = np.arange(2 * count).reshape(count, 2).astype(dtype)
    widened, narrowed = device.zeros((count, 3, 2), "f4"), device.zeros((count, 4, 2), dtype)
    device.kernel(shader)(count, *map(device.array, (given, floats, doubles)), widened, narrowed)

    small = np.stack([i % 9, i % 4], 1) - 4.0
    gains = np.stack([np.full(count, -2.5), small[:, 0]], 1)
    assert_array_equal(widened.numpy(), np.stack([table(kind)[given], small, gains], 1))
    last = bits_of(kind, floats, saturates=True)
    if kind == "bfloat":
        last = np.stack([bits_of(kind, (small**2).sum(1)), i.astype(dtype)], 1)
    expected = np.stack([bits_of(kind, floats), bits_of(kind, doubles), bits_of(kind, small), last], 1)
    assert_array_equal(table(kind)[narrowed.numpy()], table(kind)[expected])
    is_zero = table(kind)[expected] == 0
    assert_array_equal(narrowed.numpy()[is_zero], expected[is_zero])


@pytest.mark.parametrize(
    ("name", "kinds", "shape", "layout"),
    [
        ("bfloat", "bfloat bfloat f4", (16, 16, 16), 0),
        ("bfloat", "bfloat bfloat f4", (32, 8, 8), 1),
        ("bfloat_sums", "bfloat bfloat bfloat", (8, 4, 12), 1),
        ("float8", "e4m3 e5m2 f2", (8, 4, 4), 0),
    ],
)
def test_products(device, rng, name, kinds, shape, layout):
    (m, n, k), kinds = shape if device.is_gpu else (4, 4, 4), kinds.split()  # which a CPU's driver compiles sooner
    layouts = dict.fromkeys(("A_LAYOUT", "B_LAYOUT", "C_LAYOUT"), layout)
    kernel = device.kernel(module(name), local_size_x=32, M=m, N=n, K=k, **layouts)
    a, b, c = (rng.integers(-3, 4, size).astype("f8") for size in ((m, k), (k, n), (m, n)))

    def stored(matrix, kind, buffer):
        matrix = np.ascontiguousarray(matrix.T if layout else matrix)
        return (bits_of(kind, matrix) if kind in KINDS else matrix.astype(kind)).view(buffer.dtype.base)

    hosts = list(map(stored, (a, b, c, a @ b + c), [*kinds, kinds[2]], kernel.shader.buffers))
    arrays = [*map(device.array, hosts[:3]), device.array(np.zeros_like(hosts[3]))]
    strides = {f"{name}_stride": host.shape[1] for name, host in zip("abc", hosts, strict=False)}
    kernel.groups(1, *arrays, start=0, **strides, steps=1, a_step=0, b_step=0)
    assert_array_equal(arrays[3].numpy(), hosts[3])


def test_bfloat16_is_multiplied_on_the_tensor_cores_that_have_it():
    source = translate(module("bfloat"), CUDA).source
    assert "m16n8k16.row.col.f32.bf16.bf16.f32" in ptx_of(source, 80)
    assert "mma.sync" not in ptx_of(source, 75)


@pytest.mark.parametrize("name", ["bfloat", "bfloat_sums", "float8"])
def test_lowered_products_are_valid(name):
    shader = lowered(module(name).specialized(M=4, N=4, K=4), Target(translatable(OPENCL), 4))
    assert validation_errors(shader.spirv, "--scalar-block-layout") == ""
