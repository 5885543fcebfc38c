"""What a notebook shows of reports and devices."""

import dataclasses
from pathlib import Path
from xml.etree import ElementTree

import pytest

import vkcompute as vkc
from vkcompute import bench, check
from vkcompute.bench._tuning_reports import ConstantSearch
from vkcompute.bench.results import Result, Run
from vkcompute.check._portability._report import Finding, Step, Verdict
from vkcompute.check._project import Checked

MARKUP = '<script>alert("x")</script> & [red]$a$'


def shown(kind):
    device = vkc.Device(dataclasses.replace(vkc.device()._info, name=f"{MARKUP}\x1b[2J"), None)
    wrong = bench.Candidate({"N": 2}, "wrong", detail=MARKUP)
    right, search = bench.Candidate({"N": 1}, "ok", 1.5, 0.1), ConstantSearch(operation="a", constant="N", default=1)
    steps, verdicts = (Step(claim="ran", name=MARKUP),), (Verdict(profile="amd", status="failed", detail=MARKUP),)
    findings = (Finding("failure", "race", MARKUP, MARKUP, MARKUP),)
    portability = check.PortabilityReport("a", verdicts, steps, findings, (), ())
    shaders = tuple(Checked(name=MARKUP, path=Path(), variant=None, report=each) for each in (portability, None))
    timed = Result(case=MARKUP, device=device.id, ok=True, shape=(1,), clock="device", device_ms=1.0)
    return {
        "device": device,
        "devices": type(vkc.devices())([device]),
        "check": check.Report((check.Result(name=MARKUP, device="a", status="failed", error=1.0),), (device,), True),
        "portability": portability,
        "project": check.ProjectReport(shaders, (), Path(), frozenset()),
        "times": bench.ShaderTimes(Run([device], False, results=[timed]), []),
        "tuning": bench.Tuning(
            shader="a",
            device=device,
            candidates=(right, wrong),
            defaults=right,
            winner=right.constants,
            untried=0,
            restricted=0,
        ),
        "library": bench.LibraryTuning(
            device=device, stored=None, _searches=(dataclasses.replace(search, best=1, candidates=(right, wrong)),)
        ),
    }[kind]


@pytest.mark.parametrize("kind", ["device", "devices", "check", "portability", "project", "times", "tuning", "library"])
def test_it_is_a_table_in_which_text_stays_text(kind):
    root = ElementTree.fromstring(shown(kind)._repr_html_())
    assert {each.tag for each in root.iter()} - {"p"} == {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert MARKUP in "".join(root.itertext())
    assert all(len({len(row) for row in table.iter("tr")}) == 1 for table in root.iter("table"))


def test_the_devices_are_still_a_list():
    assert vkc.devices() == list(vkc.devices()) and repr(vkc.devices()) == repr(list(vkc.devices()))
