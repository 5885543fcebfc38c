"""What opens a report, in a terminal or on the page: anything wrong, the ceilings, and each API against the fastest."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

from vkcompute.base import wording
from vkcompute.base.display import Table
from vkcompute.bench.results import Result
from vkcompute.bench.stored import DeviceRecord, Report

NOT_OFFERED, FAILED = "not offered", "FAILED"
PEAKS = "peak/"  # how the names of the cases of single units start

_MOST_NAMED = 8  # failures; the full tables have them all
_UNSTEADY = 0.25  # a spread


class _Ceiling(NamedTuple):
    label: str
    unit: str
    case: str
    of_result: Callable[[Result], float | None] | None = None
    of_device: Callable[[DeviceRecord], float | None] | None = None  # if it is measured whether or not it is asked for


def _operations(result: Result) -> float | None:
    return result.gflop_s


def _over_the_bus(result: Result) -> float | None:
    return result.shape[0] / result.call_ms / 1e6 if result.shape and result.call_ms else None


def _microseconds(result: Result) -> float | None:
    return result.call_ms and 1000 * result.call_ms


_CEILINGS = (
    _Ceiling("float32", "GFLOP/s", "engine/fma", of_device=lambda device: device.fma_gflop_s),
    _Ceiling("float16", "GFLOP/s", "peak/float16", _operations),
    _Ceiling("float64", "GFLOP/s", "peak/float64", _operations),
    _Ceiling("int32", "GOP/s", "peak/int32", _operations),
    _Ceiling("int8 dot products", "GOP/s", "peak/int8-dot", _operations),
    _Ceiling("float16 matrices, float32 sums", "GFLOP/s", "peak/matrix-float16", _operations),
    _Ceiling("float16 matrices, float16 sums", "GFLOP/s", "peak/matrix-float16-sum16", _operations),
    _Ceiling("int8 matrices", "GOP/s", "peak/matrix-int8", _operations),
    _Ceiling("shared memory, read", "GB/s", "peak/shared-memory", lambda result: result.gb_s),
    _Ceiling("memory, copied", "GB/s", "engine/copy", of_device=lambda device: device.copy_gb_s),
    _Ceiling("host to device", "GB/s", "engine/upload", _over_the_bus),
    _Ceiling("device to host", "GB/s", "engine/download", _over_the_bus),
    _Ceiling("a launch and the wait", "µs", "engine/one-launch", _microseconds),
    _Ceiling("a launch among many, replayed", "µs", "engine/replay", _microseconds),
)


def rate(value: float | None) -> str:
    return "" if not value else f"{value:.2g}" if value < 1 else f"{value:,.{1 if value < 100 else 0}f}"


def verdict(report: Report) -> str:
    checks = [each.ok for each in report.results] + [each.ok for each in report.scaling if each.ok is not None]
    return f"{sum(checks)} of {len(checks)} results are right."


def failures(report: Report) -> list[str]:
    lines = [f"{FAILED}: {each.case} on {each.device}: {each.detail}" for each in report.results if not each.ok]
    lines += [f"{FAILED}: {each.name} on {each.device}: {each.detail}" for each in report.scaling if each.ok is False]
    if len(lines) > _MOST_NAMED + 1:
        lines[_MOST_NAMED:] = [f"{FAILED}: {len(lines) - _MOST_NAMED} more, below."]
    return lines


def cautions(report: Report) -> Iterator[str]:
    """Why a figure may not mean what it seems to."""
    if report.quick:
        yield "Quick sizes show that all works. They are too small to show a GPU's speed."
        return
    if small := [each for each in report.device_ids if report.is_small(each)]:
        yield f"With no GPU behind {' or '.join(small)}, a case runs there at less than the size in its name."
    if unsteady := [each for each in report.results if (each.spread or 0) > _UNSTEADY]:
        worst = max(unsteady, key=lambda each: each.spread or 0)
        yield (
            f"Unsteady: {wording.counted(len(unsteady), 'time')} with a spread over {_UNSTEADY:.0%}, up to "
            f"{worst.spread:.0%} for {worst.case} on {worst.device}. Other work may have shared the machine."
        )


def ceilings(report: Report) -> Table:
    """A row for each that the run measured, or meant to."""
    devices, cases = report.machine.devices, report.by_case()
    lacking = {(each.case, each.device) for each in report.not_run}

    def cell(ceiling: _Ceiling, device: DeviceRecord) -> str:
        result = cases.get(ceiling.case, {}).get(device.id)
        if (ceiling.case, device.id) in lacking:
            return NOT_OFFERED
        if result and not result.ok:
            return FAILED
        if ceiling.of_device:
            return rate(ceiling.of_device(device))
        return rate(ceiling.of_result(result)) if result and ceiling.of_result else ""

    rows = [(each.label, each.unit, *(cell(each, device) for device in devices)) for each in _CEILINGS]
    return Table(("ceiling", "unit", *(f">{device.id}" for device in devices)), [row for row in rows if any(row[2:])])


def over_fastest(rows: list[list[float | None]]) -> list[list[float] | None]:
    """Each row's times over its least, if it has them all. A last row is added, of their geometric means."""
    ratios = [[ms / min(times) for ms in times] if (times := [*filter(None, row)]) == row else None for row in rows]
    return [*ratios, [geometric_mean(column) for column in zip(*filter(None, ratios), strict=True)] or None]


def rivals(report: Report, *, on_gpus: bool) -> Iterator[tuple[str, list[list[Result]]]]:
    """Each processor that several APIs reach: its name, and for each case that is right on all, the results by API.

    CPU drivers all share one processor. The peaks are left out, since they are no work that a program would do.
    """
    by_name: dict[str, list[str]] = {}
    for device in report.machine.devices:
        if device.is_gpu == on_gpus:
            by_name.setdefault(device.name if on_gpus else "CPU drivers", []).append(device.id)
    cases = [found for case, found in report.by_case().items() if not case.startswith(PEAKS)]
    for name, ids in by_name.items():
        rows = [[found[id_] for id_ in ids if id_ in found and found[id_].ok] for found in cases]
        if rows := [row for row in rows if len(row) == len(ids) > 1]:
            yield name, rows


def apis(report: Report) -> Iterator[tuple[str, Table]]:
    """A caption and a table for each processor that several APIs reach."""
    for name, rows in (*rivals(report, on_gpus=True), *rivals(report, on_gpus=False)):
        means = {
            "calls": over_fastest([[result.call_ms for result in row] for row in rows])[-1],
            "replayed": over_fastest([[result.replayed_ms for result in row] for row in rows])[-1],
        }
        if lines := [(kind, *(f"{mean:.2f}" for mean in row)) for kind, row in means.items() if row]:
            caption = f"{name}: each API's time over the fastest one's, in geometric mean over the cases"
            yield caption, Table(("times", *(f">{result.device}" for result in rows[0])), lines)
