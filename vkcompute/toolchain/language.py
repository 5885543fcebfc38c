"""Which language a module was written in, as far as that decides its resources' names and the rows of its matrices.

SPIR-V and GLSL index a matrix by column. HLSL and Slang index it by row, so their compilers store each row of the
source as a column of SPIR-V. Their `float2x3` is SPIR-V's matrix of two columns, and their `row_major` its ColMajor.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.editor import BEFORE_SOURCE
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.types import ArrayType, Matrix, Member, Struct, Vector

LANGUAGES = ("glsl", "hlsl", "slang")

_UNKNOWN, _GLSL, _HLSL, _SLANG = 0, 2, 5, 11  # SPIR-V's numbers of source languages
_GLSLANG, _SHADERC, _DXC, SLANGC = 8, 13, 14, 40  # and of the tools that write it
_DEBUG_INFO, _COMPILATION_UNIT = "NonSemantic.Shader.DebugInfo.100", 1
_OF_APPEND_BUFFER = ("elements", "counter")  # the two buffers that Slang makes of one
_BUFFER_IN_SLANGS_GLSL = re.compile(r"StructuredBuffer_\w+_t_\d+|block_SLANG_ParameterGroup_\w+")


class Language(NamedTuple):
    transposes: bool  # a matrix of the source is the transpose of SPIR-V's
    is_guess: bool = False


def language_of(module: Module) -> Language:
    tool, stated = module.generator >> 16, _stated_language(module)
    if stated == _SLANG or (stated == _UNKNOWN and tool == SLANGC):
        return Language(transposes=not _is_glsl_through_slang(module))
    if stated == _GLSL and tool == _GLSLANG:  # Slang can compile by way of GLSL, whose matrices it then transposes
        return Language(transposes=any(map(_BUFFER_IN_SLANGS_GLSL.fullmatch, module.names.values())))
    if stated == _UNKNOWN and tool in (_GLSLANG, _SHADERC):
        return _stripped_from_glslang(module)
    return Language(transposes=stated == _HLSL or (stated == _UNKNOWN and tool == _DXC))


def _stated_language(module: Module) -> int:
    """What OpSource says, or else the debug information that may stand in its place."""
    for op, words in module.instructions:
        if op == Op.Source and words and words[0] != _UNKNOWN:
            return words[0]
        if op == Op.ExtInst and module.imports.get(words[2]) == _DEBUG_INFO and words[3] == _COMPILATION_UNIT:
            return int(module.constants[words[7]][1])
    return _UNKNOWN


def _is_glsl_through_slang(module: Module) -> bool:
    """Slang states its own language even for GLSL. But only GLSL has `buffer` blocks, which it names in this way."""
    return any(
        isinstance(block := variable.type, Struct)
        and block.name.startswith("SLANG_ParameterGroup_")
        and (variable.storage == Storage.StorageBuffer or Decoration.BufferBlock in module.decorations[block.id])
        for variable in module.variables.values()
    )


def _stripped_from_glslang(module: Module) -> Language:
    """glslang compiles both GLSL and HLSL.

    Before SPIR-V 1.6, it gives GLSL that states a group size the built-in WorkgroupSize, which HLSL lacks. Failing
    that, the signs of HLSL are a group size all the same, and its default layout, which is SPIR-V's RowMajor.
    """
    if any(module.builtin(id_) == BuiltIn.WorkgroupSize for id_ in module.constants):
        return Language(transposes=False)
    has_row_major = any(Decoration.RowMajor in decorations for decorations in module.member_decorations.values())
    is_like_hlsl = module.version < (1, 6) and (module.group_size != (1, 1, 1) or has_row_major)
    return Language(transposes=is_like_hlsl, is_guess=True)


def with_language(module: Module, name: str) -> bytes:
    """The module, stating one of LANGUAGES as its language. It names no generator, which could contradict that."""
    number = _GLSL if name == "glsl" else _HLSL  # which older tools know, and whose matrices are Slang's
    code = [(op, (number, *words[1:]) if op == Op.Source else words) for op, words in module.instructions]
    if all(op != Op.Source for op, _ in code):
        start = next(index for index, (op, _) in enumerate(code) if op not in BEFORE_SOURCE)
        code.insert(start, (Op.Source, (number, 0)))
    return binary.encode(module.version, module.bound, code)


def for_older_tools(code: Sequence[Instruction], language: str) -> list[Instruction]:
    """A compiler's output without Slang's number as a language, which validation layers and spirv-tools of 2023 refuse.

    HLSL says that it is HLSL. Slang, which may be in GLSL's dialect, is left to be told by its generator.
    """
    number = _HLSL if language == "hlsl" else _UNKNOWN
    return [
        Instruction(op, (number, *words[1:]) if op == Op.Source and words[0] == _SLANG else words) for op, words in code
    ]


def unwrapped(struct: Struct) -> Member | None:
    """The array or matrix of the source, if a struct is only a wrapper in which Slang has laid one out."""
    if len(struct.members) != 1 or not isinstance(array := (member := struct.members[0]).type, ArrayType):
        return None
    if struct.name.startswith("_Array_"):
        return member
    if not struct.name.startswith("_MatrixStorage_") or not isinstance(array.element, Vector) or not array.count:
        return None
    if "_ColMajor" in struct.name:
        matrix = Matrix(Vector(array.element.element, array.count), array.element.count)
        return replace(member, type=matrix, matrix_stride=array.stride, row_major=True)
    return replace(member, type=Matrix(array.element, array.count), matrix_stride=array.stride)


def names_in_source(name: str, others: Collection[str]) -> list[str]:
    """What a caller would call the resource that a module calls `name`: the best first, and `name` last.

    Slang and DXC have their own names for a parameter of the entry point, a member of a parameter block and a part of
    an append buffer. `others` are the names of all the module's global variables.
    """
    plain = name.removeprefix("entryPointParams.")
    whole, _, part = plain.rpartition(".")
    if whole == "counter.var":
        return [f"{part}_counter", name]
    if part in _OF_APPEND_BUFFER and all(name.removesuffix(part) + each in others for each in _OF_APPEND_BUFFER):
        plain = whole if part == "elements" else f"{whole}_counter"
        part = plain.rpartition(".")[2]
    return [each for each in dict.fromkeys((part, plain, name)) if each]
