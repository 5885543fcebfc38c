"""Two reports side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from rich.table import Table

from vkcompute.bench.results import Result
from vkcompute.bench.stored import Report
from vkcompute.bench.tables import milliseconds, new_table, percent

_LEAST_NOISE = 0.02  # between two runs, however steady each was


@dataclass(frozen=True)
class Change:
    case: str
    devices: tuple[str | None, str | None]
    ms: tuple[float | None, float | None]
    ratio: float | None  # the second time over the first, if they are of the same work
    noise: float | None
    verdict: str


def _change(first: Result | None, second: Result | None) -> Change:
    some = first or second
    assert some
    ratio = noise = None
    if first is None or second is None:
        verdict = "only in A" if first else "only in B"
    elif not (first.ok and second.ok and first.ms and second.ms):
        failed = [name for name, result in (("A", first), ("B", second)) if not (result.ok and result.ms)]
        verdict = f"FAILED in {' and '.join(failed)}"
    elif (first.shape, first.clock) != (second.shape, second.clock):
        verdict = "other sizes"
    else:
        ratio, noise = second.ms / first.ms, max((first.spread or 0) + (second.spread or 0), _LEAST_NOISE)
        verdict = "SLOWER" if ratio > 1 + noise else "faster" if ratio * (1 + noise) < 1 else "same"
    devices = first.device if first else None, second.device if second else None
    times = first.ms if first else None, second.ms if second else None
    return Change(some.case, devices, times, ratio, noise, verdict)


def changes(first: Report, second: Report) -> list[Change]:
    """Devices are paired by their ids, unless each report has only one."""
    is_single = len(first.device_ids) == len(second.device_ids) == 1
    a, b = ({(each.case, is_single or each.device): each for each in report.results} for report in (first, second))
    return [_change(a.get(key), b.get(key)) for key in a | b]


def tables(names: tuple[str, str], reports: tuple[Report, Report], found: list[Change]) -> Iterator[Table | str]:
    for letter, name, report in zip("AB", names, reports, strict=True):
        version = report.machine.libraries.get("vkcompute", "unknown")
        yield f"{letter}: {name}, {report.date}, vkcompute {version}{', quick sizes' if report.quick else ''}"
        yield from (f"   {device.id}  {device.name}, {device.driver}" for device in report.machine.devices)
    table = new_table("case", "device", ">A, ms", ">B, ms", ">B over A", ">spread", "")
    for each in found:
        devices = ", ".join(dict.fromkeys(filter(None, each.devices)))
        figures = *map(milliseconds, each.ms), f"{each.ratio:.2f}" if each.ratio else "", percent(each.noise)
        table.add_row(each.case, devices, *figures, "" if each.verdict == "same" else each.verdict)
    yield from ("", table, "") if found else [""]
    if any(report.scaling for report in reports):
        yield "Trials of scaling have no spread, and are not compared; `--from JSON --html FILE` shows them."
    if ratios := [each.ratio for each in found if each.ratio]:
        slower, faster = (sum(each.verdict == verdict for each in found) for verdict in ("SLOWER", "faster"))
        yield f"Of {len(ratios)} times, {slower} are slower in B and {faster} faster by more than their spreads."
        yield f"In geometric mean B takes {geometric_mean(ratios):.2f} of A's time."
    elif found or not any(report.scaling for report in reports):
        yield "The reports have no time of the same work on the same device's id."
