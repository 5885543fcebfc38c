"""Reading and writing files with the package's errors, and writing them whole or not at all."""

import contextlib
import os
import secrets
import shutil
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError, FileError, FormatError, MissingFileError

PathLike = str | os.PathLike[str]


def path_of(given: object) -> Path:
    """Refuses what cannot name a file, such as a number, which `open` would take for a descriptor and then close."""
    try:
        name = os.fsdecode(given)  # type: ignore[arg-type]
    except TypeError:
        raise ArgumentTypeError(f"path: expected a str or a Path, got {given!r:.80}") from None
    with contextlib.suppress(UnicodeError):
        if name and b"\0" not in os.fsencode(name):
            return Path(name)
    raise ArgumentError(f"path: expected a file's name, got {name!r:.80}")


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    source = path_of(path)
    try:
        with open(source, "rb") as file:
            yield file
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such file") from None
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror}") from None


def read_bytes(path: PathLike, limit: int | None = None) -> bytes:
    """The content of a file that holds at most `limit` bytes."""
    with reading(path) as file:
        data = file.read(-1 if limit is None else limit + 1)
    if limit is not None and len(data) > limit:
        raise FormatError(f"{path}: larger than the limit of {limit:,} bytes")
    return data


def read_text(path: PathLike, limit: int | None = None, errors: str = "strict") -> str:
    """The content of a UTF-8 file. `errors` is as for `bytes.decode`."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise FormatError(f"{path}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def read_array(path: PathLike, mapped: bool = False) -> np.ndarray:
    """The content of a .npy file, in this machine's byte order. A mapped one is read-only, and read as it is used."""
    with reading(path) as file:
        try:
            array = (
                np.lib.format.open_memmap(path, "r") if mapped else np.lib.format.read_array(file, allow_pickle=False)
            )
        except (ValueError, MemoryError, OverflowError, SyntaxError, tokenize.TokenError) as error:
            raise FormatError(f"{path}: not a whole .npy file of numbers: {error}") from None
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def check_writable(path: PathLike) -> None:
    """Refuse, before any work is done, a path that `replacing` could not write."""
    target = path_of(path)
    if os.path.isdir(target):
        raise FileError(f"{path}: is a folder, expected a file name")
    if not os.path.isdir(target.parent):
        raise FileError(f"{path}: cannot be written: the folder {target.parent} does not exist")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block ends without an error."""
    given = path_of(path)
    target = Path(os.path.realpath(given))
    scratch = target.parent / f".{secrets.token_hex(8)}{target.suffix}"
    try:
        if given.is_char_device() or given.is_fifo():  # such as /dev/stdout, which must not be replaced
            yield given
            return
        yield scratch
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
