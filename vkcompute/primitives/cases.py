"""The primitives' cases."""

import functools
import math
from typing import Any

import numpy as np

from vkcompute import primitives
from vkcompute.operations.case import Case, Deviation, Problem, Size, Step, TimedSizes, deviation, equality
from vkcompute.runtime import Array, Device

_SCRAMBLE = 0x9E3779B1  # odd, so that multiplying by it can be undone
_JUDGED_TARGETS = 20_000


@functools.lru_cache(maxsize=1)
def _words(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(1 << 32, size=count, dtype=np.uint32)


class _OnWords(Problem):
    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (_words(size[0], seed),)
        self.nbytes = 2 * self.inputs[0].nbytes

    def judge(self, result: np.ndarray) -> Deviation:
        return equality(result, self.reference())


class Reducing(_OnWords):
    def __init__(self, size: Size, seed: int) -> None:
        super().__init__(size, seed)
        self.nbytes = self.inputs[0].nbytes

    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.reduce, arrays[0])

    def reference(self) -> np.ndarray:
        return np.asarray(self.inputs[0].sum(dtype=np.uint32))


class Scanning(_OnWords):
    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.scan, arrays[0])

    def reference(self) -> np.ndarray:
        return self.inputs[0].cumsum(dtype=np.uint32)


class Compacting(_OnWords):
    """A random half is kept."""

    def __init__(self, size: Size, seed: int) -> None:
        words = _words(size[0], seed)
        self.inputs, self.nbytes = (words, words >= words.dtype.type(1 << 31)), 7 * len(words)

    def bind(self, device: Device, *arrays: Array) -> Step:
        count = device.empty((), np.uint32)
        return lambda: (primitives.compact(*arrays, count=count), count)

    def bind_call(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.compact, arrays[0], arrays[1])

    def outputs(self, made: Any) -> tuple[Array, ...]:
        return (made if isinstance(made, Array) else made[0][: int(made[1].numpy())],)

    def reference(self) -> np.ndarray:
        return self.inputs[0].compress(self.inputs[1])


class Sorting(Problem):
    """Each value stands for its index, so that a large result is judged whole without sorting it again."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = _words(size[0], seed), np.arange(size[0], dtype=np.uint32) * np.uint32(_SCRAMBLE)
        self.nbytes = 16 * size[0]

    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.sort, *arrays)

    def reference(self) -> tuple[np.ndarray, ...]:
        order = np.argsort(self.inputs[0], kind="stable")
        return tuple(array[order] for array in self.inputs)

    def judge(self, result: tuple[np.ndarray, np.ndarray]) -> Deviation:
        keys, order = result[0], result[1] * np.uint32(pow(_SCRAMBLE, -1, 1 << 32))
        ascends = (keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (order[1:] > order[:-1]))
        if ascends.all() and order.max() < len(self.inputs[0]) == len(keys):
            return equality(keys, self.inputs[0].take(order))
        return max(map(deviation, result, self.reference()))


class _OnFloats(Problem):
    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (np.random.default_rng(seed).random(size[0], np.float32),)
        self.nbytes = self.inputs[0].nbytes


class Summing(_OnFloats):
    """The error is relative."""

    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.reduce, arrays[0])

    def reference(self) -> np.ndarray:
        return np.asarray(self.inputs[0].sum(dtype=np.float64))

    def judge(self, result: np.ndarray) -> Deviation:
        return deviation(np.asarray(result / self.reference()), np.ones(()))


class Ranking(_OnFloats):
    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.argsort, arrays[0])

    def reference(self) -> np.ndarray:
        return np.argsort(self.inputs[0], kind="stable")

    def judge(self, result: np.ndarray) -> Deviation:
        return equality(result, self.reference())


class WideRanking(Ranking):
    """Doubles of both signs, many of which differ only in their low halves."""

    def __init__(self, size: Size, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.inputs = (rng.integers(-100, 100, size[0]) + 1e-9 * rng.random(size[0]),)
        self.nbytes = 12 * size[0]


class Transforming(Problem):
    """Errors are over the spectrum's root mean square."""

    def __init__(self, size: Size, seed: int) -> None:
        self.inputs = (np.random.default_rng(seed).standard_normal((*size, 2), np.float32).view(np.complex64)[..., 0],)
        self.nbytes = 2 * self.inputs[0].nbytes
        self.operations = round(5 * math.prod(size) * math.log2(math.prod(size)))

    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.fft, arrays[0])

    def reference(self) -> np.ndarray:
        return np.fft.fftn(self.inputs[0].astype(np.complex128))

    @functools.cached_property
    def _expected(self) -> np.ndarray:
        return np.ascontiguousarray(self.reference()).view(np.float64)

    def judge(self, result: np.ndarray) -> Deviation:
        worst = deviation(np.ascontiguousarray(result).view(np.float32), self._expected)
        return worst._replace(error=worst.error / math.sqrt(2 * result.size))


class Searching(Problem):
    """As many targets as points, spread alike. The build is part of the call. Errors are relative."""

    k = 12

    def __init__(self, axes: int, is_clustered: bool, size: Size, seed: int, unit: float = 1) -> None:
        rng, shape = np.random.default_rng(seed), (2, size[0])
        places = rng.random((*shape, axes))
        if is_clustered:  # 100 clusters, from a tenth of the whole down to a hundred-thousandth
            centres, widths, which = rng.random((100, axes)), np.logspace(-1, -5, 100), rng.integers(100, size=shape)
            places = centres[which] + widths[which, None] * rng.normal(size=places.shape)
        self.inputs = tuple((places * unit).astype(np.float32))
        self.nbytes = size[0] * (8 * axes + 8 * self.k)

    def bind(self, device: Device, *arrays: Array) -> Step:
        return functools.partial(primitives.knn, arrays[0], arrays[1], self.k)

    def reference(self, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import KDTree

        return KDTree(self.inputs[0], balanced_tree=False).query(self.inputs[1][rows], self.k)

    @functools.cached_property
    def _expected(self) -> tuple[slice, np.ndarray]:
        rows = slice(None, None, len(self.inputs[1]) // _JUDGED_TARGETS + 1)
        return rows, self.reference(rows)[0]

    def judge(self, result: tuple[np.ndarray, np.ndarray]) -> Deviation:
        """A sample of the targets against a tree, and every target's farthest neighbour against its distance."""
        (distance, index), (points, targets), (rows, expected) = result, self.inputs, self._expected
        if index.min() < 0 or index.max() >= len(points) or not np.diff(np.sort(index[rows])).all():
            return Deviation(np.inf, "the indices: some are missing or repeated")
        sampled = np.linalg.norm(points[index[rows]].astype(np.float64) - targets[rows, None], axis=2)
        farthest = np.linalg.norm(points[index[:, -1]].astype(np.float64) - targets, axis=1)
        pairs = (distance[rows], expected), (sampled, expected), (distance[:, -1], farthest)
        return max(
            deviation((got.astype(np.float64) + 1e-60) / (wanted + 1e-60), np.ones(got.shape)) for got, wanted in pairs
        )


def _exact(name: str, problem: type[_OnWords | Sorting], cpu: int) -> Case:
    return Case(
        name=f"primitives/{name}",
        problem=problem,
        tolerance=0,
        reason="integers are exact",
        sizes=((2,), (3839,), (4097,), (100_003,)),
        timed=TimedSizes(gpu=(1 << 26,), cpu=(cpu,), quick=(1 << 14,)),
    )


def _ranking(name: str, count: int) -> Case:
    return Case(
        name=f"primitives/argsort-{name}",
        problem=Ranking,
        tolerance=0,
        reason="indices are exact",
        sizes=((count // 1000 + 1,),),
        timed=TimedSizes(gpu=(count,), cpu=(min(count, 100_000),), quick=(10_000,)),
        is_series=True,
    )


def _search(name: str, axes: int, is_clustered: bool = False) -> Case:
    return Case(
        name=f"primitives/{name}",
        problem=functools.partial(Searching, axes, is_clustered),
        tolerance=1e-6,
        reason="a distance is rounded to float32",
        sizes=((13,), (2049,)),
        timed=TimedSizes(gpu=(1_000_000,), cpu=(10_000,), quick=(2000,), wording="{0:,} points"),
    )


CASES = [
    _exact("reduce", Reducing, 1 << 21),
    _exact("scan", Scanning, 1 << 20),
    _exact("compact", Compacting, 1 << 20),
    _exact("sort", Sorting, 1 << 17),
    Case(
        name="primitives/sum-1m",
        problem=Summing,
        tolerance=1e-6,
        reason="a sum by a tree is rounded some tens of times",
        sizes=((4097,),),
        timed=TimedSizes(gpu=(1_000_000,), cpu=(1_000_000,), quick=(10_000,)),
        is_series=True,
    ),
    _ranking("10k", 10_000),
    _ranking("1m", 1_000_000),
    Case(
        name="primitives/argsort-float64",
        problem=WideRanking,
        tolerance=0,
        reason="indices are exact",
        sizes=((4097,),),
    ),
    Case(
        name="primitives/fft",
        problem=Transforming,
        tolerance=3e-6,
        reason="float32's rounding grows with the logarithm of the size",
        sizes=((16, 48), (23,)),
        timed=TimedSizes(gpu=(256, 256, 256), cpu=(16, 16, 256), quick=(16, 16, 16)),
    ),
    _search("knn", 2),
    _search("knn-3d", 3),
    _search("knn-clustered", 3, is_clustered=True),
    Case(
        name="primitives/knn-tiny",
        problem=functools.partial(Searching, 3, False, unit=1e-24),
        tolerance=1e-6,
        reason="a distance is rounded to float32, though its square is past that range",
        sizes=((13,), (1025,)),
    ),
]
