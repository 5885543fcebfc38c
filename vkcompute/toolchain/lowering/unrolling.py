"""Taking the hint to unroll from those loops that would give a C compiler more code than it gets through in seconds.

A Vulkan driver weighs such a hint. CUDA and OpenCL obey `#pragma unroll`, and their time grows faster than the code.
"""

import math
from collections import Counter

from vkcompute.toolchain.lowering.loops import Loop, Loops
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import LoopControl, Op, Storage
from vkcompute.toolchain.signatures import CHAINS, IMAGE_OPS, WITH_RESULT
from vkcompute.toolchain.types import Pointer, Vector

MOST_OPERATIONS = 12_000
_FREE = {Op.Variable, Op.Phi, Op.CopyObject, Op.Bitcast, Op.Undef, Op.VectorShuffle, *CHAINS}
_FREE |= {Op.CompositeConstruct, Op.CompositeExtract, Op.CompositeInsert}
_MEMORY_ACCESS, _BRANCH, _ON_A_TEXTURE = 3, 3, 20  # how many operations each counts as


def is_too_large(module: Module) -> bool:
    has_hints = any(op == Op.LoopMerge and words[2] & LoopControl.Unroll for op, words in module.instructions)
    return has_hints and Unrolling(module).size() > MOST_OPERATIONS


def with_fewer_hints(module: Module) -> bytes:
    rolled, label, code = Unrolling(module).loops_to_keep(), 0, []
    for op, words in module.instructions:
        label = words[0] if op == Op.Label else label
        if op == Op.LoopMerge and label in rolled:
            words = (*words[:2], words[2] & ~LoopControl.Unroll, *words[3:])
        code.append((op, words))
    return module.encode(code)


class Unrolling:
    """An estimate of a module's size once its calls are inlined and its hints are obeyed."""

    def __init__(self, module: Module) -> None:
        self._module, self._loops = module, Loops(module)
        hinted = [loop for loop in self._loops.loops.values() if loop.control & LoopControl.Unroll]
        self._turns = {loop.header: turns for loop in hinted if (turns := self._loops.turns(loop) or 0) > 1}
        self._own_memory = {
            words[1]
            for op, words in module.instructions
            if (op in CHAINS or op in (Op.Variable, Op.FunctionParameter))
            and isinstance(pointer := module.types[words[0]], Pointer)
            and pointer.storage in (Storage.Function, Storage.Private, Storage.Input)
        }
        # The operations in the program, for each set of unrolled loops that can lie round them.
        self._operations: dict[int, Counter[frozenset[int]]] = {}
        self._nests = self._count(module.entry.id)

    def _count(self, function: int) -> Counter[frozenset[int]]:
        if function not in self._operations:
            found = self._operations[function] = Counter()
            blocks = self._loops.functions[function]
            unrolled: list[Loop] = [self._loops.loops[header] for header in self._turns if header in blocks]
            for label, block in blocks.items():
                nest = frozenset(loop.header for loop in unrolled if label in loop.blocks)
                found[nest] += _BRANCH * bool(block.merge and block.merge.op == Op.SelectionMerge)
                for op, words in block.code:
                    found[nest] += self._weight(op, words)
                    for inner, count in self._count(words[2]).items() if op == Op.FunctionCall else ():
                        found[nest | inner] += count
        return self._operations[function]

    def _weight(self, op: int, words: tuple[int, ...]) -> int:
        if op in (Op.Load, Op.Store):
            return 0 if words[2 * (op == Op.Load)] in self._own_memory else _MEMORY_ACCESS
        if op in IMAGE_OPS:
            return _ON_A_TEXTURE
        type_ = self._module.types[words[0]] if op in WITH_RESULT else None
        return 0 if op in _FREE else type_.count if isinstance(type_, Vector) else 1

    def size(self, rolled: frozenset[int] = frozenset()) -> int:
        """In operations on scalars, if the loops with these headers stay loops."""
        return sum(count * math.prod(self._turns[h] for h in nest - rolled) for nest, count in self._nests.items())

    def loops_to_keep(self) -> frozenset[int]:
        """The headers of the loops to leave rolled. The last resort are those that let an array live in registers."""
        rolled, valuable = frozenset[int](), self._loops.indexing_own_arrays()
        for candidates in (self._turns.keys() - valuable, self._turns.keys() & valuable):
            while candidates and (size := self.size(rolled)) > MOST_OPERATIONS:
                best = min(sorted(candidates), key=lambda header: self.size(rolled | {header}))
                if size - self.size(rolled | {best}) < MOST_OPERATIONS // 20:
                    break
                candidates.remove(best)
                rolled |= {best}
        return rolled
