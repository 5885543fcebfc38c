"""Random programs give the same bits on every device, with and without spirv-opt.

VKCOMPUTE_FUZZ_PROGRAMS sets how many there are of each kind. A program depends only on its kind, its seed and the
devices' features. Of those with textures and references, every other one is launched indirectly.
"""

import os

import numpy as np
import pytest
from simulator.as_device import simulated_device
from toolchain.translate import random_glsl
from toolchain.translate.random_dot_products import WithDotProducts
from toolchain.translate.random_expressions import INPUT_WORDS
from toolchain.translate.random_matrices import PASSES, WithMatrices, with_khr_matrices
from toolchain.translate.random_resources import WithResources, resources
from toolchain.translate.tools import missing, optimized

import vkcompute as vkc

PROGRAMS = int(os.environ.get("VKCOMPUTE_FUZZ_PROGRAMS", "5"))
KINDS = {"general": random_glsl.Program, "early_exits": random_glsl.EarlyExits, "resources": WithResources}
KINDS |= {"dot_products": WithDotProducts, "matrices": WithMatrices}
INVOCATIONS = 2 * random_glsl.GROUP


def count_of(kind):
    """Resources and matrices take far longer to compile, and those with dot products differ only in them."""
    return max(PROGRAMS // {"resources": 3, "matrices": 2, "dot_products": 5}.get(kind, 1), 1)


def inputs(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2**32, INPUT_WORDS, "u4")
    x[::4] = rng.choice(np.array([0, 1, 2, 3, 2**31 - 1, 2**31, 2**32 - 1], "u4"), len(x[::4]))
    records = rng.integers(0, 256, INVOCATIONS * random_glsl.RECORD_BYTES, "u1")
    return x, np.zeros((INVOCATIONS, random_glsl.OUTPUT_WORDS), "u4"), records


def outputs(device, shader, seed):
    x, y, records = map(device.array, inputs(seed))
    record = shader.buffers[2].dtype
    further, written = resources(device, seed, INVOCATIONS) if shader.textures else ({}, [])
    groups = INVOCATIONS // random_glsl.GROUP, 1, 1
    counts = device.array(np.array(groups, "u4")) if shader.textures and seed % 2 == 0 else groups
    kernel, typed = vkc.Kernel(device, shader), records[: INVOCATIONS * record.itemsize].view(record)
    kept = {each.name for each in (*shader.buffers, *shader.textures)}  # spirv-opt drops what a program never uses
    kept |= {field.name for block in shader.uniforms for field in block.fields}
    kernel.groups(counts, x, y, typed, turns=2, **{name: further[name] for name in further.keys() & kept})
    return b"".join(each.numpy().tobytes() for each in (y, records, *written))


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(count_of(kind))])
def test_devices_agree(kind, seed, tmp_path):
    devices = vkc.devices()
    if len(devices) < 2:
        missing("a second device")
    path = tmp_path / f"{kind}{seed}.comp"
    features = frozenset.intersection(*(device.features for device in devices))
    features |= {"cooperative_matrix"} if any(device.is_gpu for device in devices) else set()  # lowered for the others
    path.write_text(KINDS[kind](seed, features).text())
    plain = vkc.Shader.load(path)
    answers, tuned = {}, optimized(plain, PASSES) if kind == "matrices" else optimized(plain)
    for form, shader in (("plain", plain), ("optimized", tuned)):
        for device in (*devices, simulated_device()):
            answers.setdefault(outputs(device, with_khr_matrices(shader), seed), []).append(f"{device.id} {form}")
    assert len(answers) == 1, f"{path} has {len(answers)} answers, from {list(answers.values())}"
    traces = np.frombuffer(next(iter(answers)), "u4")[: INVOCATIONS * random_glsl.OUTPUT_WORDS]
    assert len(set(traces[:: random_glsl.OUTPUT_WORDS])) > 1, "the program did not run"
