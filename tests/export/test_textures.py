"""Bundles with textures, samplers, arrays of bindings and indirect dispatches, replayed by each host."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from export.hosts import manifest_of
from support import glsl

import vkcompute as vkc
from vkcompute.export import portable
from vkcompute.toolchain.texels import FORMATS

GROUP = "local_size_x = 8, local_size_y = 8"
HERE = "ivec2 p = ivec2(gl_GlobalInvocationID.xy); "
SHAPES = {"1d": (5,), "2d": (3, 5), "3d": (2, 3, 5), "cube": (6, 3, 3)}
SHAPES |= {"1d_array": (2, 5), "2d_array": (2, 3, 5), "cube_array": (2, 6, 3, 3)}
RNG = np.random.default_rng(0)


def pixels(shape, dtype="f4"):
    return RNG.integers(1, 100, shape).astype(dtype)


def packed(*levels):
    """As a host takes and gives a texture of several levels."""
    *first, last = (level.tobytes() for level in levels)
    return np.frombuffer(b"".join([*(each + bytes(-len(each) % 16) for each in first), last]), np.uint8)


def levels_of(texture):
    return [texture.level(at).numpy() for at in range(texture.levels)]


def shifted():
    """Reads half a texel to the right, and writes an image that states no format."""
    declared = "layout(binding = 0) uniform sampler2D source; layout(binding = 1) uniform writeonly image2D target;"
    body = HERE + "imageStore(target, p, texture(source, (p + vec2(1, 0.5)) / textureSize(source, 0)));"
    return glsl(declared, body, GROUP)


def export_shifts(device, folder, targets):
    source = device.texture(pixels((6, 16, 4)), "rgba32f")

    @vkc.recorded
    def twice(source):
        between, target = (device.empty_texture((6, 16), "rgba32f") for _ in range(2))
        device.kernel(shifted())((16, 6), source.sampled(address="repeat"), between)
        device.kernel(shifted())((16, 6), between.sampled(address="repeat"), target)
        return target

    with device.record() as steps:
        target = twice(source)
    return vkc.export.bundle(steps, folder, inputs={"source": source}, outputs={"target": target}, targets=targets)


def test_textures_as_inputs_and_outputs(replay, one_device, tmp_path):
    manifest = export_shifts(one_device, tmp_path / "b", [replay.target])
    assert manifest["format"] == 2 and [each["textures"][1]["format"] for each in manifest["shaders"]] == ["rgba32f"]
    assert [each["uses"] for each in manifest["textures"]] == [
        ["linear", "sampled"],
        ["linear", "sampled", "storage"],
        ["storage"],
    ]
    given = pixels((6, 16, 4))
    expected = (given + 2 * np.roll(given, -1, 1) + np.roll(given, -2, 1)) / 4
    np.testing.assert_allclose(replay(tmp_path / "b", source=given)["target"], expected, atol=1e-4)


def export_pyramid(device, folder, targets):
    """Each level is picked from the one before, and the last two are then read through one binding."""
    declared = "layout(binding = 0) uniform sampler2D source; layout(binding = 1, r32f) uniform image2D target;"
    body = HERE + "if (all(lessThan(p, imageSize(target)))) imageStore(target, p, "
    body += "texelFetch(source, 2 * p + 1, 0) + imageLoad(target, p));"
    blend = glsl(
        "layout(binding = 0) buffer Y { float y[]; }; layout(binding = 1) uniform sampler2D whole;",
        "if (i == 0) y[0] = textureLod(whole, vec2(0.25), 1.5).x;",
    )
    pyramid, y = device.texture(np.ones((5, 6), "f4"), "r32f", levels="all"), device.empty(1)
    with device.record() as steps:
        for level in (1, 2):
            device.kernel(glsl(declared, body, GROUP))((8, 8), pyramid.level(level - 1), pyramid.level(level))
        device.kernel(blend)(1, y, pyramid.sampled(filter="nearest", mip_filter="linear"))
    outputs = {"pyramid": pyramid, "middle": pyramid.level(1), "y": y}
    return vkc.export.bundle(steps, folder, inputs={"base": pyramid.level(0)}, outputs=outputs, targets=targets)


def test_mip_levels_are_stored_bound_and_read_apart_and_together(replay, one_device, tmp_path):
    (texture,) = export_pyramid(one_device, tmp_path / "b", [replay.target])["textures"]
    stored = np.fromfile(tmp_path / "b" / texture["data"], np.uint8)
    np.testing.assert_array_equal(stored, packed(np.zeros(30, "f4"), np.ones(6, "f4"), np.ones(1, "f4")))
    made = replay(tmp_path / "b", base=(base := pixels((5, 6))))
    middle = base[1::2, 1::2] + 1
    np.testing.assert_array_equal(made["middle"], middle)
    np.testing.assert_array_equal(made["pyramid"], packed(base, middle, middle[1, 1] + 1))
    np.testing.assert_allclose(made["y"], (middle[0, 0] + middle[1, 1] + 1) / 2, rtol=0.02)


def test_the_recording_device_leaves_no_trace(device, tmp_path):
    made = [export_pyramid(each, tmp_path / each.api, ["spirv"]) for each in (device, portable.device())]
    assert made[0] == made[1]


def test_every_kind_and_format_is_stored_and_copied(replay, one_device, tmp_path):
    device, textures = one_device, {}
    for name, format_ in FORMATS.items():
        if format_.bits != (64,):
            given = pixels((3, 5, format_.channels), format_.dtype) / (128 if name == "depth32f" else 1)
            textures[name] = device.texture(given.astype(format_.dtype), name)
    for kind, shape in SHAPES.items():
        textures[kind] = device.texture(pixels((*shape, 2), "u1"), "rg8", kind=kind, levels="all")
    array, mips = device.empty(3 + 30, "u1"), device.empty_texture((2, 3, 5), "r8", levels=2)
    with device.record() as steps:
        outputs = {name: each.copy() for name, each in textures.items()}
        outputs["from_array"] = device.texture(array[3:].reshape((2, 3, 5)), "r8")
        outputs["from_mips"] = device.array(mips.level(1))
    inputs = {"array": array, "mips": mips}
    vkc.export.bundle(steps, tmp_path / "b", inputs=inputs, outputs=outputs, targets=[replay.target])
    given, levels = pixels(33, "u1"), [pixels((2, 3, 5), "u1"), pixels((1, 1, 2), "u1")]
    made = replay(tmp_path / "b", array=given, mips=packed(*levels))
    for name, each in textures.items():
        np.testing.assert_array_equal(made[name], packed(*levels_of(each)) if name in SHAPES else each.numpy(), name)
    np.testing.assert_array_equal(made["from_array"].ravel(), given[3:])
    np.testing.assert_array_equal(made["from_mips"], levels[1])


SAMPLING = """#extension GL_EXT_samplerless_texture_functions : require
layout(binding = 0) uniform sampler2D pair[2];
layout(binding = 1) uniform sampler how;
layout(binding = 2) buffer Y { float y[]; };
layout(binding = 3) uniform texture1D ramps[2];
layout(binding = 4) uniform usampler2D integers;
layout(binding = 5) uniform sampler2DShadow depths;
layout(binding = 6) uniform samplerCube cube;
layout(binding = 7) uniform samplerBuffer colours;
layout(binding = 8, r32f) uniform imageBuffer sums;
layout(binding = 9, r32i) uniform iimage2D counts;"""
SAMPLES = """if (i != 0) return;
y[0] = texture(pair[0], vec2(1.25, 1.25)).x; y[1] = texture(pair[1], vec2(1.25, 0.25)).x;
y[2] = texture(sampler1D(ramps[1], how), 0.5).x; y[3] = texelFetch(ramps[0], 1, 0).x;
y[4] = texture(integers, vec2(2)).x; y[5] = texture(depths, vec3(0.25, 0.5, 0.5));
y[6] = texture(cube, vec3(1, 1, 0)).x; y[7] = texelFetch(colours, 1).z;
y[8] = imageAtomicAdd(counts, ivec2(1, 0), 5); imageStore(sums, 1, imageLoad(sums, 0) + imageSize(sums));"""


def test_samplers_texel_buffers_and_arrays_of_textures(replay, one_device, tmp_path):
    def texture(values, format_="r32f", **options):
        return one_device.texture(np.array(values, FORMATS[format_].dtype), format_, **options)

    square, y, sums = texture([[1, 2], [3, 4]]), one_device.empty(9), one_device.array(np.array([0, 10, 0], "f4"))
    arguments = {
        "pair": [square.sampled(address=("repeat", "mirror")), square.sampled(address="border", border="white")],
        "how": vkc.Sampler(),
        "ramps": [texture([0, 20]), texture([100, 300])],
        "integers": texture([[7]], "r8ui").sampled(address="border", border="white"),
        "depths": texture([[0.75, 0.25]], "depth32f").sampled(filter="nearest", compare="less"),
        "cube": texture(np.arange(6).reshape(6, 1, 1) * np.ones((2, 2)), kind="cube").sampled(),
        "colours": texture(np.zeros((2, 4)), "rgba8", kind="buffer"),
        "counts": texture([[0, 30]], "r32i"),
    }
    with one_device.record() as steps:
        one_device.kernel(glsl(SAMPLING, SAMPLES))(1, y=y, sums=sums[1:], **arguments)
    inputs, outputs = {"colours": arguments["colours"]}, {"y": y, "sums": sums, "counts": arguments["counts"]}
    vkc.export.bundle(steps, tmp_path / "b", inputs=inputs, outputs=outputs, targets=[replay.target])
    made = replay(tmp_path / "b", colours=np.array([[0, 0, 0, 0], [0, 0, 51, 0]], "u1"))
    np.testing.assert_allclose(made["y"], [3, 1, 200, 20, 1, 1, 1, 0.2, 30], rtol=1e-3)
    assert (made["sums"].tolist(), made["counts"].tolist()) == ([0, 10, 12], [[0, 35]])


BLOCKS = """#extension GL_EXT_nonuniform_qualifier : enable
layout(binding = 0) readonly buffer Part { uint at[]; } parts[];
layout(binding = 1) buffer Y { uint y[]; };
layout(binding = 2) uniform Line { uint slope, start; } lines[2];
layout(push_constant) uniform P { uint count; };"""
LAST_OF_EACH = """for (uint k = 0; k < count; k++) y[i] += parts[k].at[parts[k].at.length() - 1];
y[i] = y[i] * lines[0].slope + lines[1].start + gl_NumWorkGroups.x;"""


def test_arrays_of_blocks_and_an_indirect_dispatch(replay, one_device, tmp_path):
    x, y = one_device.zeros(200, "u4"), one_device.zeros(8, "u4")
    kernel = one_device.kernel(glsl(BLOCKS, LAST_OF_EACH, "local_size_x = 1"))
    with one_device.record() as steps:
        kernel.groups(x[1:4], [x[:8], x[64:70], x[68:73]], y, count=3, lines=[{"slope": 2, "start": 0}, x[132:134]])
    manifest = vkc.export.bundle(steps, tmp_path / "b", inputs={"x": x}, outputs={"y": y}, targets=[replay.target])
    assert [each["count"] for each in manifest["shaders"][0]["buffers"]] == [3, None]
    for groups in (5, 0):
        given = pixels(200, "u4")
        given[1:4] = groups, 1, 1
        expected = [2 * (given[7] + given[69] + given[72]) + given[133] + 5] * groups + [0] * (8 - groups)
        assert replay(tmp_path / "b", x=given)["y"].tolist() == expected


def test_an_array_as_a_uniform_block_needs_only_format_1(replay, one_device, tmp_path):
    declared = "layout(binding = 0) buffer Y { float y[]; }; layout(binding = 1) uniform Line { float slope, start; };"
    table, y = one_device.zeros(200), one_device.zeros(2)
    with one_device.record() as steps:
        for start in (0, 64, 132):
            one_device.kernel(glsl(declared, "if (i < 2) y[i] += slope * i + start;"))(2, y, Line=table[start:])
    options = {"inputs": {"table": table}, "outputs": {"y": y}, "targets": [replay.target]}
    assert vkc.export.bundle(steps, tmp_path / "b", **options)["format"] == 1
    given = pixels(200)
    slope, start = given[[0, 64, 132]].sum(), given[[1, 65, 133]].sum()
    assert replay(tmp_path / "b", table=given)["y"].tolist() == [start, slope + start]


def test_a_long_launch_with_a_texture_is_cut(on_vulkan, one_device, tmp_path):
    declared = "layout(binding = 0) buffer Y { uint y[]; }; layout(binding = 1) uniform usampler1D table;"
    kernel = one_device.kernel(glsl(declared, "y[i] = i + texelFetch(table, int(i % 2), 0).x;", "local_size_x = 1"))
    with one_device.record() as steps:
        kernel(70_000, y := one_device.empty(70_000, "u4"), one_device.texture(np.array([5, 9], "u4"), "r32ui"))
    vkc.export.bundle(steps, tmp_path / "b", outputs={"y": y}, targets="spirv")
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b")["y"], np.arange(70_000) + np.tile([5, 9], 35_000))


def test_bad_textures(one_device, tmp_path):
    source, target, other, freed = (one_device.empty_texture((2, 2), "rgba32f") for _ in range(4))
    freed.free()
    with one_device.record() as steps:
        one_device.kernel(shifted())((2, 2), source.sampled(), target)
    for options, error, cause in [
        ({"outputs": {"y": source}}, vkc.ArgumentError, "y: no step of the sequence writes this texture"),
        ({"inputs": {"x": other}}, vkc.ArgumentError, "x: no step of the sequence uses this texture"),
        ({"inputs": {"x": source.sampled()}}, vkc.ArgumentTypeError, "or a texture, got SampledTexture"),
        ({"inputs": {"x": freed}}, vkc.StateError, "free"),
    ]:
        with pytest.raises(error, match=cause):
            vkc.export.bundle(steps, tmp_path / "b", **{"outputs": {"y": target}} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("program", ["vulkan_host", "opengl_host"])
def test_a_c_host_names_what_it_cannot_make(programs, spirv_cross, tmp_path, program):
    export_pyramid(portable.device(), tmp_path / "b", ["spirv", "opengl"])
    (tmp_path / "base").write_bytes(bytes(120))
    lacking = {"format": "r64ui", "vulkan_format": FORMATS["r64ui"].vulkan}
    for change, cause in [
        (lambda manifest: manifest["textures"][0].update(lacking), "r64ui, which .* lacks"),
        (lambda manifest: manifest["inputs"]["base"].update(level=3), "a view outside its texture"),
        (lambda manifest: manifest["samplers"][0].update(filter="cubic"), "unknown option, cubic"),
    ]:
        folder = shutil.copytree(tmp_path / "b", tmp_path / "changed", dirs_exist_ok=True)
        change(manifest := manifest_of(folder))
        (folder / "manifest.json").write_text(json.dumps(manifest))
        done = subprocess.run([programs / program, folder, f"base={tmp_path}/base"], capture_output=True, text=True)
        assert done.returncode == 2 and re.search(cause, done.stderr), done.stderr
