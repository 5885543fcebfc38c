"""The `vkcompute` command. It exits with 0 for success, 1 for a failed check or run, and 2 for bad usage or input."""

import contextlib
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from vkcompute._version import __version__
from vkcompute.cli import (
    _bench,
    _check,
    _devices,
    _export,
    _filter,
    _interpolate,
    _isosurface,
    _reconstruct,
    _render,
    _variogram,
    _view,
)
from vkcompute.errors import DeviceError, Error, StateError

_HUNG_UP, _INTERRUPTED, _TERMINATED = 129, 130, 143

_app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_app.command("devices")(_devices.command)
_app.command("bench")(_bench.command)
_app.command("check")(_check.command)
_app.command("export", cls=_filter.OrderedCommand)(_export.command)
_app.command("filter", cls=_filter.OrderedCommand)(_filter.command)
_app.command("isosurface")(_isosurface.command)
_app.command("reconstruct")(_reconstruct.command)
_app.command("variogram")(_variogram.command)
_app.command("interpolate")(_interpolate.command)
_app.command("render")(_render.command)
_app.command("view")(_view.command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vkcompute {__version__}")
        raise typer.Exit


@_app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run, check and time GLSL compute shaders through Vulkan, CUDA and OpenCL.

    \b
    Examples:
      vkcompute devices
      vkcompute filter photo.jpg soft.jpg --gaussian 3
      vkcompute filter --help
    """


def main(arguments: list[str] | None = None) -> int:
    try:
        _app(arguments, prog_name="vkcompute")
    except SystemExit as end:
        return int(end.code or 0)
    except (Error, MemoryError) as error:
        print(f"vkcompute: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1 if isinstance(error, DeviceError | MemoryError | StateError) else 2
    return 0


def _terminate(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)


def run(arguments: list[str] | None = None) -> NoReturn:
    """Be the process. After Ctrl-C no device is closed, since that would wait for a shader that may never end.

    SIGTERM takes the same way out, on which scratch files are removed. So does SIGHUP, except under nohup.
    """
    signal.signal(signal.SIGTERM, _terminate)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _terminate)
    status = main(arguments)
    if status in (_HUNG_UP, _INTERRUPTED, _TERMINATED):
        with contextlib.suppress(OSError):  # the terminal may be gone
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
