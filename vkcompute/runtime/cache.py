"""Compiled code kept on disk between runs.

An entry is written under another name and renamed, so that concurrent processes never see half of one, and carries a
checksum, so that a damaged one is a miss and never reaches a driver. A folder that cannot be used is no cache at all.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from vkcompute import _files


def folder() -> Path:
    import platformdirs

    return Path(os.environ.get("VKCOMPUTE_CACHE") or platformdirs.user_cache_path("vkcompute"))


def _path(kind: str, key: bytes) -> Path:
    return folder() / kind / hashlib.sha256(key).hexdigest()


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def load(kind: str, key: bytes) -> bytes | None:
    path = _path(kind, key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, data = stored[:32], stored[32:]
    return data if checksum == _checksum(path, data) else None


def store(kind: str, key: bytes, data: bytes) -> None:
    path = _path(kind, key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _files.replacing(path) as scratch:
            scratch.write_bytes(_checksum(path, data) + data)
