"""The viewer's loop: take the events, trace what they changed, and refine the picture while there are none."""

import contextlib
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.errors import FileError
from vkcompute.render.renderer import Renderer
from vkcompute.render.viewer.controls import Controls, Gesture
from vkcompute.render.viewer.outputs import write_new
from vkcompute.render.viewer.pacing import Pacer, Quality
from vkcompute.render.viewer.screen import Screen, pygame

_HELP = [
    ("drag, arrows", "orbit"),
    ("right drag, Shift+drag", "pan"),
    ("wheel, + and -", "zoom"),
    ("click", "pick an object, or let it go"),
    ("drag it, Ctrl+drag", "move an object"),
    ("Space", "pause"),
    ("S", "screenshot"),
    ("R", "reset"),
    ("H, F1", "this help"),
    ("Q, Esc", "quit"),
]
_ARROWS = {pygame.K_LEFT: (-5, 0), pygame.K_RIGHT: (5, 0), pygame.K_UP: (0, 5), pygame.K_DOWN: (0, -5)}  # degrees
_ZOOMS = {"+": 1, "=": 1, "-": -1}
_INPUTS = (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN, pygame.MOUSEWHEEL, pygame.WINDOWSIZECHANGED, pygame.QUIT)
_IDLE_SLEEP, _SHORTEST_FRAME, _LONGEST_STEP, _NOTICE = 0.01, 1 / 240, 0.5, 3.0  # seconds


class _Interrupted(Exception):
    """Input came while a picture was being refined."""


class Viewer:
    def __init__(self, renderer: Renderer, source: Path, size: tuple[int, int], samples: int) -> None:
        self._renderer, self._source = renderer, source
        renderer.pick(0, 0)  # building and compiling are over before there is a window to answer for
        overhead = min(timeit.repeat(lambda: renderer.frame(1, 1), repeat=4, number=1))
        self._screen = Screen(size)
        self._controls, self._pacer = Controls(renderer, size), Pacer(samples, renderer.device.is_gpu, overhead)
        self._image, self._quality = np.zeros((1, 1, 3), np.uint8), Quality(1, 1, 0)
        self._events: list[Any] = []  # taken from SDL, and not yet acted on
        self._held: set[int] = set()  # keys
        self._modifiers = 0  # as of the event in hand; SDL's own state is that after the last in its queue
        self._notice: tuple[tuple[str, str], float] | None = None  # and when it goes
        self._is_open, self._shows_help, self._needs_showing = True, False, False

    def run(self) -> None:
        controls, pacer = self._controls, self._pacer
        before = changed = time.perf_counter()
        while self._take_events():
            now = time.perf_counter()
            controls.advance(min(now - before, _LONGEST_STEP))
            before = now
            if self._notice and now > self._notice[1]:
                self._notice, self._needs_showing = None, True
            if not self._screen.is_visible:
                time.sleep(_IDLE_SLEEP)
            elif controls.has_changed:
                self._trace(pacer.moving(controls.size))
                self._show()
                time.sleep(max(now + _SHORTEST_FRAME - time.perf_counter(), 0))
                changed = time.perf_counter()
                pacer.note(changed - now)
            elif self._needs_showing:
                self._show()
            elif finer := pacer.finer(self._quality, controls.size, now - changed):
                pacer.settle()
                self._refine(finer)
                before = time.perf_counter()
            else:
                time.sleep(_IDLE_SLEEP)

    def _trace(self, quality: Quality, progress: Progress | None = None) -> None:
        width, height, samples = quality
        out = self._image if self._image.shape[:2] == (height, width) else None
        moment = self._controls.time
        self._image = self._renderer.frame(width, height, time=moment, samples=samples, out=out, progress=progress)
        self._quality, self._controls.has_changed, self._needs_showing = quality, False, True

    def _refine(self, quality: Quality) -> None:
        def give_way(*_: object) -> None:
            self._gather_events()
            if any(event.type in _INPUTS or any(getattr(event, "buttons", ())) for event in self._events):
                raise _Interrupted

        with contextlib.suppress(_Interrupted):
            self._trace(quality, give_way)

    def _show(self) -> None:
        rows = _HELP * self._shows_help + ([self._notice[0]] if self._notice else [])
        self._screen.show(self._image, self._controls.outline(), rows)
        self._screen.set_title(self._title())
        self._needs_showing = False

    def _title(self) -> str:
        (width, height, samples), rate, picked = self._quality, self._pacer.rate, self._controls.picked
        parts = [self._source.name, f"{rate:.{int(rate < 10)}f} fps", f"{width}×{height}"]
        if samples > 1:
            parts[-1] += f", {samples} samples"
        if self._controls.is_paused:
            parts.append("paused")
        if picked is not None:
            parts.append(f"picked: {self._renderer.scene.objects[picked].name or f'object {picked}'}")
        return " | ".join([*parts, "H for help"])

    def _gather_events(self, *_: object) -> None:
        self._events += pygame.event.get()

    def _take_events(self) -> bool:
        """Whether the window is still open. Of a run of the pointer's motions, only the last counts."""
        self._gather_events()
        self._controls.resize(self._screen.size)
        while self._events and self._is_open:
            event = self._events.pop(0)
            if event.type != pygame.MOUSEMOTION:
                self._on_event(event)
            elif not self._events or self._events[0].type != pygame.MOUSEMOTION:
                self._controls.drag(event.pos)
        return self._is_open

    def _on_event(self, event: Any) -> None:
        is_button = getattr(event, "button", None) in (pygame.BUTTON_LEFT, pygame.BUTTON_MIDDLE, pygame.BUTTON_RIGHT)
        self._modifiers, self._needs_showing = getattr(event, "mod", self._modifiers), True
        if event.type == pygame.QUIT:
            self._is_open = False
        elif event.type == pygame.KEYDOWN:
            self._on_key(event.key, event.unicode)
        elif event.type == pygame.KEYUP:
            self._held.discard(event.key)
        elif event.type == pygame.MOUSEWHEEL:
            self._controls.zoom(event.precise_y)
        elif event.type == pygame.MOUSEBUTTONDOWN and is_button:
            self._controls.press(event.pos, self._gesture(event.button))
        elif event.type == pygame.MOUSEBUTTONUP and is_button:
            self._controls.release()

    def _gesture(self, button: int) -> Gesture:
        if button != pygame.BUTTON_LEFT or self._modifiers & pygame.KMOD_SHIFT:
            return "pan"
        return "move" if self._modifiers & pygame.KMOD_CTRL else "orbit"

    def _on_key(self, key: int, letter: str) -> None:
        controls = self._controls
        if key in _ARROWS:
            controls.turn(*_ARROWS[key])
        elif letter in _ZOOMS:
            controls.zoom(_ZOOMS[letter])
        elif key in self._held:  # the others do not repeat
            return
        elif key == pygame.K_SPACE:
            controls.is_paused = not controls.is_paused
        elif key == pygame.K_s:
            self._screenshot()
        elif key == pygame.K_r:
            controls.reset()
        elif key in (pygame.K_h, pygame.K_F1):
            self._shows_help = not self._shows_help
        elif key in (pygame.K_q, pygame.K_ESCAPE):
            self._is_open = False
        self._held.add(key)

    def _screenshot(self) -> None:
        """Of the scene alone. A file that cannot be written does not end the viewing."""
        least, shown = self._pacer.screenshot(self._controls.size), self._quality
        if self._controls.has_changed or shown[:2] != least[:2] or shown.samples < least.samples:
            self._screen.set_title(f"{self._source.name} | tracing a screenshot")
            self._trace(least, self._gather_events)
        try:
            path = write_new(self._image, self._source.stem)
        except FileError as error:
            print(f"vkcompute: warning: {error}", file=sys.stderr)
            row = "not saved", str(error)
        else:
            print(f"saved {path}", flush=True)
            row = "saved", str(path)
        self._notice = row, time.perf_counter() + _NOTICE
