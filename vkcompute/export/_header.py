"""A C header that holds a shader's SPIR-V, its numbers, and a struct for each of its blocks of constants."""

import re
import struct
from collections.abc import Iterable, Iterator

import numpy as np

from vkcompute.export.describe import Json, slot_names
from vkcompute.toolchain.interface import Block
from vkcompute.toolchain.shader import Shader, interface_of, module_of
from vkcompute.toolchain.translate.values import stem
from vkcompute.toolchain.types import Matrix, Member, Reference, Struct, innermost

_FLOATS = {2: "uint16_t", 4: "float", 8: "double"}  # a half is given as its bits
_WORDS_A_LINE = 8
# What C, C++ or their usual headers take for themselves. SPIR-V may give a member any name.
_RESERVED = re.compile(
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|co_await|co_return|co_yield|"
    "compl|complex|concept|const|const_cast|consteval|constexpr|constinit|continue|decltype|default|delete|do|double|"
    "dynamic_cast|else|enum|errno|explicit|export|extern|false|far|float|for|friend|goto|i386|if|inline|int|linux|long|"
    "mutable|namespace|near|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected|public|register|"
    "reinterpret_cast|requires|restrict|return|short|signed|sizeof|static|static_assert|static_cast|stderr|stdin|"
    "stdout|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|typeof|typeof_unqual|union|"
    r"unix|unsigned|using|virtual|void|volatile|while|xor|xor_eq|EOF|I|INFINITY|NAN|NULL|\w+_t|\w+_(MIN|MAX)"
)


class _Scope:
    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._taken = prefix, set[str]()

    def add(self, name: str) -> str:
        identifier = self._prefix + name
        while identifier in self._taken or _RESERVED.fullmatch(identifier):
            identifier += "2" if identifier.endswith("_") else "_"
        self._taken.add(identifier)
        return identifier


def header(shader: Shader, spirv: bytes, prefix: str) -> tuple[str, Json]:
    """Every identifier starts with `prefix`. No name from the shader reaches the text but through `stem`."""
    macros, symbols = _Scope(f"{prefix.upper()}_"), _Scope(f"{prefix.lower()}_")
    guard, array = macros.add("VKCOMPUTE_H"), symbols.add("spirv")
    lines = ["/* A compute shader for Vulkan, exported by vkcompute. */", f"#ifndef {guard}", f"#define {guard}", ""]
    lines += ["#include <stdint.h>", ""]

    def define(name: str, value: object) -> str:
        lines.append(f"#define {(macro := macros.add(name.upper()))} {value}")
        return macro

    def declare(block: Block, name: str) -> str:
        fields = [(field.member, field.dtype) for field in block.fields]
        members = _members(fields, block.size, block.language.transposes)
        lines.extend(["", "typedef struct {", *members, f"}} {(type_ := symbols.add(name))};"])
        return type_

    entry = module_of(shader).entry_name
    escaped = "".join(chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}" for byte in entry.encode())
    define("ENTRY", f'"{escaped}"')
    for axis, size in zip("XYZ", shader.group_size, strict=True):
        define(f"GROUP_SIZE_{axis}", size)
    if shader.push_constants:
        define("PUSH_BYTES", shader.push_constants.size)
    slots: list[Json] = []
    for name, each in zip(slot_names(shader), interface_of(shader).bound, strict=True):
        name = stem(name, "buffer")
        slots.append({"set": define(f"SET_{name}", each.set), "binding": define(f"BINDING_{name}", each.binding)})
        if each.count:
            slots[-1]["count"] = define(f"COUNT_{name}", each.count)
    ids = {each.name: define(f"CONSTANT_ID_{stem(each.name, 'constant')}", each.id) for each in shader.constants}
    push = {"struct": declare(shader.push_constants, "push_constants")} if shader.push_constants else None
    for slot, block in zip(slots[len(shader.buffers) :], shader.uniforms, strict=False):
        slot["struct"] = declare(block, stem(block.name, "uniform"))

    words = [f"0x{word:08x}," for (word,) in struct.iter_unpack("<I", spirv)]
    lines += ["", f"static const uint32_t {array}[{len(words)}] = {{"]
    lines += ["    " + " ".join(words[at : at + _WORDS_A_LINE]) for at in range(0, len(words), _WORDS_A_LINE)]
    lines += ["};", "", "#endif", ""]
    known = {"entry": entry, "array": array, "slots": slots, "push_constants": push}
    return "\n".join(lines), known | {"constant_ids": ids}


def _members(fields: Iterable[tuple[Member, np.dtype]], size: int, transposes: bool) -> Iterator[str]:
    """Members at exactly these offsets, with the padding spelled out, and the order of each matrix's indices."""
    scope, end = _Scope(), 0
    ordered = sorted(fields, key=lambda field: field[0].offset or 0)
    names = [scope.add(stem(member.name, f"member_{at}")) for at, (member, _) in enumerate(ordered)]
    for name, (member, dtype) in zip(names, ordered, strict=True):
        offset, element = member.offset or 0, innermost(member.type)
        if offset > end:
            yield f"    uint8_t {scope.add(f'padding_{end}')}[{offset - end}];"
        base, declarator = dtype.base, name + "".join(f"[{count}]" for count in dtype.shape)
        if isinstance(element, Struct):
            parts = [(part, base[index]) for index, part in enumerate(element.members)]
            inner = _members(parts, base.itemsize, transposes)
            yield from ("    struct {", *(f"    {line}" for line in inner), f"    }} {declarator};")
        else:
            order = "[column][row]" if member.row_major == transposes else "[row][column]"
            note = f" /* a matrix, as {order} */" if isinstance(element, Matrix) else ""
            note = " /* the address of a buffer */" if isinstance(element, Reference) else note
            yield f"    {_FLOATS[base.itemsize] if base.kind == 'f' else f'{base.name}_t'} {declarator};{note}"
        end = offset + dtype.itemsize
    if size > end:
        yield f"    uint8_t {scope.add(f'padding_{end}')}[{size - end}];"
