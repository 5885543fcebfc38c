"""A rewrite that tests each index before it is used.

An index is unsigned, so one below zero lies gigabytes away, where no guard value can show it: a Vulkan driver drops the
access, and through the other APIs it can end the process.
"""

from collections.abc import Mapping
from typing import NamedTuple

from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op
from vkcompute.toolchain.reflection import place_of
from vkcompute.toolchain.signatures import CHAINS, WITH_RESULT
from vkcompute.toolchain.types import ArrayType, Matrix, Pointer, Scalar, Struct, Vector, part_of


class Site(NamedTuple):
    """An array, matrix or vector that the code indexes."""

    name: str
    length: int


class _Path(NamedTuple):
    """What a pointer leads to."""

    name: str
    nbytes: int  # from there to the end of its buffer, if it is in one


def bounded(module: Module, sizes: Mapping[tuple[int, int], int], slack: int) -> tuple[bytes, list[Site]]:
    """The module with a last buffer of one uint for each site, which gets any index that is out of range there.

    Element 0 is then used instead. `sizes` has the bytes of each buffer, by set and binding. An array that ends a
    buffer may be overrun by `slack` bytes.
    """
    rewriter = _Rewriter(module, sizes, slack)
    return rewriter.spirv(), rewriter.sites


class _Rewriter(Editor):
    def __init__(self, module: Module, sizes: Mapping[tuple[int, int], int], slack: int) -> None:
        self.sites: list[Site] = []
        super().__init__(module)
        self._slack = slack
        self._function = self.new_id()
        self._types = {
            words[1]: module.types[words[0]]
            for op, words in module.instructions
            if op in WITH_RESULT or op == Op.FunctionParameter
        }
        self._types |= {id_: type_ for id_, (type_, _) in module.constants.items()}
        self._paths = {
            id_: _Path(module.names.get(id_, ""), sizes.get(place_of(module, id_), 0))
            for id_ in module.variables
            if Decoration.Binding in module.decorations[id_]
        }

    def spirv(self) -> bytes:
        for op, words in self.module.instructions:
            self.emit(op, *(self._chain(words) if op in CHAINS else words))
        self._define_test()
        return self.finish()

    def _chain(self, words: tuple[int, ...]) -> list[int]:
        base, indices = words[2], list(words[3:])
        name, nbytes = self._paths.get(base, _Path(self.module.names.get(base, ""), 0))
        pointer = self._types[base]
        assert isinstance(pointer, Pointer)
        type_ = pointer.target
        for at, index in enumerate(indices):
            known = self.module.constants[index][1] if index in self.module.constants else None
            if isinstance(type_, Struct):
                member = type_.members[known or 0]
                name = ".".join(filter(None, (name, member.name)))
                type_, nbytes = member.type, nbytes - (member.offset or 0)
                continue
            assert isinstance(type_, ArrayType | Matrix | Vector)
            length = limit = type_.count or 0
            if isinstance(type_, ArrayType) and type_.count is None:
                length, limit = (max(size, 0) // (type_.stride or 1) for size in (nbytes, nbytes + self._slack))
            if known is None or not 0 <= known < limit:
                indices[at] = self._tested(index, Site(name or "an array", length), limit)
            name, type_ = name and f"{name}[]", part_of(type_, 0)
        self._paths[words[1]] = _Path(name, nbytes)
        return [*words[:3], *indices]

    def _tested(self, index: int, site: Site, limit: int) -> int:
        type_ = self._types[index]
        if isinstance(type_, Scalar) and type_ != Scalar("uint", 32):
            op = Op.Bitcast if type_.bits == 32 else Op.SConvert if type_.kind == "int" else Op.UConvert
            index = self.value(op, self.uint, index)
        if site not in self.sites:
            self.sites.append(site)
        numbers = map(self.constant, (min(limit, 0xFFFFFFFF), self.sites.index(site)))
        return self.value(Op.FunctionCall, self.uint, self._function, index, *numbers)

    def _define_test(self) -> None:
        """A function of (index, limit, site) that gives the index to use."""
        module, uint, zero = self.module, self.uint, self.constant(0)
        self.decorate(array := self.declare(Op.TypeRuntimeArray, uint), Decoration.ArrayStride, 4)
        strays, pointer = self.buffer([("vkc strays", array, 0)], binding=1)
        signature = (uint,) * 4
        declared = (words[0] for op, words in module.instructions if op == Op.TypeFunction and words[1:] == signature)
        function_type = next(declared, 0) or self.declare(Op.TypeFunction, *signature)
        self.emit(Op.Function, uint, self._function, 0, function_type)
        index, limit, site = (self.value(Op.FunctionParameter, uint) for _ in range(3))
        self.emit(Op.Label, self.new_id())
        is_outside = self.value(Op.UGreaterThanEqual, self.bool_, index, limit)
        with self.if_(is_outside):
            self.emit(Op.Store, self.value(Op.AccessChain, pointer, strays, zero, site), index)
        self.emit(Op.ReturnValue, self.value(Op.Select, uint, is_outside, zero, index))
        self.emit(Op.FunctionEnd)
