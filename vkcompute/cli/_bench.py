"""`vkcompute bench`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from vkcompute.bench import _tables
from vkcompute.bench._results import Run
from vkcompute.cli._shared import Devices, Json, Only, check_outputs, progress, show, write_json, write_text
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
) -> None:
    """Check, then time, the library's cases on every device.

    \b
    Examples:
      vkcompute bench --quick
      vkcompute bench --only image/box --device vulkan --peers --json box.json
      vkcompute bench --scaling --only growth
    """
    from vkcompute.bench import _runner  # which imports every family

    check_outputs(json, csv)
    if json and csv and json.resolve() == csv.resolve():
        raise ArgumentError(f"--json and --csv both name {json}")
    if scaling:
        if peers or csv or len(device or ()) > 1:
            raise ArgumentError("--scaling takes one --device, and neither --peers nor --csv")
        _scaling(Run([registry.device(device[0] if device else None)], quick), only, json)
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
        write_json(json, run.to_dict())
        if csv:
            write_text(csv, run.to_csv())
    finally:  # so that neither Ctrl-C nor a full disk loses what was measured
        show(*_tables.report(run, peers))
    raise typer.Exit(not run.ok)


def _scaling(run: Run, only: list[str] | None, json: Path | None) -> NoReturn:
    from vkcompute.bench import _scaling as trials

    names = trials.select(only)
    try:
        with progress() as step:
            trials.run(run, names, step)
        write_json(json, run.to_dict())
    finally:
        show(*_tables.scaling(run))
    raise typer.Exit(not run.ok)
