"""Portability in a team's CI: source lines, accepted findings, baselines, project files and SARIF."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import vkcompute as vkc
from vkcompute.check import _project, _project_file, check_portability, check_project, notation
from vkcompute.check._portability import _compilers, _shader
from vkcompute.check._portability._comments import accepted_by_comments
from vkcompute.check._portability._kinds import KINDS
from vkcompute.check._portability._report import COMPILES, Evidence, Finding, Step
from vkcompute.check._source_text import Row
from vkcompute.toolchain import binary
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import load_with_lines

TILED = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Y { float y[]; };
#ifndef SIZE
#define SIZE 10240
#endif
shared float tile[SIZE];  // COMMENT
void main() {
    tile[gl_LocalInvocationIndex] = 1.0;
    barrier();
    y[gl_GlobalInvocationID.x] = tile[63 - gl_LocalInvocationIndex];
}
"""
HLSL = """RWStructuredBuffer<float> y;
groupshared float tile[10240];  // vkcompute: accept shared-memory, for NVIDIA
[numthreads(64, 1, 1)]
void main(uint i : SV_GroupIndex) {
    tile[i] = y[i];
    GroupMemoryBarrierWithGroupSync();
    y[i] = tile[63 - i];
}
"""
PLAIN = """#version 450
layout(binding = 0) buffer Y { float y[]; };
layout(binding = 1) buffer Z { float z[]; };
void other() {
    z[1] = 2.0;
}
void main() {
    other();
    y[0] = 1.0;  // RACE
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(_compilers, "compile_all", lambda *_: None)


@pytest.fixture
def planted(monkeypatch):
    """In place of the steps: a race on each line of a.comp that says RACE, and whatever a test adds."""
    extra = Evidence()

    def examine(shader, *_):
        rows = enumerate(Path("a.comp").read_text().split("\n"), 1)
        races = [
            Finding("failure", "race", shader.name, f"at {n}", "wait", "a.comp", n) for n, r in rows if "RACE" in r
        ]
        return Evidence(steps=list(extra.steps), findings=races + extra.findings)

    monkeypatch.setattr(_shader, "examine", examine)
    return extra


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8", newline="")
    return name


def stored(name):
    return json.loads(Path(name).read_text())


def of_kind(report, kind="shared-memory"):
    (finding,) = (each for each in report.findings if each.kind == kind)
    return finding


def open_lines(report):
    return [each.line for each in report.findings if not each.accepted]


def test_a_finding_shows_its_line_as_plain_text(quick, command):
    write("a.comp", TILED.replace("COMMENT", "[bold]:smile:\x1b[31m\u202e é").replace("\n", "\r\n"))
    status, output, _ = command("check", "a.comp", "--portability", "--json", "a.json")
    line = "shared float tile[SIZE];  // [bold]:smile:\ufffd[31m\ufffd é"
    assert status == 1 and re.search(rf"a.comp:7: failure: .*\n    7 \| {re.escape(line)}\n", output)
    report = stored("a.json")
    assert report["format"] == 1 and report["findings"][0]["source_line"] == line
    assert report["findings"][0]["accepted"] is None


def test_a_comment_accepts_a_finding_which_stays_visible(quick, command):
    write("a.comp", TILED.replace("COMMENT", "vkcompute: accept shared-memory, only for NVIDIA"))
    status, output, _ = command("check", "a.comp", "--portability", "--json", "a.json", "--sarif", "a.sarif")
    assert status == 0 and "a.comp:7: accepted failure" in output and "1 accepted" in output
    assert "accepted by a comment: only for NVIDIA" in output and re.search(r"\nAMD +accepted ", output)
    report = stored("a.json")
    (finding,), verdicts = report["findings"], {each["profile"]: each for each in report["verdicts"]}
    assert (finding["severity"], finding["accepted"], finding["reason"]) == ("failure", "comment", "only for NVIDIA")
    assert report["ok"] and verdicts["amd"]["status"] == "warning"
    assert "accepted: shared-memory" in verdicts["amd"]["detail"] and "within its" not in verdicts["amd"]["detail"]
    (result,) = stored("a.sarif")["runs"][0]["results"]
    assert result["suppressions"] == [{"kind": "inSource", "status": "accepted", "justification": "only for NVIDIA"}]


def test_an_accepted_failure_still_disproves_its_step(planted):
    planted.steps.append(step := Step(claim=COMPILES, name="a card", profile="amd"))
    planted.findings.append(Finding("failure", "compiler", "a.comp", "no", "mend it", steps=(step._title,)))
    report = check_portability(write("a.comp", PLAIN), write_baseline="b.json")
    assert report.ok and not any("compiles for" in verdict.detail for verdict in report.verdicts)


def test_text_in_other_scripts_moves_no_line(quick):
    """glslang 12 loses up to three bytes after one that is not ASCII."""
    comments = "".join(f"// {'x' * count}注\n" for count in range(8))
    accepting = TILED.replace("COMMENT", "vkcompute: accept shared-memory, 注释").partition("\n")[2]
    write("库/瓦.glsl", comments + accepting), write("主.comp", f'#version 450\n{comments}#include "库/瓦.glsl"\n// é')
    finding = of_kind(check_portability("主.comp"))
    assert (Path(finding.file).name, finding.line, finding.reason) == ("瓦.glsl", 14, "注释")


def test_a_source_that_is_only_named_is_read_from_its_file(quick):
    write("a.comp", PLAIN.replace("1.0;  // RACE", "float(double(y[1]) / 3.0lf); // vkcompute: accept feature"))
    module = binary.decode(load_with_lines("a.comp", None, []).spirv)
    code = [binary.Instruction(op, words[:2] if op == Op.Source else words) for op, words in module.instructions]
    Path("a.spv").write_bytes(binary.encode(module.version, module.bound, code, module.generator))
    assert of_kind(check_portability("a.spv"), "feature").accepted == "comment"


@pytest.mark.parametrize("name", ["a.hlsl", "a.slang", "include", "embedded"])
def test_comments_work_in_every_kind_of_source(quick, name):
    text = TILED.replace("COMMENT", "vkcompute: accept shared-memory, for NVIDIA")
    if name == "include":
        write("lib/tile.glsl", text.partition("\n")[2])
        name = write("a.comp", '#version 450\n#include "lib/tile.glsl"\n')
    elif name == "embedded":
        Path(name := "a.spv").write_bytes(load_with_lines(write("a.comp", text), None, []).spirv)
        Path("a.comp").unlink()
    else:
        write(name, HLSL)
    finding = of_kind(check_portability(name))
    assert (finding.accepted, finding.reason) == ("comment", "for NVIDIA") and "float tile[" in finding.source_line


@pytest.mark.parametrize(
    ("comment", "kinds", "reason"),
    [
        ("// vkcompute: accept race", ["race"], None),
        ("//VkCompute : Accept RACE - any order", ["race"], "any order"),
        ("/* vkcompute: accept race (any order) */ // more", ["race"], "any order"),
        ("// vkcompute: accept(race): any order", ["race"], "any order"),
        ("// vkcompute: accept race, stray-access and loose: known", ["race", "stray-access", "loose"], "known"),
        ("// vkcompute: accept race, barrier is too slow", ["race"], "barrier is too slow"),
        ("// vkcompute: accept race // vkcompute: accept loose", ["race", "loose"], None),
        ("// vkcompute: runs this twice", [], None),
    ],
)
def test_the_forms_of_a_comment(comment, kinds, reason):
    line = Line("a", 1)
    accepted = {(line, kind): reason for kind in kinds}
    assert accepted_by_comments({line: Row("", "x;", comment, "", "")}, KINDS) == (accepted, [])


@pytest.mark.parametrize(
    ("comment", "note"),
    [
        ("vkcompute: accept rase", r"a.comp:9: .* no kind of finding 'rase'.*\(nearest: race\)"),
        ("vkcompute: accept", "names no kind"),
        ("vkcompute: ignore race", "write `vkcompute: accept KIND"),
        ("\n// vkcompute: accept race", "a.comp:10: .* its line has no code"),
        ("vkcompute: accept barrier", "^$"),
    ],
)
def test_a_comment_that_is_amiss_accepts_nothing(planted, comment, note):
    report = check_portability(write("a.comp", PLAIN.replace("RACE", f"RACE {comment}")))
    assert not report.ok and re.search(note, "".join(report.notes)) and "".join(report.notes) in repr(report)


def test_every_documented_kind_can_be_accepted():
    table = (ROOT / "docs/portability.md").read_text("utf-8").partition("| Kind |")[2].partition("\n\n")[0]
    documented = {kind for row in table.split("\n")[2:] for kind in re.findall("`(.+?)`", row.split("|")[1])}
    assert "race" in documented and not documented - KINDS.keys()


def test_a_baseline_survives_edits_and_moves(quick, command, folder, monkeypatch):
    write("old/src/a.comp", TILED)
    assert command("check", "old/src/a.comp", "--portability", "--write-baseline", "old/b.json")[0] == 0
    baseline = stored("old/b.json")
    assert baseline["format"] == 1 and baseline["findings"][0]["shader"] == "src/a.comp"
    baseline["findings"][0] |= {"shader": "src\\a.comp", "reason": "planned"}
    write("new/b.json", json.dumps(baseline))
    write("new/src/a.comp", TILED.replace("10240", "11000").replace("shared float", "\n\nshared   float"))
    shutil.rmtree("old")
    monkeypatch.chdir(folder / "new/src")
    report = check_portability("a.comp", baseline="../b.json")
    assert report.ok and not report.notes and (of_kind(report).line, of_kind(report).reason) == (9, "planned")
    assert report.to_sarif()["runs"][0]["results"][0]["suppressions"][0]["kind"] == "external"
    check_portability("a.comp", write_baseline="../b.json")
    assert [each["reason"] for each in stored("../b.json")["findings"]] == ["planned"]


def test_a_baseline_accepts_no_new_finding(planted):
    check_portability(write("a.comp", PLAIN), write_baseline="b.json")

    def check(text):
        return check_portability(write("a.comp", text), baseline="b.json")

    assert open_lines(check(PLAIN.replace("2.0;", "2.0; // RACE"))) == [5]
    assert open_lines(check(PLAIN.replace("    other();", "    y[0] = 1.0;  // RACE\n    other();"))) == [8]
    moved = check(PLAIN.replace("RACE", "").replace("z[1] = 2.0;", "y[0] = 1.0;  // RACE"))  # to another function
    assert open_lines(moved) == [5]
    assert moved.notes == ("b.json: no longer matches a finding: failure race in a.comp, at `y[0] = 1.0;`",)


def test_a_baseline_tells_outputs_and_severities_apart(planted):
    def check(severity, cause, **options):
        planted.findings[:] = [Finding(severity, "unwritten", "a.comp", cause, "write it")]
        return check_portability(write("a.comp", PLAIN.replace("RACE", "")), **options).findings[0].accepted

    assert check("warning", "on one, y: 3 of 9", write_baseline="b.json")
    assert check("warning", "on another, y: 4 of 8", baseline="b.json")
    assert not check("warning", "on one, z: 3 of 9", baseline="b.json")
    assert not check("failure", "on one, y: 3 of 9", baseline="b.json")


def test_separate_checks_share_a_baseline(quick):
    for name in ("a.comp", "b.comp"):
        assert check_portability(write(name, TILED), write_baseline="b.json")
    assert [each["shader"] for each in stored("b.json")["findings"]] == ["a.comp", "b.comp"]
    assert not check_portability("a.comp", baseline="b.json").notes
    Path("b.comp").rename("c.comp")
    report = check_portability("c.comp", baseline="b.json")
    assert not report.ok and "shared-memory in b.comp" in report.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ('{"format": 1, "report": "portability", "findings": []}', "not a baseline"),
        ('{"format": 2, "report": "portability-baseline"}', "has format 2"),
        ('{"format": 1, "report": "portability-baseline", "findings": [{"knd": "race"}]}', "nearest: kind"),
        ('{"format": 1, "report": "portability-baseline", "findings": [{"kind": 1}]}', "expected a string"),
    ],
)
def test_what_is_no_baseline_is_neither_read_nor_overwritten(command, text, cause):
    for option in ("--baseline", "--write-baseline"):
        status, _, errors = command("check", "a.comp", "--portability", option, write("b.json", text))
        assert status == 2 and cause in errors and Path("b.json").read_text() == text


def test_sarif_has_rules_escaped_paths_and_steady_fingerprints(quick, folder, monkeypatch):
    (folder / ".git").mkdir()
    write("my shaders/é#1.comp", TILED)
    monkeypatch.chdir("my shaders")
    (run,) = check_portability("é#1.comp").to_sarif()["runs"]
    (result,) = run["results"]
    assert result["level"] == "error" and run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "shared-memory"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20shaders/%C3%A9%231.comp", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 7, "snippet": {"text": "shared float tile[SIZE];  // COMMENT"}},
    }
    monkeypatch.chdir(folder)
    (later,) = check_portability(write("my shaders/é#1.comp", "\n" + TILED), defines={"SIZE": 9999}).to_sarif()["runs"]
    assert later["results"][0]["partialFingerprints"] == result["partialFingerprints"]


PROJECT = """format = 1
[defaults]
defines = { SIZE = 64 }
[[shader]]
path = "broken.comp"
[[shader]]
path = 'src\\a.comp'
[[shader.variant]]
[[shader.variant]]
name = "large"
defines = ["SIZE=10240"]
"""


def test_a_project_goes_on_after_a_shader_that_will_not_compile(quick, command):
    write("p/src/a.comp", TILED), write("p/broken.comp", "#version 450\nvoid main() { x; }\n")
    status, output, _ = command("check", write("p/v.toml", PROJECT), "--json", "a.json", "--sarif", "a.sarif")
    assert status == 2 and "1 of 3 shaders passed, 1 failed, 1 could not be checked" in output
    broken, small, large = stored("a.json")["shaders"]
    assert "broken.comp:2:" in broken["error"] and small["report"]["ok"] and not large["report"]["ok"]
    assert (small["name"], large["name"]) == ("src/a.comp (SIZE=64)", "src/a.comp (large)")
    (run,) = stored("a.sarif")["runs"]
    places = [
        (each["ruleId"], each["locations"][0]["physicalLocation"]["region"]["startLine"]) for each in run["results"]
    ]
    assert places == [("not-checked", 2), ("shared-memory", 7)] and not run["invocations"][0]["executionSuccessful"]

    write("p/broken.comp", TILED)
    assert command("check", "p/v.toml")[0] == 1
    write("p/v.toml", 'baseline = "b.json"\n' + PROJECT)
    assert command("check", "p/v.toml", "--write-baseline", "p/b.json")[0] == 0
    status, output, _ = command("check", "p/v.toml")
    assert status == 0 and "1 accepted" in output and "no longer" not in output

    write("p/v.toml", 'baseline = "b.json"\n' + PROJECT.replace('"large"', '"other"'))
    report = check_project("p/v.toml")
    assert report.exit_status == 1 and "src/a.comp (large)" in report.notes[0]


def test_a_shader_that_is_not_checked_keeps_its_entries(quick):
    write("v.toml", 'format = 1\n[[shader]]\npath = "*.comp"\n'), write("a.comp", TILED)
    assert check_project("v.toml", write_baseline="b.json")
    before = stored("b.json")
    write("a.comp", "broken")
    assert not check_project("v.toml", baseline="b.json").notes
    assert not check_project("v.toml", write_baseline="b.json") and stored("b.json") == before


def test_a_projects_settings_are_those_of_the_command_line(monkeypatch):
    write(
        "p/v.toml",
        """format = 1
        defaults = { includes = "common", threads = 8, args = { a = 2.0, x = "random:float32:4" }, rtol = 0.5 }
        [[shader]]
        path = "a.comp"
        includes = ["own"]
        groups = [2, 3]
        args = { on = true, v = [1, 2], pair.to = "y.npy", parts = ["y.npy"], source = "a.png" }
        expect = ["y=y.npy"]
        """,
    )
    np.save("p/y.npy", np.arange(3))
    calls = []
    monkeypatch.setattr(_project, "check_portability", lambda *given, **named: calls.append((given, named)))
    check_project("p/v.toml")
    (((path, threads, arguments), named),) = calls
    assert (path, threads, named["groups"], named["rtol"]) == (Path("p/a.comp"), None, (2, 3), 0.5)
    assert named["include_dirs"] == [Path("p/own"), Path("p/common")] and named["expected"]["y"].tolist() == [0, 1, 2]
    assert arguments.pop("x").tolist() == notation.named(["x=random:float32:4"], "--arg")["x"].tolist()
    assert arguments.pop("pair.to").tolist() == arguments.pop("parts[0]").tolist() == [0, 1, 2]
    assert arguments == {"a": 2.0, "on": True, "v": [1, 2], "source": Path("p/a.png")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = ", "not TOML"),
        ("format = 2\nnew = 1", "has format 2"),
        ("[[shader]]\npath = 'a'", "format = 1"),
        ("format = 1", "lists no shader"),
        ("format = 1\nthreads = 4", r"belongs under \[defaults\]"),
        ("format = 1\n[[shaders]]", "nearest: shader"),
        ("format = 1\n[shader]\npath = 'a'", r"headed \[\[shader\]\]"),
        ("format = 1\n[[shader]]", "has no path"),
        ('format = 1\n[[shader]]\npath = "a\\blur.comp"', "with / between"),
        ("format = 1\n[[shader]]\npath = 'a'\ndefnes = []", r"shader 1 \(a\): no key 'defnes'.*nearest: defines"),
        ("format = 1\n[[shader]]\npath = 'a'\nvariant = [{thread = 1}]", "variant 1: .*nearest: threads"),
        ("format = 1\n[[shader]]\npath = 'a'\nvariant = [{name = 'x'}, {name = 'x'}]", "two variants"),
        ("format = 1\n[defaults]\nthreads = 1.5", "threads: expected sizes"),
        ("format = 1\n[defaults]\nrtol = '1'", "rtol: expected a number"),
        ("format = 1\n[defaults]\nrequire = 'minimun'", "minimum"),
    ],
)
def test_a_fault_in_a_project_file_is_named(text, cause):
    with pytest.raises(vkc.FormatError, match=f"v.toml: .*{cause}"):
        _project_file.read(Path(write("v.toml", text)))


@pytest.mark.parametrize("name", ["v.toml", "a.comp", "tile.txt", "unused.glsl", "x.npy", "b.json"])
def test_a_report_overwrites_no_input(quick, command, name):
    shaders = "[[shader]]\npath = 'a.comp'\n[[shader]]\npath = 'gone.comp'\nargs.x = 'x.npy'\n"
    write("v.toml", f"format = 1\nbaseline = 'b.json'\n{shaders}")
    write("a.comp", '#version 450\n#if 1\n#include "tile.txt"\n#endif\n'), write("tile.txt", TILED.partition("\n")[2])
    write("b.json", '{"format": 1, "report": "portability-baseline", "findings": []}')
    write("unused.glsl", "// mine"), np.save("x.npy", np.arange(3))
    before = Path(name).read_bytes()
    status, _, errors = command("check", "v.toml", "--sarif", name)
    assert status == 2 and "overwritten" in errors and Path(name).read_bytes() == before


def test_options_that_do_not_apply_are_refused(command):
    assert "--sarif applies to --portability" in command("check", "a.comp", "--sarif", "a.sarif")[2]
    assert "goes in this file" in command("check", "v.toml", "-D", "A")[2]


def test_a_project_is_run_from_end_to_end(quick, command):
    write("p/a.comp", (ROOT / "examples/saxpy.comp").read_text())
    np.save("p/y.npy", np.full(64, 3, np.float32))  # where 2 is right
    launch = "threads = 64\nargs = { x = 'ones:float32:64', y = 'zeros:float32:64', a = 2.0, count = 64 }"
    write("p/v.toml", f"format = 1\n[[shader]]\npath = 'a.comp'\n{launch}\nexpect.y = 'y.npy'\n")
    status, output, _ = command("check", "p/v.toml", "--device", "vulkan:0", "--write-baseline", "b.json")
    assert status == 0 and "accepted failure" in output
    assert ("mismatch", "y") in [(each["kind"], each.get("subject")) for each in stored("b.json")["findings"]]
