"""How much of the host's memory a driver on the CPU may take for arrays.

Such a driver also compiles in this process, and its compiler aborts when it runs out of memory.
"""

import mmap

_COMPILER_BYTES = 256 << 20


def has_room(nbytes: int) -> bool:
    """Whether the system would grant this much, as under `ulimit -v`, and still leave the compiler what it needs."""
    try:
        mmap.mmap(-1, nbytes + _COMPILER_BYTES, access=mmap.ACCESS_COPY).close()  # which touches no page
    except (OSError, OverflowError):
        return False
    return True
