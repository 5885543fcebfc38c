"""What must be known of a module's functions before any is written."""

from dataclasses import dataclass, field

from vkcompute.toolchain import blocks
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Scope, Storage
from vkcompute.toolchain.signatures import (
    ATOMICS,
    CHAINS,
    DERIVING,
    SAMPLING,
    SUBGROUP_OPS,
    WITH_RESULT,
    Glsl,
    value_positions,
)
from vkcompute.toolchain.types import ArrayType

_EFFECTS = {Op.Store, Op.CopyMemory, Op.FunctionCall, Op.ControlBarrier, Op.MemoryBarrier, *ATOMICS, *SUBGROUP_OPS}
_MATRIX_STEPS = {Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR, Op.CooperativeMatrixMulAddKHR}
_EFFECTS |= {Op.ImageWrite, Op.ReadClockKHR, *_MATRIX_STEPS}


@dataclass
class Facts:
    """Of one function."""

    blocks: dict[int, BasicBlock]
    order: list[int]  # the reachable blocks, each after those that dominate it
    uses: dict[int, int] = field(default_factory=dict)  # a count for each id that is used
    far: set[int] = field(default_factory=set)  # values used outside the block that defines them
    late: set[int] = field(default_factory=set)  # values used after a side effect that follows their definition
    effects: set[int] = field(default_factory=set)  # values whose instructions have a side effect
    phis: dict[int, list[tuple[int, ...]]] = field(default_factory=dict)  # the words of those of each block
    callees: list[int] = field(default_factory=list)
    variables: set[int] = field(default_factory=set)  # the global ones that it or its callees use
    uses_subgroup: bool = False  # it or its callees, as for the next
    samples: bool = False

    def used_once_at_once(self, value: int) -> bool:
        """Whether a value's expression may be written where it is used."""
        return self.uses.get(value, 0) <= 1 and value not in self.far and value not in self.late


def _has_effect(op: int, words: tuple[int, ...]) -> bool:
    return op in _EFFECTS or (op == Op.ExtInst and words[3] in (Glsl.Modf, Glsl.Frexp))


def is_subgroup_step(module: Module, op: int, words: tuple[int, ...]) -> bool:
    if op == Op.ControlBarrier:
        return module.constants[words[0]][1] == Scope.Subgroup
    return op in SUBGROUP_OPS


def analyse(module: Module) -> dict[int, Facts]:
    """The facts of each function that the entry point reaches, callees before their callers."""
    found: dict[int, Facts] = {}

    def visit(id_: int) -> Facts:
        if id_ not in found:
            facts = _study(module, blocks.split(module, module.functions[id_]))
            for callee in map(visit, facts.callees):
                facts.variables |= callee.variables
                facts.uses_subgroup |= callee.uses_subgroup
                facts.samples |= callee.samples
            found[id_] = facts
        return found[id_]

    visit(module.entry.id)
    return found


def _study(module: Module, all_blocks: dict[int, BasicBlock]) -> Facts:
    facts = Facts(all_blocks, blocks.reachable(all_blocks))
    incoming: dict[int, list[int]] = {label: [] for label in all_blocks}  # what each block hands to phis
    for label in facts.order:
        facts.phis[label] = [words for op, words in all_blocks[label].code if op == Op.Phi]
        for words in facts.phis[label]:
            for value, source in zip(words[2::2], words[3::2], strict=True):
                incoming[source].append(value)
    defined: dict[int, tuple[int, int]] = {}  # the block, and how many side effects precede in it

    def use(value: int, label: int, effects: int) -> None:
        facts.uses[value] = facts.uses.get(value, 0) + 1
        if value in defined and defined[value] != (label, effects):
            (facts.late if defined[value][0] == label else facts.far).add(value)

    for label in facts.order:
        block, effects = all_blocks[label], 0
        for op, words in (*block.code, block.end):
            for at in value_positions(op, len(words)) if op != Op.Phi else ():
                use(words[at], label, effects)
            facts.samples |= op in SAMPLING or op in (Op.ImageFetch, Op.ImageRead)
            if _has_effect(op, words):
                effects += 1
                facts.effects.update(words[1:2] if op in WITH_RESULT else ())
                facts.uses_subgroup |= is_subgroup_step(module, op, words)
                if op == Op.FunctionCall:
                    facts.callees.append(words[2])
            if op in WITH_RESULT:
                defined[words[1]] = label, effects
        for value in incoming[label]:
            use(value, label, effects)
    # A pointer is written out anew at each use, so the indices that it was made from must last as long as it does.
    for label in reversed(facts.order):
        for op, words in reversed(all_blocks[label].code):
            if op in DERIVING:
                if words[1] in facts.far:
                    facts.far.update(words[2:])
                elif not facts.used_once_at_once(words[1]):
                    facts.late.update(words[2:])
    facts.variables = module.variables.keys() & facts.uses.keys()
    return facts


def find_tables(module: Module, functions: dict[int, Facts]) -> dict[int, int]:
    """The array variables that only ever hold one constant, and its id.

    That is how glslang indexes a constant array. Taken literally, each lookup would copy the whole table.
    """
    held: dict[int, set[int | None]] = {}
    for variable in module.variables.values():
        if variable.storage == Storage.Private and isinstance(variable.type, ArrayType):
            held[variable.id] = {variable.initializer} - {None}
    roots = {id_: id_ for id_ in held}
    for facts in functions.values():
        for op, words in (instruction for label in facts.order for instruction in facts.blocks[label].code):
            if op == Op.Variable:
                if isinstance(getattr(module.types[words[0]], "target", None), ArrayType):
                    roots[words[1]], held[words[1]] = words[1], set(words[3:])
            elif roots.keys().isdisjoint(words):
                continue
            elif op in CHAINS and words[2] in roots:
                roots[words[1]] = roots[words[2]]
            elif op == Op.Store and words[0] in held:
                held[words[0]].add(words[1])
            elif op != Op.Load:
                for at in value_positions(op, len(words)):
                    if words[at] in roots:
                        held[roots[words[at]]].add(None)
    only = {id_: values.pop() for id_, values in held.items() if len(values) == 1}
    return {id_: value for id_, value in only.items() if value is not None and value in module.constants}
