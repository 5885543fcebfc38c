"""`vkcompute bench`."""

import dataclasses
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from vkcompute.bench import _compare, _page, _runner, _tables
from vkcompute.bench import _scaling as trials
from vkcompute.bench._results import Run
from vkcompute.bench._stored import Report
from vkcompute.cli._shared import (
    Devices,
    Json,
    Only,
    check_distinct,
    check_outputs,
    progress,
    show,
    write_json,
    write_text,
)
from vkcompute.errors import ArgumentError
from vkcompute.runtime import registry


def command(
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes and few samples.")] = False,
    only: Only = None,
    device: Devices = None,
    peers: Annotated[bool, typer.Option("--peers", help="Also time the other libraries that are installed.")] = False,
    scaling: Annotated[
        bool, typer.Option("--scaling", help="Instead, time large inputs, two devices and workers, from one device.")
    ] = False,
    json: Json = None,
    csv: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the results as CSV.")] = None,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write the report as a page.")
    ] = None,
    stored: Annotated[
        Path | None, typer.Option("--from", metavar="JSON", help="Run nothing: write --html of this report.")
    ] = None,
    compare: Annotated[
        tuple[Path, Path] | None, typer.Option("--compare", metavar="A B", help="Run nothing: compare two reports.")
    ] = None,
) -> None:
    """Check, then time, the library's cases on every device.

    \b
    Examples:
      vkcompute bench --quick --html report.html
      vkcompute bench --only image/box --device vulkan --peers --json box.json
      vkcompute bench --scaling --only growth
      vkcompute bench --compare before.json after.json
    """
    check_outputs(json, csv, html)
    for source in compare or [stored]:
        check_distinct(source, json, csv, html)
    runs = quick or only or device or peers or scaling or csv
    if compare:
        if runs or stored or html:
            raise ArgumentError("--compare runs nothing, and takes only --json")
        _comparison(compare, json)
    if stored:
        if runs or json or not html:
            raise ArgumentError("--from runs nothing, and takes only --html, which it needs")
        write_text(html, _page.page(Report.load(stored)))
        return
    if scaling:
        if peers or csv or len(device or ()) > 1:
            raise ArgumentError("--scaling takes one --device, and neither --peers nor --csv")
        _scaling(Run([registry.device(device[0] if device else None)], quick), only, json, html)

    cases = _runner.timed_cases(only)
    devices = registry.several(device) if device else registry.devices()
    if not only and not any(each.is_gpu for each in devices):
        cases = [case for case in cases if not case.is_series]
    if not devices:
        show(f"vkcompute: {registry.no_device_message()}\n")
    run = Run(devices, quick or not devices)
    try:
        with progress() as step:
            if devices:
                _runner.run(run, cases, peers, step)
            else:
                _runner.run_references(run, cases, step)
        _write(run, json, html)
        if csv:
            write_text(csv, run.to_csv())
    finally:  # so that neither Ctrl-C nor a full disk loses what was measured
        show(*_tables.report(run, peers))
    raise typer.Exit(not run.ok)


def _scaling(run: Run, only: list[str] | None, json: Path | None, html: Path | None) -> NoReturn:
    names = trials.select(only)
    try:
        with progress() as step:
            trials.run(run, names, step)
        _write(run, json, html)
    finally:
        show(*_tables.scaling(run))
    raise typer.Exit(not run.ok)


def _write(run: Run, json: Path | None, html: Path | None) -> None:
    write_json(json, fields := run.to_dict())
    if html:
        write_text(html, _page.page(Report.of(fields)))


def _comparison(paths: tuple[Path, Path], json: Path | None) -> NoReturn:
    reports, names = (Report.load(paths[0]), Report.load(paths[1])), (str(paths[0]), str(paths[1]))
    changes = _compare.changes(*reports)
    write_json(json, {"format": 1, "reports": names, "changes": list(map(dataclasses.asdict, changes))})
    show(*_compare.tables(names, reports, changes))
    raise typer.Exit
