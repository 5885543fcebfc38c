"""A multisampled texture is given as a 2D array with a layer for each sample."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import validation_errors

import vkcompute as vkc

SOURCE = """#version 450
#extension GL_EXT_samplerless_texture_functions : require
layout(constant_id = 0) const uint GAIN = 2;
layout(binding = 0) uniform usampler2DMS flat_one;
layout(binding = 1) uniform utexture2DMSArray layered;
layout(binding = 2) uniform utexture2DArray plain;
layout(binding = 3, r32ui) uniform uimage2DMSArray written;
layout(binding = 4) buffer Sizes { int sizes[]; };

uint fetch(utexture2DMSArray texture_, ivec3 at, int sample_) { return texelFetch(texture_, at, sample_).x; }

void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    for (int s = 0; s < textureSamples(layered); s++) {
        uint sum = fetch(layered, at, s) * GAIN + texelFetch(flat_one, at.xy, s).x + imageLoad(written, at, s).x;
        if (s == 1) imageAtomicAdd(written, at, s, sum);
        else imageStore(written, at, s, uvec4(sum + texelFetch(plain, at, 0).x));
    }
    if (at == ivec3(0)) {
        ivec3 size = textureSize(layered), own = imageSize(written);
        int found[] = {size.x, size.y, size.z, own.z, imageSamples(written), textureSamples(flat_one)};
        for (int k = 0; k < 6; k++) sizes[k] = found[k];
        sizes[6] = textureSize(flat_one).y;
    }
}"""


@functools.cache
def shader():
    return vkc.Shader.from_glsl(SOURCE, name="mine")


def test_samples_are_layers(device):
    rng, (layers, samples, height, width) = np.random.default_rng(0), (3, 4, 5, 6)
    flat, plain = (
        rng.integers(0, 99, (samples, height, width), "u4"),
        rng.integers(0, 99, (layers, height, width), "u4"),
    )
    layered, before = rng.integers(0, 99, (2, layers, samples, height, width), "u4")
    hosts = flat, layered, plain, before
    textures = [device.texture(each.reshape(-1, height, width), "r32ui", kind="2d_array") for each in hosts]
    sizes = device.zeros(7, "i4")
    kernel = device.kernel(shader(), samples_per_texel=samples)
    kernel((width, height, layers), textures[0].sampled(vkc.Sampler(filter="nearest")), *textures[1:], sizes)

    expected = 2 * layered + flat + before + plain[:, None]
    expected[:, 1] += before[:, 1] - plain
    assert_array_equal(textures[3].numpy().reshape(expected.shape), expected)
    assert_array_equal(sizes.numpy(), [width, height, layers, layers, samples, samples, height])


def test_the_module_is_valid_and_needs_no_feature():
    assert validation_errors(shader().spirv) == ""
    assert "texture_multisampled" not in shader().features
    assert [each.kind for each in shader().textures] == ["2d_array"] * 4


def test_an_array_must_be_told_its_samples(one_device):
    for each in shader(), pickle.loads(pickle.dumps(shader())):
        with pytest.raises(vkc.ShaderError, match=r"^mine: .* set the specialization constant samples_per_texel"):
            one_device.kernel(each)


def test_a_single_texture_tells_its_own():
    text = """#version 450
    layout(binding = 0, r32f) uniform image2DMS t;
    void main() { imageStore(t, ivec2(0), 1, vec4(1)); }"""
    assert vkc.Shader.from_glsl(text).constants == ()
