"""The report of `time_shader`."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from vkcompute.base import files, wording
from vkcompute.base.display import Table, as_html, as_text
from vkcompute.bench import page
from vkcompute.bench.results import Result, Run
from vkcompute.bench.stored import Report
from vkcompute.bench.summary import rate
from vkcompute.bench.tables import LAUNCH_NOTE, REPLAY_NOTE, ceilings_in_words, milliseconds, percent
from vkcompute.errors import ArgumentError

_HEADINGS = (
    *("shader", "device", "invocations", "check", ">replayed", ">spread", ">call", ">spread"),
    *(">GB/s", ">GFLOP/s", ">of ceiling", ">compile", ">upload", ">download", ">total"),
)


class ShaderTimes:
    """A shader's times by size and device. It is true if something ran and nothing failed, and its text is a table."""

    def __init__(self, run: Run, notes: list[str]) -> None:
        self._run, self._notes = run, notes

    @property
    def results(self) -> tuple[Result, ...]:
        """Each has the fields of a result in the JSON as attributes, such as `device`, `ok` and `device_ms`."""
        return tuple(self._run.results)

    @property
    def ok(self) -> bool:
        return bool(self._run.results) and self._run.ok

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute bench --json` stores it."""
        return self._run.to_dict()

    def save(self, path: files.PathLike, format: str | None = None) -> None:
        """Write it as "json", "csv" or "html": by default, as the file's name ends."""
        writers: dict[str, Callable[[], str]] = {
            "json": lambda: json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n",
            "csv": self._run.to_csv,
            "html": lambda: page.page(Report.of(self.to_dict())),
        }
        if (kind := format or files.path_of(path).suffix[1:].lower()) not in writers:
            raise ArgumentError(f"{path}: cannot be written as {kind!r}; {wording.choices(str(kind), writers)}")
        with files.replacing(path) as scratch:
            scratch.write_text(writers[kind](), "utf-8", "backslashreplace", newline="")

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> Iterator[Table | str]:
        run = self._run
        for device in run.devices:
            ceilings = ceilings_in_words(run.ceilings[device.id])
            name = device.name if device.is_gpu else f"{device.name}, not a GPU"
            yield f"{device.id}  {name}; ceilings: {ceilings}" if ceilings else f"{device.id}  {name}"
        yield from ("", Table(_HEADINGS, list(map(_row, run.results))), "") if run.results else ()
        yield from (f"FAILED: {each.case} on {each.device}: {each.detail}" for each in run.results if not each.ok)
        yield from (f"not run: {each.case} on {each.device}: {each.detail}" for each in run.not_run)
        if any(each.ok for each in run.results):
            yield f"Times are medians in ms. Each result was checked before it was timed.\n{REPLAY_NOTE}\n{LAUNCH_NOTE}"
        elif not run.results:
            yield "FAILED: no device could run it."
        yield from self._notes


def _row(result: Result) -> tuple[str, ...]:
    return (
        result.case,
        result.device,
        result.size.removesuffix(" invocations"),
        "ok" if result.ok else "FAILED",
        milliseconds(result.device_ms),
        percent(result.spread),
        milliseconds(result.call_ms),
        percent(result.call_spread),
        rate(result.gb_s),
        rate(result.gflop_s),
        f"{percent(result.ceiling_share)} {result.ceiling}" if result.ceiling else "",
        *map(milliseconds, (result.compile_ms, result.upload_ms, result.download_ms, result.total_ms)),
    )
