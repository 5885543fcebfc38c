"""The log: one buffer of uints for each device, in which shaders note what they print and where they stray."""

from collections.abc import Iterable

import numpy as np

from vkcompute.base.integers import ceil_div

# Where each part starts, in words. All that comes before `ZEROS_ADDRESS` starts as zeros.
TEXT_WORDS_TAKEN, DROPPED_LINES, HAS_STRAYED = range(3)
STRAY = 3  # the first stray access: a shader's tag, a site, the invocation's id, and the index, offset and size
STRAY_WORDS = 11
HEADER_WORDS = STRAY + STRAY_WORDS
ZEROS = 64  # which a stray reference reads instead
ZEROS_ADDRESS = ZEROS + 1024
ARRAY_COUNT = ZEROS_ADDRESS + 2
ARRAYS = ARRAY_COUNT + 2  # that references may lead to, in order: the address of the start and of the end of each
WORDS_AN_ARRAY, MOST_ARRAYS = 4, 16384
TEXT = ARRAYS + WORDS_AN_ARRAY * MOST_ARRAYS  # for each line: a shader's tag, a site, and the words of its values
TEXT_WORDS = 1 << 18  # a line that starts within these is kept
LONGEST_LINE = 250  # a function of SPIR-V takes at most 255 parameters
WORDS = TEXT + TEXT_WORDS + LONGEST_LINE


def array_table(log_address: int, arrays: Iterable[tuple[int, int]]) -> bytes:
    """The log from `ZEROS_ADDRESS` on, given the address and bytes of each array.

    Arrays that overlap count as one. So do neighbours, if there are too many.
    """
    spans: list[list[int]] = []
    for address, nbytes in sorted(arrays):
        if spans and address < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], address + nbytes)
        elif nbytes:
            spans.append([address, address + nbytes])
    spans = spans or [[0, 0]]
    step = ceil_div(len(spans), MOST_ARRAYS)
    joined = [(spans[at][0], spans[min(at + step, len(spans)) - 1][1]) for at in range(0, len(spans), step)]
    return np.array([(log_address + 4 * ZEROS, len(joined)), *joined], np.uint64).tobytes()
