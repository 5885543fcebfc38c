"""The peaks of single units, and the summary that opens a report."""

import dataclasses
import itertools
import json

import pytest
from support import ROOT
from toolchain.translate.tools import ptx_of

import vkcompute as vkc
from vkcompute.bench import page, peaks, summary
from vkcompute.bench.stored import Report
from vkcompute.check.cases import verify
from vkcompute.runtime.backends import translated
from vkcompute.runtime.internals import info_of
from vkcompute.runtime.support import runnable
from vkcompute.toolchain.lowering.matrix_shapes import Shape
from vkcompute.toolchain.opcodes import Scope
from vkcompute.toolchain.shader import shipped
from vkcompute.toolchain.translate import CUDA, translate
from vkcompute.toolchain.types import Scalar

CASES = {case.name.removeprefix("peak/"): case for case in peaks.CASES}
MATRICES = {name for name in CASES if name.startswith("matrix")}
HALF, FLOAT = Scalar("float", 16), Scalar("float", 32)


def emulate(monkeypatch, case, **constants):
    """Let a peak run on a device that lacks its unit."""
    shader = shipped(case.problem.shader).specialized(**constants)
    monkeypatch.setattr(case.problem, "shader_for", classmethod(lambda cls, info: shader))


def nvidias(one_device, capability):
    features = translated.features(CUDA, float64=True, atomics64=True, capability=capability)
    return dataclasses.replace(
        info_of(one_device),
        id="cuda:0",
        kind="discrete",
        subgroup_size=32,
        features=features,
        matrix_shapes=translated.matrix_shapes(features),
        emulated=translated.emulated(features),
    )


def offered(info):
    return {name for name, case in CASES.items() if case.problem.shader_for(info)}


def assert_is_right_and_a_round_too_few_is_wrong(case, device):
    for problem in case.problems():
        assert (result := verify(case, problem, device)).status == "passed", result.detail
    made = problem.fetch(problem.bind(device, *map(device.array, problem.inputs))())
    problem.rounds += 1
    assert problem.judge(made).error > case.tolerance


@pytest.mark.parametrize("name", ["float64", "int32", "shared-memory"])
def test_a_peak_that_every_device_here_offers(device, name):
    assert_is_right_and_a_round_too_few_is_wrong(CASES[name], device)


@pytest.mark.parametrize("name", ["float16", "int8-dot"])
def test_a_peak_that_must_be_emulated_here(one_device, monkeypatch, name):
    emulate(monkeypatch, CASES[name])
    assert_is_right_and_a_round_too_few_is_wrong(CASES[name], one_device)


@pytest.mark.parametrize(
    ("name", "m", "n", "k"),
    [("matrix-float16", 16, 16, 16), ("matrix-float16-sum16", 8, 16, 16), ("matrix-int8", 8, 8, 32)],
)
def test_a_peak_of_matrices_is_right_in_any_shape(one_device, monkeypatch, name, m, n, k):
    emulate(monkeypatch, case := CASES[name], M=m, N=n, K=k)
    problem = case.problem((17, 1), 0)
    assert (result := verify(case, problem, one_device)).status == "passed", result.detail
    once, problem.rounds = problem.reference(), case.timed.gpu[1]
    assert problem.judge(once).error > 0 and abs(problem.reference()).max() <= 2048


@pytest.mark.parametrize(
    ("name", "instruction", "operations"),
    [
        ("float16", "fma.rn.f16x2", 4),
        ("float64", "fma.rn.f64", 2),
        ("int32", "mad.lo.s32", 2),
        ("int8-dot", "dp4a", 8),
        ("shared-memory", "ld.shared.v4", 16),
        ("matrix-float16", "mma.sync", 2 * 16 * 8 * 16),
        ("matrix-int8", "mma.sync", 2 * 16 * 8 * 32),
    ],
)
def test_a_round_has_the_instructions_that_are_counted(one_device, name, instruction, operations):
    info, problem = nvidias(one_device, 90), CASES[name].problem((1, 1), 0)
    ptx = ptx_of(translate(runnable(info, problem.shader_for(info)), CUDA, distinct=True).source, 90)
    counted = (problem.operations or problem.shared_bytes) // operations
    assert counted <= ptx.count(instruction) <= counted + 2  # which may work out an index


def test_only_hardware_is_offered(one_device):
    plain = {"float64", "int32", "shared-memory"}
    assert offered(nvidias(one_device, 60)) == plain
    assert offered(nvidias(one_device, 61)) == plain | {"int8-dot"}
    newer = nvidias(one_device, 75)
    assert offered(newer) == set(CASES)
    narrow = Shape(8, 8, 16, HALF, HALF, FLOAT, FLOAT, False, Scope.Subgroup)
    other = dataclasses.replace(newer, id="vulkan:0", matrix_shapes=frozenset({narrow}))
    assert offered(other) & MATRICES == {"matrix-float16"}
    sizes = {each.name: each.default for each in peaks.MatrixFloat16.shader_for(other).constants}
    assert sizes == {"M": 8, "N": 8, "K": 16}


def test_a_cpu_driver_offers_no_unit_that_it_emulates(device):
    assert device.is_gpu or offered(info_of(device)) == {"float64", "int32", "shared-memory"}


def test_what_is_not_offered_is_no_failure(command, one_device, tmp_path):
    floor, path = f"{one_device.id}@portable", tmp_path / "a.json"
    status, output, _ = command(
        "bench", "--quick", "--only", "peak/float,peak/int32", "--device", floor, "--json", path
    )
    report = json.loads(path.read_text())
    (result,) = report["results"]
    assert (status, [each["case"] for each in report["not_run"]]) == (0, ["peak/float16", "peak/float64"])
    operations = CASES["int32"].problem(CASES["int32"].timed.quick, 0).operations
    assert result["gflop_s"] == pytest.approx(operations / result["device_ms"] / 1e6) and result["ceiling"] is None
    opening = " ".join(output.partition("case ")[0].split())
    assert f"float64 GFLOP/s not offered int32 GOP/s {summary.rate(result['gflop_s'])}" in opening
    assert page.page(Report.load(path)).partition("<nav>")[0].count("not offered") == 2
    assert not [name for name in vkc.export.names() if name.startswith("peak/")]


def test_the_summary_of_a_report_from_before_the_peaks():
    report = Report.load(ROOT / "tests/format-1/benchmark.json")
    assert "float32" in [label for label, *_ in summary.ceilings(report).rows] and not summary.failures(report)


def test_the_summary_has_the_bus_the_launch_the_apis_and_what_is_wrong():
    def result(case, device, ms, **more):
        return {"case": case, "device": device, "ok": True, "shape": [10**9], "clock": "wall", "call_ms": ms} | more

    times = {"engine/upload": (20, 80), "engine/one-launch": (0.01, 0.01), "peak/int32": (900, 1)}
    results = [result(case, id_, ms) for case, both in times.items() for id_, ms in zip("ab", both, strict=True)]
    results[0]["spread"] = 0.4
    for case, device in itertools.product(("engine/download", *"uvwxy"), "ab"):
        results.append(result(case, device, None, ok=False, detail="at [3]"))
    report = Report.of({"results": results, "machine": {"devices": [{"id": id_, "name": "card"} for id_ in "ab"]}})
    assert summary.ceilings(report).rows == [
        ("host to device", "GB/s", "50.0", "12.5"),
        ("device to host", "GB/s", "FAILED", "FAILED"),
        ("a launch and the wait", "µs", "10.0", "10.0"),
    ]
    assert [table.rows for _, table in summary.apis(report)] == [[("calls", "1.00", "2.00")]]
    opening = page.page(report).partition("<nav>")[0]
    for words in ("6 of 18 results", "FAILED: engine/download on b: at [3]", "4 more", "40% for engine/upload on a"):
        assert words in opening
