"""The libconfig syntax, read into values that know their file and line.

libconf's values carry no line. It also takes a duplicate key silently, refuses accents in names, and fails on 010.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vkcompute.base import files
from vkcompute.errors import FileError, FormatError
from vkcompute.formats.tables.records import with_plain_newlines

MOST_CHARACTERS, MOST_INCLUDES, DEEPEST = 8 << 20, 1000, 32

_TOKEN = re.compile(
    r"""(?P<blank>  \s+ | (?:\#|//)[^\n]* | /\*.*?\*/ )
      | (?P<string> "(?:[^"\\\n]|\\[^\n])*+" )
      | (?P<mark>   [][(){},;=:] | @include\b )
      | (?P<word>   [^][(){},;=:\s"\#/]+ | /\* | . )""",
    re.VERBOSE | re.DOTALL,
)
_NAME = re.compile(r"(?:[^\W\d]|\*)[-\w*\u0300-\u036f]*")
_INTEGER = re.compile(r"([-+]?[0-9]{1,18})L{0,2}|0[xX]([0-9a-fA-F]{1,16})L{0,2}")
_FLOAT = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(rb'\\([\\"fnrt]|x[0-9a-fA-F]{2})')
_CLOSING = {"{": "}", "(": ")", "[": "]"}
# No path holds a control character, so "models\teapot.obj" means what it seems to.
_SLASHES = str.maketrans({"\\": "/", "\f": "/f", "\n": "/n", "\r": "/r", "\t": "/t"})


@dataclass(slots=True)
class Setting:
    value: Any  # a number, a boolean, a string, or a list or dict of settings
    key: str  # in full, such as objects[2].scale
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}" + (f": {self.key}" if self.key else "")

    def error(self, message: str) -> FormatError:
        return FormatError(f"{self}: {message}")

    def file(self) -> Path:
        """The path that a string gives, from the folder of the file in which it stands."""
        if not isinstance(self.value, str) or not self.value or "\0" in self.value:
            raise self.error("expected a file's name in double quotes")
        return self.path.parent / self.value.translate(_SLASHES)


class _Token(NamedTuple):
    text: str  # empty at the end
    path: Path
    line: int


def read(path: Path) -> Setting:
    parser = _Parser(path)
    return Setting(parser.group("", None, 0), "", path, 1)


def _unquoted(text: str) -> str:
    data = _ESCAPE.sub(lambda found: found[0].decode("unicode_escape").encode("latin-1"), text[1:-1].encode())
    return data.decode(errors="replace")


class _Parser:
    def __init__(self, path: Path) -> None:
        self.characters = self.includes = 0
        self.tokens = self._tokens(path, self._text(path), [os.path.realpath(path)])
        self.next = next(self.tokens)

    def _text(self, path: Path) -> str:
        text = files.read_text(path, MOST_CHARACTERS)
        self.characters += len(text)
        if self.characters > MOST_CHARACTERS:
            raise FormatError(f"{path}: takes the scene's files past the limit of {MOST_CHARACTERS:,} characters")
        return with_plain_newlines(text)

    def _tokens(self, path: Path, text: str, open_files: list[str]) -> Iterator[_Token]:
        line, is_include = 1, False
        for found in _TOKEN.finditer(text):
            if found.lastgroup == "blank":
                line += found[0].count("\n")
            elif is_include:
                name = _unquoted(found[0]) if found.lastgroup == "string" else None
                yield from self._included(Setting(name, "@include", path, line), open_files)
                is_include = False
            elif found[0] in ('"', "/*"):
                opened = "comment" if found[0] == "/*" else "string"
                raise FormatError(f"{path}, line {line}: this {opened} is not closed")
            elif found[0] == "@include":
                is_include = True
            else:
                yield _Token(found[0], path, line)
        if is_include:
            raise FormatError(f"{path}, line {line}: @include: expected a file's name in double quotes")
        if len(open_files) == 1:
            yield _Token("", path, text.rstrip().count("\n") + 1)

    def _included(self, name: Setting, open_files: list[str]) -> Iterator[_Token]:
        path = name.file()
        self.includes += 1
        if (real := os.path.realpath(path)) in open_files:
            raise name.error(f"{path} includes itself")
        if self.includes > MOST_INCLUDES or len(open_files) > DEEPEST:
            raise name.error(f"past the limit of {MOST_INCLUDES:,} includes, or of {DEEPEST} within each other")
        try:
            text = self._text(path)
        except FileError as error:
            raise type(error)(f"{name}: {error}") from None
        return self._tokens(path, text, [*open_files, real])

    def _take(self) -> _Token:
        token, self.next = self.next, next(self.tokens, self.next)
        return token

    def _accept(self, *marks: str) -> bool:
        if is_there := self.next.text in marks:
            self._take()
        return is_there

    def _unexpected(self, key: str, expected: str, opening: _Token | None = None) -> FormatError:
        text, path, line = self.next
        got = f"{text!r:.80}" if text else "the end of the file"
        since = f" (in the {opening.text} of line {opening.line})" if opening and opening.line != line else ""
        return Setting(None, key, path, line).error(f"expected {expected}, got {got}{since}")

    def group(self, key: str, opening: _Token | None, depth: int) -> dict[str, Setting]:
        settings: dict[str, Setting] = {}
        while not self._accept("}" if opening else ""):
            if not _NAME.fullmatch(self.next.text):
                raise self._unexpected(key, "a key or '}'" if opening else "a key", opening)
            name, path, line = self._take()
            setting = Setting(None, f"{key}.{name}" if key else name, path, line)
            if first := settings.get(name):
                raise setting.error(f"given twice; the first is in {first.path}, line {first.line}")
            if not self._accept("=", ":"):
                raise self._unexpected(setting.key, "'='")
            setting.value, settings[name] = self._value(setting.key, depth), setting
            self._accept(";", ",")
        return settings

    def _list(self, key: str, opening: _Token, depth: int) -> list[Setting]:
        items: list[Setting] = []
        closing = _CLOSING[opening.text]
        while not self._accept(closing):
            item, (_, path, line) = f"{key}[{len(items)}]", self.next
            items.append(Setting(self._value(item, depth), item, path, line))
            if not self._accept(",") and self.next.text != closing:
                raise self._unexpected(key, f"',' or {closing!r}", opening)
        return items

    def _value(self, key: str, depth: int) -> Any:
        text = self.next.text
        if text in _CLOSING:
            if depth == DEEPEST:
                raise self._unexpected(key, f"at most {DEEPEST} brackets within each other")
            return (self.group if text == "{" else self._list)(key, self._take(), depth + 1)
        if text.startswith('"'):
            parts = []
            while self.next.text.startswith('"'):
                parts.append(_unquoted(self._take().text))
            return "".join(parts)
        if whole := _INTEGER.fullmatch(text):
            value: Any = int(whole[1]) if whole[1] else int(whole[2], 16)
        elif _FLOAT.fullmatch(text):
            value = float(text)
        elif text.lower() in ("true", "false"):
            value = text.lower() == "true"
        else:
            raise self._unexpected(key, 'a number such as -1.5, a string in "double quotes", or a bracket')
        self._take()
        return value
