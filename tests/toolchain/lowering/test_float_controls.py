"""A float control is kept to, or refused by name."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.lowering.lowering_tools import run, shader_of, without
from toolchain.translate.tools import assembled, ptx_of

import vkcompute as vkc
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.shader import module_of
from vkcompute.toolchain.translate import CUDA, OPENCL, translate

FLOATS = "layout(binding = 0) buffer Y { float y[]; };"
KEPT, FLUSHED, TO_ZERO = (4464, 4459), (4465, 4460), (4468, 4463)  # each a capability and an execution mode
TINY = np.finfo("f4").smallest_normal


def controlled(code, control, widths=(32,), extensions=""):
    capability, mode = control
    module = module_of(shader_of(code, FLOATS, extensions))
    rewriter = Rewriter(module)
    rewriter.require(capability, extension="SPV_KHR_float_controls")
    for op, words in module.instructions:
        rewriter.emit(op, *words)
        for bits in widths if op == Op.EntryPoint else ():
            rewriter.emit(Op.ExecutionMode, module.entry.id, mode, bits)
    return vkc.Shader(rewriter.finish())


def kernel_or_refusal(device, shader):
    """Whether the device has what the shader needs. If it does not, it must say what it lacks."""
    if lacking := sorted(shader.features - device.features):
        with pytest.raises(vkc.UnsupportedError, match=lacking[0]):
            device.kernel(shader)
    return not lacking


def test_denormals_are_kept(device):
    shader = controlled("y[0] *= y[1]; y[2] += y[2];", KEPT)
    assert device.api != "cuda" or "denormals_kept32" in device.features
    if kernel_or_refusal(device, shader):
        assert_array_equal(run(device, shader, np.array([TINY, 0.25, TINY / 8], "f4"))[::2], TINY / 4)


def test_denormals_are_flushed(device):
    code = "y[0] *= y[1]; y[2] *= 1e30; y[3] = float(y[3] > 0.0); y[4] = (mat2(y[4]) * y[1])[1][1]; y[5] *= 2.0;"
    shader = without(device, controlled(code, FLUSHED), "denormals_flushed32")
    y = run(device, shader, np.array([-TINY, 0.25, TINY / 8, TINY / 8, TINY, TINY], "f4"))
    assert_array_equal(y, [0, 0.25, 0, 0, 0, 2 * TINY])


def towards_zero(exact, dtype):
    nearest = dtype(float(exact))
    return np.nextafter(nearest, dtype(0)) if abs(Fraction(float(nearest))) > abs(exact) else nearest


ROUNDING = """
    float a = y[4 * i], b = y[4 * i + 1];
    y[4 * i] = a + b, y[4 * i + 1] = a * b;
    y[4 * i + 2] = float(float16_t(a) - float16_t(b)), y[4 * i + 3] = float(floatBitsToInt(a));"""


def test_rounding_towards_zero(device):
    shader = controlled(ROUNDING, TO_ZERO, (16, 32), "EXT_shader_explicit_arithmetic_types")
    assert device.api != "cuda" or "round_to_zero32" in device.features
    if kernel_or_refusal(device, shader):
        y = np.random.default_rng(0).normal(size=(200, 4)).astype("f4")
        expected = []
        for first, second, _, _ in y:
            a, b = Fraction(float(first)), Fraction(float(second))
            halves = [Fraction(float(towards_zero(each, np.float16))) for each in (a, b)]
            exact = a + b, a * b, halves[0] - halves[1], Fraction(int(first.view("i4")))
            expected.append(list(map(towards_zero, exact, (np.float32, np.float32, np.float16, np.float32))))
        assert_array_equal(run(device, shader, y, 200), np.array(expected, "f4"))


def test_rounding_towards_zero_in_each_dialect():
    shader = controlled(ROUNDING, TO_ZERO, (16, 32), "EXT_shader_explicit_arithmetic_types")
    ptx = ptx_of(translate(shader, CUDA).source)
    assert all(each in ptx for each in ("add.rz.f32", "mul.rz.f32", "cvt.rz.f16.f32", "cvt.rz.f32.s32"))
    with pytest.raises(vkc.UnsupportedError, match="round_to_zero16, round_to_zero32"):
        translate(shader, OPENCL)
    with pytest.raises(vkc.UnsupportedError, match="rounds ldexp towards zero"):
        translate(controlled("y[0] = ldexp(y[0], int(y[1]));", TO_ZERO), CUDA)


MODULE = """
OpCapability Shader
{capabilities}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
{decorations}
OpDecorate %Y Block
OpMemberDecorate %Y 0 Offset 0
OpMemberDecorate %Y 1 Offset 4
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 0
%void = OpTypeVoid
%signature = OpTypeFunction %void
%uint = OpTypeInt 32 0
%float = OpTypeFloat 32
{second}
%zero = OpConstant %uint 0
%one = OpConstant %uint 1
%to_Y = OpTypePointer StorageBuffer %Y
%to_float = OpTypePointer StorageBuffer %float
%y = OpVariable %to_Y StorageBuffer
%main = OpFunction %void None %signature
%start = OpLabel
%first = OpAccessChain %to_float %y %zero
%a = OpLoad %float %first
{code}
OpReturn
OpFunctionEnd
"""


def test_a_conversion_that_states_its_rounding(device):
    text = MODULE.format(
        capabilities="OpCapability StorageBuffer16BitAccess",
        decorations="OpDecorate %narrow FPRoundingMode RTZ",
        second="%half = OpTypeFloat 16\n%to_half = OpTypePointer StorageBuffer %half\n%Y = OpTypeStruct %float %half",
        code="%second = OpAccessChain %to_half %y %one\n%narrow = OpFConvert %half %a\nOpStore %second %narrow",
    )
    y = np.array([1.9999, 0], "f4")
    assert run(device, vkc.Shader(assembled(text)), y.view("u1")).view("f2")[2] == np.float16(2 - 2**-10)


@pytest.mark.parametrize(("flags", "is_strict"), [("!0x7000F", False), ("None", True)])
def test_flags_for_fast_math(device, flags, is_strict):
    text = MODULE.format(
        capabilities='OpCapability !6029\nOpExtension "SPV_KHR_float_controls2"',
        decorations=f"OpDecorate %square FPFastMathMode {flags}\nOpDecorate %sum FPFastMathMode {flags}",
        second="%Y = OpTypeStruct %float %float",
        code="%second = OpAccessChain %to_float %y %one\n%b = OpLoad %float %second\n"
        "%square = OpFMul %float %a %a\n%sum = OpFAdd %float %square %b\nOpStore %first %sum",
    )
    shader = without(device, vkc.Shader(assembled(text)), "fast_math_controls")
    assert ("special_values_kept32" in shader.features) == is_strict
    assert ("__fmul_rn" in translate(shader, CUDA).source) == is_strict
    a = np.float32(1 + 2**-13)
    found = run(device, shader, np.array([a, -(a * a)], "f4"))[0]
    assert found == 0 or (not is_strict and found == 2**-26)
