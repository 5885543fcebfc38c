"""The results of tuning, kept on disk by device and driver. docs/tuning.md describes the files.

Each shader and each operation has a file of its own, which is replaced whole. So two processes need no lock, and
neither loses what the other found. A file that is damaged, stale or of another format counts as missing.
"""

import contextlib
import datetime
import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vkcompute._version import __version__
from vkcompute.base import files
from vkcompute.errors import Error
from vkcompute.runtime import Device
from vkcompute.runtime.backends import cache
from vkcompute.runtime.internals import info_of

FORMAT = 1
Value = bool | int | float | str

_LARGEST = 1 << 20
_OFF = "off"


class Entry(NamedTuple):
    """What was found for one shader or operation."""

    name: str  # for people
    fingerprint: str  # of the code that was checked and timed with these values
    best: dict[str, Value]
    date: str = ""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def is_off() -> bool:
    return os.environ.get("VKCOMPUTE_TUNED", "").lower() == _OFF


def _identity(device: Device) -> dict[str, Any]:
    """Without the device's number, which changes as cards come and go."""
    info = info_of(device)
    profile = info.id.partition("@")[2] or ("a GPU's forms" if info.stands_in_for_gpu else None)
    return {"api": info.api, "name": info.name, "driver": info.driver, "profile": profile}


def folder_of(device: Device) -> Path:
    root = Path(os.environ.get("VKCOMPUTE_TUNED") or cache.folder() / "tuned")
    return root / f"{_file_name(f'{device.api}-{device.name}')}-{digest(json.dumps(_identity(device)).encode())[:12]}"


def _file_name(text: str) -> str:
    return re.sub("[^a-z0-9_]+", "-", text.lower())[:60].strip("-")


def _path(device: Device, key: str) -> Path:
    return folder_of(device) / f"{_file_name(key)}.json"


def load(device: Device, key: str) -> Entry | None:
    return None if is_off() else _read(device, _path(device, key))


def _read(device: Device, path: Path) -> Entry | None:
    if not os.path.isfile(path):
        return None
    try:
        fields = json.loads(files.read_text(path, _LARGEST))
    except (Error, ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or (fields.get("format"), fields.get("device")) != (FORMAT, _identity(device)):
        return None
    name, fingerprint, best, date = map(fields.get, Entry._fields)
    if not (isinstance(name, str) and isinstance(fingerprint, str) and isinstance(best, dict)):
        return None
    is_sound = all(isinstance(value, Value) for value in best.values())
    return Entry(name, fingerprint, best, date if isinstance(date, str) else "") if is_sound else None


def save(device: Device, key: str, name: str, fingerprint: str, best: Mapping[str, Value]) -> Path:
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    entry, path = Entry(name, fingerprint, dict(best), date), _path(device, key)
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as scratch:
        fields = {"format": FORMAT, "device": _identity(device), **entry._asdict()}
        scratch.write_text(json.dumps(fields, indent=1) + "\n", "utf-8")
    return path


def _paths(device: Device) -> list[Path]:
    """Not those that another process is still writing, whose names start with a dot."""
    return [] if is_off() else sorted(folder_of(device).glob("[!.]*.json"))


def entries(device: Device) -> list[Entry]:
    return [entry for path in _paths(device) if (entry := _read(device, path))]


def forget(device: Device) -> int:
    """Remove all that is kept for a device. Gives the number of files."""
    paths = _paths(device)
    for path in paths:
        with files.writing(path), contextlib.suppress(FileNotFoundError):
            path.unlink()
    return len(paths)


@functools.cache
def library_fingerprint() -> str:
    """It changes with the release, and with any of its shaders."""
    manifest = files.read_bytes(Path(__file__).parent.parent / "spirv" / "manifest.json")
    return f"vkcompute {__version__} {digest(manifest)}"


def of_operation(device: Device, name: str) -> dict[str, Value]:
    entry = load(device, name)
    return entry.best if entry and entry.fingerprint == library_fingerprint() else {}
