"""Calling the libraries that know the formats, with the package's errors."""

import contextlib
import importlib
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vkcompute.errors import Error, FormatError, MissingFileError, UnavailableError


def require(module: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(f'{path}: needs the mesh extra ({error}): `pip install "vkcompute[mesh]"`') from None


@contextlib.contextmanager
def decoding(path: Path, kind: str, logger: str | None = None) -> Iterator[None]:
    """Keeps a library's remarks off the terminal. A fault that it only logs, such as a lost page, is raised."""
    faults = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "zeroed" in record.getMessage():
            faults.append(record.getMessage())
        return False

    log = logging.getLogger(logger or __name__)
    log.addFilter(note)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Error:
        if not faults:
            raise
    except FileNotFoundError as error:
        raise MissingFileError(f"{path}: needs {error.filename}, and there is no such file") from None
    except Exception as error:  # decoders raise errors of every type for damaged data
        faults.append(str(error).partition("\n")[0] or type(error).__name__)
    finally:
        log.removeFilter(note)
    if faults:
        raise FormatError(f"{path}: not {kind}, or damaged or cut short: {faults[0]:.200}")
