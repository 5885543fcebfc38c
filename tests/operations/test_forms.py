"""One place chooses an operation's form, and the cases run them all."""

import re

import numpy as np
import pytest
from support import ROOT

import vkcompute as vkc
from vkcompute.check import catalog
from vkcompute.check.cases import verify, verify_all
from vkcompute.operations import dispatch as operations
from vkcompute.operations.case import Case, Problem
from vkcompute.operations.dispatch import OPERATIONS, in_every_form, operation
from vkcompute.operations.forms import CPU, LONG_LOOPS, VECTOR_LANES, VECTOR_LOOPS, Form, Tunable, traits_of
from vkcompute.runtime.profiles import PORTABLE, profiles
from vkcompute.toolchain.features import FEATURES
from vkcompute.toolchain.shader import glsl_numbers, shipped, shipped_names


@pytest.fixture
def declare(monkeypatch):
    """Makes an operation that gives its form's name, unless it has a function. The library does not hear of it."""
    monkeypatch.setattr(operations, "OPERATIONS", {})

    def make(*forms, function=lambda form, *_: form.name, **constants):
        return operation("engine/saxpy", *forms, **constants)(function)

    return make


def test_the_first_form_that_can_do_a_call_is_taken(declare, one_device, reopened):
    name = declare(
        Form("impossible", needs={VECTOR_LANES, VECTOR_LOOPS}),
        Form("serial", needs={CPU}, accepts=lambda form, device, size: size < 10),
        Form("roomy", shared_bytes=20_000, slow_on={CPU}),
        Form("portable"),
    )
    cpu, gpu = reopened(one_device, "cpu"), reopened(one_device, "discrete")
    assert [name(cpu, 5), name(cpu, 50), name(gpu, 5)] == ["serial", "portable", "roomy"]
    assert name(reopened(one_device, "discrete", shared_bytes=16_384), 5) == "portable"
    assert [rounds for _, rounds in in_every_form(cpu, lambda: name(cpu, 5))] == ["serial", "portable", "roomy"]
    assert name(cpu, 5) == "serial"
    with pytest.raises(vkc.UnsupportedError, match="engine/saxpy: none of its forms"):
        declare(Form("impossible", needs={VECTOR_LANES, VECTOR_LOOPS}))(cpu)


def test_mistakes_in_a_declaration_are_named(declare, one_device):
    with pytest.raises(vkc.ArgumentError, match=r"needs: .*nearest: subgroup_arithmetic"):
        Form("fast", needs={"subgroup_arithmetics"})
    with pytest.raises(vkc.ArgumentError, match=r"slow_on: .*nearest: cpu"):
        Form("fast", slow_on={"CPU"})
    with pytest.raises(vkc.ArgumentTypeError, match="needs: expected a set, got str"):
        Form("fast", needs="float64")
    with pytest.raises(vkc.ArgumentError, match="same name"):
        declare(Form("fast"), Form("fast"))
    with pytest.raises(vkc.ArgumentError, match="nearest: TILE"):
        declare(function=lambda form, _: form["TILES"], TILE=4)(one_device)
    with pytest.raises(vkc.MissingFileError, match=r"engine/new: .*make shaders"):
        declare(Form("new", shader="engine/new"), function=lambda form, _: form.kernel())(one_device)
    with pytest.raises(vkc.MissingFileError, match="make shaders"):
        glsl_numbers("engine/new.comp")


def test_a_form_may_need_any_feature_that_a_device_has(device):
    sources = [source for profile in profiles().values() for source in profile.sources]
    assert device.features.union(*(source.features for source in sources)) <= FEATURES


def test_constants_depend_on_the_form_and_the_device(declare, one_device, reopened):
    values = declare(
        Form("own", constants={"ROWS": 3}),
        function=lambda form, _: (
            form["ROWS"],
            form["TILE"],
            form.kernel("primitives/fft").shader.constants[0].default,
        ),
        ROWS=1,
        TILE=Tunable(64, on_cpu=8),
        RADIX=Tunable(5),
    )
    assert values(reopened(one_device, "discrete")) == (3, 64, 5) and values(reopened(one_device, "cpu")) == (3, 8, 5)


def test_a_device_under_a_profile_has_a_gpus_traits_but_keeps_its_faults(device):
    own, restricted = traits_of(device), traits_of(vkc.device(f"{device.id}@amd"))
    assert len(own & {CPU, VECTOR_LANES, VECTOR_LOOPS}) == (0 if device.is_gpu else 2)
    assert not restricted & {CPU, VECTOR_LANES, VECTOR_LOOPS}
    assert (LONG_LOOPS in own) == (LONG_LOOPS in restricted) == (device.is_gpu or device.api != "vulkan")


def test_a_case_finds_a_wrong_form_that_the_device_would_not_choose(declare, one_device):
    def times(form, x):
        y = form.device.zeros(len(x))
        form.kernel()(len(x), x, y, a=float(form["FACTOR"]), count=len(x))
        return y

    double = declare(Form("right", constants={"FACTOR": 2}), Form("wrong", constants={"FACTOR": 3}), function=times)

    class Doubling(Problem):
        inputs, nbytes = (np.ones(9, "f4"),), 72

        def bind(self, device, x):
            return lambda: double(x)

        def reference(self):
            return np.full(9, 2)

    case = Case(name="double", problem=lambda *_: Doubling(), tolerance=0, reason="exact", sizes=((9,),))
    assert verify(case, Doubling(), one_device).status == "passed"
    result = verify_all(case, case.problems(), one_device)
    assert result.status == "failed" and "as engine/saxpy (wrong)" in result.detail


def test_every_operation_ends_in_a_form_for_the_portable_floor():
    assert catalog.CASES and len(OPERATIONS) > 10
    assert all(each.forms[-1].shared_bytes <= profiles()[PORTABLE].limits.shared_bytes for each in OPERATIONS.values())
    # These two work only on the factor that geo/cholesky makes in its form for float64.
    assert {name for name, each in OPERATIONS.items() if each.forms[-1].needs} == {"geo/tall_back", "geo/narrow"}


def test_a_form_declares_the_features_of_its_shader():
    for each in OPERATIONS.values():
        for form in each.forms:
            if (name := form.shader or each.name) in shipped_names():
                assert shipped(name).features <= form.needs, f"{each} ({form.name})"


def test_every_constant_is_used():
    """A misspelt one would leave its shader's default in place."""

    def found(pattern, folder, files):
        return {name for path in (ROOT / folder).rglob(files) for name in re.findall(pattern, path.read_text("utf-8"))}

    used = found(r'\["(\w+)"\]', "vkcompute", "*.py") | found(r"constant_id.*? const \w+ (\w+)", "shaders", "*.*")
    for each in OPERATIONS.values():
        assert set(each.constants).union(*(form.constants for form in each.forms)) <= used, each
