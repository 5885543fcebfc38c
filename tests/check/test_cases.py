import dataclasses

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.check import catalog
from vkcompute.check.cases import verify
from vkcompute.check.engine_cases import Copy
from vkcompute.image import _reference
from vkcompute.image import cases as image_cases
from vkcompute.toolchain.shader import shipped

CASES = {case.name: case for case in catalog.CASES}
# lavapipe compiles each size of taps anew, and these lie between others that take the same way through the shader.
BETWEEN = {"image/general-23", *(f"image/box-{size}" for size in (15, 23, 27, 31, 35))}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow(api="vulkan")] * (name in BETWEEN)) for name in CASES]
)
def test_every_case(device, name, monkeypatch):
    monkeypatch.setattr(catalog, "select", lambda only: [CASES[only]])  # one name may begin another
    (result,) = vkc.check.check_cases(name, devices=device).results
    assert result.status == "passed", result.detail


@pytest.mark.parametrize(
    ("spare", "words"), [(-1, r"4 elements of (100, 4) were never written, the first at [99, 0]"), (1, "past its end")]
)
def test_a_case_that_writes_too_little_or_too_much(device, spare, words):
    class Faulty(Copy):
        def bind(self, device, source):
            target = device.empty(source.shape, source.dtype)
            device.kernel(shipped("engine/copy"))(101, source, target, count=100 + spare)
            return lambda: target

    result = verify(CASES["engine/copy"], Faulty((100,), 0), device)
    assert result.status == "failed"
    assert words in result.detail


def test_a_wrong_value_is_found_and_placed(device):
    case = CASES["image/box-7"]
    problem = case.problem((33, 64), 0)
    problem.taps = np.roll(np.pad(problem.taps, 1), 1, axis=1)
    result = verify(case, problem, device)
    assert (result.status, result.error > 1) == ("failed", True)
    assert verify(dataclasses.replace(case, tolerance=result.error), problem, device).status == "passed"
    assert "in (33, 64, 3) at [" in result.detail


def test_a_large_result_is_judged_by_samples_borders_and_means(monkeypatch):
    monkeypatch.setattr(image_cases, "_JUDGED_WHOLE", 0)
    problem = CASES["image/general-7"].problem((400, 600), 0)
    right = _reference.stored(_reference.correlate(problem.image, problem.taps, problem.mode), np.dtype("u1")).astype(
        "u1"
    )
    assert problem.judge(right).error == 0
    for place in [(0, 300), (399, 599), (200, 0), np.s_[200:208, 300:332], np.s_[123], np.s_[:, 77]]:
        wrong = right.copy()
        wrong[place] //= 2
        assert problem.judge(wrong).error > 1, place
