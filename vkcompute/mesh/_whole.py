"""Marching cubes over a volume that is one slab, with one plan and one readback.

The room for the mesh is guessed from the last volumes of its shape, so the device need not wait for the counts to
reach the host. If the guess was too small, the counts still come out right, and a second run has room.
"""

import numpy as np

from vkcompute.mesh._slab import MOST_ROWS, march, most_rows_on
from vkcompute.mesh._types import Mesh
from vkcompute.operations.room import LEAST_ROWS, Guesser, room_for
from vkcompute.runtime import Array, Varying
from vkcompute.runtime.internals import memo_of


def whole_mesh(samples: Array, surface: np.ndarray, is_kept: bool) -> Mesh[Array] | None:
    """None if the device does not guess, or has no room. A mesh that `is_kept` holds at most twice its memory."""
    device, shape = samples.device, samples.shape
    if (most_rows := (known := memo_of(device)).get(whole_mesh)) is None:
        most_rows = known[whole_mesh] = min(most_rows_on(device), MOST_ROWS) if march.form_on(device)["GUESSES"] else 0
    if not most_rows:
        return None
    guesser = Guesser.of(device, march)
    *outputs, tally = march(samples, Varying(surface), room := guesser.guesses.get(shape, (0, 0)))
    vertices, triangles, overflow, skipped = tally.numpy().tolist()
    needed = room_for(vertices), room_for(triangles)
    if max(needed) > most_rows:
        return None
    guesser.note(shape, needed)
    if overflow:
        del outputs
        *outputs, _ = march(samples, Varying(surface), room := tuple(map(max, needed, room)))
    filled = [outputs[0][:vertices], outputs[1][:triangles], outputs[2][:vertices]]
    if is_kept and 2 * room[0] + room[1] > 2 * (2 * max(vertices, LEAST_ROWS) + max(triangles, LEAST_ROWS)):
        filled = [array.copy() for array in filled]
    return Mesh(filled[0], filled[1], filled[2], skipped)
