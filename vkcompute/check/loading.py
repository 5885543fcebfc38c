"""Loading a shader that is to be checked."""

from collections.abc import Iterable
from typing import Any

from vkcompute.base import files
from vkcompute.base.files import PathLike
from vkcompute.check._damaged_text import mended
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.shader import Shader, load_with_lines


def with_lines(
    path: PathLike, defines: Defines | None = None, include_dirs: Iterable[PathLike] = (), **options: Any
) -> Shader:
    """As `Shader.load`, but with the source and its lines in the module."""
    return mended(load_with_lines(path, defines, include_dirs, **options), files.path_of(path))
