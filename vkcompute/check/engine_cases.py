"""The cases of the engine itself: a device's ceilings and texture hardware, and the cost of transfers and launches."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vkcompute.base.integers import ceil_div
from vkcompute.operations.case import Case, Deviation, Problem, Size, Step, TimedSizes, equality
from vkcompute.runtime import Array, Device
from vkcompute.runtime.texture import Texture
from vkcompute.toolchain.shader import shipped

_FMA_CHAINS, _FMA_STEPS = 16, 32  # as in shaders/engine/fma.comp
_FMA_A, _FMA_B = 1 - 2.0**-12, 2.0**-8


class Copy(Problem):
    """The size is a count of 16-byte elements."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (np.random.default_rng(seed).integers(1 << 32, size=(*size, 4), dtype=np.uint32),)
        self.nbytes = 2 * self.inputs[0].nbytes

    def bind(self, device: Device, *arrays: Array) -> Step:
        kernel, (source,) = device.kernel(shipped("engine/copy")), arrays

        def step() -> Array:
            target = device.empty(source.shape, source.dtype)
            kernel(len(source), source, target, count=len(source))
            return target

        return step

    def reference(self) -> np.ndarray:
        return self.inputs[0]

    def judge(self, result: np.ndarray) -> Deviation:
        return equality(result, self.inputs[0])


class Fma(Problem):
    """The size is (invocations, rounds)."""

    def __init__(self, size: Size, seed: int) -> None:
        count, self._rounds = size
        self.inputs = (np.random.default_rng(seed).random(count, np.float32),)
        self.nbytes = 8 * count
        self.operations = 2 * count * _FMA_CHAINS * _FMA_STEPS * self._rounds

    def bind(self, device: Device, *arrays: Array) -> Step:
        kernel, (x,) = device.kernel(shipped("engine/fma")), arrays

        def step() -> Array:
            y = device.empty(x.shape, x.dtype)
            kernel(x.size, x, y, a=_FMA_A, b=_FMA_B, rounds=self._rounds, count=x.size)
            return y

        return step

    def reference(self) -> np.ndarray:
        kept, limit = _FMA_A ** (_FMA_STEPS * self._rounds), _FMA_B / (1 - _FMA_A)
        start = _FMA_CHAINS * self.inputs[0].astype(np.float64) + sum(range(_FMA_CHAINS))
        return start * kept + _FMA_CHAINS * limit * (1 - kept)


class TextureBlur(Problem):
    """A 9×9 box blur of an rgba8 texture, through a linear filter. The size is (height, width)."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (np.random.default_rng(seed).integers(256, size=(*size, 4), dtype=np.uint8),)
        self.nbytes = 2 * self.inputs[0].nbytes

    def bind(self, device: Device, *arrays: Array) -> Step:
        kernel, (height, width, _) = device.kernel(shipped("engine/texture_blur")), arrays[0].shape
        source = device.texture(arrays[0], "rgba8").sampled(filter="linear", address="clamp")

        def step() -> Texture:
            target = device.empty_texture((height, width), "rgba8")
            kernel((width, height), source, target)
            return target

        return step

    def outputs(self, made: Texture) -> tuple[np.ndarray]:
        return (made.numpy(),)

    def reference(self) -> np.ndarray:
        sums = np.pad(self.inputs[0].astype(np.uint16), ((4, 4), (4, 4), (0, 0)), mode="edge")
        for axis in (0, 1):
            sums = sliding_window_view(sums, 9, axis).sum(axis=-1, dtype=np.uint16)
        return sums / 81


class RoundTrip(Copy):
    """An image from NumPy to the device and back."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8),)
        self.nbytes = 0  # the bus bounds it, not the device's memory

    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: device.array(self.inputs[0]).numpy()


@functools.lru_cache(maxsize=1)
def _random_bytes(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).bit_generator.random_raw(ceil_div(count, 8)).view(np.uint8)[:count]


class Download(Copy):
    """The size is a count of bytes."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs, self.nbytes = (_random_bytes(size[0], seed),), 0

    def bind(self, device: Device, *arrays: Array) -> Step:
        return arrays[0].numpy


class Upload(Download):
    """From `Device.host_array`."""

    def bind(self, device: Device, *arrays: Array) -> Step:
        host = arrays[0].numpy(out=device.host_array(arrays[0].shape, arrays[0].dtype))
        return functools.partial(device.array, host)


class Launches(Problem):
    """y += a * x on a small array, over and over. The size is (calls, elements)."""

    a, is_in_place = 0.5, True

    def __init__(self, size: Size, seed: int) -> None:
        self.calls, count = size
        self.inputs = tuple(np.random.default_rng(seed).integers(1, 100, (2, count)).astype(np.float32))
        self.nbytes = 0  # the launch is all that costs

    def bind(self, device: Device, *arrays: Array) -> Step:
        kernel, (x, y), a, count = device.kernel(shipped("engine/saxpy")), arrays, self.a, arrays[0].size

        def step() -> Array:
            for _ in range(self.calls):
                kernel(count, x, y, a=a, count=count)
            return y

        return step

    def reference(self) -> np.ndarray:
        x, y = self.inputs
        return y + self.calls * self.a * x.astype(np.float64)


class Replay(Launches):
    """The same launches, recorded once."""

    def bind(self, device: Device, *arrays: Array) -> Step:
        launches = super().bind(device, *arrays)
        with device.record() as steps:
            y = launches()

        def step() -> Array | np.ndarray:
            steps.run()
            return y

        return step


_EXACT_SUMS = "the sums are halves of small integers, which float32 holds exactly"
_LAUNCHES = "one of {0:,} launches on {1} floats"

CASES = [
    Case(
        name="engine/copy",
        problem=Copy,
        tolerance=0,
        reason="nothing is computed",
        sizes=((1,), (255,), (256,), (4097,)),
        timed=TimedSizes(gpu=(1 << 23,), cpu=(1 << 21,), quick=(1 << 19,), wording="{0:,} × 16 bytes"),
    ),
    Case(
        name="engine/fma",
        problem=Fma,
        tolerance=16 * 512 * 2.0**-20,
        reason="16 values under 16 are each rounded twice in up to 512 steps, by at most 2⁻²¹",
        sizes=((1, 1), (257, 16)),
        timed=TimedSizes(gpu=(1 << 22, 16), cpu=(1 << 15, 16), quick=(1 << 14, 16), wording="{0:,} invocations"),
    ),
    Case(
        name="engine/texture-blur",
        problem=TextureBlur,
        tolerance=2,
        reason="of 255: a filter may round to the format's 8 bits along each axis, and the store rounds either way",
        sizes=((1, 1), (19, 37)),
        timed=TimedSizes(gpu=(2322, 4128), cpu=(290, 516), quick=(72, 129), wording="{1}×{0} RGBA"),
    ),
    Case(
        name="engine/round-trip",
        problem=RoundTrip,
        tolerance=0,
        reason="nothing is computed",
        sizes=((1, 1, 3), (37, 111, 3), (1025, 1023, 3)),
        timed=TimedSizes(gpu=(2322, 4128, 3), cpu=(2322, 4128, 3), quick=(145, 258, 3), wording="{1}×{0} RGB"),
        clock="wall",
        data="numpy",
    ),
    *(
        Case(
            name=name,
            problem=problem,
            tolerance=0,
            reason="nothing is computed",
            sizes=((1,), (200_001,)),
            timed=TimedSizes(gpu=(512 << 20,), cpu=(32 << 20,), quick=(1 << 20,), wording="{0:,} bytes"),
            clock="wall",
            data="numpy" if problem is Upload else "resident",
            is_series=True,
        )
        for name, problem in (("engine/download", Download), ("engine/upload", Upload))
    ),
    Case(
        name="engine/one-launch",
        problem=Launches,
        tolerance=0,
        reason=_EXACT_SUMS,
        sizes=((1, 257),),
        timed=TimedSizes(gpu=(1, 256), cpu=(1, 256), quick=(1, 256), wording="{1} floats"),
        clock="wall",
    ),
    Case(
        name="engine/launch",
        problem=Launches,
        tolerance=0,
        reason=_EXACT_SUMS,
        sizes=((1, 1), (300, 257)),
        timed=TimedSizes(gpu=(5000, 256), cpu=(2000, 256), quick=(500, 256), wording=_LAUNCHES),
        clock="wall",
    ),
    Case(
        name="engine/replay",
        problem=Replay,
        tolerance=0,
        reason=_EXACT_SUMS,
        sizes=((1, 1), (300, 257)),
        timed=TimedSizes(gpu=(1000, 256), cpu=(1000, 256), quick=(1000, 256), wording=f"{_LAUNCHES}, replayed"),
        clock="wall",
    ),
]
