"""Runs the shader build before a wheel is packed. It needs glslang only if a shader has changed.

The wheel gets the shaders' sources too, for `vkcompute export`.
"""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildShaders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            subprocess.run([sys.executable, "build_shaders.py"], cwd=self.root, check=True)
            build_data["force_include"]["shaders"] = "vkcompute/glsl"
