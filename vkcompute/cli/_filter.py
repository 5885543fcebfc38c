"""`vkcompute filter`."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer.core import TyperCommand

from vkcompute import image
from vkcompute._arguments import option
from vkcompute.cli._shared import OneDevice, progress
from vkcompute.errors import ArgumentError
from vkcompute.image import _taps, _taps_file
from vkcompute.image._alpha import Filter, apply
from vkcompute.image._formats import fitted, read, write, writer_of
from vkcompute.image._launch import MODES
from vkcompute.runtime import registry


class OrderedCommand(TyperCommand):
    """Notes the order of the options, which typer does not pass on."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["order"] = [option.name for option in self.make_parser(ctx).parse_args(list(args))[2]]
        return super().parse_args(ctx, args)


def command(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="IN", help="PNG, JPEG, TIFF, WebP, BMP, GIF, PPM or .npy.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="Its ending gives its format.")],
    box: Annotated[list[int] | None, typer.Option(metavar="N", help="The mean of N×N pixels.")] = None,
    gaussian: Annotated[
        list[float] | None, typer.Option(metavar="S", help="Blur with a deviation of S pixels.")
    ] = None,
    highpass: Annotated[bool, typer.Option("--highpass", help="Keep only the fine detail.")] = False,
    sharpen: Annotated[bool, typer.Option("--sharpen", help="Add the fine detail, --amount times.")] = False,
    taps: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Correlate with the rows of numbers in FILE.")
    ] = None,
    amount: Annotated[
        list[float] | None, typer.Option(metavar="A", help="One for all --sharpen, or one for each. Default: 1.")
    ] = None,
    normalize: Annotated[bool, typer.Option("--normalize", help="Scale each --taps to sum to 1.")] = False,
    mode: Annotated[
        str,
        typer.Option("--mode", metavar="MODE", help="Past the edges: reflect, mirror, nearest, wrap or constant (0)."),
    ] = "reflect",
    device: OneDevice = None,
) -> None:
    """Filter an image. Filters are applied in the order given.

    Bit depth and colour profile are kept, EXIF rotation is applied, and alpha is filtered premultiplied.

    \b
    Examples:
      vkcompute filter photo.jpg soft.jpg --gaussian 3
      vkcompute filter scan.png clean.png --box 3 --sharpen --amount 0.5
    """
    order, amounts = context.meta["order"], amount or [1.0]
    if amount and not sharpen:
        raise ArgumentError("--amount applies to --sharpen, which was not given")
    if len(amounts) not in (1, order.count("sharpen")):
        raise ArgumentError(f"--amount: expected one, or one for each --sharpen; got {len(amounts)}")
    option(mode, MODES, "--mode")
    if normalize and not taps:
        raise ArgumentError("--normalize applies to --taps, which was not given")
    values: dict[str, Any] = {"box": box, "gaussian": gaussian, "taps": taps, "sharpen": amounts}
    filters = list(_filters(order, {name: itertools.cycle(each or []) for name, each in values.items()}, normalize))
    if not filters:
        raise ArgumentError("give at least one filter: --box N, --gaussian S, --highpass, --sharpen or --taps FILE")
    writer_of(target)
    with progress() as step:
        step(f"reading {source.name}", 0, len(filters) + 2)
        picture = fitted(read(source), target)
        chosen = registry.device(device)
        for number, each in enumerate(filters, 1):
            step(f"filtering on {chosen.id}", number, len(filters) + 2)
            picture = apply(each, picture, mode=mode, device=chosen)
        step(f"writing {target.name}", len(filters) + 1, len(filters) + 2)
        write(picture, target)


def _filters(order: list[str], given: dict[str, Any], normalize: bool) -> Iterator[Filter]:
    """Each is checked here, before the image is read."""
    for name in order:
        if name == "box":
            _taps.mean(size := next(given[name]), "--box")
            yield Filter(functools.partial(image.box, size=size), 1)
        elif name == "gaussian":
            sigma, widest = next(given[name]), _taps.LONGEST // 8
            if not 0 <= sigma <= widest:
                raise ArgumentError(f"--gaussian: expected 0 to {widest}, got {sigma}")
            yield Filter(functools.partial(image.gaussian, sigma=sigma), 1)
        elif name == "highpass":
            yield Filter.of(_taps.HIGHPASS)
        elif name == "sharpen":
            yield Filter.of(_taps.sharpening(next(given[name]), "--amount"))
        elif name == "taps":
            taps = _taps_file.read(path := next(given[name]))
            if normalize and abs(taps.sum()) <= 1e-6 * np.abs(taps).sum():
                raise ArgumentError(f"{path}: the taps sum to 0, so they cannot be normalized")
            yield Filter.of(taps / taps.sum() if normalize else taps)
