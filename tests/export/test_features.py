"""Cooperative matrices, integer dot products and other optional features, in exported shaders and in bundles."""

import functools
import json
import subprocess

import numpy as np
import pytest
from support import glsl
from toolchain.translate.tools import assembled, ptx_of

import vkcompute as vkc

_HEAD = """OpCapability Shader
{capabilities}
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize {size} 1 1
OpName %y "y"
OpDecorate %values ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 0
%void = OpTypeVoid
%function = OpTypeFunction %void
%int = OpTypeInt 32 1
%float = OpTypeFloat 32
%values = OpTypeRuntimeArray {element}
%block = OpTypeStruct %values
%to_block = OpTypePointer StorageBuffer %block
%to_value = OpTypePointer StorageBuffer {element}
%y = OpVariable %to_block StorageBuffer
%zero = OpConstant %int 0
{declarations}
%main = OpFunction %void None %function
%start = OpLabel
%first = OpAccessChain %to_value %y %zero %zero
{code}
OpReturn
OpFunctionEnd"""


def module(**parts):
    """The oldest compiler and assembler that the tests take know no cooperative matrices."""
    return vkc.Shader(assembled(_HEAD.format(**parts)), "tested")


@functools.cache
def squared_bytes():
    """Replaces y[0] by the sum of the squares of its four signed bytes."""
    capabilities = """OpCapability DotProduct\nOpCapability DotProductInput4x8BitPacked
        OpExtension "SPV_KHR_integer_dot_product"\nOpMemoryModel Logical GLSL450"""
    code = "%x = OpLoad %int %first\n%sum = OpSDot %int %x %x PackedVectorFormat4x8Bit\nOpStore %first %sum"
    return module(capabilities=capabilities, size=1, element="%int", declarations="", code=code)


@functools.cache
def squared_matrix():
    """y[1] = y[0] · y[0] + y[0], of 8 by 8. Each instruction on matrices is given as its length and number."""
    capabilities = """OpCapability VulkanMemoryModel\nOpCapability !6022\nOpExtension "SPV_KHR_vulkan_memory_model"
        OpExtension "SPV_KHR_cooperative_matrix"\nOpMemoryModel Logical Vulkan"""
    declarations = "%one = OpConstant %int 1\n%two = OpConstant %int 2\n"
    declarations += "%subgroup = OpConstant %int 3\n%eight = OpConstant %int 8\n%area = OpConstant %int 64\n"
    code = "%second = OpAccessChain %to_value %y %zero %area\nOpNop\n"  # or the chain would take the numbers too
    for name, use in ("a", "zero"), ("b", "one"), ("c", "two"):
        declarations += f"!{7 << 16 | 4456} %type_{name} %float %subgroup %eight %eight %{use}\n"
        code += f"!{6 << 16 | 4457} %type_{name} %{name} %first %zero %eight\n"
    code += f"!{6 << 16 | 4459} %type_c %d %a %b %c\n!{5 << 16 | 4458} %second %d %zero %eight"
    size = vkc.device("vulkan").subgroup_size
    return module(capabilities=capabilities, size=size, element="%float", declarations=declarations, code=code)


def test_a_reference_to_a_reference_is_described(tmp_path):
    capabilities = """OpCapability PhysicalStorageBufferAddresses\nOpExtension "SPV_KHR_physical_storage_buffer"
        OpMemoryModel PhysicalStorageBuffer64 GLSL450"""
    types = "%inner = OpTypePointer PhysicalStorageBuffer %float\n%outer = OpTypePointer PhysicalStorageBuffer %inner"
    text = _HEAD.format(capabilities=capabilities, size=1, element="%outer", declarations="", code="")
    text = text.replace("%values = ", f"{types}\n%values = ").replace("ArrayStride 4", "ArrayStride 8")
    manifest = vkc.export.shader(vkc.Shader(assembled(text)), tmp_path, targets="spirv")
    outer = manifest["references"][manifest["buffers"][0]["reference"]]
    assert manifest["references"][outer["reference"]]["dtype"] == "float32"


def bundled(device, shader, dtype, count, folder, targets):
    y = device.empty(count, dtype)
    with device.record() as steps:
        device.kernel(shader)(1, y)
    return vkc.export.bundle(steps, folder, inputs={"x": y}, outputs={"y": y}, targets=targets)


def test_a_dot_product_is_written_in_every_language(spirv_cross, tmp_path):
    manifest = vkc.export.shader(squared_bytes(), tmp_path)
    assert (manifest["format"], manifest["needs"]["features"], manifest["refused"]) == (1, ["integer_dot_product"], {})
    assert ".entry" in ptx_of((tmp_path / "tested.cu").read_text())


def test_a_dot_product_in_a_bundle(replay, one_device, tmp_path):
    bundled(one_device, squared_bytes(), "i4", 1, tmp_path / "b", [replay.target])
    assert replay(tmp_path / "b", x=np.array([1, -2, 3, -100], "i1"))["y"].tolist() == [10014]


def test_cooperative_matrices_are_described_or_refused_by_name(spirv_cross, tmp_path):
    manifest = vkc.export.shader(squared_matrix(), tmp_path)
    types = dict.fromkeys(("a", "b", "c", "result"), "float32")
    assert manifest["needs"]["matrix_products"] == [
        {"m": 8, "n": 8, "k": 8} | types | {"saturates": False, "scope": "subgroup"}
    ]
    assert all("needs cooperative_matrix" in manifest["refused"][target] for target in ("opengl", "hlsl", "metal"))
    assert ".entry" in ptx_of((tmp_path / "tested.cu").read_text())


def test_cooperative_matrices_in_a_bundle_run_where_they_were_recorded(replay, tmp_path):
    if replay.target == "opengl":
        with pytest.raises(vkc.UnsupportedError, match="needs cooperative_matrix, which OpenGL lacks"):
            bundled(vkc.device("vulkan"), squared_matrix(), "f4", (2, 8, 8), tmp_path / "b", "opengl")
        return
    bundled(vkc.device("vulkan"), squared_matrix(), "f4", (2, 8, 8), tmp_path / "b", [replay.target])
    x = np.random.default_rng(0).integers(9, size=(2, 8, 8)).astype("f4")
    np.testing.assert_array_equal(replay(tmp_path / "b", x=x)["y"][1], x[0] @ x[0] + x[0])


def test_the_vulkan_host_refuses_subgroups_of_another_size_and_unknown_features(programs, tmp_path):
    device = vkc.device("vulkan@amd")  # which has no cooperative matrices, so that they become arrays
    manifest = bundled(device, squared_matrix(), "f4", (2, 8, 8), tmp_path / "b", "spirv")
    assert (manifest["format"], manifest["needs"]["subgroup_size"]) == (2, device.subgroup_size)
    for change, cause in [({"subgroup_size": 3}, "needs subgroups of 3"), ({"features": ["wit"]}, "needs wit, which")]:
        (tmp_path / "b/manifest.json").write_text(json.dumps(manifest | {"needs": manifest["needs"] | change}))
        done = subprocess.run([programs / "vulkan_host", tmp_path / "b", "x=unread"], capture_output=True, text=True)
        assert done.returncode == 2 and cause in done.stderr


def test_the_vulkan_host_enables_narrow_types_and_float_atomics(on_vulkan, tmp_path):
    extensions = "explicit_arithmetic_types", "atomic_float"
    declared = "".join(f"#extension GL_EXT_shader_{name} : require\n" for name in extensions)
    declared += "layout(binding = 0) buffer Y { float sum; int8_t small; float16_t half_; };"
    shader = glsl(declared, "atomicAdd(sum, float(half_ * half_) + float(small + small));", "local_size_x = 1")
    needs = bundled(vkc.device("vulkan"), shader, "u1", 8, tmp_path / "b", "spirv")["needs"]
    assert {"float32_atomic_add", "int8", "float16", "storage8", "storage16"} <= set(needs["features"])
    x = np.array([(1, -2, 3)], np.dtype("f4,i1,f2", align=True))
    assert on_vulkan(tmp_path / "b", x=x)["y"].view("f4")[0] == 6
