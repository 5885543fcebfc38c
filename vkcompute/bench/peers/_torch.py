"""PyTorch: its convolution on float32 planes, its batched solve, and its distances between all pairs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from vkcompute.bench.peers import Entry
from vkcompute.bench.peers._scipy import from_planes, kriging_systems
from vkcompute.geo.cases import HostKriging, Kriging, Weighting
from vkcompute.image.cases import Filtering
from vkcompute.operations.case import Problem

VERSIONS = {"torch": str(torch.__version__)}
_PAIRS_AT_ONCE = 1 << 28


def entries(problem: Problem) -> Iterator[Entry]:
    if not torch.cuda.is_available():
        return
    if isinstance(problem, Kriging) and problem.has_peers and not isinstance(problem, HostKriging):
        yield _kriging_entry(problem)
    elif isinstance(problem, Weighting):
        yield Entry("torch.cdist", functools.partial(_idw, *_resident(problem)), _on_host)
    elif isinstance(problem, Filtering) and problem.kind in ("correlate", "sharpen"):
        planes = torch.from_numpy(np.ascontiguousarray(problem.image.transpose(2, 0, 1), np.float32)[None]).cuda()
        channels = planes.shape[1]
        taps = torch.from_numpy(np.tile(problem.taps.astype(np.float32), (channels, 1, 1, 1))).cuda()
        yield Entry(
            "torch.conv2d",
            lambda: torch.nn.functional.conv2d(planes, taps, padding="same", groups=channels),
            lambda made: from_planes(made[0].cpu().numpy()),
        )


def _on_host(made: Any) -> np.ndarray:
    return made.cpu().numpy()


def _resident(problem: Problem) -> list[Any]:
    """Points, values and targets as float32, about the points' centre."""
    points, values, targets = problem.inputs
    centre = points.mean(0)
    return [torch.from_numpy(each).float().cuda() for each in (points - centre, values, targets - centre)]


def _idw(points: Any, values: Any, targets: Any) -> Any:
    both = torch.stack([values, torch.ones_like(values)], dim=1)
    pieces = targets.split(_PAIRS_AT_ONCE // len(points))
    sums = torch.cat([torch.cdist(piece, points).pow_(-2) @ both for piece in pieces])
    return (sums[:, 0] / sums[:, 1]).nan_to_num()


def _kriging_entry(problem: Kriging) -> Entry:
    """Only the search and the solves are timed: the systems are filled in beforehand."""
    import cupy
    from cupyx.scipy.spatial import KDTree

    points, values, targets = map(cupy.asarray, _resident(problem))

    def search() -> Any:
        return KDTree(points).query(targets, problem.neighbors)

    distances, near = search()
    systems = kriging_systems(problem, points[near], distances.astype("float32"), cupy)
    matrices, sides, known = map(torch.from_dlpack, (*systems, values[near]))

    def step() -> Any:
        search()
        return torch.linalg.solve_ex(matrices, sides).result

    def fetch(weights: Any) -> np.ndarray:
        return _on_host(torch.stack([(weights[:, :-1] * known).sum(1), (weights * sides).sum(1)]))

    return Entry("cupyx KDTree and torch.linalg.solve", step, fetch)
