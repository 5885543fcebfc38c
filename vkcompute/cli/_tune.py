"""`vkcompute tune`."""

from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from vkcompute import bench
from vkcompute.base import files, wording
from vkcompute.base.display import Table, as_text
from vkcompute.bench import expressions
from vkcompute.check import notation
from vkcompute.cli import _launching as launching
from vkcompute.cli._shared import Json, OneDevice, Texts, check_outputs, progress, show, takes, write_json
from vkcompute.cli._sources import Entry, Language, SpirvTarget
from vkcompute.errors import ArgumentError
from vkcompute.operations import tuned
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import forget_plans


def command(
    shader: launching.ShaderFile = None,
    threads: launching.Threads = None,
    groups: launching.Groups = None,
    arg: launching.Arguments = None,
    try_: Annotated[
        Texts, takes("NAME=LIST", "Values for a constant, a macro or local_size_x, _y or _z.", "--try")
    ] = None,
    restrict: Annotated[Texts, takes("TEST", "What a candidate must meet, such as 'X * Y <= 1024'.")] = None,
    budget: Annotated[float | None, takes("SECONDS", "Start no candidate after so long.")] = None,
    timeout: Annotated[float | None, takes("SECONDS", "After which one counts as hung. Default: 30 or more.")] = None,
    expect: launching.Expect = None,
    partial: launching.Partial = None,
    scratch: launching.Scratch = None,
    rtol: launching.Rtol = None,
    atol: launching.Atol = None,
    nbytes: launching.Bytes = None,
    operations: launching.Operations = None,
    define: launching.Defines = None,
    include: launching.Include = None,
    language: Language = None,
    entry: Entry = None,
    spirv_target: SpirvTarget = None,
    tag: Annotated[str | None, takes("NAME", "Keep the result apart from the shader's others.")] = None,
    only: Annotated[Texts, takes("PREFIX", "Only the library's constants whose names start so. Repeatable.")] = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Report the best, and keep nothing.")] = False,
    stored: Annotated[bool, typer.Option("--stored", help="Run nothing: list what is kept for the device.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Run nothing: remove all that is kept for it.")] = False,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Find the quickest constants for your shader or the library.

    Each combination of the --try values is checked, against --expect or else against the shader at its defaults, and
    then timed. One that is wrong, over a limit, hangs or will not compile is listed with the reason. The best is kept
    for this device and driver, where vkc.bench.tuned finds it. Arguments are given as for `vkcompute check`. In
    --threads and --groups, {...} is worked out for each candidate, and rounded up.

    Without a shader it tunes the library's operations, which use the result from then on.

    \b
    Examples:
      vkcompute tune saxpy.comp --threads 1000000 --arg a=2.0 --arg count=1000000 \\
          --arg x=random:float32:1000000 --arg y=zeros:float32:1000000 \\
          --try local_size_x=64,128,256,512
      vkcompute tune sum.comp --threads '{4096/RUN}' --arg ... --try RUN=1,2,4 \\
          --try GROUP=64,256 --restrict 'RUN * GROUP <= 512' --json best.json
      vkcompute tune --device vulkan:0 --budget 120
    """
    for_a_shader: dict[str, Any] = {"--threads": threads, "--groups": groups, "--arg": arg, "--try": try_}
    for_a_shader |= {"--restrict": restrict, "--expect": expect, "--partial": partial, "--scratch": scratch}
    for_a_shader |= {"--rtol": rtol, "--atol": atol, "--bytes": nbytes, "--operations": operations, "--tag": tag}
    for_a_shader |= {"--define": define, "--include": include, "--language": language, "--entry": entry}
    for_a_shader |= {"--spirv-target": spirv_target}
    if stored or forget:
        others = {"a shader": shader, "--only": only, "--budget": budget, "--timeout": timeout, "--json": json}
        others |= {"--no-store": no_store, "--stored": stored and forget}
        launching.refuse_options(for_a_shader | others, f"does not go with {'--forget' if forget else '--stored'}")
        (_forget if forget else _list)(registry.device(device))
    read = [shader, *notation.files_named(arg), *notation.files_named(expect)]
    launching.check_reports(json, read=read)
    common: dict[str, Any] = {"device": device, "budget": budget, "timeout": timeout, "store": not no_store}
    try:
        with progress() as step, files.noting_reads() as included:
            if shader is None:
                launching.refuse_options(for_a_shader, "is for a shader, and none was given: vkcompute tune SHADER ...")
                found: Any = bench.tune_library(only=only, progress=step, **common)
            else:
                launching.refuse_options({"--only": only}, "chooses among the library's constants, not a shader's")
                if not (choices := notation.named(try_, "--try", expressions.values_of)):
                    raise ArgumentError(f"{shader}: give the values to try, such as --try TILE=8,16,32")
                invocations, counts = launching.launch_sizes(shader, threads, groups, choices)
                found = bench.tune(
                    shader,
                    invocations,
                    notation.named(arg, "--arg", notation.resource),
                    choices,
                    notation.named(expect, "--expect", notation.data),
                    groups=counts,
                    restrictions=restrict or [],
                    partial=partial or [],
                    scratch=scratch or [],
                    rtol=rtol,
                    atol=atol,
                    nbytes=launching.amount(nbytes, "--bytes", ())({}),
                    operations=launching.amount(operations, "--operations", ())({}),
                    tag=tag,
                    defines=notation.macros(define),
                    include_dirs=include or [],
                    language=language,
                    entry=entry,
                    target=spirv_target,
                    progress=step,
                    **common,
                )
    except KeyboardInterrupt as interrupt:
        show(*getattr(interrupt, "__notes__", ()))
        raise
    show(repr(found))  # first, so that a full disk does not lose it
    check_outputs(json, inputs=map(Path, included))
    write_json(json, found.to_dict())
    raise typer.Exit(not found.ok)


def _list(device: Device) -> NoReturn:
    rows = []
    for entry in tuned.entries(device):
        is_stale = entry.fingerprint.startswith("vkcompute ") and entry.fingerprint != tuned.library_fingerprint()
        rows.append(
            (entry.name, expressions.spelled(entry.best), entry.date, "of another release, so unused" * is_stale)
        )
    table = Table(("tuned", "best", "date", ""), rows)
    show(as_text([f"{device.id}: {tuned.folder_of(device)}", table]) if rows else f"Nothing is kept for {device.id}.")
    raise typer.Exit


def _forget(device: Device) -> NoReturn:
    show(f"Removed {wording.counted(tuned.forget(device), 'result')} for {device.id}.")
    forget_plans(device)
    raise typer.Exit
