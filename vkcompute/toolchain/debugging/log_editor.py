"""An editor that gives a module the log as its last buffer, and functions that write to it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from vkcompute.toolchain.addresses import AddressEditor
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op

_BINDING = 3  # among the buffers that rewrites add


def renamed_predecessors(instruction: Instruction, labels: dict[int, int]) -> Instruction:
    """An OpPhi with other labels for some of its blocks, or any other instruction as it is."""
    op, words = instruction
    if op != Op.Phi:
        return instruction
    pairs = zip(words[2::2], words[3::2], strict=True)
    return Instruction(op, (*words[:2], *(word for value, old in pairs for word in (value, labels.get(old, old)))))


class LogEditor(AddressEditor):
    def __init__(self, module: Module, tag: int) -> None:
        super().__init__(module)
        self.tag = tag  # tells its entries from those of other shaders
        self.sites: list[Any] = []  # what each entry's second word stands for
        self.decorate(array := self.declare(Op.TypeRuntimeArray, self.uint), Decoration.ArrayStride, 4)
        self._log, self._to_word = self.buffer([("vkc log", array, 0)], _BINDING)
        self._functions: dict[tuple[Callable[..., int | None], int], int] = {}  # by body and count of parameters
        self._definitions: list[Instruction] = []

    def site(self, site: object) -> int:
        """A constant with the number of a new site."""
        self.sites.append(site)
        return self.constant(len(self.sites) - 1)

    def word(self, at: int, plus: int | None = None) -> int:
        """A pointer to the log's word at a fixed place, plus the uint whose id is given."""
        index = self.constant(at) if plus is None else self.value(Op.IAdd, self.uint, self.constant(at), plus)
        return self.value(Op.AccessChain, self._to_word, self._log, self.constant(0), index)

    def load(self, at: int, plus: int | None = None) -> int:
        return self.value(Op.Load, self.uint, self.word(at, plus))

    def atomic(self, op: Op, at: int, *operands: int) -> int:
        return self.value(op, self.uint, self.word(at), self.widest_scope, self.constant(0), *operands)

    def call(self, body: Callable[..., int | None], result: int, *words: int) -> int:
        """Call a function of uints, which is defined at its first call by what `body(*parameters)` emits and returns.

        So the code round a call stays one basic block.
        """
        if (key := (body, len(words))) not in self._functions:
            with self._defining():
                signature = self.once(Op.TypeFunction, result, *[self.uint] * len(words))
                self._functions[key] = self.value(Op.Function, result, 0, signature)
                parameters = [self.value(Op.FunctionParameter, self.uint) for _ in words]
                self.emit(Op.Label, self.new_id())
                if (returned := body(*parameters)) is None:
                    self.emit(Op.Return)
                else:
                    self.emit(Op.ReturnValue, returned)
                self.emit(Op.FunctionEnd)
        return self.value(Op.FunctionCall, result, self._functions[key], *words)

    @contextlib.contextmanager
    def _defining(self) -> Iterator[None]:
        outer, self._code = self._code, []
        yield
        self._definitions += self._code
        self._code = outer

    @property
    def void(self) -> int:
        return self.once(Op.TypeVoid)

    def rename_predecessors(self, last_labels: dict[int, int]) -> None:
        """In the module's own OpPhi, given the label of the last part of each block that was split."""
        for at, (op, words) in enumerate(self._code):
            if op == Op.Phi and max(words[3::2], default=0) < self.module.bound:  # an added one names an added block
                self._code[at] = renamed_predecessors(self._code[at], last_labels)

    def finish(self) -> bytes:
        self._code += self._definitions
        return super().finish()
