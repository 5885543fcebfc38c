"""The benchmark's report, for a terminal."""

from collections.abc import Iterator

from rich.table import Table

from vkcompute.base import wording
from vkcompute.base.display import as_text
from vkcompute.bench import summary
from vkcompute.bench.results import REFERENCE, Ceilings, Result, Run, Trial
from vkcompute.bench.stored import Report
from vkcompute.bench.summary import over_fastest, rate
from vkcompute.runtime import Device

CALL_NOTE = "A call is the public function and the wait for its result, on the wall clock."
LAUNCH_NOTE = "A call is the kernel's launch from Python and the wait for it, on the wall clock."
REPLAY_NOTE = "Replayed is a recording of the same work on the device's clock, with no Python in it."
SCALING_NOTE = "The base is a tenth of the input for growth, the GPU alone for a team, and one worker for two."


def report(run: Run, with_peers: bool) -> Iterator[Table | str]:
    found = Report.of_run(run)
    if run.devices:
        yield from _summary(run, found)
    for device in run.devices:
        results = [result for result in run.results if result.device == device.id]
        yield _heading(device)
        yield _stages(results)
        yield from (f"FAILED: {result.case}: {result.detail}" for result in results if not result.ok)
        if lacking := [each.case for each in run.not_run if each.device == device.id]:
            yield f"{summary.NOT_OFFERED} in hardware: {', '.join(lacking)}"
        if with_peers:
            yield from _peers(results)
        yield ""
    if references := [result for result in run.results if result.device == REFERENCE]:
        table = new_table("case", "size", ">ms", ">spread")
        for result in references:
            table.add_row(result.case, result.size, milliseconds(result.total_ms), percent(result.spread))
        yield from ("The float64 references, in NumPy:", table)
    yield from _apis(found)
    if run.devices:
        yield "Times are medians in ms. Each result was checked before it was timed."
        yield from (CALL_NOTE, REPLAY_NOTE)


def scaling(run: Run) -> Iterator[Table | str]:
    table = new_table("trial", "device", "check", ">base ms", ">ms", ">ratio", ">host memory", "work")
    for row in scaling_rows(run.scaling):
        table.add_row(*row)
    yield from (table, SCALING_NOTE)


def scaling_rows(trials: list[Trial]) -> Iterator[tuple[str, ...]]:
    for trial in trials:
        ratio = f"{trial.ms / trial.base_ms:.2f}" if trial.ms and trial.base_ms else ""
        verdict = {True: "ok", False: "FAILED", None: "not run"}[trial.ok]
        memory = wording.size(trial.host_bytes) if trial.host_bytes else ""
        times = milliseconds(trial.base_ms), milliseconds(trial.ms)
        yield trial.name, trial.device, verdict, *times, ratio, memory, trial.detail


def new_table(*headings: str) -> Table:
    """A heading that starts with > is of a column of numbers."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left")
    return table


def milliseconds(ms: float | None) -> str:
    return "" if ms is None else f"{ms:.0f}" if ms >= 99.95 else f"{ms:#.3g}" if ms >= 0.001 else f"{ms:.5f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def speed_up(theirs: float | None, ours: float | None) -> str:
    return "" if not (theirs and ours) else f"{theirs / ours:,.{0 if theirs > 99.5 * ours else 2}f}×"


def work_of(result: Result) -> str:
    """Its size and, unless they are resident, where its inputs come from."""
    return result.size + {"numpy": ", from NumPy", "file": ", whole process"}.get(result.data, "")


def ceilings_in_words(ceilings: Ceilings) -> str:
    rates = (("copy", ceilings.copy_gb_s, "GB/s"), ("FMA", ceilings.fma_gflop_s, "GFLOP/s"))
    return ", ".join(f"{name} {rate(value)} {unit}" for name, value, unit in rates if value)


def _summary(run: Run, found: Report) -> Iterator[str]:
    yield from map(_heading, run.devices)
    yield from ("", summary.verdict(found), *summary.failures(found), *summary.cautions(found), "")
    if (ceilings := summary.ceilings(found)).rows:
        yield from (as_text([ceilings]), "")
    for caption, table in summary.apis(found):
        yield from (as_text([caption, table]), "")


def _heading(device: Device) -> str:
    return f"{device.id}  {device.name}{'' if device.is_gpu else ', not a GPU'}"


def _stages(results: list[Result]) -> Table:
    stages = ">allocate", ">upload", ">download", ">total"
    table = new_table("case", "size", "check", ">call", ">spread", ">replayed", ">spread", ">of ceiling", *stages)
    for result in results:
        table.add_row(
            result.case,
            work_of(result),
            "ok" if result.ok else "FAILED",
            milliseconds(result.call_ms),
            percent(result.call_spread),
            milliseconds(result.replayed_ms),
            percent(result.spread) if result.replayed_ms else "",
            f"{percent(result.ceiling_share)} {result.ceiling:>4}" if result.ceiling else "",
            *map(milliseconds, (result.allocate_ms, result.upload_ms, result.download_ms, result.total_ms)),
        )
    return table


def _peers(results: list[Result]) -> Iterator[Table | str]:
    calls, replays = (">our call", ">its call", ">speed-up"), (">ours replayed", ">its device time", ">speed-up")
    table = new_table("case", "size", "peer", *calls, *replays)
    for result in results:
        timed = sorted((peer for peer in result.peers if peer.call_ms), key=lambda peer: peer.call_ms or 0)
        for at, peer in enumerate(timed):
            cells = ["", "", peer.name] if at else [result.case, work_of(result), peer.name]
            for ours, theirs in ((result.call_ms, peer.call_ms), (result.replayed_ms, peer.ms)):
                cells += [milliseconds(ours), milliseconds(theirs), speed_up(theirs, ours)] if ours else []
            table.add_row(*cells)
    yield ""
    yield table if table.rows else "No peer is installed for this device and these cases; docs/benchmark.md lists them."
    for result in results:
        yield from (f"not timed: {peer.name} for {result.case}: {peer.detail}" for peer in result.peers if not peer.ms)


def _apis(found: Report) -> Iterator[Table | str]:
    """For each GPU that several APIs reach, each one's time over the fastest one's."""
    for name, rows in summary.rivals(found, on_gpus=True):
        ids = [result.device for result in rows[0]]
        table = new_table("case", "size", *(f">{id_} {kind}" for kind in ("call", "replayed") for id_ in ids))
        labels = [*((row[0].case, row[0].size) for row in rows), ("geometric mean", "")]
        calls = over_fastest([[result.call_ms for result in row] for row in rows])
        replays = over_fastest([[result.replayed_ms for result in row] for row in rows])
        for label, *both in zip(labels, calls, replays, strict=True):
            ratios = (ratio for each in both for ratio in each or [0] * len(ids))
            table.add_row(*label, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios))
        yield from (f"{name}: time over the fastest API's", table, "")
