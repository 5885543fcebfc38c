"""`vkcompute check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vkcompute.base import files
from vkcompute.check import (
    PortabilityReport,
    ProjectReport,
    check_cases,
    check_portability,
    check_project,
    cross_check,
    inputs,
    notation,
    tables,
)
from vkcompute.check.loading import with_lines
from vkcompute.cli import _launching as launching
from vkcompute.cli._shared import Devices, Json, Only, Texts, check_outputs, progress, show, takes, write_json
from vkcompute.cli._sources import Entry, Language, SpirvTarget
from vkcompute.errors import ArgumentError

_LIBRARY_REPORT = Path("vkcompute-portability.json")


def command(
    shader: Annotated[
        Path | None, typer.Argument(metavar="SHADER", help="A GLSL, .hlsl, .slang or .spv file, or a project's .toml.")
    ] = None,
    threads: launching.Threads = None,
    groups: launching.Groups = None,
    arg: launching.Arguments = None,
    expect: launching.Expect = None,
    partial: launching.Partial = None,
    rtol: launching.Rtol = None,
    atol: launching.Atol = None,
    define: launching.Defines = None,
    include: launching.Include = None,
    language: Language = None,
    entry: Entry = None,
    spirv_target: SpirvTarget = None,
    portability: Annotated[bool, typer.Option("--portability", help="Give a verdict for each vendor's GPUs.")] = False,
    require: Annotated[Texts, takes("PROFILE", "Also fail outside minimum or portable.")] = None,
    robust_buffers: Annotated[
        bool, typer.Option("--robust-buffers", help="Your host enables robustBufferAccess.")
    ] = False,
    subgroup_size: Annotated[int | None, takes("N", "Your host requires full subgroups of this size.")] = None,
    baseline: Annotated[Path | None, takes("FILE", "Accept the findings that this file lists.")] = None,
    write_baseline: Annotated[Path | None, takes("FILE", "Accept every finding, and list them in this file.")] = None,
    only: Only = None,
    device: Devices = None,
    json: Json = None,
    sarif: Annotated[Path | None, takes("FILE", "Also write the findings as SARIF 2.1.0.")] = None,
) -> None:
    """Check the library's cases, or your shader, on every device.

    Cases are held against their references, and a shader from device to device. Unwritten elements and overruns fail.

    A buffer is a .npy file, or KIND:DTYPE:SHAPE, where KIND is zeros, ones, arange or random. A constant is a number,
    true or false, or a list such as 1,2,3. An array of bindings is given by its elements: parts[0]=..., parts[1]=...

    A texture is an image file, or is given as a buffer is. Options may follow it, each as ,NAME=VALUE: format, levels
    and a sampler's filter, address, mip_filter, border and compare. By default it is sampled linearly, and clamped. A
    sampler that is bound apart is the word `sampler`, with such options.

    --portability holds it against the limits of NVIDIA, AMD, Intel, Apple and the Vulkan minimum, compiles it with
    AMD's compiler and, given --threads, simulates it at every subgroup size, for races and undefined values. Without a
    shader it checks the library, and writes vkcompute-portability.json unless --json names another file. A finding
    is accepted by a baseline, or by a comment on its line: // vkcompute: accept KIND, reason

    A .toml file lists a project's shaders with their defines and arguments, and each is checked for portability.

    \b
    Examples:
      vkcompute check
      vkcompute check saxpy.comp --threads 1024 --arg x=x.npy \\
          --arg y=zeros:float32:1024 --arg a=2.0 --arg count=1024
      vkcompute check blur.comp --threads 640x480 \\
          --arg source=photo.png,address=mirror --arg target=zeros:uint8:480x640x4
      vkcompute check saxpy.comp --portability
      vkcompute check vkcompute.toml --baseline accepted.json --sarif shaders.sarif
    """
    json = json or (_LIBRARY_REPORT if portability and shader is None else None)
    is_project = shader is not None and shader.suffix.lower() == ".toml"
    read = [shader, *notation.files_named(arg), *notation.files_named(expect)]
    launching.check_reports(json, sarif, read=[*read, baseline, write_baseline])
    check_outputs(write_baseline, inputs=read)
    is_launched = any(value is not None for value in (threads, groups, rtol, atol)) or arg or expect or partial
    is_for_a_shader = (
        is_launched or robust_buffers or subgroup_size or define or include or language or entry or spirv_target
    )
    if is_project and is_for_a_shader:
        raise ArgumentError(f"{shader}: how a project's shaders are compiled and launched goes in this file")
    if shader is None and is_for_a_shader:
        raise ArgumentError("these options are for a shader, and none was given: vkcompute check SHADER ...")
    if shader and only:
        raise ArgumentError("--only chooses among the library's cases, and does not apply to a shader")
    of_portability = {
        "--require": require,
        "--robust-buffers": robust_buffers,
        "--subgroup-size": subgroup_size,
        "--baseline": baseline,
        "--write-baseline": write_baseline,
        "--sarif": sarif,
    }
    for option, value in of_portability.items():
        if value and not (portability or is_project):
            raise ArgumentError(f"{option} applies to --portability, which was not given")
    devices = device or None
    accepting: dict[str, Any] = {"require": require or [], "baseline": baseline, "write_baseline": write_baseline}
    if shader and is_project:
        launching.check_reports(json, sarif, read=inputs.files_listed(shader))
        with progress() as step:
            project = check_project(shader, **accepting, devices=devices, progress=step)
        _write_reports(project, json, sarif)
        show(*tables.project(project))
        raise typer.Exit(project.exit_status)
    source: dict[str, Any] = {"defines": notation.macros(define), "include_dirs": include or []}
    source |= {"language": language, "entry": entry, "target": spirv_target}
    invocations = None if threads is None else notation.shape(threads, "--threads")
    counts = None if groups is None else notation.shape(groups, "--groups")
    arguments, expected = (
        notation.named(arg, "--arg", notation.resource),
        notation.named(expect, "--expect", notation.data),
    )
    judging: dict[str, Any] = {"expected": expected, "partial": partial or [], "rtol": rtol, "atol": atol}
    judging |= {"groups": counts}
    if portability:
        options: dict[str, Any] = source | judging | accepting | {"only": only}
        options |= {"robust_buffers": robust_buffers, "subgroup_size": subgroup_size}
        with progress() as step:
            verdicts = check_portability(shader, invocations, arguments, **options, devices=devices, progress=step)
        _write_reports(verdicts, json, sarif)
        show(*tables.portability(verdicts))
        if shader is None:
            show(f"The report is in {json}. From an Intel, AMD or Apple GPU, vkcompute's maintainers would welcome it.")
        raise typer.Exit(not verdicts.ok)
    if shader is None:
        with progress() as step:
            report = check_cases(only, devices=devices, progress=step)
    else:
        with files.noting_reads() as included:
            loaded = with_lines(shader, **source)
        check_outputs(json, inputs=map(Path, included))
        if invocations is None and counts is None:
            raise ArgumentError(f"{shader}: give the number of invocations, such as --threads 1024")
        report = cross_check(loaded, invocations, arguments, **judging, devices=devices)
    write_json(json, report.to_dict())
    show(*tables.report(report))
    raise typer.Exit(not report.ok)


def _write_reports(report: PortabilityReport | ProjectReport, json: Path | None, sarif: Path | None) -> None:
    check_outputs(json, sarif, inputs=inputs.sources_of(report))
    write_json(json, report.to_dict())
    if sarif:
        write_json(sarif, report.to_sarif())
