"""The cases that measure one unit of a device each, and which of them a device has in hardware.

They are no part of the library, so they have no form for the portable floor. Each result is exact, or nearly, and
depends on every step, so a compiler that left work out would fail the check.
"""

import functools
import itertools
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.errors import UnsupportedError
from vkcompute.operations.case import Case, Deviation, Problem, Size, Step, TimedSizes, deviation, equality
from vkcompute.runtime import Array, Device
from vkcompute.runtime.info import DeviceInfo
from vkcompute.runtime.internals import info_of
from vkcompute.runtime.support import runnable
from vkcompute.toolchain.shader import Shader, glsl_numbers, shipped

_FLOATS = glsl_numbers("peak/multiply_add.comp")
_INTEGERS = glsl_numbers("peak/integers.glsl")
_SHARED = glsl_numbers("peak/shared_memory.comp")
_MATRIX = glsl_numbers("peak/matrix.comp")
_DISTINCT = 61  # inputs, where the reference must take every step that the device does
_IN_WORDS = {
    "float16": "arithmetic in halves",
    "float64": "doubles",
    "integer_dot_product": "dot products of bytes",
    "cooperative_matrix": "such matrix products",
}


class Peak(Problem):
    """The size is (invocations, rounds). `operations` are of the unit's own kind."""

    shader: ClassVar[str]
    needs: ClassVar[str] = ""  # a feature, which the device must have in hardware
    nbytes = 0  # the device's memory plays no part
    shared_bytes = 0  # that a call reads

    def __init__(self, size: Size, seed: int) -> None:
        self.count, self.rounds = size
        self.prepare_inputs(np.random.default_rng(seed))

    @abstractmethod
    def prepare_inputs(self, random: np.random.Generator) -> None:
        """Set `inputs`, and the work that a call does."""

    @classmethod
    def shader_for(cls, info: DeviceInfo) -> Shader | None:
        """None if the device lacks the unit."""
        return shipped(cls.shader) if not cls.needs or cls.needs in info.features - info.emulated else None

    def launcher(self, device: Device, threads: int, shape: Size, dtype: type, *arrays: Array, **more: Any) -> Step:
        """The step that launches the shader on `arrays` and a new result."""
        if (shader := self.shader_for(info_of(device))) is None:
            raise UnsupportedError(f"{self.shader}: {device.id} has no hardware for {_IN_WORDS[self.needs]}")
        kernel = device.kernel(shader)

        def step() -> Array:
            result = device.empty(shape, dtype)
            kernel(threads, *arrays, result, rounds=self.rounds, count=self.count, **more)
            return result

        return step

    def judge(self, result: np.ndarray) -> Deviation:
        return equality(result, self.reference())


class Float16(Peak):
    """It counts in ones, which a half does exactly up to 2,048."""

    shader, needs = "peak/float16", "float16"

    def prepare_inputs(self, random: np.random.Generator) -> None:
        self.inputs = (random.integers(-1000, 0, self.count).astype(np.float32),)
        self.operations = 4 * self.count * _FLOATS.CHAINS * _FLOATS.STEPS * self.rounds

    def bind(self, device: Device, *arrays: Array) -> Step:
        return self.launcher(device, self.count, (self.count,), np.float32, *arrays, a=(1, 1), b=(1, 1))

    def reference(self) -> np.ndarray:
        ends = self.inputs[0].astype(np.float64) + _FLOATS.STEPS * self.rounds
        return 2 * _FLOATS.CHAINS * ends - sum(range(_FLOATS.CHAINS))


class Float64(Peak):
    shader, needs = "peak/float64", "float64"
    a, b = 1 - 2.0**-12, 2.0**-8

    def prepare_inputs(self, random: np.random.Generator) -> None:
        self.inputs = (random.random(self.count, np.float32),)
        self.operations = 2 * self.count * _FLOATS.CHAINS * _FLOATS.STEPS * self.rounds

    def bind(self, device: Device, *arrays: Array) -> Step:
        return self.launcher(device, self.count, (self.count,), np.float64, *arrays, a=self.a, b=self.b)

    def reference(self) -> np.ndarray:
        kept, limit = self.a ** (_FLOATS.STEPS * self.rounds), self.b / (1 - self.a)
        start = _FLOATS.CHAINS * self.inputs[0].astype(np.float64) + sum(range(_FLOATS.CHAINS))
        return start * kept + _FLOATS.CHAINS * limit * (1 - kept)

    def judge(self, result: np.ndarray) -> Deviation:
        return deviation(result, self.reference())


class Int32(Peak):
    shader = "peak/int32"
    operations_a_product = 2

    def prepare_inputs(self, random: np.random.Generator) -> None:
        self._starts = random.integers(1 << 32, size=(_DISTINCT, 2), dtype=np.uint32)
        self._picks = random.integers(_DISTINCT, size=self.count, dtype=np.uint8)
        self.inputs = (self._starts[self._picks],)
        self.operations = self.operations_a_product * 2 * self.count * _INTEGERS.CHAINS * _INTEGERS.STEPS * self.rounds

    @staticmethod
    def product(values: np.ndarray) -> np.ndarray:
        return values * values

    def bind(self, device: Device, *arrays: Array) -> Step:
        return self.launcher(device, self.count, (self.count,), np.uint32, *arrays)

    def reference(self) -> np.ndarray:
        left = self._starts[:, :1] + np.arange(_INTEGERS.CHAINS, dtype=np.uint32)
        right = np.repeat(self._starts[:, 1:], _INTEGERS.CHAINS, axis=1)
        for _ in range(_INTEGERS.STEPS * self.rounds):
            left += self.product(right)
            right += self.product(left)
        return (left ^ right).sum(axis=1, dtype=np.uint32)[self._picks]


class Int8Dot(Int32):
    shader, needs = "peak/int8_dot", "integer_dot_product"
    operations_a_product = 8

    @staticmethod
    def product(values: np.ndarray) -> np.ndarray:
        signed_bytes = values.view(np.int8).reshape(*values.shape, 4).astype(np.int32)
        return (signed_bytes * signed_bytes).sum(axis=-1).astype(np.uint32)


class SharedMemory(Peak):
    shader = "peak/shared_memory"
    stride = 40  # a multiple of 128 bytes, which keeps neighbours in one row of the banks

    def prepare_inputs(self, random: np.random.Generator) -> None:
        self.inputs = (random.integers(1 << 32, size=(_SHARED.ELEMENTS, 4), dtype=np.uint32),)
        self.shared_bytes = 16 * self.count * _SHARED.READS * self.rounds

    def bind(self, device: Device, *arrays: Array) -> Step:
        return self.launcher(device, self.count, (self.count,), np.uint32, *arrays, stride=self.stride)

    def reference(self) -> np.ndarray:
        lanes, turns, reads = np.ogrid[: _SHARED.GROUP, : self.rounds, : _SHARED.READS]
        places = (lanes + turns * self.stride) % _SHARED.STARTS + reads * _SHARED.SPACING
        by_lane, invocations = self.inputs[0][places].sum(axis=(1, 2), dtype=np.uint32), np.arange(self.count)
        sums = by_lane[invocations % _SHARED.GROUP] + invocations.astype(np.uint32)[:, None]
        return np.bitwise_xor.reduce(sums, axis=1)


class MatrixFloat16(Peak):
    """The size is (tiles, rounds).

    The factors are dense, but the two halves of their depth nearly cancel: a product's elements are -1, 0 or 1. So even
    a half holds the sums of 64 rounds exactly.
    """

    shader, needs = "peak/matrix_float16", "cooperative_matrix"
    factor_type: ClassVar[type] = np.float16
    sum_type: ClassVar[type] = np.float32

    def prepare_inputs(self, random: np.random.Generator) -> None:
        side, half_depth = _MATRIX.SIDE, _MATRIX.DEPTH // 2
        lefts = random.integers(-3, 4, (_DISTINCT, side, half_depth))
        remainders = np.eye(half_depth)[random.integers(half_depth, size=(_DISTINCT, side))]
        rights = random.integers(-1, 2, (_MATRIX.CHAINS, side, half_depth))
        halves = (lefts, remainders - lefts), (rights, rights)
        self.inputs = tuple(np.concatenate(pair, axis=2).astype(self.factor_type) for pair in halves)
        self.operations = 2 * side * side * _MATRIX.DEPTH * self.count * _MATRIX.CHAINS * _MATRIX.STEPS * self.rounds

    @classmethod
    def shader_for(cls, info: DeviceInfo) -> Shader | None:
        """In the largest shape that the device takes as it is. One that was lowered would not use its matrix units."""
        if (shader := super().shader_for(info)) is None:
            return None
        for k, m, n in itertools.product((32, 16, 8), (16, 8), (16, 8)):
            if not any(shape.is_tile or (m, n, k) == shape[:3] for shape in info.matrix_shapes):
                continue
            try:
                if cls.needs in runnable(info, sized := shader.specialized(M=m, N=n, K=k)).features:
                    return sized
            except UnsupportedError:
                continue
        return None

    def bind(self, device: Device, *arrays: Array) -> Step:
        threads = ceil_div(self.count, _MATRIX.TILES_A_GROUP) * shipped(self.shader).group_size[0]
        shape = self.count, _MATRIX.SIDE, _MATRIX.SIDE
        return self.launcher(device, threads, shape, self.sum_type, *arrays, left_count=_DISTINCT)

    def reference(self) -> np.ndarray:
        lefts, rights = (factors.astype(np.float64) for factors in self.inputs)
        tiles = _MATRIX.STEPS * self.rounds * lefts @ rights.sum(axis=0).T
        return tiles[np.arange(self.count) % _DISTINCT]


class MatrixFloat16Sum16(MatrixFloat16):
    shader, sum_type = "peak/matrix_float16_sum16", np.float16


class MatrixInt8(MatrixFloat16):
    shader, factor_type, sum_type = "peak/matrix_int8", np.int8, np.int32


def _case(name: str, problem: type[Peak], gpu: Size, cpu: Size, reason: str, tolerance: float = 0) -> Case:
    wording = "{0:,} tiles" if issubclass(problem, MatrixFloat16) else "{0:,} invocations"
    return Case(
        name=name,
        problem=problem,
        tolerance=tolerance,
        reason=reason,
        sizes=((1, 1), (259, 2)),
        timed=TimedSizes(gpu, cpu, quick=(cpu[0] // 4, cpu[1]), wording=wording),
        has_reference=False,
    )


_WHOLE_NUMBERS = "every value is a whole number that its type holds exactly"
_WRAPPING = "integers wrap exactly"
_ROUNDED = "8 values under 16 are each rounded twice in 512 steps, by at most 2⁻⁵⁰, and the reference is rounded too"

# A launch is long beside its start and its last groups on the largest GPUs, and short of a watchdog on the smallest.
CASES = [
    _case("peak/float16", Float16, (1 << 21, 32), (1 << 14, 16), _WHOLE_NUMBERS),
    _case("peak/float64", Float64, (1 << 21, 16), (1 << 14, 16), _ROUNDED, tolerance=2 * 8 * 512 * 2.0**-49),
    _case("peak/int32", Int32, (1 << 21, 16), (1 << 14, 16), _WRAPPING),
    _case("peak/int8-dot", Int8Dot, (1 << 21, 16), (1 << 14, 16), _WRAPPING),
    _case("peak/matrix-float16", MatrixFloat16, (1 << 14, 64), (256, 4), _WHOLE_NUMBERS),
    _case("peak/matrix-float16-sum16", MatrixFloat16Sum16, (1 << 14, 64), (256, 4), _WHOLE_NUMBERS),
    _case("peak/matrix-int8", MatrixInt8, (1 << 14, 64), (256, 4), _WHOLE_NUMBERS),
    _case("peak/shared-memory", SharedMemory, (1 << 20, 64), (1 << 11, 16), _WRAPPING),
]


def why_not_offered(case: Case, device: Device) -> str:
    """Empty unless the case is a peak whose unit the device lacks."""
    is_peak = isinstance(case.problem, type) and issubclass(case.problem, Peak)
    return _lack(case.problem, info_of(device)) if is_peak else ""


@functools.cache
def _lack(peak: type[Peak], info: DeviceInfo) -> str:
    return "" if peak.shader_for(info) else f"it has no hardware for {_IN_WORDS[peak.needs]}"
