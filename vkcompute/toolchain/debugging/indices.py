"""Following pointers through their chains, and testing each index against the length that its array has in this launch.

`bounds.py` is the form for `check`, which knows the lengths when it compiles and works on copies of the arrays.
"""

from typing import NamedTuple

from vkcompute.toolchain.addresses import Wide
from vkcompute.toolchain.debugging.log_editor import LogEditor
from vkcompute.toolchain.opcodes import Decoration, Op, Storage
from vkcompute.toolchain.reflection import array_kind
from vkcompute.toolchain.rewriter import UINT
from vkcompute.toolchain.types import ArrayType, Matrix, Pointer, Reference, Struct, Vector, scalar_of

_UNNAMED = "__member0"  # what Slang calls the array in a structured buffer
_MEMORIES: dict[int, str] = {
    Storage.StorageBuffer: "buffer",
    Storage.Uniform: "buffer",
    Storage.PhysicalStorageBuffer: "buffer",
    Storage.PushConstant: "constant array",
    Storage.Workgroup: "shared array",
    Storage.Function: "local array",
    Storage.Private: "local array",
}


class Index(NamedTuple):
    """Into an array, a matrix or a vector. The numbers are ids."""

    name: str
    memory: str
    value: Wide
    is_unsigned: bool
    length: int = 0  # none for the array that ends the target of a reference


class Test(NamedTuple):
    position: Index
    is_outside: int


class Path(NamedTuple):
    """What is known of a pointer."""

    name: str
    tests: tuple[Test, ...] = ()  # of the indices on the way. Where one is outside, the pointer leads to element 0
    block: tuple[int, int] | None = None  # if it is to an array that ends a buffer: that block, and the member
    depth: int = 0  # how many arrays within one buffer or variable it has entered
    last: Index | None = None  # the index into the outermost of those


class Indices:
    def __init__(self, editor: LogEditor) -> None:
        self._editor, self._module = editor, editor.module
        self.paths: dict[int, Path] = {}

    def path_of(self, pointer: int) -> Path:
        return self.paths.get(pointer) or Path(self._name_of(pointer))

    def _name_of(self, variable: int) -> str:
        """In a module without names, a buffer goes by its binding."""
        module = self._module
        if not module.names and Decoration.Binding in module.decorations[variable]:
            return f"binding {module.decorations[variable][Decoration.Binding][0]}"
        return module.names.get(variable, "")

    def chain(self, op: int, words: tuple[int, ...]) -> tuple[int, ...]:
        """The words of an access chain that stays within its arrays. The tests come before it."""
        module, base = self._module, words[2]
        pointer = module.types.get(self._editor.type_of.get(base, 0))
        if not isinstance(pointer, Pointer | Reference):  # made by an unknown declaration
            return words
        storage, type_id = module.type_operands[self._editor.type_of[base]]
        path, first, result = self.path_of(base), 3, list(words)
        if op == Op.PtrAccessChain:  # its first index steps through an array that it knows nothing of
            path, first = path._replace(depth=1, last=self._index(words[3], path.name, "")), 4
        for at in range(first, len(words)):
            type_, member = module.types[type_id], 0
            if isinstance(type_, Struct):
                member = module.constants[words[at]][1]
                block = None
                if self._ends_a_buffer(type_, member) and isinstance(pointer, Pointer):
                    block = self._start_of_chain(op, result[:at], storage, type_id), member
                own = "" if type_.members[member].name == _UNNAMED else type_.members[member].name
                path = path._replace(name=".".join(filter(None, (path.name, own))), block=block)
            elif isinstance(type_, ArrayType | Matrix | Vector):
                is_of_bindings = at == 3 and base in module.variables and array_kind(module, module.variables[base])
                memory = "array of bindings" if is_of_bindings else _MEMORIES.get(storage, "array")
                memory = {Vector: "vector", Matrix: "matrix"}.get(type(type_), memory)
                path, result[at] = self._entered(path, type_.count, words[at], memory, not is_of_bindings)
            type_id = module.type_operands[type_id][member]
        self.paths[words[1]] = path
        return tuple(result)

    def _ends_a_buffer(self, block: Struct, member: int) -> bool:
        return isinstance(array := block.members[member].type, ArrayType) and array.count is None

    def _start_of_chain(self, op: int, words: list[int], storage: int, target: int) -> int:
        if len(words) == 3:
            return words[2]
        return self._editor.value(op, self._editor.once(Op.TypePointer, storage, target), *words[2:])

    def _entered(self, path: Path, count: int | None, given: int, memory: str, is_level: bool) -> tuple[Path, int]:
        """The path into an element, and the index to use."""
        editor, module = self._editor, self._module
        known = module.constants[given][1] if given in module.constants else None
        if count is not None:
            length = editor.constant(count)
        else:
            length = editor.value(Op.ArrayLength, editor.uint, *path.block) if path.block else 0
        index = self._index(given, path.name, memory if length else "", length)
        name = path.name and f"{path.name}[{'' if known is None else known}]"
        inner = Path(name, path.tests, None, path.depth + is_level, path.last)
        if is_level and (not path.depth or not length):
            inner = inner._replace(last=index)
        if not length or (known is not None and count is not None and 0 <= known < count):
            return inner, given
        test = self.test(index)
        used = editor.value(Op.Select, editor.uint, test.is_outside, editor.constant(0), index.value[0])
        if Decoration.NonUniform in module.decorations[given]:
            editor.decorate(used, Decoration.NonUniform)
        return inner._replace(tests=(*path.tests, test)), used

    def test(self, index: Index) -> Test:
        editor, (low, high) = self._editor, index.value
        is_outside = editor.value(Op.UGreaterThanEqual, editor.bool_, low, index.length)
        if high != editor.constant(0):
            is_far = editor.value(Op.INotEqual, editor.bool_, high, editor.constant(0))
            is_outside = editor.value(Op.LogicalOr, editor.bool_, is_outside, is_far)
        return Test(index, is_outside)

    def _index(self, given: int, name: str, memory: str, length: int = 0) -> Index:
        """With the index as 64 bits."""
        editor, type_ = self._editor, scalar_of(self._module.types[self._editor.type_of[given]])
        is_signed = type_.kind == "int"
        if given in self._module.constants:
            high, low = divmod(self._module.constants[given][1] % (1 << 64), 1 << 32)
            value = editor.constant(low), editor.constant(high)
        elif type_.bits == 64:
            value = editor.words_of(editor.value(Op.Bitcast, editor.uvec2, given))
        else:
            low, high = editor.converted(given, type_, UINT, is_signed), editor.constant(0)
            if is_signed:
                high = editor.value(Op.ShiftRightArithmetic, editor.uint, low, editor.constant(31))
            value = low, high
        return Index(name, memory, value, not is_signed, length)
