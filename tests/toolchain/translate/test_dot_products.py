"""Integer dot products on every device, in hardware or lowered."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import corpus, ptx_of, validation_errors

from vkcompute.toolchain.lowering import Target, lowered
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import module_of
from vkcompute.toolchain.signatures import DOT_PRODUCTS
from vkcompute.toolchain.translate import CUDA, OPENCL, translatable, translate

N = 256


def all_six(a, b, c):
    """Given unsigned vectors, and unsigned addends of the result's width. Python's integers do not overflow."""
    results = []
    for saturates in False, True:
        for a_kind, b_kind in "ii", "uu", "iu":
            left, right = (x.view(f"{kind}{x.itemsize}").astype(object) for x, kind in ((a, a_kind), (b, b_kind)))
            dtype = np.dtype(f"{a_kind}{c.itemsize}")
            total = (left * right).sum(axis=1) + saturates * c.view(dtype).astype(object)
            results.append(np.clip(total, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype).astype("i8"))
    return results


@pytest.mark.parametrize("is_lowered", [False, True], ids=["as the device likes", "lowered"])
def test_all_six_with_and_without_saturation(device, rng, is_lowered):
    x = rng.integers(0, 1 << 32, (N, 4), "u4")
    x[:, 2] = rng.choice([0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x12345678], N)
    x[:4, :2] = [[0x80808080] * 2, [0xFFFFFFFF] * 2, [0x80808080, 0xFFFFFFFF], [0x7F7F7F7F] * 2]
    shader = corpus("dot_products")
    if is_lowered:
        shader = lowered(shader, Target(device.features - {"integer_dot_product"}, device.subgroup_size))
    y = device.zeros((N, 24), "i8")
    device.kernel(shader)(N, device.array(x), y)

    a, b, c, _ = (column.copy() for column in x.T)
    bytes_a, bytes_b = a.view("u1").reshape(N, 4), b.view("u1").reshape(N, 4)
    expected = [
        *all_six(bytes_a, bytes_b, c) * 2,
        *all_six(bytes_a[:, :3].copy(), bytes_b[:, :3] & 15, (c >> 16).astype("u2")),
        *all_six(a.view("u2").reshape(N, 2), b.view("u2").reshape(N, 2), c.astype("u8") << 32 | x[:, 3]),
    ]
    assert_array_equal(y.numpy(), np.transpose(expected))


def test_the_lowering_is_valid():
    plain = lowered(corpus("dot_products"), Target(translatable(OPENCL), 1))
    assert "integer_dot_product" not in plain.features
    assert not validation_errors(plain.spirv)


def test_only_saturation_in_64_bits_is_kept_from_the_hardware():
    def dot_products(shader):
        module = module_of(shader)
        return {(op, module.types[words[0]].bits) for op, words in module.instructions if op in DOT_PRODUCTS}

    shader = corpus("dot_products")
    kept = lowered(shader, Target(shader.features, 32))
    assert dot_products(shader) - dot_products(kept) == {(op, 64) for op in DOT_PRODUCTS if op >= Op.SDotAccSat}
    assert not validation_errors(kept.spirv)


def test_cuda_uses_dp4a():
    ptx = ptx_of(translate(corpus("dot_products"), CUDA).source)
    assert all(f"dp4a.{signs}" in ptx for signs in ("s32.s32", "u32.u32", "s32.u32"))
