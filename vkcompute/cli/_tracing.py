"""For `render`: tracing its frames, here or on a cluster's workers, and handing them to their files."""

import copy
import dataclasses
import functools
import time
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.cli._shared import Stages, progress
from vkcompute.cli._team import CommandTeam
from vkcompute.render import Renderer, Scene
from vkcompute.render.renderer import frame_rows
from vkcompute.render.viewer.orbit import Orbit
from vkcompute.render.viewer.outputs import SLOWEST, Output
from vkcompute.render.viewer.pictures import viewable
from vkcompute.runtime import DeviceLike
from vkcompute.scaling import pieces

_TURN_SECONDS = 4.0  # of a turntable
_REDRAW = 0.1  # seconds between drawings of the bar
_BANDS_A_WORKER, _FEWEST_ROWS = 8, 8


@dataclasses.dataclass
class Film:
    """The frames to trace. The scene is put on a device once in each process that this is sent to."""

    scene: Scene
    size: tuple[int, int]
    samples: int
    times: list[float]
    is_turntable: bool
    device: DeviceLike
    _number: int = 0  # of the frame that the camera stands at

    @functools.cached_property
    def _stage(self) -> tuple[Renderer, Orbit]:
        scene = copy.copy(self.scene)  # whose camera moves
        return Renderer(scene, device=self.device), Orbit(scene)

    def __call__(self, number: int, rows: range | None, progress: Progress | None = None) -> Any:
        """Some rows of a frame, or else its layers."""
        renderer, orbit = self._stage
        width, height = self.size
        if self.is_turntable and number != self._number:
            orbit.turn(-360 / len(self.times) * (number - self._number), 0)
        self._number = number
        if rows is None:
            return renderer.layers(width, height, time=self.times[number])
        if len(rows) == height:
            return renderer.frame(width, height, time=self.times[number], samples=self.samples, progress=progress)
        return frame_rows(renderer, width, height, rows, self.times[number], self.samples)


def frame_rate(scene: Scene, frames: int, fps: float | None, animations: list[Output]) -> float:
    if fps is None:
        fps = frames / max(scene.duration or _TURN_SECONDS, 1e-9)
        for output in animations:
            fps = min(max(fps, SLOWEST), output.fastest)
    for output in animations:
        output.check_rate(frames, fps)
    return fps


def trace(film: Film, team: CommandTeam, outputs: dict[str, Output], stages: Stages) -> None:
    """Workers take whole frames, or bands of them where there are few."""
    height, count, drawn = film.size[1], len(film.times), -_REDRAW

    def report(done: int) -> None:
        nonlocal drawn
        if time.perf_counter() >= drawn + _REDRAW:
            what = f"frame {min(done // height + 1, count):,} of {count:,}" if count > 1 else "tracing"
            step(f"{what} on {team.name}", done, count * height)
            drawn = time.perf_counter()

    most = team.piece_size(count * height, _BANDS_A_WORKER, _FEWEST_ROWS) if team.scheduler else height
    bands: list[range | None] = [piece.core[0] for piece in pieces.plan([height], [0], most, most)]
    of_frame = [*bands, None] if len(outputs) > 1 else bands  # None asks for the layers
    tasks = ((len(rows or ()), (number, rows)) for number in range(count) for rows in of_frame)
    made = team.map(film, tasks, report)
    with progress() as step:
        step(f"building on {team.name}", 0, 1)
        for number in range(count):
            with stages.timing("compute"):
                image = np.concatenate([next(made) for _ in bands])
                layers: Any = next(made) if len(outputs) > 1 else None
            with stages.timing("write"):
                for name, output in outputs.items():
                    if name == "color":
                        output.add(number, image)
                    else:
                        output.add(number, getattr(layers, name) if output.is_exact else viewable(layers, name))
