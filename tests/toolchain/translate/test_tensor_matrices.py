"""GL_NV_cooperative_matrix2 on every device. corpus/cooperative/build.py makes the modules.

On a GPU the sizes are such that NVIDIA's Vulkan can run them as they are. An old validation layer hides the extension,
which VKCOMPUTE_VALIDATE=0 prevents.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.test_cooperative_matrices import module
from toolchain.translate.tools import ptx_of, validation_errors

import vkcompute as vkc
from vkcompute.toolchain.lowering import Target, lowered
from vkcompute.toolchain.lowering.matrix_shapes import Shape
from vkcompute.toolchain.opcodes import Scope
from vkcompute.toolchain.translate import CUDA, OPENCL, translatable, translate
from vkcompute.toolchain.types import Scalar

BLOCK = np.dtype([("scale", "f4"), ("steps", "i1", 8)])
PADDING = {1: {"mode": "constant", "constant_values": -7}, 2: {"mode": "edge"}, 3: {"mode": "wrap"}}
PADDING[4] = {"mode": "reflect"}  # by the number of each clamp mode


def sizes_for(device):
    """On a CPU, sizes that its compiler takes little time over, and that leave padding."""
    return {"M": 32, "N": 64, "local_size_x": 32} if device.is_gpu else {"M": 6, "N": 10, "local_size_x": 16}


@pytest.mark.parametrize(("name", "clamp"), [("tensors", 2), *(("tensors_of_group", mode) for mode in (1, 3, 4))])
def test_layouts_views_and_decoding(device, rng, name, clamp):
    sizes = sizes_for(device)
    m, n = sizes["M"], sizes["N"]
    decodes = clamp % 2 == 0 and (device.api != "vulkan" or "cooperative_matrix2" in device.features)
    kernel = device.kernel(module(name), **sizes, CLAMP=clamp, DECODES_BOUND=decodes)
    (height, width), top, left = (m - 3, n - 2), -2, -1
    x = rng.integers(-99, 99, 2 * m * n).astype("f4")
    # On a GPU the rows are whole blocks. Where they are not, the H200 rounds their count down, and we round it up.
    blocks = np.zeros(4 + (m + 1) * (across := -(-(n + 8) // 8)), BLOCK)
    blocks["scale"], blocks["steps"] = rng.integers(1, 9, len(blocks)), rng.integers(-99, 99, (len(blocks), 8))
    y, z = device.zeros((5, m, n), "f4"), device.zeros(8 + m * n, "f2")
    given = device.array(blocks.view(kernel.shader.buffers[3].dtype))
    kernel.groups(1, device.array(x), y, z, given, height=height, width=width, top=top, left=left)

    def window(start, row, rows, column, columns):
        padded = np.pad(x[start : start + height * width].reshape(height, width), 2 * n, **PADDING[clamp])
        return padded[2 * n + row :, 2 * n + column :][:rows, :columns]

    expected = np.full((5, m, n), 5, "f4")
    expected[0], expected[1] = window(4, top, m, left, n), window(0, 1, n, 2, m).T
    expected[2, 1:4, 2:6] = window(0, 0, 3, 0, 4)
    expected[3] = x[::2].reshape(2, m, n // 2).transpose(2, 0, 1).reshape(m, n)
    row, column = np.mgrid[1 : m + 1, :n]
    block = blocks[4 + row * across + column // 8]
    steps = np.take_along_axis(block["steps"], column[..., None] % 8, 2)[..., 0]
    expected[4] = block["scale"] * steps + row if decodes else row * 1000 + column // 8 * 10 + column % 8
    assert_array_equal(y.numpy(), expected)
    inside = np.zeros(8 + m * n, "f2")
    inside[8 : 8 + height * width] = x[4 : 4 + height * width]
    assert_array_equal(z.numpy(), inside)


@pytest.mark.parametrize("name", ["functions", "functions_of_group"])
def test_functions_on_matrices(device, rng, name):
    sizes = sizes_for(device)
    m, n = sizes["M"], sizes["N"]
    x = rng.integers(-9, 10, (m, n)).astype("f4")
    y, visits = device.zeros((6, m, n), "f4"), device.zeros(2 * m * n, "u4")
    device.kernel(module(name), **sizes).groups(1, device.array(x), y, visits)

    expected = np.zeros((6, m, n), "f4")
    expected[0], expected[2], expected[3] = x.sum(1, keepdims=True), x.max(0), x.sum()
    expected[1] = 3 * x + expected[0]
    expected[4, : m // 2, : n // 2] = x.reshape(m // 2, 2, n // 2, 2).sum((1, 3))
    expected[5, :, :m] = x @ x.T
    assert_array_equal(y.numpy(), expected)
    row, column = np.mgrid[:m, :n]
    assert_array_equal(visits.numpy(), np.pad((row * 100 + column + 1).ravel(), (0, m * n)))


@pytest.mark.parametrize("name", ["tensors", "functions_of_group"])
def test_the_lowered_module_is_valid_and_compiles_for_cuda(name):
    plain = lowered(module(name), Target(translatable(OPENCL), 8))
    assert validation_errors(plain.spirv, "--target-env", "vulkan1.3", "--scalar-block-layout") == ""
    assert ".entry" in ptx_of(translate(module(name), CUDA).source)


@pytest.mark.parametrize(("rows", "is_kept"), [(32, True), (2, False)])
def test_a_driver_is_not_given_sizes_that_would_crash_it(rows, is_kept):
    shader, half = module("functions").specialized(M=rows, N=32), Scalar("float", 16)
    listed = Shape(16, 16, 16, half, half, half, half, False, Scope.Subgroup)
    target = Target(shader.features | {"subgroup_shuffle"}, 32, frozenset({listed}))
    assert ("cooperative_matrix2" in lowered(shader, target).features) == is_kept


def test_decoding_a_bound_buffer_needs_its_address():
    shader, target = module("tensors").specialized(DECODES_BOUND=True), Target(translatable(OPENCL), 8)
    assert lowered(shader, target._replace(has_addresses=True)).buffers[3].access == "read"
    with pytest.raises(vkc.UnsupportedError, match="decodes a cooperative matrix from a bound buffer"):
        lowered(shader, target)
