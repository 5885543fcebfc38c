"""A shader that meets a fault of lavapipe gives the right result or a message, on any driver."""

import threading
import warnings

import numpy as np
import pytest
from support import glsl, python

import vkcompute as vkc
from vkcompute.operations import ChosenForm, Form, forms
from vkcompute.runtime.internals import watched_kernel

DECLARED = "layout(binding = 0) buffer Y { uint y[]; }; layout(binding = 1) uniform U { uint n; };"
STEP = "s += (k & 999u) * (k & 999u) % 7u == 3u ? 2u : 1u;"  # always 1, which no compiler sees
LOOPS = {
    "one loop": f"uint s = 0; for (uint k = 0; k < n; k++) {STEP} y[i] = s;",
    "nested": f"uint s = 0; for (uint j = 0; j < n; j += 100) for (uint k = j; k < j + 100; k++) {STEP} y[i] = s;",
    "left by return": f"for (uint k = 0, s = 0; ; k++) {{ y[i] = s; if (k == n) return; {STEP} }}",
    "before a barrier": f"uint s = 0; for (uint k = 0; k < n; k++) {STEP} barrier(); y[i] = s;",
    "in one invocation": f"uint s = 0; if (i == 37) for (uint k = 0; k < n; k++) {STEP} y[i] = i == 37 ? s : n;",
}
SHADER = glsl(DECLARED, LOOPS["one loop"])
LONG = 100_000


def heard(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    return [each for each in caught if each.category is vkc.DriverFaultWarning]


@pytest.fixture
def cutting(reopened):
    """A device that does cut loops."""
    for found in vkc.devices():
        if found.name.startswith("llvmpipe"):
            device = reopened(found)
            y = device.zeros(64, "u4")
            watched_kernel(device, SHADER, {}, on_fault="ignore")(64, y, n=LONG)
            if y.numpy()[0] != LONG:
                return device
    pytest.skip("no driver here cuts loops")


@pytest.mark.parametrize("body", LOOPS.values(), ids=LOOPS)
def test_a_warning_comes_just_when_the_result_is_wrong(device, body):
    kernel, y = device.kernel(glsl(DECLARED, body)), device.zeros(64, "u4")
    for turns in (60_000, LONG, 100):
        kernel(64, y, n=turns)
        told = heard(device.synchronize)
        assert len(told) == (y.numpy() != turns).any()
        assert all("tested" in str(each.message) and "65,535" in str(each.message) for each in told)


def test_every_kind_of_wait_warns_from_the_callers_line(cutting):
    kernel, y = cutting.kernel(SHADER), cutting.zeros(64, "u4")
    with cutting.record() as steps:
        kernel(64, y, n=LONG)

    def timed():
        with cutting.timer() as timer:
            steps.run()
        return timer.ms

    for wait in (y.numpy, lambda: y.download().numpy(), timed):
        steps.run()
        assert [each.filename for each in heard(wait)] == [__file__]
        assert not heard(y.numpy)


def test_a_kernel_that_was_dropped_or_split_is_told_of(cutting, reopened):
    device = reopened(cutting, group_count=(1, 1, 1))
    vkc.Kernel(device, SHADER)(128, device.zeros(128, "u4"), n=LONG)
    device.trim()
    assert len(heard(device.synchronize)) == 1


def heard_by_another_thread(wait):
    other = threading.Thread(target=wait)
    return heard(lambda: (other.start(), other.join()))


def test_the_thread_that_launched_it_is_told_and_so_is_the_first_to_wait(cutting):
    cutting.kernel(SHADER)(64, cutting.zeros(64, "u4"), n=LONG)
    assert heard_by_another_thread(cutting.synchronize)  # it may have been handed the results
    assert not heard_by_another_thread(cutting.synchronize)
    assert heard(cutting.synchronize)


def test_a_refusal_is_only_a_warning_to_another_thread(cutting):
    y = cutting.zeros(64, "u4")
    watched_kernel(cutting, SHADER, {}, on_fault="raise")(64, y, n=LONG)
    assert len(heard_by_another_thread(y.numpy)) == 1
    with pytest.raises(vkc.UnsupportedError, match="65,535 turns"):
        y.numpy()


def test_the_librarys_own_result_is_refused(cutting, monkeypatch):
    monkeypatch.setattr(forms, "shipped", lambda name: SHADER)
    kernel, y = ChosenForm(Form("only"), cutting, "any", {}).kernel(), cutting.zeros(64, "u4")
    kernel(64, y, n=LONG)
    with pytest.raises(vkc.UnsupportedError, match="65,535 turns"):
        y.numpy()
    kernel(64, y, n=9)
    assert (y.numpy() == 9).all()


def test_a_check_fails_and_says_why(cutting):
    report = vkc.check.cross_check(SHADER, 64, {"y": np.zeros(64, "u4"), "n": LONG}, devices=cutting)
    assert not report and "65,535 turns" in str(report)
    assert vkc.check.cross_check(SHADER, 64, {"y": np.zeros(64, "u4"), "n": 9}, devices=cutting)


def test_a_shader_that_leaves_no_binding_for_the_probe_is_told_of(cutting, caplog):
    count = cutting.limits.buffers
    declared = "".join(f"layout(binding = {at}) buffer B{at} {{ uint b{at}[]; }};" for at in range(count))
    total = " + ".join(f"b{at}[k]" for at in range(1, count))
    cutting.kernel(glsl(declared, f"for (uint k = 0; k < i; k++) b0[i] += {total};"))
    assert "no binding is left" in caplog.text


LEFT_EARLY = """
    uint l = gl_LocalInvocationIndex, last = gl_WorkGroupSize.x * gl_WorkGroupSize.y - 1, sum = 0;
    for (uint k = 0; k < n; k++) {
        barrier(); s[l] = l + k; barrier();
        if (k == n - 1 && l >= first) break;
        sum += s[last - l];
    }
"""
GROUPS = {"local_size_x = 64": 64, "local_size_x = 13, local_size_y = 3": 39}


def left_early(device, group, ending):
    """For each first invocation that leaves: the sums that the loop must give, what was written, and the warnings."""
    declared = DECLARED.replace("uint n;", "uint n, first;") + "shared uint s[64];"
    kernel, lanes = device.kernel(glsl(declared, LEFT_EARLY + ending, group)), np.arange(GROUPS[group])
    for first in (0, 10, 64):
        y = device.zeros(len(lanes), "u4")
        kernel(1, y, n=2, first=first)
        told = heard(device.synchronize)
        yield first, lanes[::-1] + (lanes < first) * (lanes[::-1] + 1), y.numpy(), told


@pytest.mark.parametrize("group", GROUPS)
def test_all_finish_after_a_barrier_loop_that_some_left_early(device, group):
    for _, sums, found, told in left_early(device, group, "y[l] = sum + 1000;"):
        assert not told and np.array_equal(found, sums + 1000)


@pytest.mark.parametrize("group", GROUPS)
def test_a_barrier_after_such_a_loop_holds_or_is_told_of(device, group):
    for first, sums, found, told in left_early(device, group, "barrier(); s[l] = sum; barrier(); y[l] = s[last - l];"):
        assert np.array_equal(found, sums[::-1]) or "pass a barrier" in str(told[0].message)
        assert first == 10 or not told


def test_the_wait_that_mends_such_a_loop_may_be_cut_too(cutting):
    """The last invocations come to that wait with only a few of their turns left."""
    declared = DECLARED.replace("uint n;", "uint n, turns;")
    body = f"""
        uint s = 0;
        if (i >= 48) for (uint k = 0; k < turns; k++) {STEP}
        for (uint k = 0; k < n; k++) {{ {"barrier();" * 8} if (k == n - 1 && i >= 48) break; }}
        y[i] = s + 1;
    """
    kernel, outcomes = cutting.kernel(glsl(declared, body)), set()
    for turns in range(65_510, 65_536):
        y = cutting.zeros(64, "u4")
        kernel(64, y, n=2, turns=turns)
        told = heard(cutting.synchronize)
        assert told or y.numpy().tolist() == [1] * 48 + [turns + 1] * 16, turns
        outcomes.add(bool(told))
    assert outcomes == {False, True}


def test_such_a_loop_is_mended_in_a_shader_that_takes_all_the_shared_memory(cutting):
    code = f"""
        device = vkc.device({cutting.id!r})
        words = device.limits.shared_bytes // 4
        text = '''#version 450
        layout(local_size_x = 64) in;
        {DECLARED.replace("uint n;", "uint n, first;")} shared uint s[WORDS];
        void main() {{ {" ".join(LEFT_EARLY.split())} y[l] = sum + 1000; }}'''
        y = device.zeros(64, "u4")
        device.kernel(vkc.Shader.from_glsl(text, defines={{"WORDS": words}}))(64, y, n=2, first=10)
        print(*y.numpy())
    """
    lanes = np.arange(64)
    sums = lanes[::-1] + (lanes < 10) * (lanes[::-1] + 1)
    assert python(code, VKCOMPUTE_VALIDATE=0).split() == [str(each + 1000) for each in sums]


@pytest.mark.parametrize(("x", "y"), [(1, 1), (1, 8), (5, 1), (13, 3)])
def test_a_subgroups_spare_lanes_do_not_spend_its_turns(device, x, y):
    """They would read zeros, and so never find the end of the first loop."""
    declared = DECLARED + "layout(binding = 2) buffer Ends { uint ends[]; };"
    body = f"""
        uint l = gl_LocalInvocationIndex, s = 0;
        while (atomicOr(ends[s % 4], 0u) == 0) s++;
        for (uint k = 0; k < n; k++) {STEP}
        y[l] = s;
    """
    kernel = device.kernel(glsl(declared, body, f"local_size_x = {x}, local_size_y = {y}"))
    found = device.zeros(x * y, "u4")
    kernel(1, y=found, ends=device.array(np.array([0, 0, 0, 1], "u4")), n=100)
    assert not heard(device.synchronize)
    assert (found.numpy() == 103).all()


@pytest.mark.parametrize(
    ("pragma", "step"),
    [
        ("#pragma use_vulkan_memory_model", "sum += ones[k % 64];"),
        ("", "sum += ones[k % 64]; subgroupBarrier();"),
        ("", "sum += ones[k % 64]; memoryBarrierShared();"),
        ("", "sum += atomicOr(ones[k % 64], 1u, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquire);"),
    ],
    ids=["a visible load", "a subgroup's barrier", "a memory barrier", "an acquiring atomic"],
)
def test_all_finish_after_a_loop_that_orders_memory_in_one_subgroup(device, pragma, step):
    shader = vkc.Shader.from_glsl(
        f"""#version 450
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_KHR_shader_subgroup_basic : require
        {pragma}
        layout(local_size_x = 64) in;
        {DECLARED}
        shared uint ones[64];
        void main() {{
            uint i = gl_LocalInvocationIndex, sum = 0;
            ones[i] = 1;
            barrier();
            if (gl_SubgroupID == 0) for (uint k = 0; k < n; k++) {{ {step} }}
            y[i] = gl_SubgroupID == 0 ? sum : n;
        }}"""
    )
    y = device.zeros(64, "u4")
    device.kernel(shader)(64, y, n=20)
    assert not heard(device.synchronize)
    assert (y.numpy() == 20).all()
