"""A module is judged once its constants are final, and each constant answers to all its names."""

import pytest
from toolchain.lowering.lowering_tools import WORDS, run, shader_of
from toolchain.translate.tools import assembled

import vkcompute as vkc


def test_a_default_that_is_a_placeholder(device):
    declarations = f"{WORDS} layout(constant_id = 0) const uint HEAD = 2;"
    shader = shader_of("uint part[HEAD / 4]; part[y[0]] = HEAD; y[0] = part[y[1]];", declarations)
    assert run(device, shader, [3, 3], HEAD=64)[0] == 64
    with pytest.raises(vkc.ShaderError, match=r"^mine: an array in part has 0 elements"):
        device.kernel(shader)


def test_a_group_size_that_is_a_placeholder(device):
    text = f"#version 450\nlayout(constant_id = 0) const uint N = 0;\nlayout(local_size_x_id = 0) in;\n{WORDS}\n"
    shader = vkc.Shader.from_glsl(text + "void main() { y[0] = N + gl_WorkGroupSize.x; }")
    assert run(device, shader, [0], N=4)[0] == 8
    with pytest.raises(vkc.ShaderError, match=r"the group size is \(0, 1, 1\)"):
        device.kernel(shader)


def test_a_constant_with_two_names(one_device):
    shader = shader_of(
        "y[0] = N; y[1] = stride;", f"{WORDS} layout(constant_id = 0) const uint N = 1; const uint stride = N;"
    )
    assert [constant.name for constant in shader.constants] == ["N"]
    for constants in ({"N": 8}, {"stride": 8}, {"N": 8, "stride": 8}):
        assert run(one_device, shader, [0, 0], **constants).tolist() == [8, 8]
    with pytest.raises(vkc.ArgumentError, match="N and stride are one constant"):
        shader.specialized(N=1, stride=2)


def test_one_id_for_a_constant_and_the_group_size(device):
    text = f"#version 450\nlayout(constant_id = 0) const uint BLOCK = 32;\nlayout(local_size_x_id = 0) in;\n{WORDS}\n"
    shader = vkc.Shader.from_glsl(text + "void main() { y[0] = BLOCK; y[1] = gl_WorkGroupSize.x; atomicAdd(y[2], 1); }")
    assert shader.group_size == (32, 1, 1)
    assert run(device, shader, [0, 0, 0]).tolist() == [32, 32, 32]
    assert run(device, shader, [0, 0, 0], BLOCK=8).tolist() == [8, 8, 8]


THIRD_ELEMENT = """
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
OpName %N "N"
OpDecorate %N SpecId 0
OpDecorate %Y Block
OpMemberDecorate %Y 0 Offset 0
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 0
%void = OpTypeVoid
%signature = OpTypeFunction %void
%uint = OpTypeInt 32 0
%zero = OpConstant %uint 0
%N = OpSpecConstant %uint 1
%array = OpTypeArray %uint %N
%zeros = OpConstantNull %array
%Y = OpTypeStruct %uint
%to_Y = OpTypePointer StorageBuffer %Y
%to_uint = OpTypePointer StorageBuffer %uint
%y = OpVariable %to_Y StorageBuffer
%main = OpFunction %void None %signature
%start = OpLabel
%changed = OpCompositeInsert %array %N %zeros 2
%third = OpCompositeExtract %uint %changed 2
%first = OpAccessChain %to_uint %y %zero
OpStore %first %third
OpReturn
OpFunctionEnd
"""


def test_an_element_beyond_the_default_length(device):
    shader = vkc.Shader(assembled(THIRD_ELEMENT))
    assert run(device, shader, [0], N=3)[0] == 3
    with pytest.raises(vkc.ShaderError, match="takes element 2 of an array of 2"):
        device.kernel(shader, N=2)
