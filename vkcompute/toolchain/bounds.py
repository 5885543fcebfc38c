"""A rewrite that tests each index before it is used.

An index is unsigned, so one below zero lies gigabytes away, where no guard value can show it: a Vulkan driver drops the
access, and through the other APIs it can end the process.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.ids import result_types
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op
from vkcompute.toolchain.reflection import place_of
from vkcompute.toolchain.signatures import CHAINS
from vkcompute.toolchain.types import ArrayType, Matrix, Pointer, Reference, Scalar, Struct, Type, Vector, part_of


class Site(NamedTuple):
    """An array, matrix or vector that the code indexes."""

    name: str
    length: int


class _Path(NamedTuple):
    """What a pointer leads to."""

    name: str
    nbytes: tuple[int, ...] = ()  # from there to the end of its buffer, or of each buffer that it may be in
    choice: int = 0  # the id of the uint that chooses among those buffers


def bounded(module: Module, sizes: Mapping[tuple[int, int], Sequence[int]], slack: int) -> tuple[bytes, list[Site]]:
    """The module with a last buffer of one uint for each site, which gets any index that is out of range there.

    Element 0 is then used instead. `sizes` has the bytes of each buffer, or of each in an array of them, by set and
    binding. An array that ends a buffer may be overrun by `slack` bytes. What has no known length is not tested: a
    cooperative matrix, or the last array behind a buffer reference.
    """
    rewriter = _Rewriter(module, sizes, slack)
    return rewriter.spirv(), rewriter.sites


def function_type(editor: Editor, *signature: int) -> int:
    """Given the types of the result and the parameters. A module may declare each only once."""
    code = editor.module.instructions
    declared = (words[0] for op, words in code if op == Op.TypeFunction and words[1:] == signature)
    return next(declared, 0) or editor.declare(Op.TypeFunction, *signature)


class _Rewriter(Editor):
    def __init__(self, module: Module, sizes: Mapping[tuple[int, int], Sequence[int]], slack: int) -> None:
        self.sites: list[Site] = []
        super().__init__(module)
        self._slack = slack
        self._function = self.new_id()
        self._types = {id_: module.types[type_] for id_, type_ in result_types(module).items()}
        self._paths = {
            id_: _Path(module.names.get(id_, ""), tuple(sizes.get(place_of(module, id_), ())))
            for id_ in module.variables
            if Decoration.Binding in module.decorations[id_]
        }

    def spirv(self) -> bytes:
        for op, words in self.module.instructions:
            if op == Op.CopyObject and words[2] in self._paths:
                self._paths[words[1]] = self._paths[words[2]]
            self.emit(op, *(self._chain(words) if op in CHAINS else words))
        self._define_test()
        return self.finish()

    def _chain(self, words: tuple[int, ...]) -> list[int]:
        base, indices = words[2], list(words[3:])
        name, nbytes, choice = self._paths.get(base, _Path(self.module.names.get(base, "")))
        if not isinstance(pointer := self._types.get(base), Pointer | Reference):  # made by an unknown declaration
            return list(words)
        type_ = pointer.target
        for at, index in enumerate(indices):
            known = self.module.constants[index][1] if index in self.module.constants else None
            if isinstance(type_, Struct):
                member = type_.members[known or 0]
                name = ".".join(filter(None, (name, member.name)))
                type_, nbytes = member.type, tuple(size - (member.offset or 0) for size in nbytes)
                continue
            ranges = self._ranges(type_, name or "an array", nbytes)
            if ranges and (known is None or not all(0 <= known < limit for _, limit in ranges)):
                indices[at] = self._tested(index, ranges, choice)
            if isinstance(type_, ArrayType) and not type_.stride and len(nbytes) > 1:  # an array of buffers
                if indices[at] == index and known is not None:
                    name, nbytes, type_ = f"{name}[{known}]", (nbytes[known],), type_.element
                    continue
                choice = indices[at]
            name, type_ = name and f"{name}[]", part_of(type_, 0)
        self._paths[words[1]] = _Path(name, nbytes, choice)
        return [*words[:3], *indices]

    def _ranges(self, type_: Type, name: str, nbytes: tuple[int, ...]) -> list[tuple[Site, int]]:
        """The site and the limit of its index: one, or one for each buffer of an array whose sizes differ, or none."""
        if not isinstance(type_, ArrayType | Matrix | Vector):
            return []
        if type_.count is not None:
            return [(Site(name, type_.count), type_.count)]
        stride = type_.stride if isinstance(type_, ArrayType) else None
        if not stride:
            return []
        differ = len(set(nbytes)) > 1
        names = [name.replace("[]", f"[{at}]", 1) for at in range(len(nbytes))] if differ else [name]
        pairs = zip(names, nbytes, strict=False)
        return [(Site(each, max(size, 0) // stride), max(size + self._slack, 0) // stride) for each, size in pairs]

    def _tested(self, given: int, ranges: list[tuple[Site, int]], choice: int) -> int:
        index, type_ = given, self._types[given]
        if isinstance(type_, Scalar) and type_ != Scalar("uint", 32):
            op = Op.Bitcast if type_.bits == 32 else Op.SConvert if type_.kind == "int" else Op.UConvert
            index = self.value(op, self.uint, index)
        numbers = self._limit_and_site(*ranges[0])
        for at, each in enumerate(ranges[1:], 1):
            is_chosen = self.value(Op.IEqual, self.bool_, choice, self.constant(at))
            pairs = zip(self._limit_and_site(*each), numbers, strict=True)
            numbers = [self.value(Op.Select, self.uint, is_chosen, *pair) for pair in pairs]
        tested = self.value(Op.FunctionCall, self.uint, self._function, index, *numbers)
        if Decoration.NonUniform in self.module.decorations[given]:
            self.decorate(tested, Decoration.NonUniform)
        return tested

    def _limit_and_site(self, site: Site, limit: int) -> list[int]:
        if site not in self.sites:
            self.sites.append(site)
        return [self.constant(min(limit, 0xFFFFFFFF)), self.constant(self.sites.index(site))]

    def _define_test(self) -> None:
        """A function of (index, limit, site) that gives the index to use."""
        uint, zero = self.uint, self.constant(0)
        self.decorate(array := self.declare(Op.TypeRuntimeArray, uint), Decoration.ArrayStride, 4)
        strays, pointer = self.buffer([("vkc strays", array, 0)], binding=1)
        self.emit(Op.Function, uint, self._function, 0, function_type(self, uint, uint, uint, uint))
        index, limit, site = (self.value(Op.FunctionParameter, uint) for _ in range(3))
        self.emit(Op.Label, self.new_id())
        is_outside = self.value(Op.UGreaterThanEqual, self.bool_, index, limit)
        with self.if_(is_outside):
            self.emit(Op.Store, self.value(Op.AccessChain, pointer, strays, zero, site), index)
        self.emit(Op.ReturnValue, self.value(Op.Select, uint, is_outside, zero, index))
        self.emit(Op.FunctionEnd)
