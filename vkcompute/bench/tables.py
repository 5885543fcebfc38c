"""The benchmark's report, for a terminal."""

from collections.abc import Iterator
from statistics import geometric_mean

from rich.table import Table

from vkcompute.base import wording
from vkcompute.bench.results import REFERENCE, Result, Run, Trial
from vkcompute.runtime import Device

SCALING_NOTE = "The base is a tenth of the input for growth, the GPU alone for a team, and one worker for two."


def report(run: Run, with_peers: bool) -> Iterator[Table | str]:
    for device in run.devices:
        results = [result for result in run.results if result.device == device.id]
        yield _heading(run, device)
        yield _stages(results)
        yield from (f"FAILED: {result.case}: {result.detail}" for result in results if not result.ok)
        if with_peers:
            yield from _peers(results)
        yield ""
    if references := [result for result in run.results if result.device == REFERENCE]:
        table = new_table("case", "shape", ">ms", ">spread")
        for result in references:
            table.add_row(result.case, shape_of(result), milliseconds(result.total_ms), percent(result.spread))
        yield from ("The float64 references, in NumPy:", table)
    yield from _apis(run)
    if run.devices:
        yield "Times are medians in ms. Each result was checked before it was timed."
        yield "* is the case's own clock: the device's, or else the wall's for one call."
        if run.quick:
            yield "Quick sizes show that all works. They are too small to show a GPU's speed."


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


def rate(value: float | None) -> str:
    return f"{value:,.{1 if value < 100 else 0}f}" if value else ""


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def shape_of(result: Result) -> str:
    return "×".join(map(str, result.shape))


def _heading(run: Run, device: Device) -> str:
    ceilings = run.ceilings[device.id]
    rates = (("copy", ceilings.copy_gb_s, "GB/s"), ("FMA", ceilings.fma_gflop_s, "GFLOP/s"))
    measured = ", ".join(f"{name} {rate(value)} {unit}" for name, value, unit in rates if value) or "none measured"
    return f"{device.id}  {device.name}{'' if device.is_gpu else ', not a GPU'}\nceilings: {measured}"


def _stages(results: list[Result]) -> Table:
    table = new_table(
        "case", "shape", "check", ">allocate", ">upload", ">kernel ", ">download", ">total ", ">spread", ">of ceiling"
    )
    for result in results:
        marks = "  " if not result.ok else "* " if result.clock == "device" else " *"
        table.add_row(
            result.case,
            shape_of(result),
            "ok" if result.ok else "FAILED",
            milliseconds(result.allocate_ms),
            milliseconds(result.upload_ms),
            milliseconds(result.device_ms) + marks[0],
            milliseconds(result.download_ms),
            milliseconds(result.total_ms) + marks[1],
            percent(result.spread),
            f"{percent(result.ceiling_share)} {result.ceiling:>4}" if result.ceiling else "",
        )
    return table


def _peers(results: list[Result]) -> Iterator[Table | str]:
    table = new_table("case", ">ms", "fastest peer", ">peer ms", ">speed-up")
    for result in results:
        if (best := result.best_peer) and best.ms and result.ms:
            speed_up = f"{best.ms / result.ms:.2f}×"
            table.add_row(result.case, milliseconds(result.ms), best.name, milliseconds(best.ms), speed_up)
    yield ""
    yield table if table.rows else "No peer is installed for this device and these cases; docs/benchmark.md lists them."
    for result in results:
        yield from (f"not timed: {peer.name} for {result.case}: {peer.detail}" for peer in result.peers if not peer.ms)


def _apis(run: Run) -> Iterator[Table | str]:
    """For each GPU that several APIs reach, each one's time over the fastest one's."""
    for name in dict.fromkeys(device.name for device in run.devices if device.is_gpu):
        ids = [device.id for device in run.devices if device.name == name]
        times: dict[str, list[float]] = {}
        for result in run.results:
            if result.device in ids and result.ms:
                times.setdefault(result.case, []).append(result.ms)
        ratios = {case: [ms / min(row) for ms in row] for case, row in times.items() if len(row) == len(ids) > 1}
        if ratios:
            table = new_table("case", *(f">{id_}" for id_ in ids))
            means = [geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
            for case, row in (*ratios.items(), ("geometric mean", means)):
                table.add_row(case, *(f"{ratio:.2f}" for ratio in row))
            yield from (f"{name}: time over the fastest API's", table, "")
