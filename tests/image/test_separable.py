import numpy as np
import pytest
from scipy import ndimage

import vkcompute as vkc


@pytest.mark.parametrize("size", [(2, 33), (10, 3), (34, 5)], ids=["unrolled wide", "unrolled tall", "rolled"])
def test_a_gpus_separable_filter(device, as_a_gpu, size):
    rng = np.random.default_rng(0)
    image, taps = rng.random((45, 410), "f4"), np.outer(*(rng.random(side) / side for side in size))
    expected = ndimage.correlate(image.astype("f8"), taps, mode="reflect")
    np.testing.assert_allclose(vkc.image.correlate(image, taps, device=device), expected, atol=1e-6)
