"""The filters' operation, and running it over an image of shape (H, W, C), piece by piece, on one device or several."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from vkcompute.base.arguments import check_memory
from vkcompute.errors import ArgumentTypeError
from vkcompute.image import _passes, _softfloat, _sweeps
from vkcompute.image.launch import FLOAT, Border, Method, Patch, Request, Shape
from vkcompute.image.taps import Taps
from vkcompute.operations import VECTOR_LANES, VECTOR_LOOPS, ChosenForm, Form, Tunable, operation
from vkcompute.runtime import Array, Device, DeviceLike
from vkcompute.scaling import pieces, sharing
from vkcompute.scaling.team import team_of

Image = TypeVar("Image", np.ndarray, Array)

_MOST_ELEMENTS = 1 << 28  # in a piece: indices are 32 bits wide
_FEWEST_ROWS = 8  # in a piece


def choose_method(form: ChosenForm, request: Request) -> Method:
    """The form's quickest. A float result stays within the rounding of its sum at any scale."""
    if _softfloat.is_needed(request.taps, request.dtype):
        return _softfloat.method(request.taps)
    sweep = None if form.name == "portable" else _sweeps.method(form, request)
    quick = sweep or _passes.method(form, request)
    return quick if request.dtype.kind == "u" else _softfloat.reviewed(quick, request.taps)


def _can_sweep(form: ChosenForm, request: Request, *_: object) -> bool:
    return not _softfloat.is_needed(request.taps, request.dtype) and _sweeps.method(form, request) is not None


@operation(
    "image/filter",
    Form("lanes", "cpu/filter_lanes", needs={VECTOR_LANES, "int64"}, accepts=_can_sweep),
    Form("loops", "cpu/filter_loops", needs={VECTOR_LOOPS, "storage8", "storage16"}, accepts=_can_sweep),
    Form("portable"),
    COPY_BYTES=Tunable(16 << 20),  # of the image that the lanes copy with its borders at a time
    CACHED_FLOATS=Tunable(8192),  # that the loops keep in a core's first level
    EDGE_ROWS=Tunable(8, on_cpu=1),  # of band.glsl
    BOX_QUADS=Tunable(8, on_cpu=4),
    UINT8_BLOCK_WIDTH=Tunable(24, on_cpu=16),  # of the direct sum's taps
    UINT8_SHARED_BYTES=Tunable(20 << 10, on_cpu=32 << 10),  # three groups fit the 64 KiB of NVIDIA's Vulkan driver
    SOFTFLOAT_PRODUCTS=Tunable(1 << 31),  # in a submission
)
def filter_piece(form: ChosenForm, request: Request, reach: Array, shape: Shape, inset: Shape) -> Array:
    """The core of a piece, which has this shape and starts so far into its reach."""
    corner = inset[0] - request.taps.anchor[0], inset[1] - request.taps.anchor[1]
    patch = Patch(form, reach, shape, reach.dtype, corner, request.border, unusual=form.device.empty(1, np.uint32))
    return choose_method(form, request).run(patch)


@operation("image/filter_pieces", PRODUCTS=Tunable(1 << 36))
def _cut(form: ChosenForm, device: Device, request: Request, region: Sequence[range] = ()) -> list[pieces.Piece]:
    """Pieces of at most PRODUCTS: a fraction of a second on the slowest GPU, so that no watchdog bites."""
    method = choose_method(filter_piece.form_on(device, request), request)
    limits, channels = device.limits, request.shape[2]
    room = min(limits.binding_bytes // 4 * 4, limits.allocation_bytes, limits.memory_bytes // 8)
    most = min(room // (FLOAT if method.through_floats else request.dtype).itemsize, _MOST_ELEMENTS) // channels
    most_core = form["PRODUCTS"] // (method.products * channels)
    return pieces.plan(request.shape[:2], request.taps.halo, most, most_core, request.border.mode == "wrap", region)


def filtered(name: str, taps: Taps, border: Border, image: Image, device: DeviceLike) -> Image:
    request = Request(name, taps, border, image.dtype, image.shape)
    if isinstance(image, np.ndarray):
        return _from_host(request, image, device)
    if len(cut := _cut(image.device, request)) == 1:
        return filter_piece(request, image, cut[0].shape, cut[0].inset)
    result = image.device.empty(image.shape, image.dtype)
    for piece in cut:
        piece.write(result, filter_piece(request, piece.read(image, image.device), piece.shape, piece.inset))
        image.device.flush()
    return result


def _from_host(request: Request, image: np.ndarray, device: DeviceLike) -> np.ndarray:
    check_memory(image.nbytes, f"{request.name}: the result", "give a Dask array, or use `vkcompute filter`")
    team, result = team_of(device), np.empty(image.shape, image.dtype)
    if team[0].is_recording:
        raise ArgumentTypeError(f"{request.name}: a recording takes arrays on the device; upload with device.array()")
    if not image.size:
        return result
    axis = int(len(image) < min(image.shape[1], 16 * _FEWEST_ROWS))

    def work(device: Device, span: range, target: np.ndarray) -> None:
        region = [span if at == axis else range(size) for at, size in enumerate(image.shape[:2])]
        target = target.swapaxes(0, axis)
        for piece in _cut(device, request, region):
            piece.write(target, filter_piece(request, piece.read(image, device), piece.shape, piece.inset), region)
            device.flush()

    least, outputs = max(request.taps.halo[axis], _FEWEST_ROWS), [result.swapaxes(0, axis)]
    sharing.share_rows(team, image.shape[axis], lambda device: functools.partial(work, device), outputs, least=least)
    return result
