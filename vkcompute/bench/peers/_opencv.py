"""OpenCV, on the host."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from vkcompute.bench.peers import Entry
from vkcompute.image.cases import Filtering
from vkcompute.operations.case import Problem

VERSIONS = {"opencv": cv2.__version__}


def entries(problem: Problem) -> Iterator[Entry]:
    if not isinstance(problem, Filtering):
        return
    image, taps = problem.image, problem.taps.astype(np.float32)
    options: dict[str, Any] = {"dst": np.empty_like(image), "borderType": cv2.BORDER_REPLICATE}
    if problem.kind == "box":
        yield Entry("cv2.blur", lambda: cv2.blur(image, taps.shape, **options))
    elif problem.kind == "gaussian":
        yield Entry("cv2.GaussianBlur", lambda: cv2.GaussianBlur(image, taps.shape, problem.argument, **options))
    else:
        yield Entry("cv2.filter2D", lambda: cv2.filter2D(image, -1, taps, **options))
