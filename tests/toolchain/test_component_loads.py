"""One component of a vector is loaded rightly after all of it, which lavapipe 22.3 alone would not do."""

import numpy as np
import pytest
from toolchain.translate.tools import assembled, validation_errors

import vkcompute as vkc
from vkcompute.toolchain.component_loads import with_volatile_component_loads
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op

THROUGH_A_REFERENCE = """#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 1) in;
struct Inner { uvec4 listed[1]; };
layout(buffer_reference, std430) buffer Cell { vec4 loaded, indexed, stored, changed; mat2 matrix; Inner inner; };
layout(binding = 0) buffer Y { float y[]; };
layout(push_constant) uniform P { Cell cell; uint two; };
void main() {
    vec4 whole = cell.loaded;
    y[0] = cell.loaded.y + 100 * whole.w;
    whole = cell.indexed;
    y[1] = cell.indexed[two] + 100 * whole.w;
    cell.stored = vec4(70, 71, 72, 73);
    y[2] = cell.stored.z;
    whole = cell.changed;
    cell.changed.z = whole.x;
    y[3] = cell.changed.z + 100 * cell.changed.w;
    vec2 column = cell.matrix[1];
    y[4] = cell.matrix[1].y + 100 * column.x;
    cell.inner = cell.inner;
    y[5] = uintBitsToFloat(cell.inner.listed[0].w);
}"""

IN_A_BOUND_BUFFER = """
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %Block Block
OpMemberDecorate %Block 0 Offset 0
OpMemberDecorate %Block 1 Offset 16
OpMemberDecorate %Block 2 Offset 20
OpDecorate %block DescriptorSet 0
OpDecorate %block Binding 0
%void = OpTypeVoid
%action = OpTypeFunction %void
%uint = OpTypeInt 32 0
%uvec4 = OpTypeVector %uint 4
%Block = OpTypeStruct %uvec4 %uint %uint
%to_block = OpTypePointer StorageBuffer %Block
%to_uvec4 = OpTypePointer StorageBuffer %uvec4
%to_uint = OpTypePointer StorageBuffer %uint
%block = OpVariable %to_block StorageBuffer
%zero = OpConstant %uint 0
%one = OpConstant %uint 1
%two = OpConstant %uint 2
%main = OpFunction %void None %action
%start = OpLabel
%vector = OpAccessChain %to_uvec4 %block %zero
%component = OpAccessChain %to_uint %vector %two
%copied = OpCopyObject %to_uint %component
%result = OpAccessChain %to_uint %block %one
%last = OpAccessChain %to_uint %block %two
%whole = OpLoad %uvec4 %vector Aligned 16
{read}
%fourth = OpCompositeExtract %uint %whole 3
%before = OpLoad %uint %last Aligned 4
%sum = OpIAdd %uint %fourth %before
OpStore %last %sum
OpReturn
OpFunctionEnd
"""
READS = {
    "a load": "%third = OpLoad %uint %component Aligned 4\nOpStore %result %third",
    "a copied pointer": "%third = OpLoad %uint %copied Aligned 4\nOpStore %result %third",
    "a copy": "OpCopyMemory %result %component Aligned 4",
}


def test_through_a_reference(device):
    if "buffer_reference" not in device.features:
        pytest.skip("this device has no buffer references")
    cell, y = device.array(np.arange(24, dtype="f4")), device.zeros(6, "f4")
    device.kernel(vkc.Shader.from_glsl(THROUGH_A_REFERENCE))(1, y, cell=cell.address, two=2)
    assert y.numpy().tolist() == [301, 706, 72, 1512, 1819, 23]
    assert cell.numpy()[8:16].tolist() == [70, 71, 72, 73, 12, 13, 12, 15]


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_in_a_bound_buffer(device, read):
    shader = vkc.Shader(assembled(IN_A_BOUND_BUFFER.format(read=read)))
    words = device.array(np.arange(10, 18, dtype="u4"))
    device.kernel(shader)(1, words)
    assert words.numpy()[4:6].tolist() == [12, 28]


def test_no_other_load_becomes_volatile():
    spirv = with_volatile_component_loads(Module(assembled(IN_A_BOUND_BUFFER.format(read=READS["a load"]))))
    assert not validation_errors(spirv)
    assert [words[3] for op, words in Module(spirv).instructions if op == Op.Load] == [2, 3, 2]  # Aligned, Volatile 1
