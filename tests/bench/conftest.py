import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.runtime.internals import forget_plans

# Each invocation adds RUN elements of x to y. Other values of FAULT give a fault each.
ADD = """#version 450
#ifndef FAULT
#define FAULT 0
#endif
layout(local_size_x = 32) in;
layout(constant_id = 0) const uint RUN = 1;
layout(constant_id = 1) const uint WASTE = 0;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Arguments { uint count; };
#if FAULT == 3
shared float huge[1 << 22];
#endif

void main() {
    for (uint i = gl_GlobalInvocationID.x * RUN; i < (gl_GlobalInvocationID.x + 1u) * RUN; i++) {
#if FAULT != 4
        if (i >= count) return;
#endif
        float term = x[i];
        for (uint turn = 0u; turn < WASTE; turn++) term = max(x[i], sin(term) - 2.0);
#if FAULT == 1
        term += 1.0;
#elif FAULT == 2
#error this variant is unfinished
#elif FAULT == 3
        huge[i] = term;
        barrier();
        term = huge[i];
#elif FAULT == 5
        while (x[i] >= 0.0) y[i] += 1.0;
#endif
        y[i] += term;
    }
}
"""


@pytest.fixture
def add(tmp_path):
    (tmp_path / "add.comp").write_text(ADD)
    return tmp_path / "add.comp"


@pytest.fixture
def addends():
    x, y = np.random.default_rng(0).random((2, 1000), np.float32)
    return {"x": x, "y": y, "count": 1000}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty folder for the results of tuning."""
    monkeypatch.setenv("VKCOMPUTE_TUNED", str(tmp_path / "tuned"))
    for device in vkc.devices():
        forget_plans(device)
    return tmp_path / "tuned"
