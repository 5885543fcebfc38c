"""The package's errors and the engine's warning. Each error derives from `Error` and from the built-in that fits."""


class Error(Exception):
    """Base of every error that vkcompute raises."""


class ArgumentError(Error, ValueError):
    """An argument has the right type and a value that cannot be used."""


class ArgumentTypeError(Error, TypeError):
    """An argument is missing, unknown, or of the wrong type or dtype."""


class ArrayIndexError(Error, IndexError):
    """An index is outside an array, or selects something that is not contiguous."""


class ShaderError(Error, ValueError):
    """GLSL that does not compile, or bytes that are not a usable SPIR-V compute module."""


class UnsupportedError(Error, NotImplementedError):
    """A valid request that this device, or vkcompute, cannot carry out."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class FormatError(Error, ValueError):
    """A file's content is damaged, ambiguous or not what its name says."""


class UnavailableError(Error, RuntimeError):
    """A driver, device, package or tool is not installed. The message says how to get it."""


class StateError(Error, RuntimeError):
    """A call that is not allowed now: while recording, on a closed device, or after `fork`."""


class DeviceError(Error, RuntimeError):
    """The driver reported a failure."""


class DeviceLostError(DeviceError):
    """The device stopped working. Its arrays are gone; `vkc.device()` opens it anew."""


class OutOfMemoryError(Error, MemoryError):
    """The device has no room for an allocation. It remains usable."""


class DriverFaultWarning(RuntimeWarning):
    """A known fault of the driver has spoiled a shader's results, as when lavapipe 22.3 ends its loops early."""
