"""Small rewrites from SPIR-V to SPIR-V."""

from collections.abc import Iterator, Mapping

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import constants
from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.constants import Value
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.language import for_older_tools
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Decoration, Op, Storage
from vkcompute.toolchain.signatures import DERIVING
from vkcompute.toolchain.types import ArrayType, Scalar, Vector

_INDEXING = "SPV_EXT_descriptor_indexing"
# The members of the block that `offset_ids` adds, each a uvec4 of which three components count.
LAUNCH_FIELDS: dict[int, str] = {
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
    return module.encode(_by_slot(module, interface))


def for_a_driver(module: Module, interface: Interface) -> bytes:
    """As `bind_by_slot`, and without naming a source language that a validation layer may be too old to know."""
    return module.encode(for_older_tools(list(_by_slot(module, interface)), "slang"))


def _by_slot(module: Module, interface: Interface) -> Iterator[Instruction]:
    for instruction in module.instructions:
        op, words = instruction
        if op == Op.Decorate and words[1] in (Decoration.DescriptorSet, Decoration.Binding):
            instruction = Instruction(
                op, (*words[:2], interface.slot_of[words[0]] if words[1] == Decoration.Binding else 0)
            )
        yield instruction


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


class IdAdjuster(Editor):
    """Adds an offset to each read of the group's or the global id, and replaces each read of the group count."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        vectors = (self.type(Vector(Scalar("uint", 32), count), Op.TypeVector, self.uint, count) for count in (3, 4))
        self.uvec3, self.uvec4 = vectors
        # For each pointer into one of the three built-ins: which, and the index of the component if it is to only one.
        builtins = {id_: module.builtin(id_) or 0 for id_ in module.variables}
        self._pointers = {id_: (builtin, list[int]()) for id_, builtin in builtins.items() if builtin in LAUNCH_FIELDS}

    def field(self, builtin: int) -> int:
        """A pointer to the uvec4 with the offset of one of LAUNCH_FIELDS, or with the group count."""
        raise NotImplementedError

    def copy_adjusted(self, instruction: Instruction) -> None:
        (op, words), pointers = instruction, self._pointers
        if op in DERIVING and words[2] in pointers:
            pointers[words[1]] = pointers[words[2]][0], [*pointers[words[2]][1], *words[3:]]
        elif op == Op.CopyMemory and words[1] in pointers:
            raise UnsupportedError("copies a built-in id with OpCopyMemory, so its launch cannot be split")
        if op == Op.Load and words[2] in pointers:
            self._adjusted_load(*words[:3])
        else:
            self.emit(op, *words)

    def _adjusted_load(self, type_: int, result: int, pointer: int) -> None:
        builtin, component = self._pointers[pointer]
        field = self.value(Op.Load, self.uvec4, self.field(builtin))
        if component:
            part = self.value(Op.VectorExtractDynamic, self.uint, field, *component)
        else:
            part = self.value(Op.VectorShuffle, self.uvec3, field, field, 0, 1, 2)
        if builtin == BuiltIn.NumWorkgroups:
            self.emit(Op.CopyObject if type_ in (self.uint, self.uvec3) else Op.Bitcast, type_, result, part)
        else:
            self.emit(Op.IAdd, type_, result, self.value(Op.Load, type_, pointer), part)


class _PartOfLaunch(IdAdjuster):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        fields = [(name, self.uvec4, 16 * at) for at, name in enumerate(LAUNCH_FIELDS.values())]
        self._block = self.block(Storage.Uniform, Decoration.Block, fields, binding=0)
        self._to_uvec4 = self.declare(Op.TypePointer, Storage.Uniform, self.uvec4)
        self._members = {builtin: self.constant(at) for at, builtin in enumerate(LAUNCH_FIELDS)}

    def field(self, builtin: int) -> int:
        return self.value(Op.AccessChain, self._to_uvec4, self._block, self._members[builtin])


def offset_ids(module: Module) -> bytes:
    """The module made fit to run as one part of a larger launch. It gains a last uniform block with LAUNCH_FIELDS."""
    editor = _PartOfLaunch(module)
    for instruction in module.instructions:
        editor.copy_adjusted(instruction)
    return editor.finish()
