"""Shaders and recorded sequences as files for other programs. docs/embedding.md gives the formats."""

from vkcompute.export._bundle import bundle
from vkcompute.export.shaders import names, shader

__all__ = ["bundle", "names", "shader"]
