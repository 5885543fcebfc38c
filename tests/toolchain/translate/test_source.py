"""The form of the C that is written, and that it is written once."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import compiled, corpus, optimized

import vkcompute as vkc
from vkcompute.runtime.backends import translated
from vkcompute.toolchain import translate
from vkcompute.toolchain.shader import shipped
from vkcompute.toolchain.translate import CUDA, OPENCL, OPENCL_NVIDIA, OPENCL_POCL, OPENCL_POCL6

LOOPS = """#version 450
#extension GL_EXT_control_flow_attributes : require
layout(binding = 0) buffer X { vec4 x[]; };
layout(binding = 1) buffer Y { vec4 y[]; };
layout(push_constant) uniform P { uint n; };
vec4 twice(vec4 value) { return value + value; }
void main() {
    [[unroll]] for (uint k = 0; k < n; k++) {
        [[dont_unroll]] for (uint j = 0; j < n; j++) y[k] += twice(x[j]);
    }
}"""
DIALECTS = [CUDA, OPENCL, OPENCL_NVIDIA, OPENCL_POCL, OPENCL_POCL6]
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)


@each_dialect
@pytest.mark.parametrize("form", [lambda shader: shader, optimized], ids=["plain", "optimized"])
def test_loops_stay_loops_and_loads_stay_wide(dialect, form):
    source = translate.translate(form(vkc.Shader.from_glsl(LOOPS)), dialect).source
    assert re.findall(r"#pragma (unroll.*)\n\s*for \(", source) == ["unroll", "unroll 1"]
    assert "goto" not in source
    assert re.findall(r"(\w+) \*\)\(x_ ", source) == ["any_vec4" if dialect.may_alias else "vec4"]


@each_dialect
def test_a_constant_array_is_one_table(dialect):
    text = """#version 450
    layout(binding = 0) buffer Y { int y[]; };
    const int PRIMES[4] = int[](2, 3, 5, 7919);
    void main() { y[0] = PRIMES[y[1]] + PRIMES[y[2]]; }"""
    source = translate.translate(vkc.Shader.from_glsl(text), dialect).source
    assert (source.count("7919"), source.count("array4_int_t")) == (1, 2)  # its type and the table, and no copy


@pytest.mark.parametrize(
    "options",
    [("-g",), ("-gVS",), ("-g0",), ("--target-env", "vulkan1.0"), ("--target-env", "vulkan1.3")],
    ids=" ".join,
)
def test_any_version_with_or_without_debug_information(device, options):
    shader = vkc.Shader(compiled(LOOPS, *options))
    x, y = device.array(np.ones((2, 4), "f4")), device.zeros((2, 4))
    device.kernel(shader)(1, x, y, 2)
    assert_array_equal(y.numpy(), 4)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """The translations made, starting from empty caches."""
    made, original = [], translate.translate

    def counted(shader, dialect, **options):
        made.append(shader.name)
        return original(shader, dialect, **options)

    monkeypatch.setenv("VKCOMPUTE_CACHE", str(tmp_path))
    monkeypatch.setattr(translate, "translate", counted)
    translated._translation.cache_clear()
    return made


def test_the_second_time_comes_from_memory_and_then_from_disk(calls, monkeypatch):
    shader = corpus("lengths")
    first = translated.translation(shader, CUDA, True)
    assert translated.translation(vkc.Shader(shader.spirv, shader.name), CUDA, True) is first
    translated._translation.cache_clear()
    assert translated.translation(shader, CUDA, True) == first
    assert len(calls) == 1


def test_all_that_changes_a_translation_is_in_its_key(calls, monkeypatch):
    shader = corpus("specialization")
    requests = [(shader, dialect, True) for dialect in DIALECTS] + [(shader, CUDA, False)]
    requests += [(shader.specialized(N=7), CUDA, True), (vkc.Shader(shader.spirv, "other"), CUDA, True)]
    for request in requests:
        translated.translation(*request)
    translated._translation.cache_clear()
    monkeypatch.setattr(translate, "fingerprint", lambda: b"a later version")
    translated.translation(*requests[0])
    assert len(calls) == len(requests) + 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"+", b"-")])
def test_a_damaged_entry_is_made_again(calls, tmp_path, damage):
    first = translated.translation(shipped("engine/saxpy"), OPENCL, True)
    (entry,) = (tmp_path / "translations").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        translated._translation.cache_clear()
        assert translated.translation(shipped("engine/saxpy"), OPENCL, True) == first
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_is_no_error(calls, tmp_path):
    (tmp_path / "translations").touch()
    assert translated.translation(shipped("engine/saxpy"), OPENCL, True).entry == "engine_saxpy_kernel"


def test_a_second_kernel_translates_nothing(device, calls):
    for _ in range(2):
        vkc.Kernel(device, shipped("engine/saxpy"))
    assert calls == ["engine/saxpy"] * (device.api != "vulkan")
