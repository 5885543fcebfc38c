"""Adding declarations to a module, each in the section where SPIR-V wants it."""

import itertools
from collections.abc import Iterable

from vkcompute.toolchain.binary import Instruction, encode_string
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op, Storage
from vkcompute.toolchain.types import Scalar, Type

_PREAMBLE = {Op.Capability, Op.Extension, Op.ExtInstImport, Op.MemoryModel, Op.EntryPoint, Op.ExecutionMode}
_PREAMBLE |= {Op.ExecutionModeId, Op.String, Op.Source, Op.SourceContinued, Op.SourceExtension, Op.Name, Op.MemberName}
_LAST_SET = 0xFFFF  # sorts an added block after all the shader's own


class Editor:
    def __init__(self, module: Module) -> None:
        self.new_id = itertools.count(module.bound).__next__
        self._module = module
        self._declarations: list[Instruction] = []
        self._names: list[Instruction] = []
        self._notes: list[Instruction] = []
        self._variables: list[int] = []

    def declare(self, op: Op, *operands: int, of: int | None = None) -> int:
        """A new type, or a new constant or variable `of` a type."""
        id_ = self.new_id()
        self._declarations.append(Instruction(op, (id_, *operands) if of is None else (of, id_, *operands)))
        return id_

    def type(self, type_: Type, op: Op, *operands: int) -> int:
        """A scalar or vector type, which a module may declare only once."""
        declared = (id_ for id_, known in self._module.types.items() if known == type_)
        return next(declared, 0) or self.declare(op, *operands)

    def decorate(self, id_: int, *decoration: int) -> None:
        self._notes.append(Instruction(Op.Decorate, (id_, *decoration)))

    def block(self, storage: Storage, kind: Decoration, members: Iterable[tuple[str, int, int]], binding: int) -> int:
        """The variable of a new block, given each member's name, type and offset."""
        listed = list(members)
        struct = self.declare(Op.TypeStruct, *(type_ for _, type_, _ in listed))
        variable = self.declare(Op.Variable, storage, of=self.declare(Op.TypePointer, storage, struct))
        self.decorate(struct, kind)
        self.decorate(variable, Decoration.DescriptorSet, _LAST_SET)
        self.decorate(variable, Decoration.Binding, binding)
        for at, (name, _, offset) in enumerate(listed):
            self._notes.append(Instruction(Op.MemberDecorate, (struct, at, Decoration.Offset, offset)))
            self._names.append(Instruction(Op.MemberName, (struct, at, *encode_string(name))))
        self._variables.append(variable)
        return variable

    def finish(self, instructions: Iterable[Instruction]) -> bytes:
        """The module, given its own instructions as they are to be."""
        listed = self._variables if self._module.version >= (1, 4) else []
        code = [Instruction(op, (*words, *listed) if op == Op.EntryPoint else words) for op, words in instructions]
        ops = [instruction.op for instruction in code]
        functions_start = ops.index(Op.Function)
        notes_start = next(at for at, op in enumerate(ops) if op not in _PREAMBLE and op != Op.ModuleProcessed)
        names_end = next(at for at, op in enumerate(ops) if op not in _PREAMBLE)
        code[functions_start:functions_start] = self._declarations
        code[notes_start:notes_start] = self._notes
        code[names_end:names_end] = self._names
        return self._module.encode(code, self.new_id())


class Writer:
    """The base of a rewrite that emits a module's instructions anew, with some of its own."""

    def __init__(self, module: Module) -> None:
        self._module, self._editor, self._code = module, Editor(module), list[Instruction]()
        self._uint = self._editor.type(Scalar("uint", 32), Op.TypeInt, 32, 0)

    def _emit(self, op: int, *words: int) -> None:
        self._code.append(Instruction(op, words))

    def _value(self, op: int, type_: int, *operands: int) -> int:
        self._emit(op, type_, id_ := self._editor.new_id(), *operands)
        return id_

    def _constant(self, value: int) -> int:
        return self._editor.declare(Op.Constant, value, of=self._uint)

    def _buffer(self, members: Iterable[tuple[str, int, int]], binding: int) -> tuple[int, int]:
        """The variable of a new storage buffer, as for `Editor.block`, and the type of a pointer to a uint in it."""
        is_old = self._module.version < (1, 3)
        storage = Storage.Uniform if is_old else Storage.StorageBuffer
        variable = self._editor.block(storage, Decoration.BufferBlock if is_old else Decoration.Block, members, binding)
        return variable, self._editor.declare(Op.TypePointer, storage, self._uint)

    def _begin_new_entry(self, variables: Iterable[int] = ()) -> int:
        """Emit the whole module, and begin an entry point that takes the old one's place. Gives its first label.

        `variables` are those that its interface must list besides the old one's.
        """
        module, entry = self._module, self._editor.new_id()
        for op, words in module.instructions:
            if op == Op.EntryPoint:
                known = words[2 + len(encode_string(module.entry_name)) :]
                words = (words[0], entry, *words[2:], *(id_ for id_ in variables if id_ not in known))
            elif op in (Op.ExecutionMode, Op.ExecutionModeId):
                words = (entry, *words[1:])
            self._copy(Instruction(op, words))
        void, _, _, signature = self._old_entry()
        self._emit(Op.Function, void, entry, 0, signature)
        self._emit(Op.Label, label := self._editor.new_id())
        return label

    def _copy(self, instruction: Instruction) -> None:
        """Emit one of the module's own instructions."""
        self._code.append(instruction)

    def _old_entry(self) -> tuple[int, ...]:
        module = self._module
        return next(words for op, words in module.instructions if op == Op.Function and words[1] == module.entry.id)

    def _call_old_entry(self) -> None:
        self._value(Op.FunctionCall, *self._old_entry()[:2])

    def _end_new_entry(self) -> bytes:
        """The finished module."""
        self._emit(Op.Return)
        self._emit(Op.FunctionEnd)
        return self._editor.finish(self._code)
