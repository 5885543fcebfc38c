"""A scene on one device, and the launches that make parts of its images."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.operations.shipped import cuts_loops
from vkcompute.render._canvas import Canvas, invocations
from vkcompute.render._records import palette, records
from vkcompute.render._resumed import resumed_colors, resumed_layers
from vkcompute.render._scene import Scene
from vkcompute.render._stage import Stage, Textures
from vkcompute.render._tree import tracer
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.scaling import pieces
from vkcompute.toolchain.shader import shipped

_PIXELS_A_LAUNCH = {True: 1 << 21, False: 1 << 15}  # by whether on a GPU, so that no launch is long


class Painter:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._stage: Stage | None = None
        self._canvas: Canvas | None = None
        self._textures = Textures(device, [])

    def prepare(self, scene: Scene, time: float, height: int, depth: int, may_wait: bool = True) -> None:
        """Bring the device up to date with the scene. For `may_wait`, see `Stage.update`."""
        device, models = self.device, list(dict.fromkeys(part.model for part in scene.objects))
        device._stream.refuse_if_recording("render")
        if self._stage is None or not self._stage.holds(models, len(scene.objects)):
            self._stage = None  # its memory is free for the next
            self._stage = Stage(device, models, 1 << max(len(scene.objects) - 1, 0).bit_length())
        stage = self._stage
        for model in models:
            stage.update(model, may_wait)
        materials = [material for own in set(map(palette, scene.objects)) for material in own]
        images = [image for m in materials for image in (m.texture, m.alpha_texture) if image is not None]
        if not self._textures.holds(images):
            self._textures = Textures(device, images)
        words, self._unit = records(scene, time, height, depth, stage, self._textures)
        stage.arrange(words)
        has_alpha = any(m._needs_alpha_shader() for m in materials) or any(m.alphas is not None for m in models)
        self._shader = "shade_alpha" if has_alpha else "shade"
        self._pending = round_up(len(scene.lights) + (depth + 1) * (1 + has_alpha), 16)

    @property
    def _buffers(self) -> tuple[Array, ...]:
        """As surface.glsl and material.glsl bind them."""
        assert self._stage
        return *self._stage.buffers, self._stage.attributes, self._textures.texels

    def bands(self, shape: tuple[int, ...], region: Sequence[range] = ()) -> list[pieces.Piece]:
        return pieces.plan(shape, (0, 0), shape[0] * shape[1], _PIXELS_A_LAUNCH[self.device.is_gpu], region=region)

    def paint(
        self,
        shape: tuple[int, ...],
        offsets: np.ndarray,
        progress: Callable[[int, int], None] | None,
        rows: range,
        image: np.ndarray | Array,
    ) -> None:
        """Fill `image` with these rows of the picture."""
        device, region = self.device, (rows, range(shape[1]))
        shade, plan = tracer(device, self._shader, PENDING=self._pending), self.bands(shape, region)
        buffers = self._buffers
        for done, piece in enumerate(plan):
            if self._canvas is None or self._canvas.form != (piece.shape, image.dtype):
                self._canvas = Canvas(device, piece.shape, image.dtype)
            for number, corner in enumerate(corner_of(piece) + offsets):
                if progress:
                    progress(done * len(offsets) + number, len(plan) * len(offsets))
                if number or done:
                    (device.synchronize if progress else device.flush)()
                self._canvas.add(shade, buffers, corner, not number)
            if cuts_loops(device):
                self._canvas.mend(corner_of(piece) + offsets, functools.partial(resumed_colors, device, buffers))
            piece.write(image, self._canvas.mean(len(offsets)), region)

    def look(self, shape: tuple[int, ...], corner: np.ndarray) -> list[np.ndarray]:
        """The depths in float64, normals, objects and faces of a window whose first pixel is at `corner`."""
        device, size = self.device, shape[::-1]
        found = device.empty(shape, shipped("render/layers").buffers[-1].dtype)
        tracer(device, "layers")(invocations(size), *self._buffers, found, size=size, corner=corner)
        seen = found.numpy()
        if (is_cut := np.isnan(seen["depth"])).any():
            seen[is_cut] = resumed_layers(device, self._buffers, corner + np.argwhere(is_cut)[:, ::-1])
        numbers = (seen[name].view(np.int32) for name in ("instance", "face"))
        return [self._unit * seen["depth"].astype(np.float64), seen["normal"], *numbers]


def corner_of(piece: pieces.Piece) -> np.ndarray:
    """The middle of its first pixel, from the image's."""
    return np.array([axis.start + 0.5 - whole / 2 for axis, whole in zip(piece.core, piece.whole, strict=True)][::-1])
