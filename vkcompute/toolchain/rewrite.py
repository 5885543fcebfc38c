"""Small rewrites from SPIR-V to SPIR-V."""

from collections.abc import Mapping

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import constants
from vkcompute.toolchain.binary import decode_string
from vkcompute.toolchain.constants import Value
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Decoration, Op, Storage
from vkcompute.toolchain.signatures import DERIVING
from vkcompute.toolchain.types import ArrayType, Scalar, Vector

_INDEXING = "SPV_EXT_descriptor_indexing"
# The members of the block that `offset_ids` adds, each a uvec4 of which three components count.
LAUNCH_FIELDS = {
    BuiltIn.WorkgroupId: "vkc first group",
    BuiltIn.GlobalInvocationId: "vkc first invocation",
    BuiltIn.NumWorkgroups: "vkc group count",
}


def specialize(module: Module, values: Mapping[int, Value]) -> bytes:
    """The module with new defaults for its specialization constants, given by constant_id."""
    code = []
    for op, words in module.instructions:
        if op in (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse):
            (number,) = module.decorations[words[1]].get(Decoration.SpecId, (-1,))
            if number in values and isinstance(type_ := module.types[words[0]], Scalar):
                if op == Op.SpecConstant:
                    words = words[:2] + constants.to_words(type_, values[number])
                else:
                    op = Op.SpecConstantTrue if values[number] else Op.SpecConstantFalse
        code.append((op, words))
    return module.encode(code)


def bind_by_slot(module: Module, interface: Interface) -> bytes:
    """The module with all its bindings in set 0, each at its slot."""
    code = []
    for op, words in module.instructions:
        if op == Op.Decorate and words[1] in (Decoration.DescriptorSet, Decoration.Binding):
            words = (*words[:2], interface.slot_of[words[0]] if words[1] == Decoration.Binding else 0)
        code.append((op, words))
    return module.encode(code)


def sized(module: Module, interface: Interface, counts: Mapping[int, int]) -> bytes:
    """The module in which the arrays of bindings of unstated length have these lengths, given by slot."""
    editor, replaced = Editor(module), set()
    lengths = {id_: counts[slot] for id_, slot in interface.slot_of.items() if slot in counts}
    variables = [words for op, words in module.instructions if op == Op.Variable and words[1] in lengths]
    for pointer, id_, storage, *_ in variables:
        element, *length = module.type_operands[module.type_operands[pointer][1]] or [0, 0]
        if isinstance(module.variables[id_].type, ArrayType) and not length:
            fixed = editor.declare(Op.TypeArray, element, editor.constant(lengths[id_]))
            editor.redeclare(Op.Variable, editor.declare(Op.TypePointer, storage, fixed), id_, storage)
            replaced.add(id_)
    for op, words in module.instructions:
        is_replaced = op == Op.Variable and words[1] in replaced
        is_needless = (op, words) == (Op.Capability, (Capability.RuntimeDescriptorArray,))
        is_needless |= op == Op.Extension and decode_string(words) == _INDEXING and not _indexes_freely(module)
        if not is_replaced and not is_needless:
            editor.emit(op, *words)
    return editor.finish()


def _indexes_freely(module: Module) -> bool:
    """Whether it needs the extension for indexing descriptors even once its arrays have lengths."""
    first, last = Capability.ShaderNonUniform, Capability.StorageTexelBufferArrayNonUniformIndexing
    return any(first <= each <= last for each in module.capabilities - {Capability.RuntimeDescriptorArray})


def offset_ids(module: Module) -> bytes:
    """The module made fit to run as one part of a larger launch.

    It gains a last uniform block with LAUNCH_FIELDS. Each read of the group's or the global id has the part's
    offset added, and each read of the group count gives the whole launch's.
    """
    editor = Editor(module)
    uint = editor.uint
    uvec3, uvec4 = (editor.type(Vector(Scalar("uint", 32), count), Op.TypeVector, uint, count) for count in (3, 4))
    fields = [(name, uvec4, 16 * at) for at, name in enumerate(LAUNCH_FIELDS.values())]
    block = editor.block(Storage.Uniform, Decoration.Block, fields, binding=0)
    to_uvec4 = editor.declare(Op.TypePointer, Storage.Uniform, uvec4)
    members: dict[int | None, int] = {builtin: editor.constant(at) for at, builtin in enumerate(LAUNCH_FIELDS)}

    # For each pointer into one of the three built-ins: which, and the index of the component if it is to only one.
    pointers = {id_: (builtin, list[int]()) for id_ in module.variables if (builtin := module.builtin(id_)) in members}

    def adjusted_load(type_: int, result: int, pointer: int) -> None:
        builtin, component = pointers[pointer]
        field = editor.value(Op.Load, uvec4, editor.value(Op.AccessChain, to_uvec4, block, members[builtin]))
        if component:
            part = editor.value(Op.VectorExtractDynamic, uint, field, *component)
        else:
            part = editor.value(Op.VectorShuffle, uvec3, field, field, 0, 1, 2)
        if builtin == BuiltIn.NumWorkgroups:
            editor.emit(Op.CopyObject if type_ in (uint, uvec3) else Op.Bitcast, type_, result, part)
        else:
            editor.emit(Op.IAdd, type_, result, editor.value(Op.Load, type_, pointer), part)

    for op, words in module.instructions:
        if op in DERIVING and words[2] in pointers:
            pointers[words[1]] = pointers[words[2]][0], [*pointers[words[2]][1], *words[3:]]
        elif op == Op.Load and words[2] in pointers:
            adjusted_load(*words[:3])
            continue
        elif op == Op.CopyMemory and words[1] in pointers:
            raise UnsupportedError("copies a built-in id with OpCopyMemory, so its launch cannot be split")
        editor.emit(op, *words)
    return editor.finish()
