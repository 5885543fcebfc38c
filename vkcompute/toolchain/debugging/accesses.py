"""Testing each access to memory. One that is out of range is noted; a write is then skipped, and a read gives zero."""

import functools

from vkcompute.base.integers import ceil_div
from vkcompute.toolchain import layout
from vkcompute.toolchain.addresses import is_only_stored
from vkcompute.toolchain.debugging.indices import Indices, Path, Test
from vkcompute.toolchain.debugging.log_editor import LogEditor
from vkcompute.toolchain.debugging.references import References
from vkcompute.toolchain.debugging.skipping import Blocks
from vkcompute.toolchain.debugging.strays import Access, StrayNotes
from vkcompute.toolchain.ids import is_known, operands_of
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.reference_usage import MemoryUse, memory_uses
from vkcompute.toolchain.signatures import CHAINS
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Handle,
    Matrix,
    Pointer,
    Reference,
    Scalar,
    Type,
    Vector,
    count_of,
    innermost,
    scalar_of,
)

_MATRIX_ACCESSES = (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR)
_WRITING_THROUGH_ARGUMENTS = (Op.FunctionCall, Op.ExtInst)  # such as modf
_COLUMN_MAJOR = 1


def may_be_skipped(op: int) -> bool:
    return op in (Op.ImageWrite, *_WRITING_THROUGH_ARGUMENTS) or (op != Op.Load and bool(memory_uses(op)))


def _verb(use: MemoryUse) -> str:
    return "updated" if use.reads and use.writes else "wrote" if use.writes else "read"


def _least_bytes(type_: Type) -> int:
    """That a value takes. Matrices may take more, by a stride that only the struct round them knows."""
    if isinstance(matrix := innermost(type_), Matrix):
        return matrix.count * layout.extent(matrix.column) * (count_of(type_) if isinstance(type_, ArrayType) else 1)
    return layout.extent(type_)


class Guard:
    """Give `emit` each instruction of the module in turn, and then call `finish`."""

    def __init__(self, editor: LogEditor) -> None:
        self._editor, self._module = editor, editor.module
        self._notes, self._indices, self._blocks = StrayNotes(editor), Indices(editor), Blocks(editor)
        self._references = References(editor, self._notes)
        self._line: Line | None = None
        # Pointers that cannot be tested where they are used, and so are where they are made.
        code = [each for function in self._module.functions.values() for each in function.body]
        self._untraceable = {word for op, words in code if op == Op.Phi or not is_known(op) for word in words}

    def emit(self, op: int, words: tuple[int, ...], line: Line | None) -> None:
        editor, paths, self._line = self._editor, self._indices.paths, line
        if op in CHAINS or op == Op.PtrAccessChain:
            words = self._indices.chain(op, words)
            if words[1] in self._untraceable:
                self._note_tests(self._indices.path_of(words[1]).tests, "pointed")
        elif op in (Op.CopyObject, Op.ImageTexelPointer):
            paths[words[1]] = self._indices.path_of(words[2])
        elif op == Op.Label:
            self._blocks.enter(words[0])
        elif uses := memory_uses(op):
            self._emit_access(op, words, uses)
            return
        elif is_known(op) and op != Op.Phi and (is_outside := self._test_operands(op, words)):
            self._blocks.emit_unless(is_outside, op, words)
            return
        self._references.follow(op, words)
        editor.emit(op, *words)

    def finish(self) -> None:
        self._blocks.finish()

    def _test_operands(self, op: int, words: tuple[int, ...]) -> int:
        """For an instruction that is given pointers or textures: whether to skip it, or 0 if it never is."""
        paths = self._indices.paths
        used = [each for each in operands_of(self._module, op, words) if each in paths]
        tests = [test for each in used for test in paths[each].tests]
        self._note_tests(tuple(tests), "wrote" if op == Op.ImageWrite else "pointed" if may_be_skipped(op) else "read")
        return self._any([test.is_outside for test in tests]) if may_be_skipped(op) else 0

    def _emit_access(self, op: int, given: tuple[int, ...], uses: list[MemoryUse]) -> None:
        editor, words, conditions = self._editor, list(given), list[int]()
        if op == Op.Load and self._passes_on_its_path(given):
            editor.emit(op, *words)
            return
        for use in uses:
            pointer = words[use.position]
            path, target = self._indices.path_of(pointer), self._target_of(pointer)
            tests = path.tests
            if op in _MATRIX_ACCESSES and not editor.is_reference(pointer):
                tests += self._tests_of_last_element(path, self._elements_of_matrix(op, given, target))
            self._note_tests(tests, _verb(use))
            conditions += [test.is_outside for test in tests]
            if editor.is_reference(pointer):
                conditions.append(self._test_reference(op, given, use, path))
                if op == Op.Load:
                    words[use.position] = self._references.diverted(pointer, conditions[-1])
        if op == Op.Store:  # of a pointer, perhaps
            self._note_tests(self._indices.path_of(words[1]).tests, "pointed")
        if not conditions:
            editor.emit(op, *words)
        elif op == Op.Load:
            self._emit_load(words, self._any(conditions))
        else:
            self._blocks.emit_unless(self._any(conditions), op, tuple(words))

    def _passes_on_its_path(self, load: tuple[int, ...]) -> bool:
        """A texture is tested where it is used. A reference takes only the name of where it was kept."""
        path, type_ = self._indices.path_of(load[2]), self._module.types[load[0]]
        if isinstance(type_, Reference):
            self._indices.paths[load[1]] = Path(path.name)
        elif isinstance(innermost(type_), Handle):
            self._indices.paths[load[1]] = path
            return True
        return False

    def _emit_load(self, words: list[int], is_outside: int) -> None:
        """It reads where it may, and needs no branch. What cannot be chosen by one OpSelect keeps what it read."""
        editor, (type_id, result, *operands) = self._editor, words
        type_ = self._module.types[type_id]
        is_number = isinstance(type_, Scalar | Vector) and not isinstance(type_, Reference)
        if not is_number or is_only_stored(self._module, scalar_of(type_)):
            editor.emit(Op.Load, *words)
            return
        loaded = editor.value(Op.Load, type_id, *operands)
        if isinstance(type_, Vector):
            is_outside = editor.value(Op.CompositeConstruct, editor.bools_for(type_id), *[is_outside] * type_.count)
        editor.emit(Op.Select, type_id, result, is_outside, editor.once(Op.ConstantNull, of=type_id), loaded)

    def _target_of(self, pointer: int) -> Type | None:
        type_ = self._module.types.get(self._editor.type_of.get(pointer, 0))
        return type_.target if isinstance(type_, Pointer | Reference) else None

    def _test_reference(self, op: int, words: tuple[int, ...], use: MemoryUse, path: Path) -> int:
        editor, pointer = self._editor, words[use.position]
        target = self._target_of(pointer)
        assert target is not None
        nbytes = editor.constant(_least_bytes(target))
        if op in _MATRIX_ACCESSES:
            nbytes = editor.value(Op.IMul, editor.uint, nbytes, self._elements_of_matrix(op, words, target))
        index = path.last
        name = (index or path).name or self._indices.path_of(self._references.origin_of(pointer)).name
        site = editor.site(Access(name, "", _verb(use), self._line, bool(index and index.is_unsigned), bool(index)))
        zero = editor.constant(0)
        return self._references.is_outside(pointer, nbytes, site, index.value if index else (zero, zero))

    def _elements_of_matrix(self, op: int, words: tuple[int, ...], element: Type | None) -> int:
        """The id of how many elements of its array a cooperative matrix spans, from its first to its last."""
        editor, module = self._editor, self._module
        is_load = op == Op.CooperativeMatrixLoadKHR
        matrix = module.types[words[0] if is_load else editor.type_of[words[1]]]
        order, *stride = words[3:5] if is_load else words[2:4]
        if not stride or not isinstance(matrix, CooperativeMatrix) or not isinstance(element, Scalar | Vector):
            return editor.constant(1)
        lines, length = matrix.rows, matrix.columns
        if module.constants[order][1] == _COLUMN_MAJOR:
            lines, length = length, lines
        last_line = editor.value(Op.IMul, editor.uint, editor.as_uint(stride[0]), editor.constant(max(lines - 1, 0)))
        in_a_line = ceil_div(length * layout.extent(matrix.element), layout.extent(element))
        return editor.value(Op.IAdd, editor.uint, last_line, editor.constant(in_a_line))

    def _tests_of_last_element(self, path: Path, count: int) -> tuple[Test, ...]:
        """None within an array of arrays, where a matrix rightly runs on into the next rows."""
        if path.depth != 1 or not path.last or not path.last.length:
            return ()
        editor, (low, high) = self._editor, path.last.value
        last = editor.value(Op.ISub, editor.uint, editor.value(Op.IAdd, editor.uint, low, count), editor.constant(1))
        return (self._indices.test(path.last._replace(value=(last, high))),)

    def _note_tests(self, tests: tuple[Test, ...], verb: str) -> None:
        zero = self._editor.constant(0)
        for index, is_outside in tests:
            site = self._editor.site(Access(index.name, index.memory, verb, self._line, index.is_unsigned))
            self._notes.note_if(is_outside, site, index.value, (zero, zero), (index.length, zero))

    def _any(self, conditions: list[int]) -> int:
        """0 if there are none."""
        either = functools.partial(self._editor.value, Op.LogicalOr, self._editor.bool_)
        return functools.reduce(either, conditions) if conditions else 0
