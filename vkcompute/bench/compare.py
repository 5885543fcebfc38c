"""Two reports side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import NamedTuple

from rich.table import Table

from vkcompute.bench.results import Result
from vkcompute.bench.stored import Report
from vkcompute.bench.tables import milliseconds, new_table, percent, work_of

_LEAST_NOISE = 0.02  # between two runs, however steady each was


class _Difference(NamedTuple):
    ms: tuple[float | None, float | None]
    ratio: float | None  # the second time over the first, if they are of the same work
    noise: float | None
    verdict: str


@dataclass(frozen=True)
class Change:
    case: str
    size: str
    devices: tuple[str | None, str | None]
    is_replayed: bool
    own: _Difference  # on the case's clock
    call: _Difference
    has_failed: bool  # in the second report

    def to_dict(self) -> dict[str, object]:
        fields = {"case": self.case, "size": self.size, "devices": self.devices, "replayed": self.is_replayed}
        return fields | self.own._asdict() | {f"call_{name}": value for name, value in self.call._asdict().items()}


def _difference(first: Result | None, second: Result | None, time: str, spread: str) -> _Difference:
    """Of the time and the spread that have these names."""
    a, b = (getattr(result, time, None) for result in (first, second))
    ratio = noise = None
    if first is None or second is None:
        verdict = "only in A" if first else "only in B"
    elif failed := [name for name, result in (("A", first), ("B", second)) if not (result.ok and result.ms)]:
        verdict = f"FAILED in {' and '.join(failed)}"
    elif not (a and b):  # an older report
        verdict = "only in A" if a else "only in B" if b else "not timed"
    elif (first.shape, first.clock) != (second.shape, second.clock):
        verdict = "other sizes"
    else:
        ratio, noise = b / a, max(sum(getattr(result, spread) or 0 for result in (first, second)), _LEAST_NOISE)
        verdict = "SLOWER" if ratio > 1 + noise else "faster" if ratio * (1 + noise) < 1 else "same"
    return _Difference((a, b), ratio, noise, verdict)


def _change(first: Result | None, second: Result | None) -> Change:
    found = [result for result in (first, second) if result]
    size = "; ".join({result.shape: work_of(result) for result in found}.values())
    devices = first.device if first else None, second.device if second else None
    own, call = _difference(first, second, "ms", "spread"), _difference(first, second, "call_ms", "call_spread")
    is_replayed = any(result.clock == "device" for result in found)
    return Change(found[0].case, size, devices, is_replayed, own, call, has_failed=bool(second and not second.ok))


def changes(first: Report, second: Report) -> list[Change]:
    """Devices are paired by their ids, unless each report has only one."""
    is_single = len(first.device_ids) == len(second.device_ids) == 1
    a, b = ({(each.case, is_single or each.device): each for each in report.results} for report in (first, second))
    found = [_change(a.get(key), b.get(key)) for key in a | b]
    refused = {(each.case, each.device) for each in second.not_run}  # a shader that ran in A must still run
    return [replace(each, has_failed=True) if (each.case, each.devices[0]) in refused else each for each in found]


def regressions(found: list[Change], most_percent: float) -> list[str]:
    """What fails a job that allows B to be so much slower, on each case's own clock. Noise alone fails nothing."""
    failures = []
    for change in found:
        what, (_, ratio, _, verdict) = f"{change.case} on {change.devices[1] or change.devices[0]}", change.own
        if verdict == "SLOWER" and ratio and ratio > 1 + most_percent / 100:
            failures.append(f"{what} is {ratio - 1:.1%} slower, and {most_percent:g}% is allowed")
        elif change.has_failed:
            failures.append(f"{what} gives a wrong result, or none, in B")
    if not any(change.own.ratio for change in found):
        failures.append("no time could be compared")
    return failures


def uncompared(found: list[Change]) -> list[str]:
    """What A timed and B neither timed alike nor failed, so that no threshold can be held against it."""
    lost = [each for each in found if each.own.ms[0] and not (each.own.ratio or each.has_failed)]
    return [f"{each.case} on {each.devices[0]} ({each.own.verdict})" for each in lost]


def tables(names: tuple[str, str], reports: tuple[Report, Report], found: list[Change]) -> Iterator[Table | str]:
    for letter, name, report in zip("AB", names, reports, strict=True):
        version = report.machine.libraries.get("vkcompute", "unknown")
        yield f"{letter}: {name}, {report.date}, vkcompute {version}{', quick sizes' if report.quick else ''}"
        yield from (f"   {device.id}  {device.name}, {device.driver}" for device in report.machine.devices)
    calls = [(each, each.call) for each in found if any(each.call.ms) or not each.is_replayed]
    yield from _section("Calls, on the wall clock:", calls)
    yield from _section("Replayed, on the device's clock:", [(each, each.own) for each in found if each.is_replayed])
    has_trials = any(report.scaling for report in reports)
    if has_trials:
        yield from ("", "Trials of scaling have no spread, and are not compared; `--from JSON --html FILE` shows them.")
    if not any(each.own.ratio for each in found) and (found or not has_trials):
        yield from ("", "The reports have no time of the same work on the same device's id.")


def _section(title: str, rows: list[tuple[Change, _Difference]]) -> Iterator[Table | str]:
    table = new_table("case", "device", ">A, ms", ">B, ms", ">B over A", ">spread", "", "size")
    for change, (times, ratio, noise, verdict) in rows:
        devices = ", ".join(dict.fromkeys(filter(None, change.devices)))
        figures = *map(milliseconds, times), f"{ratio:.2f}" if ratio else "", percent(noise)
        table.add_row(change.case, devices, *figures, "" if verdict == "same" else verdict, change.size)
    yield from ("", title, table) if rows else ()
    if ratios := [each.ratio for _, each in rows if each.ratio]:
        slower, faster = (sum(each.verdict == verdict for _, each in rows) for verdict in ("SLOWER", "faster"))
        yield f"Of {len(ratios)} times, {slower} are slower in B and {faster} faster by more than their spreads."
        yield f"In geometric mean B takes {geometric_mean(ratios):.2f} of A's time."
