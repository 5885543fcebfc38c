"""A check's report, for a terminal."""

from collections.abc import Iterator

from rich.table import Table

from vkcompute.check._report import Report, Result


def report(found: Report) -> Iterator[Table | str]:
    """A row for each case or buffer and a column for each device, each cell with its worst error."""
    yield from (f"{device.id}  {device.name}" for device in found.devices)
    table = Table("", *(device.id for device in found.devices), "tolerance", "worst error", box=None, pad_edge=False)
    for name in dict.fromkeys(result.name for result in found.results):
        row = [result for result in found.results if result.name == name]
        worst = max(row, key=lambda result: (result.status == "failed", result.error or 0))
        tolerance = "" if worst.tolerance is None else f"{worst.tolerance:.3g}"
        place = f"{worst.device} {worst.detail}" if worst.error else ""
        table.add_row(name, *map(_cell, row), tolerance, "see below" if worst.status == "failed" else place)
    yield from ("", table, "", repr(found))


def _cell(result: Result) -> str:
    word = {"passed": "ok", "failed": "FAILED", "not run": "not run"}[result.status]
    return word if result.error is None else f"{word} {result.error:.3g}"
