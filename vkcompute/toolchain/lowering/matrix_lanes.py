"""How wide a subgroup a shader with lowered matrices is shown.

Most such shaders are written for the 32 lanes of a tensor core and never ask. On narrower subgroups they would compute
tiles that do not exist, or add to one tile several times. So they are shown 32 lanes: the subgroup's built-ins come
from the local index, and of each 32 invocations only the first real subgroup holds the matrices.
"""

import math
import re
from typing import NamedTuple

from vkcompute.toolchain.lowering.matrix_shapes import Matrices
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Scope, Storage
from vkcompute.toolchain.signatures import ATOMICS, CHAINS, SIGNATURES, SUBGROUP_OPS, WITH_RESULT, value_positions
from vkcompute.toolchain.types import CooperativeMatrix, Pointer, Scalar, Struct, Type, part_of

USUAL_WIDTH = 32
_STATES_THE_SIZE = re.compile(r"warp|(warp|wave|wavefront|subgroup|simd)(size|width|lanes)")  # a constant's name
_ADVICE = (
    "To use the device's own size, read gl_SubgroupSize or gl_NumSubgroups, or set a specialization constant named "
    "SUBGROUP_SIZE to device.subgroup_size"
)


class Lanes(NamedTuple):
    width: int
    doubt: str = ""  # why the results may be wrong at that width


def lanes_for(matrices: Matrices, real: int) -> Lanes:
    """For a device with subgroups of this size."""
    module = matrices.module
    if all(matrix.scope != Scope.Subgroup for matrix in matrices.types.values()):
        return Lanes(real)
    read = {module.builtin(id_) for id_ in module.variables}
    name, stated = stated_size(module)
    width = stated or USUAL_WIDTH
    adapts = read & {BuiltIn.SubgroupSize, BuiltIn.NumSubgroups} or module.group_size[0] % width
    if width == real or (adapts and not stated):
        return Lanes(real)

    def doubted(chosen: int, why: str) -> Lanes:
        advice = f"Set {name} to {real}" if stated else _ADVICE
        start = f"its cooperative matrices are emulated, in subgroups of {chosen}. Its results are wrong if {why}"
        return Lanes(chosen, f"{start}. {advice}")

    counts_on_width = f"it counts on subgroups of {width}"
    if width % real or module.group_size[0] % width:
        return doubted(real, counts_on_width) if stated or BuiltIn.SubgroupId in read else Lanes(real)
    if obstacle := _obstacle(matrices):
        return doubted(real, f"{counts_on_width}, which cannot be emulated since it {obstacle}")
    has_several = math.prod(module.group_size) > width
    if not stated and BuiltIn.SubgroupId in read and _has_specialized_width(module):
        if has_several:
            return doubted(width, f"its group's size was chosen for subgroups of {real}")
        return doubted(real, counts_on_width)  # in which gl_SubgroupID would always be 0
    if has_several and any(is_subgroup_barrier(module, *each) for each in module.instructions):
        return doubted(width, "its subgroups do not all reach each subgroupBarrier(), which now waits for the group")
    return Lanes(width)


def is_subgroup_barrier(module: Module, op: int, words: tuple[int, ...]) -> bool:
    return op == Op.ControlBarrier and module.constants[words[0]][1] == Scope.Subgroup


def stated_size(module: Module) -> tuple[str, int]:
    """The name and value of a specialization constant that plainly holds the subgroup's size, if there is one."""
    for id_, (type_, value) in module.constants.items():
        is_integer = isinstance(type_, Scalar) and "int" in type_.kind
        if is_integer and value > 0 and Decoration.SpecId in module.decorations.get(id_, ()):
            for name in module.names.get(id_, ""), *module.later_names.get(id_, ()):
                if _STATES_THE_SIZE.fullmatch(name.lower().replace("_", "")):
                    return name, value
    return "", 0


def _has_specialized_width(module: Module) -> bool:
    return any(Decoration.SpecId in module.decorations.get(id_, ()) for id_ in module.group_size_ids()[:1])


def _obstacle(matrices: Matrices) -> str:
    """What the shader does that would show which invocations really hold a matrix."""
    module = matrices.module
    masks = range(BuiltIn.SubgroupEqMask, BuiltIn.SubgroupLtMask + 1)
    ops = {words[2] if op == Op.SpecConstantOp else op for op, words in module.instructions}
    has_operations = ops & SUBGROUP_OPS or Op.GroupNonUniformPartitionEXT in ops
    if has_operations or any(module.builtin(id_) in masks for id_ in module.variables):
        return "uses other subgroup operations"
    elements = {words[1] for op, words in module.instructions if _reaches_an_element(matrices, op, words)}
    if elements and Op.CooperativeMatrixLengthKHR not in ops:
        return "takes a matrix's elements without asking for its length()"
    if elements and _lets_escape(matrices, elements, has_atomics=bool(ops & ATOMICS)):
        return "writes a matrix's elements to memory one by one"
    return ""


def _reaches_an_element(matrices: Matrices, op: int, words: tuple[int, ...]) -> bool:
    module = matrices.module
    if op not in CHAINS and op != Op.CompositeExtract:
        return False
    type_: Type = module.types[matrices.type_ids[words[2]]]
    type_ = type_.target if isinstance(type_, Pointer) else type_
    for index in words[3:]:
        if isinstance(type_, CooperativeMatrix):
            return True
        is_constant_id = op in CHAINS and isinstance(type_, Struct)
        type_ = part_of(type_, module.constants[index][1] if is_constant_id else index)
    return False


def _lets_escape(matrices: Matrices, elements: set[int], has_atomics: bool) -> bool:
    """Whether anything that is computed from these values and pointers may leave the invocation, but in a matrix."""
    module, derived = matrices.module, set(elements)
    sources = {words[1]: words[2] for op, words in module.instructions if op in CHAINS}
    calls = [words for op, words in module.instructions if op == Op.FunctionCall]

    def mark(id_: int) -> None:
        """For a pointer, all of its variable. A matrix takes its elements back."""
        while id_ not in derived and id_ not in matrices.values:
            derived.add(id_)
            id_ = sources.get(id_, id_)

    def is_own(pointer: int) -> bool:
        type_ = module.types[matrices.type_ids[pointer]]
        return isinstance(type_, Pointer) and type_.storage in (Storage.Function, Storage.Private)

    known = 0
    while known < len(derived):
        known = len(derived)
        for function in module.functions.values():
            for op, words in function.body:
                if op not in SIGNATURES or derived.isdisjoint(words[at] for at in value_positions(op, len(words))):
                    continue
                is_copy = op in (Op.Store, Op.CopyMemory)
                if op in ATOMICS or op == Op.ImageWrite or (is_copy and not is_own(words[0])):
                    return True
                if op in (Op.BranchConditional, Op.Switch) and has_atomics:  # with which it may count elements
                    return True
                if is_copy or (op in WITH_RESULT and op != Op.FunctionCall):
                    mark(words[0 if is_copy else 1])
                for call in calls if op == Op.ReturnValue else ():
                    if call[2] == function.id:
                        mark(call[1])
        for call in calls:
            for argument, (parameter, type_) in zip(call[3:], module.functions[call[2]].parameters, strict=True):
                if argument in derived or (parameter in derived and isinstance(type_, Pointer)):
                    mark(argument)
                    mark(parameter)
    return False
