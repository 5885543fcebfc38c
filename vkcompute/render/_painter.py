"""A scene on one device, and the launches that make parts of its images."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.render._canvas import Canvas, invocations
from vkcompute.render._records import palette, records
from vkcompute.render._scene import Scene
from vkcompute.render._stage import Stage, Textures
from vkcompute.render._tree import tracer
from vkcompute.runtime import pieces
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.shipped import cuts_loops

_PIXELS_A_LAUNCH = {True: 1 << 21, False: 1 << 15}  # by whether on a GPU, so that no launch is long


class Painter:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._stage: Stage | None = None
        self._canvas: Canvas | None = None
        self._textures = Textures(device, [])

    def prepare(self, scene: Scene, time: float, height: int, depth: int) -> None:
        """Bring the device up to date with the scene."""
        device, models = self.device, list(dict.fromkeys(part.model for part in scene.objects))
        device._stream.refuse_if_recording("render")
        if self._stage is None or not self._stage.holds(models, len(scene.objects)):
            self._stage = None  # its memory is free for the next
            self._stage = Stage(device, models, 1 << max(len(scene.objects) - 1, 0).bit_length())
        stage = self._stage
        for model in models:
            stage.update(model)
        images = [m.texture for own in set(map(palette, scene.objects)) for m in own if m.texture is not None]
        if not self._textures.holds(images):
            self._textures = Textures(device, images)
        stage.arrange(records(scene, time, height, depth, stage, self._textures))
        self._pending = -(-(len(scene.lights) + depth + 1) // 16) * 16

    def bands(self, shape: tuple[int, ...], part: Sequence[range] = ()) -> list[pieces.Piece]:
        return pieces.plan(shape, (0, 0), shape[0] * shape[1], _PIXELS_A_LAUNCH[self.device.is_gpu], part=part)

    def paint(
        self,
        shape: tuple[int, ...],
        offsets: np.ndarray,
        progress: Callable[[int, int], None] | None,
        rows: range,
        image: np.ndarray | Array,
    ) -> None:
        """Fill `image` with these rows of the picture."""
        assert self._stage
        device, part = self.device, (rows, range(shape[1]))
        shade, plan = tracer(device, "shade", PENDING=self._pending), self.bands(shape, part)
        buffers = *self._stage.buffers, self._stage.attributes, self._textures.texels
        for done, piece in enumerate(plan):
            if self._canvas is None or self._canvas.form != (piece.shape, image.dtype):
                self._canvas = Canvas(device, piece.shape, image.dtype)
            for number, corner in enumerate(corner_of(piece) + offsets):
                if progress:
                    progress(done * len(offsets) + number, len(plan) * len(offsets))
                if number or done:
                    (device.synchronize if progress else device._pause)()
                self._canvas.add(shade, buffers, corner, not number)
            band = self._canvas.mean(len(offsets))
            self.check_whole(cuts_loops(device) and self._canvas.was_cut())
            piece.write(image, band, part)

    def look(self, shape: tuple[int, ...], corner: np.ndarray) -> list[Array]:
        """The layers of a window whose first pixel is at `corner`."""
        assert self._stage
        device, size = self.device, shape[::-1]
        depths, normals = device.empty(shape, np.float32), device.empty((*shape, 3), np.float32)
        numbers = device.empty((2, *shape), np.int32)
        outputs = depths.view(np.uint32), normals, numbers.view(np.uint32)
        tracer(device, "layers")(invocations(size), *self._stage.buffers, *outputs, size=size, corner=corner)
        return [depths, normals, numbers[0], numbers[1]]

    def check_whole(self, was_cut: Any) -> None:
        if was_cut:
            raise UnsupportedError(
                f"render: {self.device.id} ended a pixel's loops after 65,535 turns, since its rays meet thousands of "
                "overlapping triangles; use another device such as opencl, a newer Mesa, or less depth"
            )


def corner_of(piece: pieces.Piece) -> np.ndarray:
    """The middle of its first pixel, from the image's."""
    return np.array([axis.start + 0.5 - whole / 2 for axis, whole in zip(piece.core, piece.whole, strict=True)][::-1])
