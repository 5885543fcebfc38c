"""Rewrites of SPIR-V that leave SPIRV-Cross nothing that its languages treat differently from Vulkan."""

from vkcompute.toolchain import constants, layout, rewrite
from vkcompute.toolchain.binary import encode_string
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op, Storage
from vkcompute.toolchain.reflection import IN_BLOCKS, place_of
from vkcompute.toolchain.shader import Shader, interface_of, module_of, rewritten
from vkcompute.toolchain.types import Scalar, Struct

_PLAIN: dict[int, Op] = {
    Op.SpecConstant: Op.Constant,
    Op.SpecConstantTrue: Op.ConstantTrue,
    Op.SpecConstantFalse: Op.ConstantFalse,
    Op.SpecConstantComposite: Op.ConstantComposite,
}


def by_slot(shader: Shader) -> Shader:
    """The shader with its buffers, and then its uniform blocks, at bindings 0, 1, 2... of set 0."""
    if all((each.set, each.binding) == (0, slot) for slot, each in enumerate(interface_of(shader).bound)):
        return shader
    return rewritten(shader, rewrite.bind_by_slot(module_of(shader), interface_of(shader)))


def frozen(module: Module) -> bytes:
    """The module with its specialization constants, and all expressions on them, made plain constants."""
    editor = Editor(module)

    def declare(type_id: int, id_: int, value: constants.Value) -> int:
        type_, parts = module.types[type_id], module.type_operands[type_id]
        if not isinstance(type_, Scalar):
            types = parts if isinstance(type_, Struct) else parts[:1] * len(value)
            ids = [declare(of, editor.new_id(), part) for of, part in zip(types, value, strict=True)]
            editor.emit(Op.ConstantComposite, type_id, id_, *ids)
        elif type_.kind == "bool":
            editor.emit(Op.ConstantTrue if value else Op.ConstantFalse, type_id, id_)
        else:
            editor.emit(Op.Constant, type_id, id_, *constants.to_words(type_, value))
        return id_

    for op, words in module.instructions:
        if op == Op.SpecConstantOp:
            declare(words[0], words[1], module.constants[words[1]][1])
        elif op != Op.Decorate or words[1] != Decoration.SpecId:
            editor.emit(_PLAIN.get(op, op), *words)
    return editor.finish()


def push_storage(module: Module) -> Storage | None:
    """What can hold the push constants as they are laid out: a uniform block only if they keep its rules."""
    for variable in module.variables.values():
        if variable.storage == Storage.PushConstant and isinstance(variable.type, Struct):
            return Storage.Uniform if layout.keeps_standard_layout(variable.type, True) else Storage.StorageBuffer
    return None


def without_push(module: Module, binding: int) -> bytes:
    """The module with its push constants in a block of set 0."""
    editor, storage = Editor(module), push_storage(module)
    for op, words in module.instructions:
        at = 1 if op == Op.TypePointer else 2 if op == Op.Variable else 0
        if storage and at and words[at] == Storage.PushConstant:
            words = (*words[:at], storage, *words[at + 1 :])
            if op == Op.Variable:
                editor.decorate(words[1], Decoration.DescriptorSet, 0)
                editor.decorate(words[1], Decoration.Binding, binding)
                if storage == Storage.StorageBuffer:
                    editor.decorate(words[1], Decoration.NonWritable)
        editor.emit(op, *words)
    return editor.finish()


def with_named_blocks(module: Module, names: list[str]) -> bytes:
    """The module with the name of its binding on each block that has no instance name, in place of a number."""
    blocks = {variable.id for variable in module.variables.values() if variable.storage in IN_BLOCKS}
    code = []
    for op, words in module.instructions:
        if op == Op.Name and words[0] in blocks and not module.names[words[0]]:
            words = (words[0], *encode_string(f"{names[place_of(module, words[0])[1]]}_block"))
        code.append((op, words))
    return module.encode(code)
