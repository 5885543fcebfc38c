"""PyTorch's convolution, on float32 planes."""

from collections.abc import Iterator

import numpy as np
import torch

from vkcompute._case import Problem
from vkcompute.bench.peers import Entry
from vkcompute.bench.peers._ndimage import from_planes
from vkcompute.image._cases import Filtering

VERSIONS = {"torch": str(torch.__version__)}


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering) and problem.kind in ("correlate", "sharpen") and torch.cuda.is_available():
        planes = torch.from_numpy(np.ascontiguousarray(problem.image.transpose(2, 0, 1), np.float32)[None]).cuda()
        channels = planes.shape[1]
        taps = torch.from_numpy(np.tile(problem.taps.astype(np.float32), (channels, 1, 1, 1))).cuda()
        yield Entry(
            "torch.conv2d",
            lambda: torch.nn.functional.conv2d(planes, taps, padding="same", groups=channels),
            lambda made: from_planes(made[0].cpu().numpy()),
        )
