"""Send a CuPy array and a PyTorch tensor through a GLSL kernel, on their own memory. It needs an NVIDIA GPU and CuPy.

python zero_copy.py
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np

import vkcompute as vkc

N = 1 << 24
SHADER = vkc.Shader.load(Path(__file__).with_name("saxpy.comp"))


def with_cupy(gpu: vkc.Device) -> np.ndarray:
    import cupy

    x, y = cupy.arange(N, dtype=cupy.float32) % 1000, cupy.ones(N, cupy.float32)
    ours = gpu.array(y)  # no copy: the kernel writes CuPy's memory
    gpu.kernel(SHADER)(N, x=gpu.array(x), y=ours, a=2.0, count=N)
    assert cupy.from_dlpack(ours).data.ptr == y.data.ptr and gpu.memory_used == 0
    return (y + 1).get()  # CuPy's next call is ordered after the kernel


def with_torch(gpu: vkc.Device) -> np.ndarray:
    import torch

    x, y = torch.arange(N, dtype=torch.float32, device="cuda") % 1000, torch.ones(N, device="cuda")
    ours = gpu.array(y)
    gpu.kernel(SHADER)(N, x=gpu.array(x), y=ours, a=2.0, count=N)
    assert torch.from_dlpack(ours).data_ptr() == y.data_ptr() and gpu.memory_used == 0
    return (y + 1).cpu().numpy()


def with_numpy(gpu: vkc.Device) -> np.ndarray:
    """The same through the host, to compare with."""
    x, y = gpu.array(np.arange(N, dtype=np.float32) % 1000), gpu.array(np.ones(N, np.float32))
    gpu.kernel(SHADER)(N, x=x, y=y, a=2.0, count=N)
    return y.numpy() + 1


if __name__ == "__main__":
    try:
        gpu = vkc.device("cuda:0")
    except vkc.Error as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    expected = with_numpy(gpu)
    for library, run in (("cupy", with_cupy), ("torch", with_torch)):
        if importlib.util.find_spec(library):
            np.testing.assert_array_equal(run(gpu), expected)
            print(f"{library}: {N:,} numbers went through {SHADER.name} on {gpu.name} without a copy")
