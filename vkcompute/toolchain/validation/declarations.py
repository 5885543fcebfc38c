"""Validation of all that lies outside a module's functions."""

import itertools

from vkcompute.errors import Error, ShaderError, UnsupportedError
from vkcompute.toolchain import types
from vkcompute.toolchain.module import BOUND, CONSTANTS, TYPES, Module
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Decoration, ExecutionMode, Op, Storage
from vkcompute.toolchain.reflection import IN_BLOCKS, has_shared_blocks
from vkcompute.toolchain.signatures import SIGNATURES, letters
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Handle,
    Matrix,
    Member,
    Opaque,
    Pointer,
    Reference,
    Scalar,
    Struct,
    Type,
    Vector,
)

# The sections of a module, in order. For each instruction: the least number of operands, and where a string starts.
_SECTIONS: list[dict[int, tuple[int, int | None]]] = [
    {Op.Capability: (1, None)},
    {Op.Extension: (1, 0)},
    {Op.ExtInstImport: (2, 1)},
    {Op.MemoryModel: (2, None)},
    {Op.EntryPoint: (3, 2)},
    {Op.ExecutionMode: (2, None), Op.ExecutionModeId: (2, None)},
    {Op.String: (2, 1), Op.Source: (2, None), Op.SourceContinued: (1, 0), Op.SourceExtension: (1, 0)}
    | {Op.Name: (2, 1), Op.MemberName: (3, 2), Op.ModuleProcessed: (1, 0)},
    {Op.Decorate: (2, None), Op.MemberDecorate: (3, None), Op.DecorateId: (2, None)}
    | {Op.DecorateString: (3, 2), Op.MemberDecorateString: (4, 3)},
    {op: (1, None) for op in Op if op in TYPES}
    | {op: (2, None) for op in Op if op in CONSTANTS or op == Op.TypeForwardPointer}
    | {Op.ExtInst: (4, None), Op.ExtInstWithForwardRefsKHR: (4, None)}
    | {Op.Variable: (3, None), Op.Line: (3, None), Op.NoLine: (0, None)},
    {Op.Function: (4, None)},
]
_SHAPES = {op: (at, *shape) for at, section in enumerate(_SECTIONS) for op, shape in section.items()}
_ON_IDS = {Op.Name, Op.Decorate, Op.DecorateId, Op.DecorateString}
_ON_MEMBERS = {Op.MemberName, Op.MemberDecorate, Op.MemberDecorateString}
_MODELS = set(itertools.product((0, 5348), (0, 1, 3)))  # of addressing and of memory
_MODES: dict[int, int] = {mode: 3 * mode.name.startswith("LocalSize") for mode in ExecutionMode}  # and their operands
_MODES |= dict.fromkeys(range(ExecutionMode.DenormPreserve, ExecutionMode.RoundingModeRTZ + 1), 1)
_WITH_A_NUMBER = {Decoration.SpecId, Decoration.ArrayStride, Decoration.MatrixStride, Decoration.BuiltIn}
_WITH_A_NUMBER |= {Decoration.Binding, Decoration.DescriptorSet, Decoration.Offset}
_OTHER_DECORATIONS = {
    8,
    9,
    13,
    14,
    16,
    18,
    22,
    26,
    27,
    30,
    31,
    39,
    40,
    44,
    4469,
    4470,
    5355,
    5356,
    5634,
    5635,
    5636,
}  # mere hints
_DECORATIONS = {*Decoration, *_OTHER_DECORATIONS}
_MOST_PARTS, _DEEPEST = 1 << 16, 64  # of a type, where an array counts its element once
_ALLOWING: dict[tuple[bool, int], set[int]] = {
    (False, 8): {Capability.Int8, *range(Capability.StorageBuffer8BitAccess, Capability.StoragePushConstant8 + 1)},
    (False, 16): {Capability.Int16, *range(Capability.StorageBuffer16BitAccess, Capability.StoragePushConstant16 + 1)},
    (True, 16): {Capability.Float16, *range(Capability.StorageBuffer16BitAccess, Capability.StoragePushConstant16 + 1)},
    (False, 64): {Capability.Int64},
    (True, 64): {Capability.Float64},
}
_ALLOWING[False, 8].add(Capability.WorkgroupMemoryExplicitLayout8BitAccessKHR)
_ALLOWING[False, 16].add(Capability.WorkgroupMemoryExplicitLayout16BitAccessKHR)
_ALLOWING[True, 16].add(Capability.WorkgroupMemoryExplicitLayout16BitAccessKHR)
_VARIABLE_POINTERS = (Capability.VariablePointers, Capability.VariablePointersStorageBuffer)


def damaged(what: str) -> ShaderError:
    return ShaderError(f"damaged SPIR-V: {what}")


def refuse_instruction(op: int) -> Error:
    if op in _SHAPES or op in SIGNATURES or op in (Op.Label, Op.FunctionParameter, Op.FunctionEnd):
        return damaged(f"Op{Op(op).name} is out of place or malformed")
    if op in set(Op):
        return UnsupportedError(f"uses the instruction Op{Op(op).name}, which vkcompute does not support")
    return UnsupportedError(f"uses instruction number {op}, which vkcompute does not know; is the module damaged?")


class Declarations:
    """Checks a module's layout, types, constants and variables on construction, and keeps what functions need."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._defined: set[int] = set()
        self._signatures: dict[int, tuple[int, ...]] = {}  # of each function type: its result, then its parameters
        self._sizes: dict[int, tuple[int, int]] = {}  # of each type: its parts in all, and its depth
        self._references: list[tuple[int, tuple[int, ...]]] = []
        self.value_types: dict[int, int] = {}
        self.function_types: dict[int, tuple[int, ...]] = {}
        self.parameter_types: dict[int, dict[int, int]] = {}
        self._has_variable_pointers = not module.capabilities.isdisjoint(_VARIABLE_POINTERS)
        if Capability.Shader not in module.capabilities:
            raise damaged("it does not declare the Shader capability")
        self._read()
        if module.entry.parameters or module.entry.result != Opaque("void"):
            raise damaged("the entry point takes or returns a value")

    def define(self, id_: int) -> None:
        if id_ in self._defined or not 0 < id_ < self._module.bound:
            raise damaged(f"%{id_} is defined twice, or is not below the header's bound of {self._module.bound}")
        self._defined.add(id_)

    def _read(self) -> None:
        section, function, started, models = 0, None, False, 0
        for op, words in self._module.instructions:
            if function is not None:
                if op == Op.FunctionParameter:
                    if started or len(words) != 2:
                        raise refuse_instruction(op)
                    self.define(words[1])
                    self.parameter_types[function][words[1]] = words[0]
                elif op == Op.FunctionEnd:
                    if words or tuple(self.parameter_types[function].values()) != self.function_types[function][1:]:
                        raise damaged(f"the function %{function} does not have the parameters of its type")
                    function = None
                started |= op == Op.Label
                continue
            if section == len(_SECTIONS) - 1 and (op in (Op.Line, Op.NoLine) or self._module.is_note(op, words)):
                continue
            at, least, text = _SHAPES.get(op, (-1, 0, None))
            if at < section or len(words) < least or (text is not None and all(w >> 24 for w in words[text:])):
                raise refuse_instruction(op)
            section = at
            models += op == Op.MemoryModel
            if op == Op.Function:
                function, started = words[1], False
            self._declare(op, words)
        if models != 1:
            raise damaged("it does not declare one memory model")

    def _declare(self, op: int, words: tuple[int, ...]) -> None:
        module = self._module
        if op in (Op.ExtInstImport, Op.String):
            self.define(words[0])
        elif op == Op.TypeForwardPointer:
            self._sizes[words[0]] = 1, 1
        elif op in TYPES:
            self._declare_type(op, words[0], words[1:])
        elif op in CONSTANTS or op == Op.Variable:
            self.define(words[1])
            if not (self._is_variable(words) if op == Op.Variable else self._is_constant(op, words)):
                raise damaged(f"Op{Op(op).name} %{words[1]} does not fit its type")
            self.value_types[words[1]] = words[0]
        elif op == Op.Function:
            self.define(words[1])
            if len(words) != 4 or self._signatures.get(words[3], ())[:1] != words[:1] or words[2] > 0xF:
                raise damaged(f"the function %{words[1]} does not fit its type")
            self.function_types[words[1]], self.parameter_types[words[1]] = self._signatures[words[3]], {}
        elif op in (Op.ExtInst, Op.ExtInstWithForwardRefsKHR):
            self.define(words[1])
            if not module.is_note(op, words):
                raise refuse_instruction(op)
        elif op == Op.MemoryModel and words not in _MODELS:
            raise damaged("its addressing or memory model is not one of Vulkan's")
        elif op in (Op.ExecutionMode, Op.ExecutionModeId) and words[1] not in _MODES:
            raise UnsupportedError(f"uses execution mode {words[1]}, which vkcompute does not know")
        elif op == Op.Capability and len(words) != 1:
            raise refuse_instruction(op)
        else:
            self._references.append((op, words))

    def _declare_type(self, op: int, id_: int, words: tuple[int, ...]) -> None:
        self.define(id_)
        module, type_ = self._module, self._module.types[id_]
        inner = {Op.TypeStruct: words, Op.TypeFunction: words, Op.TypePointer: words[1:]}.get(Op(op), words[:1])
        inner = () if isinstance(type_, Scalar) else inner
        if not all(of in self._sizes for of in inner) or (op == Op.TypeFunction and not words):
            raise damaged(f"the type %{id_} is made of something that is no type")
        sizes = [self._sizes[of] for of in inner]
        self._sizes[id_] = 1 + sum(parts for parts, _ in sizes), 1 + max((depth for _, depth in sizes), default=0)
        if self._sizes[id_][0] > _MOST_PARTS or self._sizes[id_][1] > _DEEPEST:
            raise UnsupportedError(f"has a type of over {_MOST_PARTS:,} parts, or nested over {_DEEPEST} deep")
        is_right = True
        if isinstance(type_, Reference):
            is_right = Capability.PhysicalStorageBufferAddresses in module.capabilities and words[1] in self._sizes
        elif isinstance(type_, CooperativeMatrix):
            is_right = Capability.CooperativeMatrixKHR in module.capabilities
        elif isinstance(type_, Opaque) and op not in (Op.TypeVoid, Op.TypeFunction):
            is_right = False  # its capability would have kept the module from being checked here
        elif isinstance(type_, Scalar):
            allowing = _ALLOWING.get((type_.kind == "float", type_.bits))
            is_right = allowing is None or not allowing.isdisjoint(module.capabilities)
        elif isinstance(type_, Matrix):
            is_right = type_.column.element.kind == "float"
        elif isinstance(type_, ArrayType | Struct):
            is_right = all(self._may_be_held(module.types[of]) for of in inner)
            if isinstance(type_, ArrayType):
                is_block = isinstance(type_.element, Struct) and self._is_block(type_.element)
                is_right &= len(words) == 1 + (op == Op.TypeArray) and (is_block or not _is_unsized(type_.element))
                for length in words[1:2]:
                    is_right &= getattr(module.constants[length][0], "kind", "") in ("int", "uint")
                    is_right &= bool(type_.count) or type_.is_specializable
            else:
                is_right &= not any(_is_unsized(member.type) for member in type_.members[:-1])
        elif isinstance(type_, Pointer):
            is_right = type_.storage in set(Storage) and self._may_be_held(type_.target)
        elif op == Op.TypeFunction:
            self._signatures[id_] = words
            is_right = not any(isinstance(module.types[of], Opaque) for of in words[1:])
        if not is_right:
            raise damaged(f"the type %{id_} is malformed, or needs a capability that is not declared")

    def _may_be_held(self, type_: Type) -> bool:
        """Whether a variable or a composite may hold it."""
        return self.is_variable_pointer(type_) or not isinstance(type_, Opaque | Pointer)

    def is_variable_pointer(self, type_: Type) -> bool:
        """Whether it is a pointer that the module may use as it uses any value."""
        storages = Storage.StorageBuffer, Storage.Workgroup
        return self._has_variable_pointers and isinstance(type_, Pointer) and type_.storage in storages

    def _is_constant(self, op: int, words: tuple[int, ...]) -> bool:
        module = self._module
        type_, value = module.constants[words[1]]
        if op in (Op.Constant, Op.SpecConstant):
            return isinstance(type_, Scalar) and type_.kind != "bool" and len(words) == 3 + (type_.bits == 64)
        if op in (Op.ConstantComposite, Op.SpecConstantComposite):
            if isinstance(type_, CooperativeMatrix):
                return len(words) == 3 and module.constants[words[2]][0] == type_.element
            if not isinstance(type_, Vector | Matrix | ArrayType | Struct) or types.count_of(type_) != len(words) - 2:
                return False
            return [module.constants[word][0] for word in words[2:]] == types.parts_of(type_)
        if op == Op.SpecConstantOp:
            counted = words[2] in SIGNATURES and letters(SIGNATURES[words[2]], len(words) - 3) is not None
            return counted and isinstance(value, tuple) != isinstance(type_, Scalar)
        return len(words) == 2 and (op in (Op.ConstantNull, Op.Undef) or type_ == Scalar("bool", 32))

    def _is_variable(self, words: tuple[int, ...]) -> bool:
        module, variable = self._module, self._module.variables[words[1]]
        if len(words) > 4 or module.types[words[0]] != Pointer(variable.storage, variable.type):
            return False
        if variable.initializer is not None:
            is_own = variable.storage in (Storage.Private, Storage.Workgroup)
            if not is_own or module.constants.get(variable.initializer, (None,))[0] != variable.type:
                return False
        if variable.storage == Storage.Input:
            return self._is_builtin(module.builtin(variable.id), variable.type)
        if variable.storage == Storage.Workgroup and has_shared_blocks(module):
            block = types.innermost(variable.type)
            return isinstance(block, Struct) and self._is_block(block) and _is_laid_out(block, 0, None)
        if variable.storage in (Storage.Private, Storage.Workgroup):
            return not _is_unsized(variable.type)
        is_bound = Decoration.Binding in module.decorations[variable.id]
        held = variable.type.element if is_bound and isinstance(variable.type, ArrayType) else variable.type
        if is_bound and isinstance(held, ArrayType):
            name = module.names.get(variable.id, "")
            raise UnsupportedError(f"binds {name!r:.80} as an array of arrays, which Vulkan forbids; use one index")
        if is_bound != (variable.storage in BOUND):
            return False
        if variable.storage == Storage.UniformConstant:
            return isinstance(held, Handle)
        is_block = variable.storage in IN_BLOCKS and isinstance(held, Struct) and self._is_block(held)
        return is_block and _is_laid_out(held, 0, None)

    def _is_block(self, struct: Struct) -> bool:
        return not {Decoration.Block, Decoration.BufferBlock}.isdisjoint(self._module.decorations[struct.id])

    def _is_builtin(self, builtin: int | None, type_: Type) -> bool:
        if builtin is None:
            return False
        if builtin not in set(BuiltIn):
            raise UnsupportedError(f"uses built-in number {builtin}, which vkcompute does not supply")
        count = 3 if builtin <= BuiltIn.GlobalInvocationId else 4 if builtin >= BuiltIn.SubgroupEqMask else 1
        words = Scalar("uint", 32), Scalar("int", 32)
        return type_ in (words if count == 1 else [Vector(word, count) for word in words])

    def check_references(self) -> None:
        """Names, decorations and the entry point come before what they speak of, so they are checked last."""
        module = self._module
        for op, words in self._references:
            if op == Op.EntryPoint:
                end = next(at for at in range(2, len(words)) if not words[at] >> 24)
                is_right = set(words[end + 1 :]) <= module.variables.keys()
            elif op in (Op.ExecutionMode, Op.ExecutionModeId):
                is_right = words[0] == module.entry.id and len(words) == 2 + _MODES[words[1]]
            elif op in _ON_MEMBERS:
                struct = module.types.get(words[0])
                is_right = isinstance(struct, Struct) and words[1] < len(struct.members)
            else:
                is_right = op not in _ON_IDS or words[0] in self._defined
            if op in (Op.Decorate, Op.MemberDecorate):
                kind, *numbers = words[1 + (op == Op.MemberDecorate) :]
                is_right &= kind in _OTHER_DECORATIONS or len(numbers) == (kind in _WITH_A_NUMBER)
                is_right &= kind in _DECORATIONS
                if kind in (Decoration.Binding, Decoration.DescriptorSet):
                    is_right &= words[0] in module.variables and module.variables[words[0]].storage in BOUND
            if not is_right:
                raise damaged(f"Op{Op(op).name} {words[:3]} is malformed or refers to nothing")
        if not all(type(extent) is int for extent in module.group_size):
            raise damaged("the group size is not three integers")


def _is_unsized(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return bool(type_.members) and _is_unsized(type_.members[-1].type)
    return isinstance(type_, ArrayType) and type_.count is None


def _is_laid_out(type_: Type, offsets: int, member: Member | None) -> bool:
    """Whether each scalar has a place, at a multiple of its size. `offsets` ORs together all that lead to it."""
    match type_:
        case Scalar():
            return type_.kind != "bool" and offsets % (type_.bits // 8) == 0
        case Vector():
            return _is_laid_out(type_.element, offsets, member)
        case Matrix() if member and member.matrix_stride:
            return _is_laid_out(type_.column, offsets | member.matrix_stride, member)
        case ArrayType() if type_.stride:
            return _is_laid_out(type_.element, offsets | type_.stride, member)
        case Struct():
            return all(m.offset is not None and _is_laid_out(m.type, offsets | m.offset, m) for m in type_.members)
    return False
