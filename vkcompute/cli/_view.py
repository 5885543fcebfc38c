"""`vkcompute view`."""

import signal
from typing import Annotated

from vkcompute.cli._render import SAMPLES, Depth, Height, Source, Width, checked_size, loaded
from vkcompute.cli._shared import takes
from vkcompute.cli._team import CommandTeam, SharingDevices


def command(
    source: Source,
    width: Width = None,
    height: Height = None,
    samples: Annotated[int, takes("N", "Rays a pixel once nothing moves.")] = SAMPLES,
    depth: Depth = None,
    device: SharingDevices = None,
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
    from vkcompute.render import Renderer
    from vkcompute.render.viewer.screen import display
    from vkcompute.render.viewer.window import Viewer

    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # SDL then takes it for closing the window
    with display(source):
        team = CommandTeam(device)
        Viewer(Renderer(loaded(source, depth, size, team)[0], device=team.device), source, size, samples).run()
    team.print_shares()
