"""Small rewrites from SPIR-V to SPIR-V."""

from collections.abc import Mapping

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import constants
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.constants import Value
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.reflection import Interface, place_of
from vkcompute.toolchain.signatures import DERIVING
from vkcompute.toolchain.types import Scalar, Vector

# The members of the block that `offset_ids` adds, each a uvec4 of which three components count.
LAUNCH_FIELDS = {
    BuiltIn.WorkgroupId: "vkc first group",
    BuiltIn.GlobalInvocationId: "vkc first invocation",
    BuiltIn.NumWorkgroups: "vkc group count",
}


def specialize(module: Module, values: Mapping[int, Value]) -> bytes:
    """The module with new defaults for its specialization constants, given by constant_id."""

    def rewritten(instruction: Instruction) -> Instruction:
        op, words = instruction
        if op not in (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse):
            return instruction
        (number,) = module.decorations[words[1]].get(Decoration.SpecId, (-1,))
        type_ = module.types[words[0]]
        if number not in values or not isinstance(type_, Scalar):
            return instruction
        if op == Op.SpecConstant:
            return Instruction(op, words[:2] + constants.to_words(type_, values[number]))
        return Instruction(Op.SpecConstantTrue if values[number] else Op.SpecConstantFalse, words)

    return module.encode(map(rewritten, module.instructions))


def bind_by_slot(module: Module, interface: Interface) -> bytes:
    """The module with every buffer and uniform block in set 0, bound at its slot."""
    slots = interface.slots()

    def rewritten(instruction: Instruction) -> Instruction:
        op, words = instruction
        if op == Op.Decorate and words[1] in (Decoration.DescriptorSet, Decoration.Binding):
            number = slots[place_of(module, words[0])] if words[1] == Decoration.Binding else 0
            return Instruction(op, (*words[:2], number))
        return instruction

    return module.encode(map(rewritten, module.instructions))


def offset_ids(module: Module) -> bytes:
    """The module made fit to run as one part of a larger launch.

    It gains a last uniform block with LAUNCH_FIELDS. Each read of the group's or the global id has the part's
    offset added, and each read of the group count gives the whole launch's.
    """
    editor = Editor(module)
    new_id, scalar = editor.new_id, Scalar("uint", 32)
    uint = editor.type(scalar, Op.TypeInt, 32, 0)
    uvec3, uvec4 = (editor.type(Vector(scalar, count), Op.TypeVector, uint, count) for count in (3, 4))
    fields = [(name, uvec4, 16 * at) for at, name in enumerate(LAUNCH_FIELDS.values())]
    block = editor.block(Storage.Uniform, Decoration.Block, fields, binding=0)
    to_uvec4 = editor.declare(Op.TypePointer, Storage.Uniform, uvec4)
    members: dict[int | None, int] = {b: editor.declare(Op.Constant, i, of=uint) for i, b in enumerate(LAUNCH_FIELDS)}

    # For each pointer into one of the three built-ins: which, and the index of the component if it is to only one.
    pointers = {id_: (builtin, list[int]()) for id_ in module.variables if (builtin := module.builtin(id_)) in members}

    def adjusted_load(type_: int, result: int, pointer: int) -> list[Instruction]:
        builtin, component = pointers[pointer]
        address, field, part = new_id(), new_id(), new_id()
        code = [
            Instruction(Op.AccessChain, (to_uvec4, address, block, members[builtin])),
            Instruction(Op.Load, (uvec4, field, address)),
            Instruction(Op.VectorExtractDynamic, (uint, part, field, *component))
            if component
            else Instruction(Op.VectorShuffle, (uvec3, part, field, field, 0, 1, 2)),
        ]
        if builtin == BuiltIn.NumWorkgroups:
            return [*code, Instruction(Op.CopyObject if type_ in (uint, uvec3) else Op.Bitcast, (type_, result, part))]
        own = new_id()
        return [*code, Instruction(Op.Load, (type_, own, pointer)), Instruction(Op.IAdd, (type_, result, own, part))]

    code: list[Instruction] = []
    for instruction in module.instructions:
        op, words = instruction
        if op in DERIVING and words[2] in pointers:
            pointers[words[1]] = pointers[words[2]][0], [*pointers[words[2]][1], *words[3:]]
        elif op == Op.Load and words[2] in pointers:
            code += adjusted_load(*words[:3])
            continue
        elif op == Op.CopyMemory and words[1] in pointers:
            raise UnsupportedError("copies a built-in id with OpCopyMemory, so its launch cannot be split")
        code.append(instruction)
    return editor.finish(code)
