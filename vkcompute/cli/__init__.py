"""The `vkcompute` command. It exits with 0 for success, 1 for a failed check or run, and 2 for bad usage or input."""

import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from vkcompute._version import __version__
from vkcompute.cli._shared import OrderedCommand
from vkcompute.errors import DeviceError, Error, StateError

_COMMANDS = ["devices", "bench", "check", "export", "filter"]  # each is the function `command` of a module here
_COMMANDS += ["isosurface", "reconstruct", "variogram", "interpolate", "render", "view"]
_HUNG_UP, _INTERRUPTED, _TERMINATED = 129, 130, 143


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vkcompute {__version__}")
        raise typer.Exit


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


def _app(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        app.command(name, cls=OrderedCommand)(importlib.import_module(f"{__name__}._{name}").command)
    return app


def main(arguments: list[str] | None = None) -> int:
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    named = [name for name in _COMMANDS if name in first]  # so that a command imports only its own family
    try:
        _app(named if named or first == ["--version"] else _COMMANDS)(arguments, prog_name="vkcompute")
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
