"""Writes the figures of README.md and docs/benchmark.md from the reports in bench/. With --check, it fails if stale.

A part stands between `<!-- KIND: FILE PATTERN -->` and `<!-- end -->`, and has the cases whose names match the pattern.
The file `card` is the newest report of the cases on a GPU, whatever its name. Cases that it lacks come from earlier
reports of the same model of card.
"""

import dataclasses
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vkcompute.bench import summary
from vkcompute.bench.results import Result
from vkcompute.bench.stored import Report
from vkcompute.bench.summary import over_fastest, rate
from vkcompute.bench.tables import milliseconds, scaling_rows, speed_up, work_of

ROOT = Path(__file__).resolve().parent.parent
PAGES = "README.md", "docs/benchmark.md"
APIS = {"vulkan": "Vulkan", "cuda": "CUDA", "opencl": "OpenCL"}
HEADLINES = {
    "engine/one-launch": "one small launch",
    "primitives/sum-1m": "the sum of a million floats",
    "primitives/argsort-1m": "argsort of a million floats",
    "primitives/sort": "sorting 2²⁶ pairs",
    "image/gaussian-1920x1080": "a Gaussian of 2 on 1920×1080 RGB",
    "image/gaussian-1920x1080-numpy": "the same, NumPy to NumPy",
    "image/general-15": "any 15×15 taps on 4128×2322 RGB",
    "primitives/knn-3d": "12 nearest of a million points in 3D, for a million",
    "mesh/marching-cubes-512": "marching cubes of 512³",
    "geo/krige-1m-numpy": "kriging a million samples onto a million, NumPy to NumPy",
    "render/build": "a ray tracer's tree of a million triangles",
    "command/filter": "`vkcompute filter` on a 4128×2322 JPEG, whole process",
}


@functools.cache
def load(name: str) -> tuple[list[str], Report]:
    """A report, and the names of the files that it comes from."""
    if name != "card":
        return [name], Report.load(ROOT / "bench" / name)
    reports = sorted((load(path.name) for path in (ROOT / "bench").glob("*.json")), key=lambda found: found[1].date)
    on_gpus = [(file, each) for (file,), each in reports if each.results and not each.is_small(each.device_ids[0])]
    newest = on_gpus[-1][1]
    alike = {file: each for file, each in on_gpus if cards_of(each) == cards_of(newest)}
    results = {(result.case, result.device): result for each in alike.values() for result in each.results}
    return list(alike), dataclasses.replace(newest, results=list(results.values()))


def cards_of(report: Report) -> list[tuple[str, str]]:
    return [(device.id, device.name) for device in report.machine.devices]


def figure(value: float | None) -> str:
    return f"{value:,.0f}" if value and value >= 99.95 else milliseconds(value)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Without its empty columns. A heading that starts with > is of a column of numbers."""
    columns = [
        (heading.lstrip(">"), "---:" if heading.startswith(">") else "---", *cells)
        for heading, *cells in zip(headings, *rows, strict=True)
        if any(cells)
    ]
    return (f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def apis_of(report: Report) -> list[str]:
    return [APIS[device.partition(":")[0]] for device in report.device_ids]


def matching(report: Report, pattern: str) -> list[list[Result]]:
    """The results of each case, in the order of the devices. The peaks are shown only as ceilings."""
    cases = [(case, found) for case, found in report.by_case().items() if not case.startswith(summary.PEAKS)]
    return [[found[device] for device in report.device_ids] for case, found in cases if re.match(pattern, case)]


def headlines(file: str, pattern: str) -> Iterator[str]:
    report = load(file)[1]
    found, rows = {first.case: first for first, *_ in matching(report, pattern)}, []
    for case, work in HEADLINES.items():
        if result := found.get(case):
            best = result.best_call_peer
            peer = (best.name, figure(best.call_ms), speed_up(best.call_ms, result.call_ms)) if best else ("",) * 3
            rows.append((work, figure(result.call_ms), *peer, figure(result.replayed_ms)))
    yield f"{report.machine.devices[0].name} through {apis_of(report)[0]}, with {report.machine.cores} CPU cores:"
    yield ""
    yield from table(
        ("Work", ">Our call, ms", "Fastest peer", ">Its call, ms", ">Speed-up", ">Ours replayed, ms"), rows
    )


def machine(file: str, pattern: str) -> Iterator[str]:
    files, report = load(file)
    devices, first = report.machine.devices, report.machine.devices[0]
    names = " and ".join(dict.fromkeys(device.name for device in devices))
    versions = {library: version for name in files for library, version in load(name)[1].machine.libraries.items()}
    libraries = ", ".join(f"{library} {version}" for library, version in versions.items())
    links = " and ".join(f"[{name}](../bench/{name})" for name in files)
    yield f"From {links}, of {report.date[:10]}: {names}, with {report.machine.cores} CPU cores."
    if report.results:
        yield f"Drivers: {'; '.join(device.driver for device in devices)}."
        yield f"Libraries: {libraries}."
        rates = f"{rate(first.copy_gb_s)} GB/s and {rate(first.fma_gflop_s)} GFLOP/s"
        yield f"The ceilings through {apis_of(report)[0]} are {rates}."


def ceilings(file: str, pattern: str) -> Iterator[str]:
    report = load(file)[1]
    rows = (list(map(str, row)) for row in summary.ceilings(report).rows)
    return table(("Ceiling", "Unit", *(f">{api}" for api in apis_of(report))), rows)


def times(file: str, pattern: str) -> Iterator[str]:
    report = load(file)[1]
    headings = (f">{kind}, {api}" for kind in ("Call", "Replayed") for api in apis_of(report))
    rows = (
        (f"`{row[0].case}`", work_of(row[0]), *(figure(r.call_ms) for r in row), *(figure(r.replayed_ms) for r in row))
        for row in matching(report, pattern)
    )
    return table(("Case", "Size", *headings), rows)


def peers(file: str, pattern: str) -> Iterator[str]:
    """Every peer, beside the first API of a card, or beside each CPU driver."""
    report, rows = load(file)[1], []
    apis = apis_of(report)[: None if report.is_small(report.device_ids[0]) else 1]
    for row in matching(report, pattern):
        first, ours = row[0], row[: len(apis)]
        for at, peer in enumerate(peer for peer in first.peers if peer.ms):
            calls = figure(peer.call_ms), *(speed_up(peer.call_ms, each.call_ms) for each in ours)
            replays = figure(first.replayed_ms and peer.ms), *(speed_up(peer.ms, each.replayed_ms) for each in ours)
            rows.append((*(("", "") if at else (f"`{first.case}`", work_of(first))), peer.name, *calls, *replays))
    over_calls, over_replays = ([f">Over {api}'s {kind}" for api in apis] for kind in ("call", "replay"))
    return table(("Case", "Size", "Peer", ">Its call", *over_calls, ">Its device time", *over_replays), rows)


def apis(file: str, pattern: str) -> Iterator[str]:
    report = load(file)[1]
    rows = matching(report, pattern)
    means = {
        "calls": over_fastest([[result.call_ms for result in row] for row in rows])[-1],
        "replayed": over_fastest([[result.replayed_ms for result in row] for row in rows])[-1],
    }
    lines = ((kind, *(f"{mean:.2f}" for mean in row)) for kind, row in means.items() if row)
    return table(("Times", *(f">{api}" for api in apis_of(report))), lines)


def trials(file: str, pattern: str) -> Iterator[str]:
    found = scaling_rows([trial for trial in load(file)[1].scaling if re.match(pattern, trial.name)])
    yield from (*machine(file, pattern), "")
    headings = "Trial", ">Base, ms", ">ms", ">Ratio", ">Host memory", "Work"
    yield from table(headings, ((f"`{name}`", *rest) for name, _, _, *rest in found))


def part(marked: re.Match[str]) -> str:
    kind = {each.__name__: each for each in (headlines, machine, ceilings, times, peers, apis, trials)}[marked[2]]
    return "\n".join([marked[1], *kind(marked[3], marked[4]), "<!-- end -->"])


if __name__ == "__main__":
    for name in PAGES:
        old = (ROOT / name).read_text("utf-8")
        new = re.sub(r"(<!-- (\w+): (\S+) (\S+) -->).*?<!-- end -->", part, old, flags=re.DOTALL)
        if "--check" not in sys.argv:
            (ROOT / name).write_text(new, "utf-8")
        elif new != old:
            sys.exit(f"{name} is stale: run scripts/figures.py")
