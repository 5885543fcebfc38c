"""Wherever KeyboardInterrupt lands, earlier work is done once, later work is right, and nothing leaks or hangs."""

import gc
import sys
import threading
import time

import numpy as np
import pytest
from interrupting import MODES, Interrupter
from numpy.testing import assert_array_equal
from support import glsl

import vkcompute as vkc
from vkcompute.base import hostcopy
from vkcompute.check._guards import POISONS, Guards
from vkcompute.runtime import (
    debug_log,
    host_pool,
    plan,
    pool,
    profiling,
    script,
    shared_memory,
    stream,
    stretch,
    strips,
    tables,
    texture_pool,
    tracer,
)
from vkcompute.runtime.backends import opencl, pinned
from vkcompute.runtime.backends.vulkan import (
    clock,
    descriptors,
    images,
    memory,
    physical,
    queue,
    template,
    transfer,
)
from vkcompute.runtime.internals import forget_plans, handed_over, lent
from vkcompute.scaling import sharing

ADD = "layout(binding = 0) buffer Y { uint y[]; }; layout(push_constant) uniform P { uint amount; };"
SET = "layout(binding = 0) buffer Y { uint y[]; }; layout(binding = 1) uniform U { uint value; };"
WORDS = 5000  # several pieces of staging memory, at the sizes below

pytestmark = pytest.mark.parametrize("mode", MODES)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that a little work takes new slabs, goes round the rings, and fills batches and descriptor pools."""
    monkeypatch.setattr(pool, "_SMALL", 1 << 14)
    monkeypatch.setattr(pool, "_SMALL_SLAB", 1 << 15)
    monkeypatch.setattr(pool, "_LARGE_SLAB", 1 << 16)
    monkeypatch.setattr(pool, "_SLAB_STEP", 1 << 12)
    monkeypatch.setattr(transfer, "_SLOT_BYTES", 1 << 13)
    monkeypatch.setattr(transfer, "_SLOTS", 2)
    monkeypatch.setattr(pinned, "PIECE_BYTES", 1 << 13)
    monkeypatch.setattr(pinned, "_SMALL_BYTES", 1 << 8)
    monkeypatch.setattr(descriptors, "_SETS", 1)
    monkeypatch.setattr(queue, "_COMMANDS_A_BATCH", 5)
    monkeypatch.setattr(queue, "_LINGER_SECONDS", 3600)  # or its thread would tidy up, at times of its own


def elsewhere(action):
    """Its result, from another thread, which would wait for ever for a lock that an interrupt left held."""
    results = []
    thread = threading.Thread(target=lambda: results.append(action()), daemon=True)
    thread.start()
    thread.join(120)
    assert results, "it failed, or hangs"
    return results[0]


class Bench:
    """A device with arrays whose content is known."""

    def __init__(self, device):
        self.device, self.rounds = device, 0
        self.add = device.kernel(glsl(ADD, "y[i] += amount;"))
        self.set = device.kernel(glsl(SET, "y[i] = value;"))
        self.total, self.scratch = device.zeros(64, "u4"), device.zeros(64, "u4")
        self.kept = [device.array(np.full(count, count, "u4")) for count in (64, 100, 3000)]

    def survives(self, action, mode, before=lambda: None, within=None):
        interrupter, is_interrupted = Interrupter(mode, within), True
        while is_interrupted:
            before()
            self.rounds += 1
            self.add(64, self.total, amount=1)  # still pending when the interrupt comes
            is_interrupted = interrupter.run(action)
            try:
                self.add(64, self.total, amount=1000)
                self.verify()
            except BaseException as error:
                error.add_note(f"after an interrupt at {interrupter.place}")
                raise
        assert len(interrupter.tried) > 20
        self.verify_that_nothing_leaked()

    def verify(self):
        counts = {self.rounds + at: count for at, count in enumerate((64, 700, WORDS))}
        fresh = {value: self.device.array(np.full(count, value, "u4")) for value, count in counts.items()}
        assert (elsewhere(self.total.numpy) == 1001 * self.rounds).all()
        assert all((array.numpy() == value).all() for value, array in fresh.items())
        assert all((array.numpy() == len(array)).all() for array in self.kept)

    def verify_that_nothing_leaked(self):
        self.kept = self.total = self.scratch = self.add = self.set = None
        self.device._kernels.clear()
        forget_plans(self.device)
        gc.collect()
        self.device.trim()
        own = self.device._stream
        assert (self.device.memory_used, own.pool.reserved, own._backend.slabs) == (0, 0, set())
        self.device.close()  # the validation layer tells of any object that is left


@pytest.fixture
def bench(device, reopened):
    return Bench(reopened(device))


def test_making_and_dropping_arrays(bench, mode):
    def action():
        arrays = [bench.device.empty(count, "u4") for count in (64, 900, 64, 20_000)]
        del arrays[::2]
        arrays = bench.device.zeros(7, "u1")
        bench.device.trim()

    bench.survives(action, mode)


def test_making_and_running_a_plan(one_device, reopened, mode):
    bench = Bench(reopened(one_device))

    def steps(device, source, amount):
        result = device.array(np.ones(64, "u4")).copy()
        bench.add(64, result, amount=amount)
        return result, source.copy()

    def action():
        result, copy = plan.run_planned(steps, steps, (bench.kept[0], bench.rounds))
        assert (result.numpy() == 1 + bench.rounds).all() and (copy.numpy() == 64).all()

    bench.survives(action, mode)


def test_a_recorded_function_up_to_its_replay(bench, mode):
    @vkc.recorded
    def step(y, amount):
        result = bench.device.array(np.ones(64, "u4")).copy()
        bench.add(64, result, amount=amount)
        bench.set(64, y, value=amount)
        return result

    def action():
        for _ in range(4):
            assert (step(bench.scratch, vkc.Varying(bench.rounds)).numpy() == 1 + bench.rounds).all()

    action()
    bench.survives(action, mode, within=[script, stretch, tables, template])


def test_registered_memory(with_a_bus, monkeypatch, mode):
    monkeypatch.setattr(host_pool, "SMALLEST", 1024)
    monkeypatch.setattr(host_pool, "_MOST_BLOCKS", 4)
    bench = Bench(with_a_bus)

    def action():
        bench.kept[2].download(bench.device.host_array(3000, "u4"))
        host = bench.device.host_array(3000, "u4")
        host[:] = 7
        assert (bench.device.array(host).numpy() == 7).all()
        bench.device.trim()

    bench.survives(action, mode, within=[host_pool, memory, sys.modules[type(with_a_bus._stream._backend).__module__]])


def test_strips(with_a_bus, monkeypatch, mode):
    monkeypatch.setattr(host_pool, "SMALLEST", 1024)
    monkeypatch.setattr(host_pool, "_SLOWEST_WINDOW", 1)
    bench, host = Bench(with_a_bus), np.arange(WORDS, dtype="u4").reshape(2, -1)

    def action():
        result = bench.device.host_array(host.shape, "u4")
        result[:] = 0
        parts = [strips.Strip([host[row]], lambda part: [part.copy()], [result[row]]) for row in range(2)]
        strips.run_strips(bench.device, parts)
        assert (result == host).all()

    action()
    bench.survives(action, mode, within=[strips])


def test_borrowing_and_handing_over(bench, monkeypatch, mode):
    monkeypatch.setattr(shared_memory, "SMALLEST", 1024)

    def action():
        assert (handed_over(lent(bench.device, np.full(WORDS, 5, "u4")).copy()) == 5).all()

    bench.survives(action, mode, within=[shared_memory, stream, memory])


def test_textures(bench, mode):
    device, declared = bench.device, "layout(binding = 0, r32ui) uniform uimage1D t;"
    add = device.kernel(glsl(declared, "imageAtomicAdd(t, int(i), 1);"))
    kept = device.empty_texture(64, "r32ui")

    def action():
        kept.write(bench.kept[0])
        add(64, made := kept.copy())
        assert (made.numpy() == 65).all()
        del made
        device.trim()

    def verify_that_nothing_leaked():
        nonlocal add, kept
        action()
        add = kept = None
        Bench.verify_that_nothing_leaked(bench)

    bench.verify_that_nothing_leaked = verify_that_nothing_leaked
    bench.survives(action, mode, within=[texture_pool, images])


def test_launches(bench, mode):
    def action():
        for _ in range(2):  # on an idle device, and the second time as a repeat
            bench.device.synchronize()
            bench.set(64, bench.scratch, value=bench.rounds)
        bench.add(64, bench.scratch.copy(), amount=5)
        with bench.device.timer() as timer:
            bench.add(64, bench.scratch, amount=1)
        assert timer.ms >= 0
        assert (bench.scratch.numpy() == bench.rounds + 1).all()

    bench.survives(action, mode)


@pytest.mark.parametrize("is_staged", [False, True], ids=["as it is", "staged"])
def test_transfers(device, reopened, monkeypatch, is_staged, mode):
    if is_staged and device._info.kind == "discrete":
        pytest.skip("that is how it is")
    if is_staged:
        monkeypatch.setattr(physical.PhysicalDevice, "shares_memory", lambda self, type_: False)
    bench = Bench(reopened(device))
    if is_staged and device.api == "opencl":
        backend = bench.device._stream._backend
        backend._pinned = opencl.backend._Pinned(backend, backend._queue)
    host = np.arange(WORDS, dtype="u4")

    def action():
        array = bench.device.array(host)
        array[:2] = [0, 1]
        assert (array.download().numpy() == host).all()
        assert (array.numpy() == host).all()

    bench.survives(action, mode)


def test_recordings(bench, mode):
    sequences = []

    def action():
        with bench.device.record() as steps:
            sequences.append(steps)
            bench.set(64, bench.scratch, value=7)
            bench.device.flush()
            bench.add(64, bench.scratch, amount=1)
        steps.run()
        with bench.device.record() as outer:
            steps.run()
        outer.run()

    def run_the_last_if_it_is_whole():
        if sequences and len(steps := sequences.pop()):
            steps.run()
            assert (bench.scratch.numpy() == 8).all()

    bench.verify_that_nothing_leaked = lambda: sequences.clear() or Bench.verify_that_nothing_leaked(bench)
    bench.survives(action, mode, before=run_the_last_if_it_is_whole)


def test_compiling_and_dropping_kernels(bench, mode):
    if bench.device.api != "vulkan":  # a compilation takes long, and touches nothing that is shared
        backend, program = bench.device._stream._backend, bench.add._program
        backend.compile, backend.discard_program = lambda shader: program, lambda program: None
    shader = glsl(ADD, "for (uint turn = 0; turn < amount; turn++) y[i]++;")

    def action():
        vkc.Kernel(bench.device, shader)(64, bench.scratch, amount=2)
        bench.device.synchronize()

    bench.survives(action, mode)


def test_a_profile(bench, mode):
    with bench.device.record() as steps:
        bench.add(64, bench.scratch, amount=1)
    kept = [steps]
    del steps

    def action():
        with bench.device.profile() as profile:
            kept[0].run()
            bench.scratch[...] = np.full(64, 3, "u4")
            assert (bench.scratch.numpy() == 3).all()
        assert [event.kind for event in profile.events if not event.thread] == ["kernel", "transfer", "transfer"]

    def verify():
        Bench.verify(bench)
        own = bench.device._stream
        assert own.tracer is None and own._backend is own._untraced

    bench.verify = verify
    bench.verify_that_nothing_leaked = lambda: kept.clear() or Bench.verify_that_nothing_leaked(bench)
    backend = sys.modules[type(bench.device._stream._backend).__module__]
    bench.survives(action, mode, within=[profiling, tracer, stream, clock, backend])


def test_printing(bench, capsys, mode):
    declarations = "#extension GL_EXT_debug_printf : require\n" + ADD
    kept = [bench.device.kernel(glsl(declarations, 'if (i == 0) debugPrintfEXT("%u", amount);'))]

    def action():
        kept[0](64, bench.scratch, amount=1)
        bench.device.synchronize()

    def verify():
        kept[0](64, bench.scratch, amount=2)
        Bench.verify(bench)
        assert capsys.readouterr().out in ("1\n2\n", "2\n")

    bench.verify = verify
    bench.verify_that_nothing_leaked = lambda: kept.clear() or Bench.verify_that_nothing_leaked(bench)
    bench.survives(action, mode, within=[debug_log])


def test_a_checks_poisoned_memory_ends_with_its_block(one_device, reopened, mode):
    bench = Bench(reopened(one_device))

    def action():
        with Guards(bench.device, POISONS[0]):
            bench.device.empty(4)

    bench.survives(action, mode)


def test_closing(device, reopened, mode):
    interrupter, is_interrupted = Interrupter(mode), True
    while is_interrupted:
        own = reopened(device)
        own.zeros(4).download()
        is_interrupted = interrupter.run(own.close)
        assert elsewhere(lambda own=own: own.close() is None)
        with pytest.raises(vkc.StateError, match="closed"):
            own.zeros(4)
    assert len(interrupter.tried) > 5


def copy_ahead(target, source):
    hostcopy.copy_ahead([[(target[:10], source[:10])], [(target[10:], source[10:])]], lambda _: None)


@pytest.mark.parametrize("copy", [hostcopy.copy, copy_ahead])
def test_no_thread_goes_on_copying(monkeypatch, mode, copy):
    def slow_copy(target, source):
        time.sleep(0.003 if threading.current_thread().daemon else 0.001)
        target[...] = source

    monkeypatch.setattr(hostcopy, "_THREADS", 3)
    monkeypatch.setattr(hostcopy, "_BYTES_A_THREAD", 8)
    monkeypatch.setattr(hostcopy, "_HEAD_START", 16)
    monkeypatch.setattr(np, "copyto", slow_copy)
    interrupter, target, source = Interrupter(mode), np.zeros(30), np.arange(1.0, 31)
    while interrupter.run(lambda: copy(target, source)):
        target[:] = 0
        time.sleep(0.01)
        assert not target.any(), interrupter.place
    assert_array_equal(target, source)


def test_sharing_work(one_device, reopened, mode):
    team, interrupter = vkc.Team([reopened(one_device), reopened(one_device)]), Interrupter(mode)

    def number_rows():
        rows = np.zeros(40, int)
        sharing.share_rows(team, 40, lambda device: lambda own, part: np.copyto(part, own), [rows], most=4)
        return rows

    while interrupter.run(number_rows):
        assert_array_equal(elsewhere(number_rows), np.arange(40), interrupter.place)
    assert len(interrupter.tried) > 20


def test_finding_a_device(one_device, mode):
    interrupter, name = Interrupter(mode), f"{one_device.id}@portable"
    vkc.device(name)
    while interrupter.run(lambda: vkc.device(name)):
        assert elsewhere(lambda: vkc.device(name).id) == name
    assert len(interrupter.tried) > 20
