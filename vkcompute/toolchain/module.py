"""A SPIR-V compute module, read into its declarations and functions."""

from collections import defaultdict
from dataclasses import dataclass, field

from vkcompute.errors import Error, ShaderError, UnsupportedError
from vkcompute.toolchain import binary, constants
from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.constants import Value
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op
from vkcompute.toolchain.types import ArrayType, Matrix, Member, Opaque, Pointer, Scalar, Struct, Type, Vector

Decorations = dict[int, tuple[int, ...]]

_COMPUTE_STAGE = 5
_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38
_REFUSED_TYPES: dict[int, str] = {
    Op.TypeImage: "images",
    Op.TypeSampler: "samplers",
    Op.TypeSampledImage: "samplers",
    Op.TypeForwardPointer: "buffer references",
    Op.TypeAccelerationStructureKHR: "acceleration structures",
    Op.TypeRayQueryKHR: "ray queries",
}


@dataclass(frozen=True)
class Variable:
    """A variable declared outside any function."""

    id: int
    type: Type  # of what it holds
    storage: int
    initializer: int | None


@dataclass
class Function:
    id: int
    result: Type
    parameters: list[tuple[int, Type]] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)  # from the first label, without OpFunctionEnd


class Module:
    """A parsed module. Specialization constants, and all that depends on them, have their default values."""

    def __init__(self, data: bytes) -> None:
        self.version, self.bound, self.instructions, self.generator = binary.decode(data)
        self.capabilities: set[int] = set()
        self.imports: dict[int, str] = {}
        self.strings: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.decorations: defaultdict[int, Decorations] = defaultdict(dict)
        self.member_decorations: defaultdict[tuple[int, int], Decorations] = defaultdict(dict)
        self.types: dict[int, Type] = {}
        self.type_operands: dict[int, tuple[int, ...]] = {}  # the words of each type's declaration, after its id
        self.constants: dict[int, tuple[Type, Value]] = {}
        self.variables: dict[int, Variable] = {}
        self.functions: dict[int, Function] = {}
        self._entries: list[tuple[int, int, str]] = []
        self._modes: dict[int, tuple[int, ...]] = {}
        try:
            self._read()
            self.entry, self.entry_name = self._find_entry()
            self.group_size = self._find_group_size()
        except Error:
            raise
        except (LookupError, ValueError, TypeError, RecursionError) as error:
            raise ShaderError(f"damaged SPIR-V: a declaration is malformed or refers to nothing ({error!r})") from None

    def _read(self) -> None:
        function = None
        for instruction in self.instructions:
            op, words = instruction
            if op == Op.Function and function is None:
                function = self.functions[words[1]] = Function(words[1], self.types[words[0]])
            elif function is None:
                self._declare(op, words)
            elif op == Op.FunctionParameter:
                function.parameters.append((words[1], self.types[words[0]]))
            elif op == Op.FunctionEnd:
                function = None
            else:
                function.body.append(instruction)
        if function is not None:
            raise ShaderError("truncated SPIR-V: it ends inside a function")

    def _declare(self, op: int, words: tuple[int, ...]) -> None:
        match op:
            case Op.Decorate:
                self.decorations[words[0]][words[1]] = words[2:]
            case Op.MemberDecorate:
                self.member_decorations[words[0], words[1]][words[2]] = words[3:]
            case Op.Name:
                self.names[words[0]] = decode_string(words[1:])
            case Op.MemberName:
                self.member_names[words[0], words[1]] = decode_string(words[2:])
            case Op.String:
                self.strings[words[0]] = decode_string(words[1:])
            case Op.Capability:
                self.capabilities.add(words[0])
            case Op.ExtInstImport:
                self.imports[words[0]] = decode_string(words[1:])
            case Op.EntryPoint:
                self._entries.append((words[0], words[1], decode_string(words[2:])))
            case Op.ExecutionMode | Op.ExecutionModeId:
                self._modes[words[1]] = words[2:]
            case Op.Variable:
                pointer = self.types[words[0]]
                if not isinstance(pointer, Pointer):
                    raise TypeError("a variable whose type is no pointer")
                self.variables[words[1]] = Variable(words[1], pointer.target, words[2], (*words, None)[3])
            case Op.DecorationGroup:
                raise UnsupportedError("uses decoration groups; run it through spirv-opt --flatten-decorations")
            case _ if op in _REFUSED_TYPES:
                raise UnsupportedError(f"uses {_REFUSED_TYPES[op]}; vkcompute binds only buffers and constants")
            case _ if Op.TypeVoid <= op <= Op.TypeFunction:
                self.types[words[0]] = self._type(op, words[0], words[1:])
                self.type_operands[words[0]] = words[1:]
            case _ if Op.ConstantTrue <= op <= Op.SpecConstantOp or op == Op.Undef:
                type_ = self.types[words[0]]
                self.constants[words[1]] = type_, self._constant(op, type_, words[2:])

    def _type(self, op: int, id_: int, words: tuple[int, ...]) -> Type:
        match op, words:
            case Op.TypeBool, ():
                return Scalar("bool", 32)
            case Op.TypeInt, (8 | 16 | 32 | 64 as bits, 0 | 1 as signed):
                return Scalar("int" if signed else "uint", bits)
            case Op.TypeFloat, (16 | 32 | 64 as bits,):
                return Scalar("float", bits)
            case Op.TypeFloat, (_, _):
                raise UnsupportedError("uses bfloat16 or an 8-bit float")
            case Op.TypeVector, (of, 2 | 3 | 4 as count) if isinstance(element := self.types[of], Scalar):
                return Vector(element, count)
            case Op.TypeMatrix, (of, 2 | 3 | 4 as count) if isinstance(column := self.types[of], Vector):
                return Matrix(column, count)
            case Op.TypeArray | Op.TypeRuntimeArray, (of, *length):
                (stride,) = self.decorations[id_].get(Decoration.ArrayStride, (None,))
                return ArrayType(self.types[of], int(self.constants[length[0]][1]) if length else None, stride)
            case Op.TypeStruct, _:
                members = tuple(self._member(id_, index, of) for index, of in enumerate(words))
                return Struct(id_, self.names.get(id_, ""), members)
            case Op.TypePointer, (storage, of):
                return Pointer(storage, self.types[of])
            case Op.TypeVoid, ():
                return Opaque("void")
            case Op.TypeFunction, _:
                return Opaque("function")
        raise ValueError(f"type {id_}")

    def _member(self, struct: int, index: int, of: int) -> Member:
        decorations = self.member_decorations[struct, index]
        (offset,) = decorations.get(Decoration.Offset, (None,))
        (stride,) = decorations.get(Decoration.MatrixStride, (None,))
        name = self.member_names.get((struct, index), "")
        return Member(name, self.types[of], offset, stride, Decoration.RowMajor in decorations)

    def _constant(self, op: int, type_: Type, words: tuple[int, ...]) -> Value:
        match op:
            case Op.Constant | Op.SpecConstant if isinstance(type_, Scalar):
                return constants.from_words(type_, words)
            case Op.ConstantTrue | Op.SpecConstantTrue:
                return True
            case Op.ConstantFalse | Op.SpecConstantFalse:
                return False
            case Op.ConstantComposite | Op.SpecConstantComposite:
                return tuple(self.constants[word][1] for word in words)
            case Op.SpecConstantOp:
                return constants.evaluate(type_, words[0], words[1:], self.constants.__getitem__)
            case Op.ConstantNull | Op.Undef:
                return constants.zero(type_)
        raise ValueError(f"constant instruction {op}")

    def _find_entry(self) -> tuple[Function, str]:
        if not self._entries or not self.functions:
            raise ShaderError("truncated SPIR-V: it has no entry point or no code")
        if len(self._entries) > 1:
            raise UnsupportedError(f"has {len(self._entries)} entry points, expected one")
        stage, id_, name = self._entries[0]
        if stage != _COMPUTE_STAGE:
            raise ShaderError("not a compute shader: its entry point is for another stage")
        return self.functions[id_], name

    def _find_group_size(self) -> tuple[int, int, int]:
        for id_, (_, value) in self.constants.items():
            if self.builtin(id_) == BuiltIn.WorkgroupSize:
                x, y, z = value
                return x, y, z
        x, y, z = self._modes.get(_LOCAL_SIZE) or (self.constants[id_][1] for id_ in self._modes[_LOCAL_SIZE_ID])
        return x, y, z

    def encode(self, instructions: binary.Code, bound: int | None = None) -> bytes:
        """The bytes of this module with other instructions. It keeps its generator, which may tell its language."""
        return binary.encode(self.version, bound or self.bound, instructions, self.generator)

    def builtin(self, id_: int) -> int | None:
        """Which built-in a variable or constant is, if any."""
        return self.decorations[id_].get(Decoration.BuiltIn, (None,))[0]

    def group_size_ids(self) -> tuple[int, ...]:
        """The constants that give the group's size, or nothing where the size is literal."""
        for op, words in self.instructions:
            if op == Op.SpecConstantComposite and self.builtin(words[1]) == BuiltIn.WorkgroupSize:
                return words[2:]
        return self._modes.get(_LOCAL_SIZE_ID, ())
