"""A damaged module is one of our own errors, or else a module that still translates."""

import random
import re
import struct

import numpy as np
import pytest
from toolchain.translate.tools import corpus

import vkcompute as vkc
from vkcompute.toolchain import binary
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import for_parts, shipped
from vkcompute.toolchain.translate import CUDA, OPENCL_POCL, translate

VICTIMS = ["atomics", "constants", "functions", "layouts", "specialization", "subgroup_votes", "switches"]


def mutated(spirv, rng):
    """A module with one fault. Most keep the instructions' lengths right, so as to get past the first check."""
    version, bound, code, _ = binary.decode(spirv)
    at, other, kind = rng.randrange(len(code)), rng.randrange(len(code)), rng.randrange(8)
    op, words = code[at].op, list(code[at].words)
    if kind == 0:
        data = bytearray(spirv)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return bytes(data)
    if kind == 1:
        del code[at]
    elif kind == 2:
        code.insert(other, code.pop(at) if rng.random() < 0.5 else code[at])
    elif kind == 3:
        code[at] = code[other].op, words
    elif kind == 4 or not words:
        code[at] = op, rng.choice([words[:-1], [*words, rng.randrange(bound)]])
    else:
        word = rng.randrange(len(words))
        words[word] = rng.choice([rng.randrange(bound), rng.randrange(bound), words[word] ^ 1, 0, 2**31, 2**32 - 1])
        code[at] = op, words
    return binary.encode(version, bound, code)


@pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])
@pytest.mark.parametrize("name", VICTIMS)
def test_mutations(name, optimize):
    rng, messages, count = random.Random(name), [], 100
    for trial in range(count):
        try:
            shader = vkc.Shader(mutated(corpus(name, optimize).spirv, rng), "victim")
            translate(for_parts(shader), (CUDA, OPENCL_POCL)[trial % 2])
        except (vkc.ShaderError, vkc.UnsupportedError) as error:
            messages.append(str(error))
    assert len(messages) > count / 2
    assert [text for text in messages if not re.fullmatch(r"victim: .{10,300}", text)] == []


def test_every_truncation():
    spirv = shipped("engine/saxpy").spirv
    for size in range(len(spirv)):
        with pytest.raises(vkc.ShaderError, match=r"^cut: .*(truncated|not SPIR-V)"):
            vkc.Shader(spirv[:size], "cut")


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (0, 0x12345678, "not SPIR-V"),
        (1, 0x00020000, "version 2.0"),
        (3, 2**32 - 1, "4294967295 ids"),
        (3, 5, "bound of 5"),
        (5, 0, "claims 0 words"),
        (5, 0xFFFF0011, "claims 65535 words"),
    ],
)
def test_headers_and_lengths(word, value, message):
    data = bytearray(shipped("engine/saxpy").spirv)
    struct.pack_into("<I", data, 4 * word, value)
    with pytest.raises(vkc.ShaderError, match=message):
        vkc.Shader(data)


def test_recursion():
    text = "#version 450\nint f() { return 1; }\nint g() { return f(); }\nvoid main() { g(); }"
    version, bound, code, _ = binary.decode(vkc.Shader.from_glsl(text).spirv)
    g = next(words[2] for op, words in code if op == Op.FunctionCall)
    code = [(op, (*words[:2], g) if op == Op.FunctionCall else words) for op, words in code]
    with pytest.raises(vkc.ShaderError, match="calls itself"):
        vkc.Shader(binary.encode(version, bound, code))


def test_what_is_no_module():
    with pytest.raises(vkc.ShaderError, match=r"looks like GLSL.*from_glsl"):
        vkc.Shader(b"#version 450\nvoid main() {}")
    with pytest.raises(vkc.ArgumentTypeError, match="expected SPIR-V as bytes, got str"):
        vkc.Shader("shader.spv")
    with pytest.raises(vkc.ShaderError, match="the limit is 16,777,216"):
        vkc.Shader(shipped("engine/saxpy").spirv + bytes(binary.MAX_BYTES))


def test_the_other_byte_order_is_no_damage(device):
    swapped = vkc.Shader(np.frombuffer(shipped("engine/saxpy").spirv, "<u4").astype(">u4").tobytes())
    y = device.array(np.arange(4, dtype="f4"))
    device.kernel(swapped)(4, x=y.copy(), y=y, a=2.0, count=4)
    assert y.numpy().tolist() == [0, 3, 6, 9]
