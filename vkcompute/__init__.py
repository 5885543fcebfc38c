"""Write a compute shader once in GLSL; run, check and time it through Vulkan, CUDA and OpenCL.

The public interface is what this module and the packages that it names list in `__all__`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from vkcompute._version import __version__
from vkcompute.errors import (
    ArgumentError,
    ArgumentTypeError,
    ArrayIndexError,
    DeviceError,
    DeviceLostError,
    DriverFaultWarning,
    Error,
    FileError,
    FormatError,
    MissingFileError,
    OutOfMemoryError,
    ShaderError,
    StateError,
    UnavailableError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from vkcompute import arrays, bench, check, cluster, export, geo, image, mesh, primitives, render
    from vkcompute.runtime.array import Array
    from vkcompute.runtime.device import Device
    from vkcompute.runtime.download import Download
    from vkcompute.runtime.info import Limits
    from vkcompute.runtime.kernel import Kernel
    from vkcompute.runtime.profiling import Profile
    from vkcompute.runtime.recorded import recorded
    from vkcompute.runtime.registry import device, devices
    from vkcompute.runtime.sequence import Sequence, Timer
    from vkcompute.runtime.texture import Texture
    from vkcompute.runtime.varying import Varying
    from vkcompute.scaling.team import Team
    from vkcompute.toolchain.sampler import Sampler
    from vkcompute.toolchain.shader import Shader

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Array",
    "ArrayIndexError",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Download",
    "DriverFaultWarning",
    "Error",
    "FileError",
    "FormatError",
    "Kernel",
    "Limits",
    "MissingFileError",
    "OutOfMemoryError",
    "Profile",
    "Sampler",
    "Sequence",
    "Shader",
    "ShaderError",
    "StateError",
    "Team",
    "Texture",
    "Timer",
    "UnavailableError",
    "UnsupportedError",
    "Varying",
    "__version__",
    "arrays",
    "bench",
    "check",
    "cluster",
    "device",
    "devices",
    "export",
    "geo",
    "image",
    "mesh",
    "primitives",
    "recorded",
    "render",
]
_HOMES = {  # of what is imported when it is first used, as the packages are
    "Array": "runtime.array",
    "Device": "runtime.device",
    "Download": "runtime.download",
    "Kernel": "runtime.kernel",
    "Limits": "runtime.info",
    "Profile": "runtime.profiling",
    "Sampler": "toolchain.sampler",
    "Sequence": "runtime.sequence",
    "Shader": "toolchain.shader",
    "Team": "scaling.team",
    "Texture": "runtime.texture",
    "Timer": "runtime.sequence",
    "Varying": "runtime.varying",
    "recorded": "runtime.recorded",
    "device": "runtime.registry",
    "devices": "runtime.registry",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
