"""SPIR-V to CUDA C and OpenCL C."""

import functools
import hashlib
from pathlib import Path

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.translate.dialect import CUDA, OPENCL, OPENCL_NVIDIA, Dialect
from vkcompute.toolchain.translate.kernel import Translation, write_kernel
from vkcompute.toolchain.translate.pocl.dialects import OPENCL_POCL, OPENCL_POCL6, pocl_dialect
from vkcompute.toolchain.translate.printer import Row

__all__ = [
    "CUDA",
    "OPENCL",
    "OPENCL_NVIDIA",
    "OPENCL_POCL",
    "OPENCL_POCL6",
    "Dialect",
    "Row",
    "Translation",
    "fingerprint",
    "listing",
    "pocl_dialect",
    "translate",
]


def translate(shader: Shader, dialect: Dialect, *, distinct: bool = False) -> Translation:
    """The shader as C, with its specialization constants at their defaults.

    `distinct` promises that no buffer that the shader only reads overlaps one that it writes, which frees the
    compiler to reorder and cache its loads.
    """
    return listing(shader, dialect, distinct=distinct)[0]


def listing(shader: Shader, dialect: Dialect, *, distinct: bool = False) -> tuple[Translation, list[Row]]:
    """The translation, and the rows of its source, each with the line of the shader that it came from."""
    with shader._naming_errors():
        try:
            return write_kernel(shader, dialect, distinct)
        except RecursionError:
            raise UnsupportedError("nests its calls, branches or types too deeply to be translated") from None


@functools.cache
def fingerprint() -> bytes:
    """A hash of the toolchain's own code, for the key of anything that stores a translation."""
    toolchain = Path(__file__).parent.parent
    files = sorted(toolchain.rglob("*.py")) or sorted(toolchain.rglob("*.pyc"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
