import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc
from vkcompute.toolchain.shader import shipped


@pytest.fixture
def add(device):
    kernel = device.kernel(shipped("engine/saxpy"))
    return lambda x, y, a=1.0: kernel(y.size, x, y, a=a, count=y.size)


def ones(device):
    return device.array(np.ones(500, np.float32))


def test_recording_runs_nothing_and_keeps_its_arrays(device, add):
    y = device.zeros(500)
    with device.record() as steps:
        for a in (1.0, 10.0):
            add(ones(device), y, a)
    assert not y.numpy().any()
    gc.collect()
    litter = [device.zeros(500) for _ in range(10)]
    for _ in range(100):
        steps.run()
    assert_array_equal(y.numpy(), 1100)
    assert not any(array.numpy().any() for array in litter)


def test_a_replay_reads_todays_data_and_repeats_fills_and_copies(device, add):
    x = ones(device)
    with device.record() as steps:
        y = device.zeros(500)
        add(x, y)
        y[:2] = [7, 8]
        z = y.copy()
    for value in (1, 5):
        x[...] = value
        steps.run()
        assert_array_equal(z.numpy(), [7, 8] + [value] * 498)


def test_sequences_nest_and_may_be_empty(device, add):
    x, y = ones(device), device.zeros(500)
    with device.record() as nothing:
        pass
    with device.record() as inner:
        add(x, y)
    with device.record() as outer:
        inner.run()
        nothing.run()
        inner.run()
    del inner
    nothing.run()
    outer.run()
    del outer
    assert_array_equal(y.numpy(), 2)


def test_no_readback_while_recording(device):
    x = ones(device)
    with pytest.raises(vkc.StateError, match="while recording"), device.record() as steps:
        x.numpy()
    with pytest.raises(vkc.StateError, match="ended with an error"):
        steps.run()
    assert_array_equal(x.numpy(), 1)


def test_another_threads_calls_are_not_recorded(device, add):
    x, y = ones(device), device.zeros(500)
    with device.record() as steps:
        thread = threading.Thread(target=add, args=(x, y))
        thread.start()
        thread.join()
    assert len(steps) == 0
    assert_array_equal(y.numpy(), 1)


def test_timers_nest_and_never_run_out(device, add):
    x, y = ones(device), device.zeros(500)
    inner = [device.timer() for _ in range(300)]
    with device.timer() as outer:
        for timer in inner:
            with timer:
                add(x, y)
    assert 0 < sum(timer.ms for timer in inner) <= outer.ms
    with pytest.raises(vkc.StateError, match="no reading"):
        _ = device.timer().ms
