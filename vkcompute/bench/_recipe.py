"""Making a shader again with other specialization constants, macros or sizes of its group."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vkcompute.base import files, wording
from vkcompute.base.files import PathLike
from vkcompute.bench import expressions
from vkcompute.errors import ArgumentError, ArgumentTypeError, ShaderError
from vkcompute.operations.tuned import Value, digest
from vkcompute.runtime.parameters import Signature
from vkcompute.toolchain import binary, sources
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.glslang import without_comments
from vkcompute.toolchain.interface import Constant
from vkcompute.toolchain.shader import Shader, rewritten, source_of

GROUP_AXES = ("local_size_x", "local_size_y", "local_size_z")

_STATED_SIZE = r"\b{}\s*=(?:[^,()]|\((?:[^()]|\([^()]*\))*\))+"  # up to the comma or bracket that ends it


def constants_of(shader: Shader) -> dict[str, Constant]:
    """By each of their names."""
    return {name: each for each in shader.constants for name in (*each.aliases, each.name)}


class Recipe:
    """A shader, or the path of one with the options of `Shader.load`, and the constants that are fixed for it."""

    def __init__(
        self,
        shader: Shader | PathLike,
        constants: Mapping[str, Any] | None,
        defines: Defines | None,
        include_dirs: Iterable[PathLike],
        **loading: str | None,
    ) -> None:
        self.constants, self.defines = wording.by_name(constants, "constants"), wording.by_name(defines, "defines")
        self._given_constants = set(self.constants)
        is_several = isinstance(include_dirs, Iterable) and not isinstance(include_dirs, str)
        self.folders: list[Any] = list(include_dirs) if is_several else [include_dirs]
        self.loading: dict[str, Any] = loading
        self._text: str | None = None  # of its source
        self._is_glsl = True
        self._compiled: dict[str, Shader] = {}
        if isinstance(shader, Shader):
            self.given: Shader | Path = shader
            self._take_source(shader)
        else:
            self.given = path = files.path_of(shader, "the shader")
            if path.suffix.lower() != ".spv":
                self._text = files.read_text(path, binary.MAX_BYTES, "replace")
                self._is_glsl = (loading["language"] or sources.language_by_ending(path)) == "glsl"
        self._text = self._text and re.sub(r"\r\n?", "\n", self._text)  # or a comment would seem never to end
        self.name = self.given.name

    def _take_source(self, shader: Shader) -> None:
        if self.defines or self.folders or any(self.loading.values()):
            raise ArgumentTypeError(
                f"{shader.name}: defines, include_dirs, language, entry and target apply to a path, "
                "and this is a Shader"
            )
        if (source := source_of(shader)) and source.text is not None:
            self._text, self.folders, self.defines = source.text, list(source.folders), dict(source.defines)
            self.loading["target"] = source.target
            declared = {each.name: each.default for each in rewritten(shader, source.spirv).constants}
            changed = {each.name: each.default for each in shader.constants if each.default != declared[each.name]}
            self.constants = changed | self.constants

    def fix_constants_among(self, arguments: dict[str, Any]) -> None:
        """Take the specialization constants out of a call's arguments, where `cross_check` allows them too."""
        for name in [name for name in arguments if isinstance(name, str) and self.is_constant(name)]:
            if name in self._given_constants:
                raise ArgumentTypeError(f"{self.name}: got two values for {name!r}")
            self.constants[name] = arguments.pop(name)

    @property
    def has_source(self) -> bool:
        return self._text is not None

    @property
    def _code(self) -> str:
        return without_comments(self._text or "")

    def mentions(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\b", self._code))

    def macro_default(self, name: str) -> Value | None:
        """As it was given, or as the source's only #define of it has it."""
        stated = re.findall(rf"^[ \t]*#[ \t]*define[ \t]+{re.escape(name)}[ \t]+(\S+)\s*$", self._code, re.MULTILINE)
        value = self.defines.get(name, stated[0] if len(stated) == 1 else None)
        return expressions.value_of(re.sub(r"^(\d+)[uU]$", r"\1", value)) if isinstance(value, str) else value

    def key(self, tag: str | None) -> str:
        """Under which its tuning is stored. It is that of its module, so it survives a move or a new comment."""
        if not isinstance(tag, str | None):
            raise ArgumentTypeError(f"tag: expected a str, got {tag!r:.80}")
        try:
            code = self.shader({}).spirv
        except ShaderError:  # it has no default for a macro
            code = ascii((self._text, sorted(self.defines.items()), sorted(self.constants.items()))).encode()
        return f"shader-{digest(code + ascii(tag or '').encode())}"

    def shader(self, values: Mapping[str, Any]) -> Shader:
        """Each name is that of a specialization constant, or else of an axis of the group, or else of a macro."""
        others = {name: value for name, value in values.items() if not self.is_constant(name)}
        axes = {name: others.pop(name) for name in GROUP_AXES if name in others}
        compiled = self.compiled(others, axes)
        own = {name: value for name, value in values.items() if name not in others and name not in axes}
        return compiled.specialized(**self.constants).specialized(**own)

    def is_constant(self, name: str) -> bool:
        if self._constant_names is not None:
            return name in self._constant_names
        declaration = rf"\b{name}_id\b" if name in GROUP_AXES else rf"constant_id[^;]*?\b{re.escape(name)}\s*="
        return bool(re.search(declaration, self._code))

    @functools.cached_property
    def _constant_names(self) -> set[str] | None:
        """None if it has no default for a macro, so that only its text can tell. An argument's name comes first."""
        try:
            plain = self.compiled({}, {})
        except ShaderError:
            return None
        aliases = constants_of(plain).keys() - Signature(plain).positions
        return aliases | {each.name for each in plain.constants}

    def compiled(self, macros: Mapping[str, Value], axes: Mapping[str, Value]) -> Shader:
        """Before any specialization."""
        if (key := repr((macros, axes))) not in self._compiled:
            self._compiled[key] = self._compile(macros, axes)
        return self._compiled[key]

    def _compile(self, macros: Mapping[str, Value], axes: Mapping[str, Value]) -> Shader:
        given, defines = self.given, self.defines | dict(macros)
        if isinstance(given, Path) and not axes:
            return Shader.load(given, defines=defines, include_dirs=self.folders, **self.loading)
        if isinstance(given, Shader) and not (macros or axes):
            return given
        folders = [given.parent, *self.folders] if isinstance(given, Path) else self.folders
        text = self.with_group(axes)
        return Shader.from_glsl(
            text, name=self.name, defines=defines, include_dirs=folders, target=self.loading["target"]
        )

    def with_group(self, axes: Mapping[str, Value]) -> str:
        """The GLSL with other sizes in its `layout(...) in`. The module would not do: the compiler folds them in."""
        text = self._text or ""
        for axis, size in axes.items():
            code = without_comments(text)
            stated = [found.span() for found in re.finditer(_STATED_SIZE.format(axis), code)]
            beside = [found.start() for found in re.finditer(r"\blocal_size_[xyz](?:_id)?\s*=", code)]
            if not (self._is_glsl and beside):
                raise ArgumentError(
                    f"{self.name}: {axis} is no specialization constant, and no GLSL of this file states the group's "
                    "size; make the size a specialization constant or a macro, and tune that"
                )
            for start, end in reversed(stated or [(start, start) for start in beside]):
                line_ends = "\n" * text.count("\n", start, end)
                text = f"{text[:start]}{axis} = {size}{'' if stated else ', '}{line_ends}{text[end:]}"
        return text
