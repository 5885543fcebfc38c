"""SPIR-V to CUDA C and OpenCL C."""

import functools
import hashlib
from pathlib import Path

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.translate.dialect import CUDA, OPENCL, OPENCL_NVIDIA, Dialect
from vkcompute.toolchain.translate.kernel import Translation, write_kernel
from vkcompute.toolchain.translate.pocl.dialects import OPENCL_POCL, OPENCL_POCL6, pocl_dialect

__all__ = [
    "CUDA",
    "OPENCL",
    "OPENCL_NVIDIA",
    "OPENCL_POCL",
    "OPENCL_POCL6",
    "Dialect",
    "Translation",
    "fingerprint",
    "pocl_dialect",
    "translate",
]


def translate(shader: Shader, dialect: Dialect, *, distinct: bool = False) -> Translation:
    """The shader as C, with its specialization constants at their defaults.

    `distinct` promises that no buffer that the shader only reads overlaps one that it writes, which frees the
    compiler to reorder and cache its loads.
    """
    with shader._naming_errors():
        try:
            return write_kernel(shader._module, shader._interface, shader.name, dialect, distinct)
        except RecursionError:
            raise UnsupportedError("nests its calls, branches or types too deeply to be translated") from None


@functools.cache
def fingerprint() -> bytes:
    """A hash of the toolchain's own code, for the key of anything that stores a translation."""
    toolchain = Path(__file__).parent.parent
    files = sorted(toolchain.rglob("*.py")) or sorted(toolchain.rglob("*.pyc"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
