"""What vkcompute cannot run is refused by name."""

import pytest
from toolchain.translate.tools import assembled, compiled

import vkcompute as vkc
from vkcompute.toolchain.translate import CUDA, OPENCL, translate

BUFFER = "layout(binding = 0) buffer Y { uint y[]; };"
MODULE = """
OpCapability Shader
{capability}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
{entry}
OpExecutionMode %main LocalSize 1 1 1
{mode}
%void = OpTypeVoid
%signature = OpTypeFunction %void
%uint = OpTypeInt 32 0
%one = OpConstant %uint 1
%main = OpFunction %void None %signature
%start = OpLabel
{code}
OpReturn
OpFunctionEnd
"""


def glsl(extension, declarations, code):
    required = f"#extension GL_{extension} : require" if extension else ""
    return f"#version 460\n{required}\n{BUFFER}\n{declarations}\nvoid main() {{ {code} }}"


def refusal(make):
    """The message, which is the same for each dialect."""
    messages = set()
    for dialect in (CUDA, OPENCL):
        with pytest.raises(vkc.UnsupportedError, match=r"^mine: ") as caught:
            translate(make(), dialect)
        messages.add(str(caught.value))
    (message,) = messages
    return message


GLSL = {
    "images": ("", "layout(binding = 1, r32ui) uniform uimage2D i;", "y[0] = imageLoad(i, ivec2(0)).x;"),
    "samplers": ("", "layout(binding = 1) uniform sampler s;", ""),
    "buffer references": (
        "EXT_buffer_reference",
        "layout(buffer_reference) buffer R { uint v; }; layout(push_constant) uniform P { R r; };",
        "y[0] = r.v;",
    ),
    "array of blocks, 'many'": ("", "layout(binding = 1) buffer M { uint v; } many[2];", "y[0] = many[1].v;"),
    "ShaderClock": ("EXT_shader_realtime_clock", "", "y[0] = clockRealtime2x32EXT().x;"),
    "DeviceGroup": ("EXT_device_group", "", "y[0] = gl_DeviceIndex;"),
    "SubgroupVoteKHR": ("ARB_shader_group_vote", "", "y[0] = uint(anyInvocationARB(y[1] > 0));"),
    "SPV_AMD_shader_trinary_minmax": ("AMD_shader_trinary_minmax", "", "y[0] = min3(y[1], y[2], y[3]);"),
    "initializes the shared variable tile": ("EXT_null_initializer", "shared uint tile = {};", "y[0] = tile;"),
    "the variable big takes 4,000,000 bytes": ("", "", "uint big[1000000]; big[y[0]] = 1; y[1] = big[y[2]];"),
    "more than 100 deep": ("", "", "if (y[0] > 0) " * 101 + "y[1] = 1;"),
}
ASSEMBLY = {
    "2 entry points": {"entry": 'OpEntryPoint GLCompute %main "other"'},
    "VariablePointers": {"capability": "OpCapability VariablePointers"},
    "DenormPreserve": {"capability": "OpCapability DenormPreserve", "mode": "OpExecutionMode %main DenormPreserve 32"},
    "decoration groups": {"mode": "%group = OpDecorationGroup"},
    "barrier whose scope": {"code": "OpControlBarrier %one %one %one"},
}


@pytest.mark.parametrize("named", GLSL)
def test_glsl(named):
    assert named in refusal(lambda: vkc.Shader.from_glsl(glsl(*GLSL[named]), name="mine"))


@pytest.mark.parametrize("named", ASSEMBLY)
def test_assembly(named):
    spirv = assembled(MODULE.format(**dict.fromkeys(("capability", "entry", "mode", "code"), "") | ASSEMBLY[named]))
    assert named in refusal(lambda: vkc.Shader(spirv, "mine"))


def test_another_stage():
    with pytest.raises(vkc.ShaderError, match="not a compute shader"):
        vkc.Shader(compiled("#version 450\nvoid main() {}", stage="frag"))


def test_a_cluster_wider_than_the_subgroup():
    text = glsl("KHR_shader_subgroup_clustered", "", "y[0] = subgroupClusteredAdd(y[1], 64);")
    assert "clusters that do not divide the subgroup" in refusal(lambda: vkc.Shader.from_glsl(text, name="mine"))
