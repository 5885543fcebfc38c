"""Which of a module's ids an entry point leads to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vkcompute.errors import ShaderError
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.entry_points.numbers import OtherOp
from vkcompute.toolchain.ids import ABOUT_AN_ID, scope_positions
from vkcompute.toolchain.opcodes import MEMORY_OPERANDS_AT, BuiltIn, Decoration, ExecutionMode, Op

_COUNTER_BUFFER = 5634  # a decoration

_OF_THE_MODULE = {Op.Capability, Op.Extension, Op.MemoryModel, Op.EntryPoint, Op.ModuleProcessed, Op.Nop}
_OF_THE_MODULE |= {Op.String, Op.Source, Op.SourceContinued, Op.SourceExtension, Op.Line, Op.NoLine}
_OF_THE_MODULE |= {Op.DecorationGroup, Op.GroupDecorate, Op.GroupMemberDecorate}
_ABOUT_AN_ID = ABOUT_AN_ID - {Op.DecorateId} | {Op.ExecutionMode}
_ABOUT_AN_ID_WITH_IDS = {Op.DecorateId, Op.ExecutionModeId, OtherOp.MemberDecorateIdEXT}
_SUBGROUP_ARITHMETIC = range(Op.GroupNonUniformIAdd, Op.GroupNonUniformLogicalXor + 1)
_SAMPLING = [op for op in (*Op, *OtherOp) if op.name.startswith("ImageSample") and "Dref" not in op.name]
_COMPARING = [op for op in (*Op, *OtherOp) if op.name.startswith("ImageSample") and "Dref" in op.name]

# Where operands are no ids, counted from the result type. A literal taken for an id would keep what is not used.
_LITERALS_FROM: dict[int, int] = {
    **dict.fromkeys(_ABOUT_AN_ID, 1),
    **dict.fromkeys((Op.ExtInstImport, Op.Line, Op.TypeInt, Op.TypeFloat, Op.SelectionMerge), 1),
    **dict.fromkeys((Op.TypeVector, Op.TypeMatrix, Op.TypeImage, Op.Constant, Op.SpecConstant), 2),
    **dict.fromkeys((Op.LoopMerge, Op.Switch), 2),  # a switch's labels are its own function's
    **dict.fromkeys((Op.ArrayLength, Op.CompositeExtract, Op.BranchConditional), 3),
    **dict.fromkeys((Op.VectorShuffle, Op.CompositeInsert), 4),
}
_LITERAL_AT: dict[int, int] = {
    **dict.fromkeys((Op.TypePointer, *_ABOUT_AN_ID_WITH_IDS), 1),
    **dict.fromkeys((Op.Variable, Op.Function), 2),
    **dict.fromkeys((Op.ExtInst, Op.ExtInstWithForwardRefsKHR, Op.ImageWrite), 3),
    **dict.fromkeys((Op.GroupNonUniformBallotBitCount, *_SUBGROUP_ARITHMETIC), 3),
    **dict.fromkeys((*_SAMPLING, Op.ImageFetch, Op.ImageRead, Op.SDot, Op.UDot, Op.SUDot), 4),
    **dict.fromkeys((*_COMPARING, Op.ImageGather, Op.ImageDrefGather), 5),
    **dict.fromkeys((Op.SDotAccSat, Op.UDotAccSat, Op.SUDotAccSat, Op.CooperativeMatrixMulAddKHR), 5),
}


def with_owners(code: Sequence[Instruction]) -> Iterator[tuple[int | None, Instruction]]:
    """Each instruction, after the id with which it stays or goes: what it declares, describes or is the code of."""
    declared, function = set(), None
    for instruction in code:
        op, words = instruction
        owner: int | None
        if op == Op.Function:
            function = words[1]
        if function is not None:
            owner = function
        elif op in _OF_THE_MODULE:
            owner = None
        elif op == Op.DecorateId and words[1] == _COUNTER_BUFFER:  # a hint, which must not keep an unused counter
            owner = 0
        elif op in _ABOUT_AN_ID or op in _ABOUT_AN_ID_WITH_IDS:
            owner = words[0]
        else:  # a declaration, whose result follows its type if it has one
            owner = words[1] if words[0] in declared else words[0]
            declared.add(owner)
        yield owner, instruction
        if op == Op.FunctionEnd:
            function = None


def live_ids(code: Sequence[Instruction], function: int) -> set[int]:
    """The ids that the entry point `function` needs, with all that those need."""
    needs = defaultdict[int, set[int]](set)
    for owner, (op, words) in with_owners(code):
        if owner is not None:
            needs[owner].update(_ids_in(op, words))
    live: set[int] = set()

    def follow(*roots: int) -> None:
        waiting = list(roots)
        while waiting:
            if (id_ := waiting.pop()) and id_ not in live:
                live.add(id_)
                waiting.extend(needs[id_])

    follow(function, *(words[0] for op, words in code if op == Op.DecorationGroup))
    follow(*_group_size_constant(code, function, live))
    return live - _locals_of_dead_functions(code, live)


def _locals_of_dead_functions(code: Sequence[Instruction], live: set[int]) -> set[int]:
    """A literal of an unknown instruction may have been taken for one of these, whose name must not outlast it."""
    owned = list(with_owners(code))
    functions = {words[1] for op, words in code if op == Op.Function}
    not_types = _ABOUT_AN_ID | _ABOUT_AN_ID_WITH_IDS
    types = {owner for owner, (op, words) in owned if words[:1] == (owner,) and op not in not_types}
    return {
        words[0] if op == Op.Label else words[1]
        for owner, (op, words) in owned
        if owner in functions and owner not in live and (op == Op.Label or (len(words) > 1 and words[0] in types))
    }


def _ids_in(op: int, words: tuple[int, ...]) -> Sequence[int]:
    if op == Op.SpecConstantOp:
        return _ids_in(words[2], words[:2] + words[3:])
    if op in _LITERALS_FROM:
        return words[: _LITERALS_FROM[op]]
    if op in _LITERAL_AT:
        return words[: _LITERAL_AT[op]] + words[_LITERAL_AT[op] + 1 :]
    if op in MEMORY_OPERANDS_AT:
        return [*words[: MEMORY_OPERANDS_AT[op]], *(words[at] for at in scope_positions(op, words) if at < len(words))]
    return words


def _group_size_constant(code: Sequence[Instruction], function: int, live: set[int]) -> list[int]:
    """The built-in WorkgroupSize, which sets the group's size even if no code uses it.

    Linking modules leaves one from each. The entry point's own is that which it uses, or else that of its stated size.
    """
    mark = (Decoration.BuiltIn, BuiltIn.WorkgroupSize)
    constants = [words[0] for op, words in code if op == Op.Decorate and words[1:] == mark]
    if len(constants) < 2:
        return constants
    if live.intersection(constants):
        return []
    stated = [
        words[2:] for op, words in code if op == Op.ExecutionMode and words[:2] == (function, ExecutionMode.LocalSize)
    ]
    numbers = {words[1]: words[2] for op, words in code if op in (Op.Constant, Op.SpecConstant)}
    fitting = [
        (op, words[1])
        for op, words in code
        if op in (Op.ConstantComposite, Op.SpecConstantComposite)
        and words[1] in constants
        and tuple(map(numbers.get, words[2:])) in stated
    ]
    if len(fitting) > 1 and any(op == Op.SpecConstantComposite for op, _ in fitting):
        raise ShaderError(
            "has several WorkgroupSize constants, and which is this entry point's cannot be told; "
            'load the modules from which it was linked, or compile those for the target "vulkan1.3"'
        )
    return [id_ for _, id_ in fitting[:1]]
