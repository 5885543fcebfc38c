"""What the pointer and the keys do to a scene, with no window in sight."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vkcompute.render._fields import LARGEST, Triple
from vkcompute.render._keyframes import Keyframes
from vkcompute.render._parts import Object, matrices
from vkcompute.render._records import pixel_steps
from vkcompute.render.renderer import Pick, Renderer
from vkcompute.render.scene import Scene
from vkcompute.render.viewer.orbit import Orbit

Pixel = tuple[int, int]
Gesture = Literal["orbit", "pan", "move"]
Place = tuple[Triple, Keyframes]  # an object's

_DEGREES_A_HEIGHT = 180  # of a drag from the window's top to its bottom
_ZOOM_A_STEP, _MOST_STEPS = 1.15, 100
_CLICK = 3  # pixels that the pointer may slip
_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]


@dataclass
class _Drag:
    gesture: Gesture
    start: Pixel
    last: Pixel
    may_be_click: bool
    found: Pick | None  # under the pointer at the start
    place: Place | None  # of that object then


class Controls:
    """`has_changed` is set whenever the picture has to be traced again; whoever traces it clears that."""

    def __init__(self, renderer: Renderer, size: Pixel) -> None:
        self._renderer, self._scene, self._orbit = renderer, renderer.scene, Orbit(renderer.scene)
        self._homes = [(part.translate, part.keyframes) for part in self._scene.objects]
        self._duration = self._scene.duration
        self._drag: _Drag | None = None
        self._box = np.empty((0, 3))  # the corners of the picked model
        self.size, self.time, self.is_paused, self.has_changed = size, 0.0, False, True
        self.picked: int | None = None

    @property
    def is_playing(self) -> bool:
        """Time stands still while an object is held, so that it stays under the pointer."""
        return self._scene.duration > 0 and not self.is_paused and not self._is_holding

    @property
    def _is_holding(self) -> bool:
        return self._drag is not None and self._drag.gesture == "move"

    def advance(self, seconds: float) -> None:
        if self.is_playing:
            self.time, self.has_changed = (self.time + seconds) % self._duration, True

    def resize(self, size: Pixel) -> None:
        if size != self.size:
            self.size, self._drag, self.has_changed = size, None, True

    def reset(self) -> None:
        self._orbit.reset()
        for part, home in zip(self._scene.objects, self._homes, strict=True):
            part.translate, part.keyframes = home
        self.time, self.picked, self._drag, self.has_changed = 0.0, None, None, True

    def turn(self, right: float, up: float) -> None:
        if not self._is_holding:
            self._orbit.turn(right, up, self.time)
            self.has_changed = True

    def zoom(self, steps: float) -> None:
        if steps and not self._is_holding:
            self._orbit.zoom(_ZOOM_A_STEP ** min(max(steps, -_MOST_STEPS), _MOST_STEPS), self.time)
            self.has_changed = True

    def press(self, pixel: Pixel, gesture: Gesture) -> None:
        """An orbit that starts on the picked object moves it, and one that goes nowhere is a click, which picks."""
        is_inside = all(0 <= at < side for at, side in zip(pixel, self.size, strict=True))
        found = self._renderer.pick(*pixel, *self.size, time=self.time) if is_inside and gesture != "pan" else None
        may_be_click, place = gesture == "orbit", None
        if gesture == "move":
            self._pick(found)
        if found and found.object_id == self.picked:
            part = self._scene.objects[found.object_id]
            gesture, place = "move", (part.translate, part.keyframes)
        self._drag = _Drag(gesture, pixel, pixel, may_be_click, found, place)

    def drag(self, pixel: Pixel) -> None:
        drag = self._drag
        if not drag or (drag.may_be_click and math.dist(pixel, drag.start) <= _CLICK):
            return
        right, down, height = pixel[0] - drag.last[0], pixel[1] - drag.last[1], self.size[1]
        if drag.gesture == "orbit":
            self._orbit.turn(-right * _DEGREES_A_HEIGHT / height, down * _DEGREES_A_HEIGHT / height, self.time)
        elif drag.gesture == "pan":
            self._orbit.pan(right, down, height, self.time)
        elif drag.found and drag.place:
            steps = pixel_steps(self._scene, self.time, height)
            depth = (drag.found.point - self._scene.camera._ends(self.time)[0]) @ steps[0]
            shift = depth * np.subtract(pixel, drag.start) @ steps[1:]
            _move(self._scene.objects[drag.found.object_id], drag.place, shift)
        drag.last, drag.may_be_click, self.has_changed = pixel, False, True

    def release(self) -> None:
        if self._drag and self._drag.may_be_click:
            self._pick(None if self._is_holding else self._drag.found)
        self._drag = None

    def outline(self) -> list[np.ndarray]:
        """The edges of the box round the picked object, as far as they are in view: each is two pixels."""
        if self.picked is None or not len(self._box):
            return []
        (matrix,) = matrices([self._scene.objects[self.picked]], self.time)
        offsets = self._box @ matrix[:3, :3].T + matrix[:3, 3] - self._scene.camera._ends(self.time)[0]
        steps, half = pixel_steps(self._scene, self.time, self.size[1]), np.divide(self.size, 2)
        corners = offsets @ steps.T / (steps**2).sum(axis=1)  # the depth, and the pixel from the middle times that
        sides = np.array([[half[0], 1, 0], [half[0], -1, 0], [half[1], 0, 1], [half[1], 0, -1]])
        edges = (_clipped(corners[a], corners[b], sides) for a, b in _EDGES)
        return [edge[:, 1:] / edge[:, :1] + half for edge in edges if edge is not None and edge[:, 0].min() > 0]

    def _pick(self, found: Pick | None) -> None:
        if found and found.object_id != self.picked:
            self._box = Scene([self._scene.objects[found.object_id].model], self._scene.camera)._corners()
        self.picked = found.object_id if found else None


def _move(part: Object, place: Place, shift: np.ndarray) -> None:
    """The whole of its path goes along."""
    translate, keyframes = place
    moved = [{**key, "translate": key["translate"] + shift} if "translate" in key else key for key in keyframes]
    if np.abs([translate + shift, *(key["translate"] for key in moved if "translate" in key)]).max() <= LARGEST:
        part.translate, part.keyframes = tuple(translate + shift), tuple(moved)


def _clipped(start: np.ndarray, end: np.ndarray, planes: np.ndarray) -> np.ndarray | None:
    """The part of a line that is on the positive side of each plane through the origin."""
    for plane in planes:
        first, second = plane @ start, plane @ end
        if first < 0 and second < 0:
            return None
        if first < 0 or second < 0:
            cut = start + (end - start) * (first / (first - second))
            start, end = (cut, end) if first < 0 else (start, cut)
    return np.array([start, end])
