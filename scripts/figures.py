"""Writes the tables of docs/benchmark.md from the results in bench/. With --check, it fails if they are stale.

A table stands between `<!-- KIND: FILE PATTERN -->` and `<!-- end -->`, and has the names that match the pattern.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from vkcompute.bench.stored import Report
from vkcompute.bench.tables import milliseconds, scaling_rows

ROOT = Path(__file__).resolve().parent.parent
APIS = {"vulkan": "Vulkan", "cuda": "CUDA", "opencl": "OpenCL"}


def figure(value: float | None) -> str:
    return f"{value:,.0f}" if value and value >= 99.95 else milliseconds(value)


def times(report: Report, pattern: str) -> Iterator[Sequence[str]]:
    names = [APIS[device.partition(":")[0]] for device in report.device_ids]
    yield "Case", *names, "Fastest peer", "Its time", f"Over {names[0]}'s"
    yield "---", *["---:"] * len(names), "---", "---:", "---:"
    for case, found in report.by_case().items():
        if re.match(pattern, case):
            first = found[report.device_ids[0]]
            best = first.best_peer
            peer = (
                (best.name, figure(best.ms), f"{figure(best.ms / first.ms)}×")
                if best and best.ms and first.ms
                else ("",) * 3
            )
            yield f"`{case}`", *(figure(found[device].ms) for device in report.device_ids), *peer


def peers(report: Report, pattern: str) -> Iterator[Sequence[str]]:
    names = [APIS[device.partition(":")[0]] for device in report.device_ids]
    yield "Case", *names, "Peer", "Its time", *(f"Over {name}'s" for name in names)
    yield "---", *["---:"] * len(names), "---", "---:", *["---:"] * len(names)
    for case, found in report.by_case().items():
        if re.match(pattern, case):
            ours = [found[device].ms for device in report.device_ids]
            start = [f"`{case}`", *map(figure, ours)]
            for peer in found[report.device_ids[0]].peers:
                if peer.ms:
                    yield *start, peer.name, figure(peer.ms), *(f"{peer.ms / ms:.2f}×" if ms else "" for ms in ours)
                    start = [""] * len(start)


def trials(report: Report, pattern: str) -> Iterator[Sequence[str]]:
    yield "Trial", "Base, ms", "ms", "Ratio", "Host memory", "Work"
    yield "---", "---:", "---:", "---:", "---:", "---"
    for name, _, _, *rest in scaling_rows([trial for trial in report.scaling if re.match(pattern, trial.name)]):
        yield f"`{name}`", *rest


def table(marked: re.Match[str]) -> str:
    kind = {"times": times, "peers": peers, "trials": trials}[marked[2]]
    rows = kind(Report.load(ROOT / "bench" / marked[3]), marked[4])
    return "\n".join([marked[1], *(f"| {' | '.join(row)} |" for row in rows), "<!-- end -->"])


if __name__ == "__main__":
    old = (page := ROOT / "docs/benchmark.md").read_text("utf-8")
    new = re.sub(r"(<!-- (times|peers|trials): (\S+) (\S+) -->).*?<!-- end -->", table, old, flags=re.DOTALL)
    if "--check" not in sys.argv:
        page.write_text(new, "utf-8")
    elif new != old:
        sys.exit("docs/benchmark.md is stale: run scripts/figures.py")
