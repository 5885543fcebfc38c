"""Buffer references in the corpus. How their targets are kept alive is tested with the runtime."""

import numpy as np
from numpy.testing import assert_array_equal

COUNT = 128


def test_references(device, kernel, rng):
    x, targets, i = rng.integers(-99, 99, 4 * COUNT).astype("f4"), rng.permutation(COUNT), np.arange(COUNT)
    numbers, quads, counters = device.array(x), device.zeros((COUNT, 4)), device.zeros(2, "u4")
    pointers, nodes = device.array((numbers.address + 4 * targets).astype("u8")), device.empty((4, 2), "u8")
    following = [nodes.address + 16 * k for k in (2, 0, 3)]  # the list goes 0, 2, 3 and ends; 1 is not in it
    nodes[...] = np.array([[*following, 0], [numbers.address + 40 * k for k in range(4)]], "u8").T
    y = device.zeros((COUNT, 12))
    kernel("references")(
        COUNT, pointers, y, numbers=numbers.address, quads=quads, head=nodes.address, counters=counters
    )

    triples = x[1 : 1 + 3 * COUNT].reshape(-1, 3)
    by_column, by_row = x[:6].reshape(3, 2).T, x[6:12].reshape(3, 2)
    expected = [
        x[targets],
        x[i + 4],
        targets,
        np.maximum(x[i], x[targets]),
        np.where(i % 2 == 0, x[i + 2], x[1]),
        x[np.choose(i % 5, [0, 3, targets, targets + 3, targets])],
        x[10 * np.array([0, 2, 3, 3, 3, 3])[i % 6]],
        triples[i, i % 3],
        (by_column @ [1, 2, 3])[i % 2],
        by_row[i % 3, i % 2],
        np.full(COUNT, x[13]),
        np.where(i // 2 % 2, x[targets], x[i]),
    ]
    assert_array_equal(y.numpy().T, expected)
    assert_array_equal(quads.numpy(), np.column_stack([triples, np.zeros(COUNT)]) + np.array([6, 0, 0, 5]))
    assert_array_equal(pointers.numpy(), numbers.address + 4 * i)
    assert counters.numpy().tolist() == [i.sum(), i.max()]
