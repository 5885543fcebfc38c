"""Random programs give the same bits on every device, with and without spirv-opt.

VKCOMPUTE_FUZZ_PROGRAMS sets how many there are of each kind. A program depends only on its kind, its seed and the
devices' features.
"""

import os

import numpy as np
import pytest
from toolchain.translate import random_glsl
from toolchain.translate.random_expressions import INPUT_WORDS
from toolchain.translate.tools import missing, optimized

import vkcompute as vkc

PROGRAMS = int(os.environ.get("VKCOMPUTE_FUZZ_PROGRAMS", "5"))
INVOCATIONS = 2 * random_glsl.GROUP


def inputs(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2**32, INPUT_WORDS, "u4")
    x[::4] = rng.choice(np.array([0, 1, 2, 3, 2**31 - 1, 2**31, 2**32 - 1], "u4"), len(x[::4]))
    records = rng.integers(0, 256, INVOCATIONS * random_glsl.RECORD_BYTES, "u1")
    return x, np.zeros((INVOCATIONS, random_glsl.OUTPUT_WORDS), "u4"), records


def outputs(device, shader, seed):
    x, y, records = map(device.array, inputs(seed))
    record = shader.buffers[2].dtype
    vkc.Kernel(device, shader)(INVOCATIONS, x, y, records[: INVOCATIONS * record.itemsize].view(record), turns=2)
    return y.numpy().tobytes() + records.numpy().tobytes()


@pytest.mark.parametrize("seed", range(PROGRAMS))
@pytest.mark.parametrize("kind", random_glsl.KINDS)
def test_devices_agree(kind, seed, tmp_path):
    devices = vkc.devices()
    if len(devices) < 2:
        missing("a second device")
    path = tmp_path / f"{kind}{seed}.comp"
    path.write_text(random_glsl.program(seed, frozenset.intersection(*(device.features for device in devices)), kind))
    plain = vkc.Shader.load(path)
    answers = {}
    for form, shader in (("plain", plain), ("optimized", optimized(plain))):
        for device in devices:
            answers.setdefault(outputs(device, shader, seed), []).append(f"{device.id} {form}")
    assert len(answers) == 1, f"{path} has {len(answers)} answers, from {list(answers.values())}"
    traces = np.frombuffer(next(iter(answers)), "u4")[: INVOCATIONS * random_glsl.OUTPUT_WORDS]
    assert len(set(traces[:: random_glsl.OUTPUT_WORDS])) > 1, "the program did not run"
