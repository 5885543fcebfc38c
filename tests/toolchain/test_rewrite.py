"""The rewrites that let a launch be split, and that test indices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import NAMES, compiled, corpus, optimized, validation_errors

import vkcompute as vkc
from vkcompute.toolchain import rewrite
from vkcompute.toolchain.bounds import bounded
from vkcompute.toolchain.shader import for_parts

TEXT = """#version 450
layout(local_size_x = 2, local_size_y = 3) in;
layout(binding = 0) buffer Y { uint y[]; };
layout(set = 2, binding = 1) uniform U { uint extra; };
uint group(uint axis) { return gl_WorkGroupID[axis]; }
void main() {
    uvec3 id = gl_GlobalInvocationID, size = gl_NumWorkGroups * gl_WorkGroupSize;
    uint at = 3 * ((id.z * size.y + gl_GlobalInvocationID.y) * size.x + id.x);
    for (uint axis = 0; axis < 3; axis++) y[at + axis] += group(axis) + 100 * gl_NumWorkGroups[axis] + extra;
}"""
FORMS = {
    "plain": lambda: vkc.Shader.from_glsl(TEXT),
    "optimized": lambda: optimized(vkc.Shader.from_glsl(TEXT)),
    "nameless": lambda: vkc.Shader(compiled(TEXT, "-g0")),
    "1.0": lambda: vkc.Shader(compiled(TEXT, "--target-env", "vulkan1.0")),
    "1.5": lambda: vkc.Shader(compiled(TEXT, "--target-env", "vulkan1.2")),
}


@pytest.mark.parametrize("form", FORMS)
def test_rewritten_modules_are_valid(form):
    shader = for_parts(FORMS[form]())
    assert [field.name for field in shader.uniforms[-1].fields] == list(rewrite.LAUNCH_FIELDS.values())
    bound = rewrite.bind_by_slot(shader._module, shader._interface)
    assert validation_errors(shader.spirv) == validation_errors(bound) == ""
    assert [(each.set, each.binding) for each in vkc.Shader(bound)._interface.bound] == [(0, 0), (0, 1), (0, 2)]


@pytest.mark.parametrize("form", ["plain", "optimized", "1.5"])
def test_a_split_launch_sees_the_ids_of_the_whole(device, form):
    counts, size = np.array([5, 3, 4]), np.array([2, 3, 1])
    ids = np.indices((counts * size)[::-1]).reshape(3, -1)[::-1].T
    kernel, y = vkc.Kernel(device, FORMS[form]()), device.zeros(ids.shape, "u4")
    kernel._most_groups = 2, 2, 3
    kernel(tuple(counts * size), y=y, extra=1000)
    assert "_for_parts" in vars(kernel)
    assert_array_equal(y.numpy(), ids // size + 100 * counts + 1000)


@pytest.mark.parametrize("name", [*FORMS, *NAMES])
def test_modules_with_tested_indices_are_valid(name):
    for shader in [FORMS[name]()] if name in FORMS else [corpus(name), corpus(name, True)]:
        spirv, _ = bounded(shader._module, {}, 64)
        assert vkc.Shader(spirv).buffers[:-1] == shader.buffers
        assert bool(validation_errors(spirv)) == bool(validation_errors(shader.spirv))
