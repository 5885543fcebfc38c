"""Arrays that own memory which NumPy did not allocate."""

import itertools
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkcompute.base import host_memory, owning

COUNT = 4096
VALUES = np.arange(COUNT, dtype="u4")


def filled():
    """An array of `VALUES`, and a weak reference to its memory, which faults if it is touched after it has gone."""
    memory = host_memory.new_pages(VALUES.nbytes)
    array = owning.array_over(memory, VALUES.shape, VALUES.dtype)
    array[:] = VALUES
    return array, weakref.ref(memory)


@pytest.mark.parametrize("dtype", ["u1", ">f8", np.dtype([("a", "u1"), ("b", "f4", 3)], align=True)])
def test_it_is_like_an_ordinary_array(dtype):
    ordinary = np.empty((8, 4), dtype)
    memory = host_memory.new_pages(ordinary.nbytes)
    array = owning.array_over(memory, ordinary.shape, ordinary.dtype)
    assert type(array) is np.ndarray and array.base is None and np.shares_memory(array, memory)
    assert (array.flags, array.dtype, array.strides) == (ordinary.flags, ordinary.dtype, ordinary.strides)


def test_the_memory_lasts_as_long_as_any_view():
    array, memory = filled()
    view = array[5:].view("i4")
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(3)
    del array
    assert_array_equal(view, VALUES[5:])
    assert memory() is not None
    del view
    assert memory() is None


def test_it_resizes_as_an_ordinary_array_does():
    (array, memory), ordinary = filled(), VALUES.copy()
    for size in (100, COUNT, COUNT + 1, COUNT + 2, 50 * COUNT, 0, 3, 200 * COUNT):
        array.resize(size)
        ordinary.resize(size)
        assert_array_equal(array, ordinary)
        array += 1
        ordinary += 1
    assert memory() is None


def test_a_size_that_the_system_refuses_leaves_it_whole():
    array, _ = filled()
    with pytest.raises(MemoryError):
        array.resize(1 << 60)
    assert_array_equal(array, VALUES)


def test_unpickling_into_it_lets_the_memory_go():
    array, memory = filled()
    assert_array_equal(pickle.loads(pickle.dumps(array)), VALUES)
    array.__setstate__(np.ones(3).__reduce__()[2])
    array.resize(4)
    assert memory() is None and array.tolist() == [1, 1, 1, 0]


def test_dying_during_an_exception_leaves_the_exception():
    with pytest.raises(ZeroDivisionError):
        print(filled()[0], 1 / 0)


def test_threads_resize_and_drop_each_others_arrays():
    def grown(array):
        array.resize(2 * COUNT, refcheck=False)
        return array.sum()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(grown, (filled()[0] for _ in range(500)))) == {VALUES.sum()}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # cffi reports what it cannot raise
def test_an_interrupt_at_any_step_leaves_it_whole_and_leaks_no_memory():
    for last_step in itertools.count():
        steps = itertools.count()

        def interrupt(frame, event, argument, steps=steps, last_step=last_step):
            frame.f_trace_opcodes = True
            if next(steps) == last_step:
                raise KeyboardInterrupt
            return interrupt

        array, memory, earlier = None, host_memory.new_pages(VALUES.nbytes), sys.gettrace()
        memory[:], is_alive = VALUES.view("u1"), weakref.ref(memory)
        sys.settrace(interrupt)
        try:
            array = owning.array_over(memory, VALUES.shape, VALUES.dtype)
            array.resize(2 * COUNT, refcheck=False)  # tracing adds a reference
            array.resize(8 * COUNT, refcheck=False)
            break
        except (KeyboardInterrupt, MemoryError):
            del memory
        finally:
            sys.settrace(earlier)
        if array is None:
            assert is_alive() is None
        else:
            assert_array_equal(array[:COUNT], VALUES)
            assert not array[COUNT:].any()
    assert last_step > 20 and array.size == 8 * COUNT


def test_it_survives_a_fork_and_the_interpreters_exit():
    program = """
import os, sys, numpy as np
from vkcompute.base import host_memory, owning

class Late:
    def __init__(self):
        self.array, self.write = owning.array_over(host_memory.new_pages(4096), (4096,), np.dtype("u1")), os.write
        self.array.fill(1)

    def __del__(self):
        self.array.resize(10_000, refcheck=False)
        self.write(1, b"%d " % self.array.tobytes().count(1))

plain, cycle, sys.late, owning.late = Late(), Late(), Late(), Late()
cycle.itself, sys.kept = cycle, (owning, owning.ctypes)  # a module that is kept has its globals cleared
if hasattr(os, "fork") and os.fork():
    assert os.wait()[1] == 0
"""
    done = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "Error" not in done.stderr
    assert done.stdout.split() == ["4096"] * (4 if sys.platform == "win32" else 8)


def test_an_unknown_binary_interface_is_left_alone(monkeypatch):
    assert owning._has_known_layout()
    monkeypatch.setattr(owning, "_KNOWN_ABIS", ())
    assert not owning._has_known_layout()
