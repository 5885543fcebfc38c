"""Reading a project file: the TOML that lists a team's shaders, and how each is compiled and launched."""

import dataclasses
import glob
import os
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vkcompute.base import files, wording
from vkcompute.check import notation
from vkcompute.errors import ArgumentError, FormatError
from vkcompute.runtime import profiles

FORMAT = 1
_MOST_BYTES = 16 << 20
Settings = dict[str, Any]  # by their keys in the file


@dataclass(frozen=True)
class Listed:
    """One shader, or one variant of it. Its settings include the defaults."""

    path: Path
    name: str  # that the file gives the variant, if any
    settings: Settings
    variant: str = ""  # what tells it from the others of its path: its name, or else the settings that differ


class Project(NamedTuple):
    shaders: list[Listed]
    baseline: Path | None


def read(path: Path) -> Project:
    try:
        stored = tomllib.loads(files.read_text(path, _MOST_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{path}: not TOML: {error}") from None
    if type(version := stored.get("format")) is int and version != FORMAT:
        raise FormatError(f"{path}: has format {version}, and this vkcompute reads format {FORMAT}")
    for key in stored.keys() & _SETTINGS.keys():
        raise FormatError(f"{path}: {key} belongs under [defaults] or [[shader]]")
    _check_keys(stored, ["format", "baseline", "defaults", "shader"], str(path))
    if type(version) is not int:
        raise FormatError(f"{path}: expected `format = {FORMAT}`, without quotes, in its first line")
    defaults = _settings(stored.get("defaults", {}), f"{path}: [defaults]")
    tables = _tables(stored.get("shader", []), f"{path}: shader", "[[shader]]")
    if not tables:
        raise FormatError(f"{path}: lists no shader; add a [[shader]] with its path")
    shaders = [
        listed
        for number, table in enumerate(tables, 1)
        for listed in _variants(table, defaults, path.parent, f"{path}: shader {number}")
    ]
    baseline = path.parent / _path(stored["baseline"], f"{path}: baseline") if "baseline" in stored else None
    return Project([_told_apart(listed, shaders, path) for listed in shaders], baseline)


def _variants(table: dict[str, Any], defaults: Settings, folder: Path, what: str) -> Iterator[Listed]:
    if isinstance(table.get("path"), str):
        what += f" ({table['path']})"
    common = _settings(table, what, "path", "name", "variant")
    if "path" not in table:
        raise FormatError(f'{what}: has no path; add one, such as path = "blur.comp"')
    name = _text(table["name"], f"{what}: name") if "name" in table else ""
    variants = []
    for number, variant in enumerate(_tables(table.get("variant", []), f"{what}: variant", "[[shader.variant]]"), 1):
        settings = _settings(variant, f"{what}: variant {number}", "name")
        own_name = _text(variant["name"], f"{what}: variant {number}: name") if "name" in variant else ""
        variants.append((f"{name} {own_name}".strip() if own_name else "", _merged(common, settings)))
    for path in _matching(folder, _path(table["path"], f"{what}: path")):
        is_compiled = path.suffix.lower() == ".spv"
        shared = {key: value for key, value in defaults.items() if not (is_compiled and key in _OF_SOURCES)}
        for variant_name, settings in variants or [(name, common)]:
            yield Listed(path, variant_name, _merged(shared, settings))


def _matching(folder: Path, pattern: Path) -> list[Path]:
    """A pattern that matches nothing is kept, and so is reported as a missing file."""
    if "*" in str(pattern) and not os.path.exists(folder / pattern):
        found = sorted(folder / name for name in glob.glob(str(pattern), root_dir=folder, recursive=True))
        return [path for path in found if path.is_file()] or [folder / pattern]
    return [folder / pattern]


def _merged(outer: Settings, inner: Settings) -> Settings:
    """Tables are merged by name, lists are joined with the inner first, and any other value is replaced."""
    has_launch = "threads" in inner or "groups" in inner
    merged = {key: value for key, value in outer.items() if not (has_launch and key in ("threads", "groups"))}
    for key, value in inner.items():
        if isinstance(value, dict):
            value = outer.get(key, {}) | value
        elif isinstance(value, list):
            value = list(dict.fromkeys([*value, *outer.get(key, [])]))
        merged[key] = value
    return merged


def _told_apart(listed: Listed, shaders: list[Listed], file: Path) -> Listed:
    siblings = [each for each in shaders if each.path == listed.path]
    if listed.name and sum(each.name == listed.name for each in siblings) > 1:
        raise FormatError(f"{file}: {listed.path.name} has two variants named {listed.name!r}")
    if listed.name or len(siblings) == 1:
        return dataclasses.replace(listed, variant=listed.name)
    described = [_differences(each, siblings) for each in siblings]
    place = next(at for at, each in enumerate(siblings) if each is listed)
    is_telling = described[place] and described.count(described[place]) == 1
    return dataclasses.replace(listed, variant=described[place] if is_telling else f"variant {place + 1}")


def _differences(listed: Listed, siblings: list[Listed]) -> str:
    """Those of its entry point, defines and arguments that not all of its siblings have."""

    def words(settings: Settings) -> list[str]:
        pairs = [*settings.get("defines", {}).items(), *settings.get("args", {}).items()]
        return [*filter(None, [settings.get("entry")]), *(f"{name}={value}" for name, value in pairs)]

    others = [words(each.settings) for each in siblings]
    return ", ".join(word for word in words(listed.settings) if not all(word in each for each in others))


def _check_keys(table: dict[str, Any], known: list[str], what: str) -> None:
    for key in table:
        if key not in known:
            raise FormatError(f"{what}: no key {key!r}; {wording.choices(key, known)}")


def _settings(table: Any, what: str, *other_keys: str) -> Settings:
    if not isinstance(table, dict):
        raise _expected("a table", table, what)
    _check_keys(table, [*other_keys, *_SETTINGS], what)
    if "threads" in table and "groups" in table:
        raise FormatError(f"{what}: give threads or groups, not both")
    try:
        return {key: _SETTINGS[key](value, f"{what}: {key}") for key, value in table.items() if key in _SETTINGS}
    except ArgumentError as error:
        raise FormatError(str(error)) from None


def _expected(kind: str, value: Any, what: str) -> FormatError:
    return FormatError(f"{what}: expected {kind}, got {value!r:.80}")


def _tables(value: Any, what: str, heading: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise _expected(f"tables headed {heading}", value, what)
    return value


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _expected("a string that is not empty", value, what)
    return value


def _texts(value: Any, what: str) -> list[str]:
    return [_text(each, what) for each in (value if isinstance(value, list) else [value])]


def _path(value: Any, what: str) -> Path:
    """A project is checked on any system, so either slash parts folders."""
    if not _text(value, what).isprintable():  # as when TOML has read the \b of "shaders\blur.comp"
        raise _expected("a path with / between its folders", value, what)
    return Path(value.replace("\\", "/"))


def _paths(value: Any, what: str) -> list[Path]:
    return [_path(each, what) for each in _texts(value, what)]


def _number(value: Any, what: str) -> float:
    if type(value) not in (int, float):
        raise _expected("a number", value, what)
    return value


def _switch(value: Any, what: str) -> bool:
    if not isinstance(value, bool):
        raise _expected("true or false", value, what)
    return value


def _whole_number(value: Any, what: str) -> int:
    if type(value) is not int:
        raise _expected("a whole number", value, what)
    return value


def _counts(value: Any, what: str) -> tuple[int, ...]:
    return notation.shape("x".join(map(str, value)) if isinstance(value, list) else str(value), what)


def _profiles(value: Any, what: str) -> list[str]:
    return [profiles.named(name, what).name for text in _texts(value, what) for name in text.split(",")]


def _defines(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        return notation.macros(_texts(value, what))
    for name, each in value.items():
        if not isinstance(each, str | int | float):
            raise _expected("a string, a number, true or false", each, f"{what}: {name}")
    return value


def _arguments(value: Any, what: str) -> dict[str, str]:
    """Each as the text that follows `NAME=` on a command line."""
    texts = list(_assignments(value, what)) if isinstance(value, dict) else _texts(value, what)
    return notation.named(texts, what, lambda text, _: text.replace("\\", "/"))


def _assignments(table: dict[str, Any], what: str, prefix: str = "") -> Iterator[str]:
    """A table within gives a struct's members, and a list of strings or tables the elements of an array."""
    for key, value in table.items():
        name = prefix + key
        if isinstance(value, dict):
            yield from _assignments(value, what, f"{name}.")
        elif isinstance(value, list) and any(isinstance(each, str | dict) for each in value):
            yield from _assignments({f"{name}[{at}]": each for at, each in enumerate(value)}, what)
        elif isinstance(value, str | int | float | list):
            yield f"{name}={value}"
        else:
            raise _expected("a string, a number, true, false or a list", value, f"{what}: {name}")


_SETTINGS: dict[str, Callable[[Any, str], Any]] = {
    "defines": _defines,
    "includes": _paths,
    "language": _text,
    "entry": _text,
    "spirv_target": _text,
    "threads": _counts,
    "groups": _counts,
    "args": _arguments,
    "expect": _arguments,
    "partial": _texts,
    "robust_buffers": _switch,
    "subgroup_size": _whole_number,
    "rtol": _number,
    "atol": _number,
    "require": _profiles,
}
_OF_SOURCES = ("defines", "spirv_target")  # as defaults, they pass a .spv file by
