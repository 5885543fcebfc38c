"""The textures, samplers, pointers and other resources of HLSL and Slang, on every device."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vkcompute as vkc

SOURCES = {
    "textures.hlsl": """
        Texture2D<float4> source : register(t0);
        Texture2D<float> heights : register(t1);
        SamplerState smooth : register(s0);
        RWTexture2D<float4> target : register(u0);
        RWTexture2D<uint> counts : register(u1);
        [numthreads(4, 4, 1)] void main(uint2 id : SV_DispatchThreadID) {
            uint width, height;
            source.GetDimensions(width, height);
            float4 between = source.SampleLevel(smooth, (id + float2(1, 0.5)) / float2(width, height), 0);
            target[id] = float4(between.r, source[id].g, source.Load(int3(0, id.y, 0)).b, heights[id]);
            InterlockedAdd(counts[uint2(id.y, 0)], id.x);
        }""",
    "parameters.slang": """
        struct Material { Sampler2D picture; float gain; };
        ParameterBlock<Material> material;
        struct Node { float weight; Node* next; };
        ConsumeStructuredBuffer<float> stack;
        [numthreads(1, 1, 1)]
        void main(uniform float* y, uniform Node* nodes, uniform RWTexture2D<float> marks) {
            y[0] = material.picture.SampleLevel(float2(0.75, 0.5), 0).r * material.gain;
            y[1] = nodes[1].weight + nodes->next->weight;
            y[2] = stack.Consume();
            marks[int2(1, 0)] += 5;
        }""",
}


@functools.cache
def shader(name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(SOURCES[name])
        return vkc.Shader.load(Path(folder, name))


@pytest.mark.parametrize(("format_", "scale", "tolerance"), [("rgba32f", 1, 0.005), ("rgba8", 255, 0.01)])
def test_textures_and_samplers_of_hlsl(device, format_, scale, tolerance):
    """As in Direct3D, an RWTexture2D<float4> takes any format of floats."""
    random = np.random.default_rng(0)
    pixels, heights = random.integers(0, 256, (4, 8, 4), np.uint8), random.random((4, 8), np.float32)
    target, counts = device.empty_texture((4, 8), format_), device.texture(np.zeros((1, 4), np.uint32), "r32ui")
    device.kernel(shader("textures.hlsl"))(
        (8, 4),
        source=device.texture(pixels, "rgba8"),
        heights=device.texture(heights, "r32f"),
        smooth=vkc.Sampler(filter="linear", address="repeat"),
        target=target,
        counts=counts,
    )
    red, green, blue, _ = np.moveaxis(pixels / 255, -1, 0)
    expected = np.stack([(red + np.roll(red, -1, 1)) / 2, green, blue[:, :1].repeat(8, 1), heights], -1)
    assert_allclose(target.numpy() / scale, expected, atol=tolerance)
    assert_array_equal(counts.numpy(), [[28] * 4])


def test_pointers_and_parameters_of_slang(device):
    node = np.dtype([("weight", np.float32), ("next", np.uint64)], align=True)
    last = device.array(np.array([(100, 0)], node))
    nodes = device.array(np.array([(1, last.address), (10, 0)], node))
    y, marks = device.empty(3, np.float32), device.texture(np.float32([[1, 2]]), "r32f")
    counter = device.array(np.int32([2]))
    picture = device.texture(np.float32([[3, 4]]), "r32f").sampled(filter="nearest", address="clamp")
    stack = device.array(np.float32([7, 8, 9]))
    device.kernel(shader("parameters.slang"))(
        1, y=y, nodes=nodes, marks=marks, picture=picture, gain=2.0, stack=stack, stack_counter=counter
    )
    assert_array_equal(y.numpy(), [8, 110, 8])
    assert (marks.numpy().tolist(), counter.numpy().tolist()) == ([[1, 7]], [1])
