"""`vkcompute check`."""

from pathlib import Path
from typing import Annotated

import typer

from vkcompute.check import _tables, check_cases, cross_check
from vkcompute.cli import _values
from vkcompute.cli._shared import Devices, Json, Only, check_outputs, progress, show, write_json
from vkcompute.errors import ArgumentError
from vkcompute.toolchain.shader import Shader

Texts = list[str] | None


def command(
    shader: Annotated[Path | None, typer.Argument(metavar="[SHADER]", help="A GLSL or .spv file.")] = None,
    threads: Annotated[str | None, typer.Option(metavar="N", help="Invocations, such as 1024 or 640x480.")] = None,
    arg: Annotated[Texts, typer.Option(metavar="NAME=VALUE", help="A buffer or a constant of any kind.")] = None,
    expect: Annotated[Texts, typer.Option(metavar="NAME=FILE", help="The right answer for a buffer, as .npy.")] = None,
    partial: Annotated[Texts, typer.Option(metavar="NAME", help="An output that need not be written whole.")] = None,
    rtol: Annotated[float | None, typer.Option(metavar="R", help="Relative tolerance of floats.")] = None,
    atol: Annotated[float | None, typer.Option(metavar="A", help="Absolute tolerance.")] = None,
    define: Annotated[Texts, typer.Option("--define", "-D", metavar="NAME[=VALUE]", help="A GLSL macro.")] = None,
    include: Annotated[Texts, typer.Option("--include", "-I", metavar="DIR", help="A folder for #include.")] = None,
    only: Only = None,
    device: Devices = None,
    json: Json = None,
) -> None:
    """Check the library's cases, or your shader, on every device.

    Cases are held against their references, and a shader from device to device. Unwritten elements and overruns fail.

    A buffer is a .npy file, or KIND:DTYPE:SHAPE, where KIND is zeros, ones, arange or random. A constant is a number,
    true or false, or a list such as 1,2,3.

    \b
    Examples:
      vkcompute check
      vkcompute check saxpy.comp --threads 1024 --arg x=x.npy \\
          --arg y=zeros:float32:1024 --arg a=2.0 --arg count=1024
    """
    check_outputs(json)
    if shader is None:
        if any(value is not None for value in (threads, rtol, atol)) or arg or expect or partial or define or include:
            raise ArgumentError("these options are for a shader, and none was given: vkcompute check SHADER ...")
        with progress() as step:
            report = check_cases(only, devices=device or None, progress=step)
    else:
        if only:
            raise ArgumentError("--only chooses among the library's cases, and does not apply to a shader")
        macros = {name: value or 1 for name, _, value in (text.partition("=") for text in define or [])}
        loaded = Shader.load(shader, defines=macros, include_dirs=include or [])
        if threads is None:
            raise ArgumentError(f"{shader}: give the number of invocations, such as --threads 1024")
        report = cross_check(
            loaded,
            _values.shape(threads, "--threads"),
            _values.named(arg or [], "--arg"),
            expected=_values.named(expect or [], "--expect"),
            partial=partial or [],
            rtol=rtol,
            atol=atol,
            devices=device or None,
        )
    write_json(json, report.to_dict())
    show(*_tables.report(report))
    raise typer.Exit(not report.ok)
