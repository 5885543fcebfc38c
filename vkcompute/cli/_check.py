"""`vkcompute check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vkcompute.check import check_cases, check_portability, cross_check, tables
from vkcompute.cli import _values
from vkcompute.cli._shared import Devices, Json, Only, Texts, check_outputs, progress, show, takes, write_json
from vkcompute.cli._sources import Entry, Language, SpirvTarget
from vkcompute.errors import ArgumentError
from vkcompute.toolchain.shader import Shader

_LIBRARY_REPORT = Path("vkcompute-portability.json")


def command(
    shader: Annotated[Path | None, typer.Argument(metavar="SHADER", help="A GLSL, .hlsl, .slang or .spv file.")] = None,
    threads: Annotated[str | None, takes("N", "Invocations, such as 1024 or 640x480.")] = None,
    groups: Annotated[str | None, takes("N", "Groups, in the place of --threads.")] = None,
    arg: Annotated[Texts, takes("NAME=VALUE", "A buffer, a texture, a sampler or a constant.")] = None,
    expect: Annotated[Texts, takes("NAME=FILE", "The right answer for an output, as .npy or an image.")] = None,
    partial: Annotated[Texts, takes("NAME", "An output that need not be written whole.")] = None,
    rtol: Annotated[float | None, takes("R", "Relative tolerance of floats.")] = None,
    atol: Annotated[float | None, takes("A", "Absolute tolerance.")] = None,
    define: Annotated[Texts, takes("NAME[=VALUE]", "A macro.", "--define", "-D")] = None,
    include: Annotated[Texts, takes("DIR", "A folder for #include.", "--include", "-I")] = None,
    language: Language = None,
    entry: Entry = None,
    spirv_target: SpirvTarget = None,
    portability: Annotated[bool, typer.Option("--portability", help="Give a verdict for each vendor's GPUs.")] = False,
    require: Annotated[Texts, takes("PROFILE", "Also fail outside minimum or portable.")] = None,
    only: Only = None,
    device: Devices = None,
    json: Json = None,
) -> None:
    """Check the library's cases, or your shader, on every device.

    Cases are held against their references, and a shader from device to device. Unwritten elements and overruns fail.

    A buffer is a .npy file, or KIND:DTYPE:SHAPE, where KIND is zeros, ones, arange or random. A constant is a number,
    true or false, or a list such as 1,2,3. An array of bindings is given by its elements: parts[0]=..., parts[1]=...

    A texture is an image file, or is given as a buffer is. Options may follow it, each as ,NAME=VALUE: format, levels
    and a sampler's filter, address, mip_filter, border and compare. By default it is sampled linearly, and clamped. A
    sampler that is bound apart is the word `sampler`, with such options.

    --portability holds it against the limits of NVIDIA, AMD, Intel, Apple and the Vulkan minimum, compiles it with
    AMD's compiler and, given --threads, runs it at several subgroup sizes and under a race detector. Without a shader
    it checks the library, and writes vkcompute-portability.json unless --json names another file.

    \b
    Examples:
      vkcompute check
      vkcompute check saxpy.comp --threads 1024 --arg x=x.npy \\
          --arg y=zeros:float32:1024 --arg a=2.0 --arg count=1024
      vkcompute check blur.comp --threads 640x480 \\
          --arg source=photo.png,address=mirror --arg target=zeros:uint8:480x640x4
      vkcompute check saxpy.comp --portability
    """
    json = json or (_LIBRARY_REPORT if portability and shader is None else None)
    check_outputs(json, inputs=[shader])
    is_launched = any(value is not None for value in (threads, groups, rtol, atol)) or arg or expect or partial
    if shader is None and (is_launched or define or include or language or entry or spirv_target):
        raise ArgumentError("these options are for a shader, and none was given: vkcompute check SHADER ...")
    if shader and only:
        raise ArgumentError("--only chooses among the library's cases, and does not apply to a shader")
    if require and not portability:
        raise ArgumentError("--require applies to --portability, which was not given")
    source: dict[str, Any] = {"defines": _values.macros(define), "include_dirs": include or []}
    source |= {"language": language, "entry": entry, "target": spirv_target}
    invocations = None if threads is None else _values.shape(threads, "--threads")
    counts = None if groups is None else _values.shape(groups, "--groups")
    arguments, expected = _values.named(arg, "--arg", _values.resource), _values.named(expect, "--expect", _values.data)
    judging: dict[str, Any] = {"expected": expected, "partial": partial or [], "rtol": rtol, "atol": atol}
    judging |= {"groups": counts}
    devices = device or None
    if portability:
        options: dict[str, Any] = source | judging | {"only": only, "require": require or []}
        with progress() as step:
            verdicts = check_portability(shader, invocations, arguments, **options, devices=devices, progress=step)
        write_json(json, verdicts.to_dict())
        show(*tables.portability(verdicts))
        if shader is None:
            show(f"The report is in {json}. From an Intel, AMD or Apple GPU, vkcompute's maintainers would welcome it.")
        raise typer.Exit(not verdicts.ok)
    if shader is None:
        with progress() as step:
            report = check_cases(only, devices=devices, progress=step)
    else:
        loaded = Shader.load(shader, **source)
        if invocations is None and counts is None:
            raise ArgumentError(f"{shader}: give the number of invocations, such as --threads 1024")
        report = cross_check(loaded, invocations, arguments, **judging, devices=devices)
    write_json(json, report.to_dict())
    show(*tables.report(report))
    raise typer.Exit(not report.ok)
