"""The options that say how a user's shader is loaded."""

from typing import Annotated

from vkcompute.cli._shared import takes

Language = Annotated[str | None, takes("NAME", "glsl, hlsl or slang. Default: by the file's ending.", "--language")]
Entry = Annotated[str | None, takes("NAME", "The entry point, where there are several.", "--entry")]
SpirvTarget = Annotated[
    str | None, takes("VERSION", "vulkan1.0 to vulkan1.3. Default: 1.1, or what the source needs.", "--spirv-target")
]
