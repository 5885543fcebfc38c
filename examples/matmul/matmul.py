"""Take a matrix product from naive to tuned: time it, tune its group, tile it, tune the tiles, and use the result.

python examples/matmul/matmul.py --device vulkan:0
"""

import argparse
import math
from pathlib import Path

import numpy as np

import vkcompute as vkc

NAIVE, TILED = Path(__file__).with_name("naive.comp"), Path(__file__).with_name("tiled.comp")
GROUPS = {"local_size_x": [16, 32], "local_size_y": [8, 16]}
TILES = {"WIDTH": [16], "HEIGHT": [8, 16], "ACROSS": [1, 2], "DOWN": [1, 2], "DEPTH": [8, 16], "PREFETCH": [0, 1]}


def main(device: vkc.Device, n: int, budget: float | None) -> None:
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    arguments = {"a": a, "b": b, "c": np.zeros_like(a), "n": n}
    work = {"expected": {"c": a.astype(np.float64) @ b}, "operations": 2 * n**3}

    def invocations(constants: dict) -> tuple[int, int]:
        """Of the tiled shader, each of which works out some blocks of 4 by 4."""
        return math.ceil(n / 4 / constants["ACROSS"]), math.ceil(n / 4 / constants["DOWN"])

    # 1. How far is the naive shader from what the device can do?
    naive = vkc.bench.time_shader(NAIVE, (n, n), arguments, device, **work)
    print(naive, end="\n\n")

    # 2. Another shape of group is the cheapest thing to try, since the source stays as it is.
    shaped = vkc.bench.tune(NAIVE, (n, n), arguments, GROUPS, device=device, budget=budget, store=False, **work)
    print(shaped, end="\n\n")

    # 3. The tiled shader has six numbers to choose. Every candidate is held against the float64 product.
    tiled = vkc.bench.tune(
        TILED, invocations, arguments, TILES, device=device, restrictions="DOWN >= ACROSS", budget=budget, **work
    )
    print(tiled, end="\n\n")
    if not (naive and shaped and tiled):
        raise SystemExit(1)

    # 4. From now on, any program gets the best for its device, and the defaults where nothing has been tuned.
    best, c = vkc.bench.tuned(TILED, device), device.empty((n, n))
    best.kernel(invocations(best.constants), device.array(a), device.array(b), c, n=n)
    print(f"The tuned kernel's largest relative error is {np.abs(c.numpy() / work['expected']['c'] - 1).max():.1e}.\n")

    steps = {
        "naive": naive.results[0].device_ms,
        "naive, with its group tuned": shaped.best_ms,
        "tiled, at its defaults": tiled.defaults.ms,
        "tiled and tuned": tiled.best_ms,
    }
    for step, ms in steps.items():
        print(f"{step:28} {ms:9.3f} ms {work['operations'] / ms / 1e6:10,.2f} GFLOP/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as vulkan:0; by default the best")
    parser.add_argument("--size", type=int, help="the matrices' side; by default 2048 on a GPU, and otherwise 128")
    parser.add_argument("--budget", type=float, help="seconds for each search; by default all candidates are tried")
    options = parser.parse_args()
    if options.size is not None and (options.size < 4 or options.size % 4):
        parser.error("--size: expected a multiple of 4")
    chosen = vkc.device(options.device)
    main(chosen, options.size or (2048 if chosen.is_gpu else 128), options.budget)
