"""`vkcompute view`."""

from typing import Annotated

import typer

from vkcompute.cli._render import SAMPLES, Depth, Height, Source, Width, checked_size, opened
from vkcompute.cli._shared import OneDevice


def command(
    source: Source,
    width: Width = None,
    height: Height = None,
    samples: Annotated[int, typer.Option(metavar="N", help="Rays a pixel once nothing moves.")] = SAMPLES,
    depth: Depth = None,
    device: OneDevice = None,
) -> None:
    """Show a scene in a window, ray-traced as it moves.

    Drag to orbit, drag with the right button to pan, and turn the wheel to zoom. Click an object to pick it, and then
    drag it. Space pauses, S saves a screenshot, R resets, H shows all the keys, and Q quits.

    \b
    Examples:
      vkcompute view room.cfg
      vkcompute view model.glb --width 800 --height 800
    """
    size = checked_size(width, height, samples, depth)
    from vkcompute.render._viewer.screen import display
    from vkcompute.render._viewer.window import Viewer

    with display(source):
        renderer, _ = opened(source, depth, device)
        Viewer(renderer, source, size, samples).run()
