"""What is particular to the CUDA backend: sharing memory with other libraries, its cache and its messages."""

import gc
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc
from vkcompute.runtime.backends import cuda
from vkcompute.toolchain.shader import shipped

N = 1000
HOST = np.arange(N, dtype="f4")
# Long enough that a reader which is not ordered after it sees the old values.
SLOW = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Y { uint y[]; };
layout(push_constant) uniform P { uint turns; };
void main() {
    uint value = y[gl_GlobalInvocationID.x];
    for (uint turn = 0; turn < turns; turn++) value = (value ^ value >> 7) * 5u + turn;
    y[gl_GlobalInvocationID.x] = value | 1u;
}"""


@pytest.fixture
def gpu():
    try:
        return vkc.device("cuda")
    except vkc.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """The few calls that the tests make, in either library's words."""
    module = request.getfixturevalue(request.param)
    if request.param == "cupy":
        return SimpleNamespace(
            upload=module.asarray,
            download=module.asnumpy,
            pointer=lambda array: array.data.ptr,
            from_dlpack=module.from_dlpack,
            from_interface=module.asarray,
            side_stream=lambda: module.cuda.Stream(non_blocking=True),
            stall=lambda: module.ones((4096, 4096), "f4").cumsum(axis=0).sort(),
        )
    return SimpleNamespace(
        upload=lambda host: module.from_numpy(host).cuda(),
        download=lambda array: array.cpu().numpy(),
        pointer=lambda array: array.data_ptr(),
        from_dlpack=module.from_dlpack,
        from_interface=lambda array: module.as_tensor(array, device="cuda"),
        side_stream=lambda: module.cuda.stream(module.cuda.Stream()),
        stall=lambda: module.ones(4096, 4096, device="cuda").cumsum(0).sort(),
    )


def only_interface(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, kept=array)


def pointer(array):
    return array.__cuda_array_interface__["data"][0]


def saxpy(gpu, x, y):
    gpu.kernel(shipped("engine/saxpy"))(len(y), x=x, y=y, a=2.0, count=len(y))


@pytest.mark.parametrize("through", [lambda array: array, only_interface], ids=["dlpack", "interface"])
def test_takes_memory_without_a_copy(gpu, library, through):
    theirs = library.upload(HOST)
    ours = gpu.array(through(theirs))
    assert (pointer(ours), ours.shape, ours.dtype) == (library.pointer(theirs), HOST.shape, HOST.dtype)
    saxpy(gpu, gpu.array(HOST), ours)
    assert_array_equal(library.download(theirs), 3 * HOST)


@pytest.mark.parametrize("through", ["from_dlpack", "from_interface"])
def test_gives_memory_without_a_copy(gpu, library, through):
    ours = gpu.array(HOST.reshape(10, -1))[2:]
    theirs = getattr(library, through)(ours)
    assert (library.pointer(theirs), tuple(theirs.shape)) == (pointer(ours), ours.shape)
    theirs += 1
    assert_array_equal(ours.numpy(), HOST.reshape(10, -1)[2:] + 1)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5, 7)])
def test_dtypes_and_shapes_survive_both_ways(gpu, library, dtype, shape):
    host = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    assert_array_equal(gpu.array(library.upload(host)).numpy(), host, strict=True)
    assert_array_equal(library.download(library.from_dlpack(gpu.array(host))), host, strict=True)


def test_shared_memory_outlives_its_first_owner(gpu, library):
    taken, given = gpu.array(library.upload(HOST)), library.from_dlpack(gpu.array(HOST))
    gc.collect()
    others = [(library.upload(-HOST), gpu.array(-HOST)) for _ in range(4)]
    assert_array_equal(taken.numpy(), HOST)
    assert_array_equal(library.download(given), HOST)
    used = gpu.memory_used
    del given
    gc.collect()
    assert gpu.memory_used == used - others[0][1].nbytes - -HOST.nbytes % 256


def test_a_view_at_any_offset_is_shared(gpu, library):
    theirs = library.upload(HOST)
    saxpy(gpu, gpu.array(HOST[1:]), gpu.array(theirs[1:]))
    assert_array_equal(library.download(theirs), 3 * HOST)


def test_a_strided_array_is_copied(gpu, library):
    theirs = library.upload(HOST.reshape(10, -1))
    assert_array_equal(gpu.array(theirs.T).numpy(), HOST.reshape(10, -1).T)
    assert_array_equal(gpu.array(theirs[:, ::2]).numpy(), HOST.reshape(10, -1)[:, ::2])


def test_a_consumers_stream_waits_for_ours(gpu, library):
    ours, slow = gpu.zeros(64, "i4"), gpu.kernel(vkc.Shader.from_glsl(SLOW))
    slow(64, ours.view("u4"), turns=5_000_000)
    with library.side_stream():
        seen = library.download(library.from_dlpack(ours))
    assert_array_equal(seen & 1, 1)


def test_our_stream_waits_for_a_producers(gpu, library):
    theirs = library.upload(HOST)
    gpu.synchronize()
    with library.side_stream():
        for _ in range(3):
            library.stall()
        theirs += 1
        ours = gpu.array(theirs)
    assert_array_equal(ours.numpy(), HOST + 1)


def test_a_filter_takes_and_gives_arrays_on_the_device(gpu, library):
    image = np.random.default_rng(0).integers(0, 256, (50, 70, 3), "u1")
    result = vkc.image.box(library.upload(image), 5)
    assert result.device is gpu
    assert_array_equal(library.download(library.from_dlpack(result)), vkc.image.box(image, 5, device=gpu))


def test_a_tensor_on_the_host_is_uploaded(gpu, torch):
    assert_array_equal(gpu.array(torch.from_numpy(HOST)).numpy(), HOST)


def test_what_cannot_be_shared_is_refused(gpu, torch):
    with pytest.raises(vkc.ArgumentTypeError, match="cannot share a Tensor"):
        gpu.array(torch.ones(4, device="cuda", requires_grad=True))
    with pytest.raises(vkc.ArgumentTypeError, match="cannot share a Tensor"):
        gpu.array(torch.ones(4, device="cuda", dtype=torch.bfloat16))
    with pytest.raises(vkc.UnsupportedError, match="cannot be given through DLPack"):
        gpu.zeros(4, [("a", "f4"), ("b", "i4")]).__dlpack__()


def test_a_thread_with_no_context_can_use_the_device(gpu):
    found = []
    thread = threading.Thread(target=lambda: found.append(gpu.array(HOST).copy().numpy()))
    thread.start()
    thread.join()
    assert_array_equal(found, [HOST])


def test_machine_code_is_compiled_once(gpu, cupy, monkeypatch, tmp_path):
    monkeypatch.setenv("VKCOMPUTE_CACHE", str(tmp_path))
    calls, compile_program = [], cupy.cuda.nvrtc.compileProgram
    monkeypatch.setattr(cupy.cuda.nvrtc, "compileProgram", lambda *given: calls.append(compile_program(*given)))
    for _ in range(2):
        vkc.Kernel(gpu, shipped("engine/saxpy"))
    assert len(calls) == 1


def test_a_fault_is_reported_as_a_lost_device(gpu):
    program = """
import vkcompute as vkc
from vkcompute.toolchain.shader import shipped
device = vkc.device("cuda")
x = device.zeros(4)
try:
    device.kernel(shipped("engine/saxpy"))(1 << 30, x, x, a=1.0, count=1 << 30)
    device.synchronize()
except vkc.DeviceLostError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "cuda:0: CUDA: " in done.stdout
    assert "unusable until the process ends" in done.stdout


def test_other_apis_do_not_share(device):
    if device.api == "cuda":
        assert device.zeros(4).__dlpack_device__() == (2, int(device.id.partition(":")[2]))
        return
    assert not hasattr(device.zeros(4), "__cuda_array_interface__")
    with pytest.raises(vkc.UnsupportedError, match="only arrays on a CUDA device"):
        device.zeros(4).__dlpack__()


def test_without_the_driver(monkeypatch):
    def no_library():
        raise OSError("libcuda.so.1: cannot open shared object file")

    monkeypatch.setattr(cuda.api, "library", no_library)
    with pytest.raises(vkc.UnavailableError, match=r"driver is not installed.*pip install"):
        cuda.list_devices()


def test_without_cupy(monkeypatch):
    monkeypatch.setattr(cuda.api, "library", lambda: None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(vkc.UnavailableError, match=r"CuPy cannot be imported.*pip install.*cuda13"):
        cuda.list_devices()
