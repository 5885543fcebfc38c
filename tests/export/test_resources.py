"""What an exported shader's manifest and files say of textures, samplers, arrays of bindings and references."""

import re

import pytest
from export.test_shaders import TARGETS, alone, assert_is_c, described, file_of
from support import glsl
from toolchain.translate.tools import ptx_of, validation_errors

import vkcompute as vkc

pytestmark = pytest.mark.usefixtures("spirv_cross")

Y = "layout(binding = 0) buffer Y { float y[]; };"
MIXED = """layout(binding = 0) uniform sampler2D pair[2];
layout(set = 1, binding = 0) uniform sampler how;
layout(binding = 1) buffer Part { float at[]; } parts[3];
layout(binding = 2, rgba8) uniform writeonly image2D target;
layout(binding = 3) uniform texture3D volume;
layout(binding = 4) uniform U { float scale; } u;
layout(binding = 5) uniform samplerBuffer table;
layout(push_constant) uniform P { float bias; };"""
MIX = """vec4 sum = texture(pair[1], vec2(i)) + texture(sampler3D(volume, how), vec3(i)) + texelFetch(table, 0);
imageStore(target, ivec2(i), sum * u.scale + parts[2].at[0] + parts[0].at.length() + bias);"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return folder, vkc.export.shader(glsl(MIXED, MIX), folder)


def test_each_resource_is_described(mixed):
    folder, manifest = mixed
    assert (manifest["format"], list(manifest["targets"])) == (2, TARGETS)
    assert [(each["name"], each["count"]) for each in manifest["buffers"]] == [("parts", 3)]
    assert manifest["samplers"] == [{"name": "how", "set": 1, "binding": 0, "count": None}]
    assert [[each[key] for key in ("name", "count", "kind", "usage", "format")] for each in manifest["textures"]] == [
        ["pair", 2, "2d", "sampled", None],
        ["target", None, "2d", "storage", "rgba8"],
        ["volume", None, "3d", "texture", None],
        ["table", None, "buffer", "texture", None],
    ]
    assert [manifest["needs"][name] for name in ("buffers", "textures", "images", "samplers")] == [3, 4, 1, 3]
    assert described(alone(folder)) == described(glsl(MIXED, MIX))
    assert_is_c(file_of(folder, "header"))
    assert {"#define TESTED_COUNT_PAIR 2", "#define TESTED_SET_HOW 1", "#define TESTED_BINDING_VOLUME 3"} <= set(
        file_of(folder, "header").read_text().splitlines()
    )


def test_the_cuda_kernel_has_the_stated_parameters(mixed):
    folder, manifest = mixed
    parameters = manifest["targets"]["cuda"]["parameters"]
    kinds = [*["buffer"] * 4, *["texels"] * 5, *["size"] * 3, "texture_table", "push_constants"]
    assert [each["kind"] for each in parameters] == kinds
    entry = ptx_of(file_of(folder, "cuda").read_text()).partition(".entry")[2].partition(")")[0]
    sizes = [int(size or 8) for size in re.findall(r"_param_\d+(?:\[(\d+)\])?", entry)]
    assert sizes == [each.get("bytes", 8) for each in parameters]


@pytest.mark.parametrize(
    ("target", "bindings", "declaration"),
    [
        ("opengl", [0, 3, 0, 0, None, 2, None], r"binding = {binding}\b[^;]*? {name}\b"),
        ("hlsl", [0, 3, 0, 4, 3, 2, 2], r"\b{name}(\[\d\])? : register\([ubts]{binding}\b"),
        ("metal", [0, 3, 0, 4, 3, 2, 2], r"\b{name} \[\[\w+\({binding}\)"),
    ],
)
def test_each_element_has_a_binding_of_its_own(mixed, target, bindings, declaration):
    folder, manifest = mixed
    names, text = manifest["targets"][target], file_of(folder, target).read_text()
    assert [each["binding"] for each in names["slots"]] == bindings
    assert [each["kind"] for each in names["slots"]] == [
        *("storage", "uniform", "sampled", "image", "texture", "texture", "sampler")
    ]
    pairs = names.get("pairs", [])
    assert [(each["binding"], each["texture"], each["sampler"]) for each in pairs] == [(3, 4, 6)] * (target == "opengl")
    for each in (*names["slots"], names["push_constants"], *pairs):
        assert each["binding"] is None or re.search(declaration.format(**each), text), each
    assert names["checked"] == (target == "opengl")


def test_an_array_of_unstated_length_needs_one_outside_vulkan(command, tmp_path):
    declared = "#extension GL_EXT_nonuniform_qualifier : require\nlayout(binding = 0) buffer P { uint at[]; } parts[];"
    source = tmp_path / "a.comp"
    source.write_text(f"#version 450\n{declared}\nvoid main() {{ parts[parts[0].at[0]].at[0] = 1; }}")
    manifest = vkc.export.shader(vkc.Shader.load(source), tmp_path / "free")
    assert (list(manifest["targets"]), manifest["buffers"][0]["count"]) == (TARGETS[:3], 0)
    assert all("--length parts=4" in reason for reason in manifest["refused"].values())
    status, output, _ = command("export", source, tmp_path / "sized", "--length", "parts=2")
    assert status == 0 and "refused" not in output and alone(tmp_path / "sized").buffers[0].count == 2
    assert validation_errors(file_of(tmp_path / "sized", "spirv").read_bytes()) == ""
    for length, cause in [("part=2", "nearest: parts"), ("parts=0", "the length of parts")]:
        status, _, errors = command("export", source, tmp_path / "bad", "--length", length)
        assert status == 2 and cause in errors


def test_references_are_described_with_what_they_point_to(tmp_path):
    declared = """#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
        layout(buffer_reference) buffer Node; layout(buffer_reference) buffer Node { Node next; Floats values; };
        layout(push_constant) uniform P { Node head; };"""
    manifest = vkc.export.shader(glsl(declared, "head.next.values.at[i] = 1;"), tmp_path)
    references, (head,) = manifest["references"], manifest["push_constants"]["fields"]
    node = references[head["reference"]]
    following, floats = (references[field["reference"]] for field in node["dtype"]["fields"])
    assert (manifest["format"], node["name"], node["alignment"], following) == (2, "Node", 16, node)
    assert [floats[key] for key in ("name", "dtype", "stride", "alignment")] == ["Floats", "float32", 4, 4]
    assert manifest["refused"] == {
        "opengl": "needs buffer_reference, which OpenGL lacks",
        "hlsl": "needs buffer_reference, which HLSL lacks",
    }
    assert_is_c(file_of(tmp_path, "header"))


def test_image_atomics_are_refused_for_metal(tmp_path):
    shader = glsl("layout(binding = 0, r32ui) uniform uimage2D counts;", "imageAtomicAdd(counts, ivec2(0), 1);")
    refused = vkc.export.shader(shader, tmp_path)["refused"]
    assert list(refused) == ["metal"] and "does atomics on counts" in refused["metal"]


def test_constants_are_judged_once_they_are_set(tmp_path):
    placeholder = glsl(f"layout(constant_id = 0) const uint N = 2; {Y}", "float t[N / 4]; t[i] = 1; y[0] = t[0];")
    with pytest.raises(vkc.ShaderError, match="an array in t has 0 elements"):
        vkc.export.shader(placeholder, tmp_path / "a")
    assert list(vkc.export.shader(placeholder, tmp_path / "a", constants={"N": 64})["targets"]) == TARGETS
    declared = f"#extension GL_KHR_shader_subgroup_clustered : require\nlayout(constant_id = 0) const uint N = 32; {Y}"
    dead_branch = glsl(declared, "y[i] = N == 64 ? subgroupClusteredAdd(y[i], 64) : subgroupClusteredAdd(y[i], 32);")
    vkc.export.shader(dead_branch, tmp_path / "b", targets="cuda")
    with pytest.raises(vkc.UnsupportedError, match=r"cannot be exported as cuda: .*clusters"):
        vkc.export.shader(dead_branch, tmp_path / "b", constants={"N": 64}, targets="cuda")
