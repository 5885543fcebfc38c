"""Pictures of a scene, one frame after another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute._arguments import Progress, real_numbers, reporter, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from vkcompute.render._canvas import Canvas, sample_offsets
from vkcompute.render._fields import instance_of
from vkcompute.render._keyframes import value_at
from vkcompute.render._records import palette, pixel_steps, records
from vkcompute.render._scene import MOST_BOUNCES, Scene
from vkcompute.render._stage import Stage, Textures
from vkcompute.render._tree import cuts_loops, tracer
from vkcompute.runtime import pieces, registry
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.registry import DeviceLike

LARGEST_SIDE, MOST_SAMPLES = 16384, 1024
_PIXELS_A_LAUNCH = {True: 1 << 21, False: 1 << 17}  # by whether on a GPU, so that no launch is long


@dataclass(frozen=True, eq=False)
class Layers:
    """What the middle of each pixel sees."""

    depth: np.ndarray  # (H, W) float32, along the camera's axis; inf where nothing is hit
    normal: np.ndarray  # (H, W, 3) float32, in the scene's axes and on the camera's side; 0 there
    object_id: np.ndarray  # (H, W) int32, an index into the scene's objects; -1 there
    face: np.ndarray  # (H, W) int32, of that object's model; -1 there


@dataclass(frozen=True)
class Pick:
    object_id: int
    face: int
    point: tuple[float, float, float]


class Renderer:
    """Keeps a scene on a device. Each frame shows the scene as it is then, and only what changed is built again."""

    def __init__(self, scene: Scene, *, device: DeviceLike = None) -> None:
        self._scene: Scene = instance_of(Scene)(scene, "Renderer: scene")
        arrays = (
            rows for part in scene.objects for rows in (part.model.vertices, part.model.faces, part.model.normals)
        )
        own = next((rows.device for rows in arrays if isinstance(rows, Array)), None)
        self._device = registry.one_device(own if device is None else device)
        self._stage: Stage | None = None
        self._canvas: Canvas | None = None
        self._textures = Textures(self._device, [])

    @property
    def scene(self) -> Scene:
        return self._scene

    @property
    def device(self) -> Device:
        return self._device

    def frame(
        self,
        width: int = 1280,
        height: int = 720,
        *,
        time: float = 0.0,
        samples: int = 1,
        depth: int | None = None,
        linear: bool = False,
        out: np.ndarray | Array | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """See `vkc.render.render`. `out` is an image to fill, on the host or the device."""
        height, width = _shape(width, height)
        offsets = sample_offsets(whole_number(samples, 1, MOST_SAMPLES, "render: samples"))
        depth = self._scene.depth if depth is None else whole_number(depth, 0, MOST_BOUNCES, "render: depth")
        image, report = self._image(out, (height, width, 3), linear), reporter(progress, "render")
        stage, device = self._prepare(time, height, depth), self._device
        shade = tracer(device, "shade", PENDING=-(-(len(self._scene.lights) + depth + 1) // 16) * 16)
        buffers = *self._buffers(stage), stage.attributes, self._textures.texels
        plan = self._bands(width, height)
        for done, piece in enumerate(plan):
            if self._canvas is None or self._canvas.form != (piece.shape, image.dtype):
                self._canvas = Canvas(device, piece.shape, image.dtype)
            for number, corner in enumerate(_corner(piece) + offsets):
                report("tracing", done * len(offsets) + number, len(plan) * len(offsets))
                if number or done:
                    (device.synchronize if progress else device._pause)()
                self._canvas.add(shade, buffers, corner, not number)
            band = self._canvas.mean(len(offsets))
            self._check_whole(cuts_loops(device) and self._canvas.was_cut())
            piece.write(image, band)
        return image

    def layers(self, width: int = 1280, height: int = 720, *, time: float = 0.0) -> Layers:
        """The depth, normal, object and face at each pixel."""
        shape = _shape(width, height)
        stage = self._prepare(time, shape[0], 0)
        images = [np.empty(shape, np.float32), np.empty((*shape, 3), np.float32), *np.empty((2, *shape), np.int32)]
        for piece in self._bands(*shape[::-1]):
            for image, band in zip(images, self._look(stage, piece.shape, _corner(piece)), strict=True):
                piece.write(image, band)
        self._check_whole(np.isnan(images[0]).any())
        return Layers(*images)

    def pick(self, x: int, y: int, width: int = 1280, height: int = 720, *, time: float = 0.0) -> Pick | None:
        """What is seen at a pixel, counted from the top left, or None."""
        height, width = _shape(width, height)
        pixel = whole_number(x, 0, width - 1, "pick: x"), whole_number(y, 0, height - 1, "pick: y")
        corner = np.add(pixel, 0.5) - (width / 2, height / 2)
        found = self._look(self._prepare(time, height, 0), (1, 1), corner)
        depth, _, number, face = (array.numpy().flat[0].item() for array in found)
        self._check_whole(math.isnan(depth))
        if number < 0:
            return None
        way = np.array([1, *corner]) @ pixel_steps(self._scene, time, height)
        return Pick(number, face, tuple((value_at(self._scene.camera, "position", time) + depth * way).tolist()))

    def _prepare(self, time: float, height: int, depth: int) -> Stage:
        scene, device, time = self._scene, self._device, float(real_numbers(time, (), "render: time"))
        device._stream.refuse_if_recording("render")
        scene._check_lists()
        models = list(dict.fromkeys(part.model for part in scene.objects))
        for model in models:
            model._check_counts()
        if self._stage is None or not self._stage.holds(models, len(scene.objects)):
            self._stage = None  # its memory is free for the next
            self._stage = Stage(device, models, 1 << max(len(scene.objects) - 1, 0).bit_length())
        for model in models:
            self._stage.update(model)
        images = [m.texture for own in set(map(palette, scene.objects)) for m in own if m.texture is not None]
        if not self._textures.holds(images):
            self._textures = Textures(device, images)
        self._stage.arrange(records(scene, time, height, depth, self._stage, self._textures))
        return self._stage

    @staticmethod
    def _buffers(stage: Stage) -> tuple[Array, ...]:
        return stage.forest.nodes, stage.forest.triangles, stage.records, stage.faces, stage.normals

    def _bands(self, width: int, height: int) -> list[pieces.Piece]:
        return pieces.plan((height, width), (0, 0), height * width, _PIXELS_A_LAUNCH[self._device.is_gpu])

    def _look(self, stage: Stage, shape: tuple[int, ...], corner: np.ndarray) -> list[Array]:
        device, size = self._device, shape[::-1]
        depths, normals = device.empty(shape, np.float32), device.empty((*shape, 3), np.float32)
        numbers = device.empty((2, *shape), np.int32)
        outputs = depths.view(np.uint32), normals, numbers.view(np.uint32)
        tracer(device, "layers")(size, *self._buffers(stage), *outputs, size=size, corner=corner)
        return [depths, normals, numbers[0], numbers[1]]

    def _image(self, out: Any, shape: tuple[int, ...], linear: bool) -> np.ndarray | Array:
        dtype = np.dtype(np.float32 if linear else np.uint8)
        if out is None:
            return np.empty(shape, dtype)
        if not isinstance(out, np.ndarray | Array):
            raise ArgumentTypeError(f"render: out: expected an array, got {type(out).__name__}")
        is_usable = out.device is self._device if isinstance(out, Array) else out.flags.writeable
        if (out.shape, out.dtype) != (shape, dtype) or not is_usable:
            raise ArgumentError(
                f"render: out: expected {dtype} of shape {shape}, writable or on {self._device.id}, "
                f"got {out.dtype} of shape {out.shape}"
            )
        return out

    def _check_whole(self, was_cut: Any) -> None:
        if was_cut:
            raise UnsupportedError(
                f"render: {self._device.id} ended a pixel's loops after 65,535 turns, since its rays meet thousands of "
                "overlapping triangles; use another device such as opencl, a newer Mesa, or less depth"
            )


def _shape(width: int, height: int) -> tuple[int, int]:
    return whole_number(height, 1, LARGEST_SIDE, "render: height"), whole_number(
        width, 1, LARGEST_SIDE, "render: width"
    )


def _corner(piece: pieces.Piece) -> np.ndarray:
    """The middle of its first pixel, from the image's."""
    return np.array([axis.start + 0.5 - whole / 2 for axis, whole in zip(piece.core, piece.whole, strict=True)][::-1])


def render(
    scene: Scene,
    width: int = 1280,
    height: int = 720,
    *,
    time: float = 0.0,
    samples: int = 1,
    depth: int | None = None,
    linear: bool = False,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> np.ndarray:
    """A picture of the scene at a time: (height, width, 3) bytes of sRGB or, if `linear`, float32 without a ceiling.

    `samples` rays smooth each pixel, and `depth` takes the place of the scene's. For many frames keep a `Renderer`.
    """
    options: dict[str, Any] = {"time": time, "samples": samples, "depth": depth, "linear": linear, "progress": progress}
    return Renderer(scene, device=device).frame(width, height, **options)
