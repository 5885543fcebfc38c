"""Threads, forks, exits, and processes that share a cache."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import finish, python, start_python

from vkcompute.toolchain.shader import shipped

SAXPY = """
from vkcompute.toolchain.shader import shipped
device = vkc.device()
kernel, x, y = device.kernel(shipped("engine/saxpy")), device.array(np.ones(9, "f4")), device.zeros(9)
kernel(9, x, y, a=2.0, count=9)
"""


def test_threads_share_a_device(device):
    def work(number):
        y = device.zeros(3000)
        for _ in range(50):
            x = device.array(np.full(3000, number, np.float32))
            device.kernel(shipped("engine/saxpy"))(3000, x, y, a=1.0, count=3000)
            last = y.numpy()
        return set(last.tolist())

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [{50.0 * number} for number in range(6)]


def test_import_loads_no_driver_and_no_heavy_library():
    heavy = "{'vulkan', 'cupy', 'pyopencl', 'scipy', 'PIL', 'typer', 'rich', 'matplotlib', 'dask', 'pygame'}"
    assert python(f"import sys; vkc.image; print({heavy} & set(sys.modules))") == "set()\n"


def test_import_defers_the_engine_and_every_public_name_is_there():
    code = """
        import sys
        print([name for name in sys.modules if name.startswith(("vkcompute.runtime", "vkcompute.toolchain"))])
        print([name for name in vkc.__all__ if name not in dir(vkc) or not hasattr(vkc, name)])
    """
    assert python(code) == "[]\n[]\n"


def test_exit_is_clean_with_work_pending(device):
    pending = "with device.record() as steps: kernel(9, x, y, a=2.0, count=9)\nfor _ in range(99): steps.run()"
    assert python(SAXPY + pending, VKCOMPUTE_DEVICE=device.id) == ""


def test_use_after_fork_is_an_error(device):
    forking = """
import os, sys, warnings
warnings.simplefilter("ignore", DeprecationWarning)
if not (child := os.fork()):
    for call in (y.numpy, vkc.device, lambda: kernel(9, x, y, a=2.0, count=9)):
        try:
            call()
        except vkc.StateError as error:
            print("after fork" in str(error))
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), y.numpy()[0])
"""
    assert python(SAXPY + forking, VKCOMPUTE_DEVICE=device.id).split() == ["True"] * 3 + ["7", "2.0"]


def test_a_cache_that_is_shared_damaged_or_unusable(device, tmp_path):
    def start(folder):
        return start_python(SAXPY + "print(y.numpy()[0])", VKCOMPUTE_DEVICE=device.id, VKCOMPUTE_CACHE=folder)

    assert [finish(process) for process in [start(tmp_path) for _ in range(3)]] == ["2.0\n"] * 3
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert entries
    assert not any(path.name.startswith(".") for path in entries)
    damaged = {path: path.read_bytes()[:-9] + b"x" * 9 for path in entries}
    for path, data in damaged.items():
        path.write_bytes(data)
    assert [finish(process) for process in (start(tmp_path), start(entries[0] / "no folder"))] == ["2.0\n"] * 2
    assert all(path.read_bytes() != data for path, data in damaged.items())
