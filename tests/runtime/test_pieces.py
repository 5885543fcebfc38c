import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc
from vkcompute.scaling import pieces


@pytest.mark.parametrize("periodic", [False, True])
def test_pieces_cover_once_within_their_limits(periodic):
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape, halo = rng.integers([[1], [0]], [[16], [4]], (2, rng.integers(1, 4))).tolist()
        most, most_core = math.prod(2 * width + 1 for width in halo) + rng.integers(300), rng.integers(1, 500)
        covered = np.zeros(shape, int)
        for piece in pieces.plan(shape, halo, most, most_core, periodic):
            covered[np.ix_(*piece.core)] += 1
            assert math.prod(map(len, piece.reach)) <= most
            for core, reach, width, size in zip(piece.core, piece.reach, halo, shape, strict=True):
                wanted = range(core.start - width, core.stop + width)
                is_cut_round = periodic and len(core) < size
                assert reach == (wanted if is_cut_round else range(max(wanted.start, 0), min(wanted.stop, size)))
        assert (covered == 1).all()


@pytest.mark.parametrize("on_host", [True, False])
def test_a_reach_wraps_round(one_device, on_host):
    whole = np.arange(9 * 11 * 2, dtype=np.uint8).reshape(9, 11, 2)
    data = whole if on_host else one_device.array(whole)
    for piece in pieces.plan((9, 11), (2, 1), 40, 1000, periodic=True):
        expected = whole.take(piece.reach[0], 0, mode="wrap").take(piece.reach[1], 1, mode="wrap")
        assert_array_equal(piece.read(data, one_device).numpy(), expected)


def test_a_halo_that_cannot_fit():
    with pytest.raises(vkc.ArgumentError, match="cannot be cut"):
        pieces.plan((100, 100), (10, 10), 440, 1000)
