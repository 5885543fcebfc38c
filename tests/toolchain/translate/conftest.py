from types import SimpleNamespace

import numpy as np
import pytest
from toolchain.translate.tools import corpus

from vkcompute.runtime.backends.translated import Program


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture(params=[False, True], ids=["plain", "optimized"])
def kernel(request, device):
    """Makes the kernel of a corpus shader, as glslang wrote it and as spirv-opt left it."""

    def make(name, **constants):
        shader = corpus(name, request.param)
        if lacking := shader.features - device.features:
            assert device.api == "vulkan" or device.subgroup_size == 1 or "float64" in lacking
            pytest.skip(f"{device.id} lacks {', '.join(sorted(lacking))}")
        return device.kernel(shader, **constants)

    return make


@pytest.fixture
def run(device, kernel):
    """Runs a corpus shader with host arrays for its buffers, and gives them back by name."""

    def call(name, invocations, constants=None, **arguments):
        made = kernel(name, **(constants or {}))
        arrays = {key: device.array(value) for key, value in arguments.items() if isinstance(value, np.ndarray)}
        made(invocations, **{**arguments, **arrays})
        return SimpleNamespace(**{key: array.numpy() for key, array in arrays.items()})

    return call


@pytest.fixture
def any_textures(device, monkeypatch):
    """Has OpenCL run the translation that takes any formats and samplers, as exported code does. It compiles once."""
    if device.api != "opencl":
        pytest.skip("only OpenCL keeps its textures as exported code expects them")
    monkeypatch.setattr(device._stream._backend._units, "has_hardware", False)
    monkeypatch.setattr(Program, "variant_for", lambda program, *_: program.variant(False, None))
