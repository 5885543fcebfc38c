"""What the trials of scaling report. No test here depends on how fast anything is."""

import json

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.bench.results import Trial
from vkcompute.bench.scaling import _sharing, _work


@pytest.fixture
def trials(command, tmp_path):
    def run(only):
        status, output, _ = command("bench", "--scaling", "--quick", "--only", only, "--json", tmp_path / "a.json")
        return status, output, json.loads((tmp_path / "a.json").read_text())["scaling"]

    return run


def test_growth(trials):
    status, output, (trial,) = trials("growth/mesh")
    assert (status, trial["ok"], trial["detail"]) == (0, True, "30³ uint8; 64³ uint8")
    assert f"{trial['ms'] / trial['base_ms']:.2f}" in output


def test_commands_from_disk_to_disk_are_checked_and_measured(trials):
    pytest.importorskip("rasterio")
    status, _, found = trials("disk")
    assert (status, [(trial["ok"], trial["host_bytes"] > 0) for trial in found]) == (0, [(True, True)] * 2)


def test_without_a_gpu_a_team_is_not_run(trials, monkeypatch):
    monkeypatch.setattr(vkc.Device, "is_gpu", False)
    status, output, (trial,) = trials("team/mesh")
    assert (status, trial["ok"], trial["ms"]) == (0, None, None)
    assert "not run" in output


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_team_is_timed_only_if_it_agrees(reopened, is_wrong):
    if not any(each._info.kind == "cpu" for each in vkc.devices()):
        pytest.skip("needs a driver on the CPU")
    work = _work.Work("", lambda on: lambda: np.full(9, 2 * (is_wrong and isinstance(on, vkc.Team)), np.uint8), 1)
    _sharing._beside_a_cpu(lambda _: work, trial := Trial(name="", device=""), reopened(vkc.device(), "discrete"), 1)
    assert (trial.ok, trial.ms is None) == (not is_wrong, is_wrong)


def test_mistakes(command):
    assert "nearest: growth/mesh" in command("bench", "--scaling", "--only", "growth/mash")[2]
    assert command("bench", "--scaling", "--peers")[0] == 2
