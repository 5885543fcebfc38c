"""A module with several entry points is cut down to one, and a source is compiled for the target that it needs."""

import functools
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import NAMES, assembled, compiled, corpus, missing, validation_errors

import vkcompute as vkc
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction, encode_string
from vkcompute.toolchain.compilers import TARGETS
from vkcompute.toolchain.glslang import compile_glsl
from vkcompute.toolchain.opcodes import Op


def glsl(declarations, body, group="local_size_x = 64"):
    return f"#version 450\n{declarations}\nlayout({group}) in;\nvoid main() {{ {body} }}"


Y = "layout(binding = 0) buffer Y { float y[]; };"
STAGES = {
    "double": ("comp", glsl(Y, "y[gl_GlobalInvocationID.x] *= 2;", "local_size_x = 4")),
    "wide": (
        "comp",
        """#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 8) in;
        layout(constant_id = 0) const int K = 3;
        layout(binding = 0) buffer Z { double z[]; };
        layout(push_constant) uniform P { float add; };
        shared float tile[64];
        void main() { tile[0] = subgroupAdd(add); z[0] = K + tile[0]; }""",
    ),
    "paint": (
        "frag",
        """#version 450
        layout(binding = 0) uniform sampler2D picture;
        layout(input_attachment_index = 0, binding = 1) uniform subpassInput below;
        layout(location = 0) out vec4 color;
        void main() { color = dFdxFine(texture(picture, gl_SamplePosition)) + subpassLoad(below); }""",
    ),
}


@functools.cache
def stage(name, entry, target="vulkan1.1"):
    kind, text = STAGES[name]
    return compiled(text, "--target-env", target, "-e", entry, "--source-entrypoint", "main", stage=kind)


def linked(folder, *modules):
    program = shutil.which("spirv-link") or missing("spirv-link")
    paths = [folder / f"{at}.spv" for at in range(len(modules))]
    for path, module in zip(paths, modules, strict=True):
        path.write_bytes(module)
    subprocess.run([program, *paths, "-o", folder / "linked.spv"], check=True)
    return (folder / "linked.spv").read_bytes()


@pytest.fixture(scope="module", params=["vulkan1.1", "vulkan1.2"])
def three(request, tmp_path_factory):
    return linked(tmp_path_factory.mktemp("three"), *(stage(name, name, request.param) for name in STAGES))


def test_only_what_the_entry_point_uses_is_left(three):
    shader = vkc.Shader(three, entry="double")
    assert not validation_errors(shader.spirv)
    assert ([buffer.name for buffer in shader.buffers], shader.group_size) == (["y"], (4, 1, 1))
    assert (shader.features, shader.constants, shader.push_constants, shader.shared_bytes) == (set(), (), None, 0)
    wide, alone = vkc.Shader(three, entry="wide"), vkc.Shader(stage("wide", "wide"))
    assert not validation_errors(wide.spirv)
    assert (wide.features, wide.constants, wide.group_size) == (alone.features, alone.constants, (8, 1, 1))


def test_it_runs_and_pickles(three, device):
    y = device.array(np.arange(4, dtype=np.float32))
    device.kernel(pickle.loads(pickle.dumps(vkc.Shader(three, entry="double"))))(4, y=y)
    assert_array_equal(y.numpy(), [0, 2, 4, 6])


def test_the_choice_without_a_name(tmp_path):
    assert vkc.Shader(linked(tmp_path, stage("paint", "main"), stage("wide", "wide"))).group_size == (8, 1, 1)
    both = linked(tmp_path, stage("wide", "wide"), stage("paint", "main"), stage("double", "main"))
    assert vkc.Shader(both).group_size == (4, 1, 1)
    assert vkc.Shader.load(tmp_path / "linked.spv", entry="wide").group_size == (8, 1, 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (None, r"mine: has 2 compute entry points \(double, wide\); choose one with entry="),
        ("doubel", r"mine: no entry point 'doubel'; expected one of double, wide \(nearest: double\)"),
        ("paint", "mine: the entry point 'paint' is for another stage; expected one of double, wide"),
    ],
)
def test_a_wrong_choice_lists_the_entry_points(three, entry, message):
    with pytest.raises(vkc.ShaderError, match=message):
        vkc.Shader(three, "mine", entry=entry)


def test_a_module_of_one_entry_point_is_left_as_it_is():
    spirv = stage("double", "double")
    assert vkc.Shader(spirv).spirv == vkc.Shader(spirv, entry="double").spirv == spirv
    with pytest.raises(vkc.ShaderError, match="no entry point 'main'; expected one of double"):
        vkc.Shader(spirv, entry="main")
    with pytest.raises(vkc.ArgumentTypeError, match="entry: expected the name of an entry point, got 0"):
        vkc.Shader(spirv, entry=0)


def test_a_literal_is_not_taken_for_an_id():
    """The numbers 2 and 3 are in the first kernel's instructions, and are the ids of the second's variables."""
    spirv = assembled("""
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %first "first"
        OpName %second_variable "a"
        OpName %third_variable "b"
        OpName %second "second"
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %uvec3 = OpTypeVector %uint 3
        %pointer = OpTypePointer Workgroup %uvec3
        %nothing = OpConstantNull %uvec3
        %second_variable = OpVariable %pointer Workgroup
        %third_variable = OpVariable %pointer Workgroup
        %first = OpFunction %void None %signature
        %start = OpLabel
        %mixed = OpVectorShuffle %uvec3 %nothing %nothing 2 3 4
        %part = OpCompositeExtract %uint %mixed 2
        OpReturn
        OpFunctionEnd
        %second = OpFunction %void None %signature
        %other_start = OpLabel
        OpStore %second_variable %nothing
        OpStore %third_variable %nothing
        OpReturn
        OpFunctionEnd""")
    module = binary.decode(spirv)
    added = [(Op.EntryPoint, (5, 4, *encode_string("second"))), *((Op.ExecutionMode, (f, 17, 1, 1, 1)) for f in (1, 4))]
    spirv = binary.encode(module.version, module.bound, [*module.instructions[:3], *added, *module.instructions[3:]])
    assert vkc.Shader(spirv, entry="first").shared_bytes == 0
    assert vkc.Shader(spirv, entry="second").shared_bytes >= 24


@pytest.mark.parametrize("name", NAMES[::6])
def test_cutting_keeps_all_that_a_shader_needs(name):
    shader = corpus(name)
    module = binary.decode(shader.spirv)
    code = list(module.instructions)
    at = next(at for at, (op, _) in enumerate(code) if op == Op.EntryPoint)
    code.insert(at, Instruction(Op.EntryPoint, (*code[at].words[:2], *encode_string("twin"))))
    cut = vkc.Shader(binary.encode(module.version, module.bound, code, module.generator))
    assert validation_errors(cut.spirv) == "" or validation_errors(shader.spirv)
    assert {each.name for each in cut.buffers} >= {each.name for each in shader.buffers if each.access != "none"}
    assert cut.group_size == shader.group_size


def test_group_sizes_that_cannot_be_told_apart_are_refused(tmp_path):
    texts = [glsl(Y, "y[0] = 1;", f"local_size_x_id = {number}") for number in (0, 1)]
    options = ["--source-entrypoint", "main", "-e"]
    both = linked(tmp_path, *(compiled(text, *options, name) for text, name in zip(texts, "ab", strict=True)))
    with pytest.raises(vkc.ShaderError, match="several WorkgroupSize constants"):
        vkc.Shader(both, entry="a")


@pytest.mark.parametrize("target", TARGETS)
def test_targets(target, one_device):
    shader = vkc.Shader.from_glsl(STAGES["double"][1], target=target)
    assert binary.decode(shader.spirv).version == TARGETS[target]
    y = one_device.array(np.ones(4, np.float32))
    one_device.kernel(shader)(4, y=y)
    assert_array_equal(y.numpy(), 2)


def test_the_default_target_rises_only_for_a_source_that_needs_it():
    text = STAGES["double"][1]
    assert compile_glsl(text, "mine") == compile_glsl(text, "mine", target="vulkan1.1")
    shared_block = glsl("#extension GL_EXT_shared_memory_block : require\nshared S { int s; };", "s = 1;")
    assert binary.decode(compile_glsl(shared_block, "mine")).version == (1, 5)
    with pytest.raises(vkc.ShaderError, match=r'(?s)mine:\d+: .*needs the target "vulkan1.2" or a later one'):
        vkc.Shader.from_glsl(shared_block, name="mine", target="vulkan1.1")
    with pytest.raises(vkc.ShaderError, match=r'needs the target "vulkan1.1" or a later one, and got "vulkan1.0"'):
        vkc.Shader.from_glsl(STAGES["wide"][1], target="vulkan1.0")


def test_wrong_targets(tmp_path):
    with pytest.raises(vkc.ArgumentError, match=r"target: got '1.2'; expected one of vulkan1.0, .*vulkan1.3"):
        vkc.Shader.from_glsl(STAGES["double"][1], target="1.2")
    with pytest.raises(vkc.ArgumentTypeError, match=r"a target applies to GLSL.*this is compiled SPIR-V"):
        vkc.Shader.load(tmp_path / "a.spv", target="vulkan1.2")


def test_export_gives_the_own_source_for_any_target(tmp_path):
    shader = vkc.Shader.from_glsl(STAGES["double"][1], target="vulkan1.2")
    assert not vkc.export.shader(shader, tmp_path / "out", targets=["glsl"])["targets"]["glsl"]["decompiled"]
