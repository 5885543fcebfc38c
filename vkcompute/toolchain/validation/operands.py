"""Whether the types of an instruction's operands and result fit together."""

from collections.abc import Callable, Sequence

from vkcompute.toolchain import texels
from vkcompute.toolchain.constants import Value
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.signatures import (
    ATOMICS,
    DOT_PRODUCTS,
    GLSL_SIGNATURES,
    IMAGE_OPS,
    SAMPLING,
    SIGNATURES,
    WITH_RESULT,
    Glsl,
    letters,
)
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Handle,
    Image,
    Matrix,
    Opaque,
    Pointer,
    Reference,
    SampledImage,
    SamplerType,
    Scalar,
    Struct,
    Type,
    Vector,
    part_of,
    parts_of,
)

Shape = tuple[str, int, int]  # F, I or B; the count of components; their bits. Empty for any other type.

_BOOL, _MASK, _WORD = ("B", 1, 32), ("I", 4, 32), ("I", 1, 32)
_READ_ONLY = {Storage.Input, Storage.PushConstant}
_CLUSTERED = 3
_ON_ANY_TYPE = {Op.Load, Op.CopyObject, Op.Select, Op.Undef, Op.CompositeExtract, Op.CompositeInsert}
_TAKING_ANY_VALUE = {Op.Store, Op.ReturnValue, Op.Variable, Op.CompositeConstruct, Op.CompositeInsert}
# Instructions whose result and last operand have fixed shapes.
_FIXED: dict[int, tuple[Shape, Shape]] = {
    Op.GroupNonUniformElect: (_BOOL, _WORD),
    Op.GroupNonUniformAll: (_BOOL, _BOOL),
    Op.GroupNonUniformAny: (_BOOL, _BOOL),
    Op.GroupNonUniformBallot: (_MASK, _BOOL),
    Op.GroupNonUniformInverseBallot: (_BOOL, _MASK),
    Op.GroupNonUniformBallotBitCount: (_WORD, _MASK),
    Op.GroupNonUniformBallotFindLSB: (_WORD, _MASK),
    Op.GroupNonUniformBallotFindMSB: (_WORD, _MASK),
}
_PACKS: dict[str, tuple[Shape, Shape]] = {
    **dict.fromkeys(("Snorm4x8", "Unorm4x8"), (_WORD, ("F", 4, 32))),
    **dict.fromkeys(("Snorm2x16", "Unorm2x16", "Half2x16"), (_WORD, ("F", 2, 32))),
    "Double2x32": (("F", 1, 64), ("I", 2, 32)),
}


def _shape(type_: Type | None) -> Shape:
    if isinstance(type_, Vector):
        return _shape(type_.element)[0], type_.count, type_.element.bits
    if isinstance(type_, Scalar):
        return {"float": "F", "bool": "B"}.get(type_.kind, "I"), 1, type_.bits
    return "", 0, 0


def fits(
    op: int,
    result: Type,
    types: Sequence[Type],
    known: Sequence[Value],
    words: Sequence[int],
    is_variable_pointer: Callable[[Type], bool],
) -> bool:
    """`result` is the function's if the instruction has none, and `known` holds the values of constant operands."""
    if op == Op.Phi:
        return True
    signature = GLSL_SIGNATURES[words[1]] if op == Op.ExtInst else SIGNATURES[op]
    rules = letters(signature, len(types) if op == Op.ExtInst else len(words))
    if rules is not None and op not in _ON_ANY_TYPE and _has_matrix(op, result):
        return _fits_matrices(op, result, types)
    if rules is None or (signature[0] in "FIB" and signature[0] != _shape(result)[0]):
        return False
    rules = rules.replace("#", "").replace("l", "")
    for at, rule in enumerate(rules):
        is_handed_on = rule == "x" and op in _TAKING_ANY_VALUE and is_variable_pointer(types[at])
        if not is_handed_on and not _obeys(rule, result, types[at], types[at - 1], known[at]):
            return False
    if op in (Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff):
        return types[0] == types[1] and is_variable_pointer(types[0]) and _shape(result)[1] == 1
    if op == Op.ExtInst:
        return _fits_extended(Glsl(words[1]), result, types)
    if op in _FIXED:
        return (_shape(result), _shape(types[-1])) == _FIXED[op]
    if op in IMAGE_OPS:
        return _fits_image(op, result, types)
    if rules.startswith("p"):
        return _fits_pointer(op, result, _as_pointer(types[0]), types[1:], known[1:], words[1:])
    return _fits_values(op, result, types, words)


def _obeys(rule: str, result: Type, type_: Type, before: Type, known: Value) -> bool:
    (kind, count, bits), wanted = _shape(type_), _shape(result)
    match rule:
        case "=":
            return type_ == result
        case "i":
            return (kind, count, bits) == wanted
        case "n" | "f":
            return (kind, count) == ("I" if rule == "n" else "F", wanted[1])
        case "~":
            return (kind, count, bits) == _shape(before)
        case "k" | "c":
            return (kind, count) == ("I", 1) and (rule == "k" or known is not None)
        case "p":
            return isinstance(type_, Pointer | Reference)
        case "h":
            return isinstance(type_, Handle)
    return not isinstance(type_, Pointer | Opaque)


def _as_pointer(type_: Type) -> Pointer:
    """What is no pointer is taken for its own target, in no storage."""
    if isinstance(type_, Reference):
        return Pointer(Storage.PhysicalStorageBuffer, type_.target)
    return type_ if isinstance(type_, Pointer) else Pointer(-1, type_)


def _reached(type_: Type, path: Sequence[int | None], checked: bool = True) -> Type | None:
    """The type at the end of a path of indices. Unless `checked`, only a struct's must be known and in range."""
    for index in path:
        if isinstance(type_, Struct) and index is not None and 0 <= index < len(type_.members):
            type_ = type_.members[index].type
        elif isinstance(type_, Vector | Matrix | ArrayType) and (not checked or _may_have(type_, index or 0)):
            type_ = part_of(type_, 0)
        elif isinstance(type_, CooperativeMatrix):
            type_ = type_.element
        else:
            return None
    return type_


def _may_have(whole: Vector | Matrix | ArrayType, index: int) -> bool:
    return index < (whole.count or 0) or (isinstance(whole, ArrayType) and whole.is_specializable)


def _fits_pointer(
    op: int, result: Type, pointer: Pointer, types: Sequence[Type], known: Sequence[Value], words: Sequence[int]
) -> bool:
    target, is_writable = pointer.target, pointer.storage not in _READ_ONLY
    if op in ATOMICS:
        return isinstance(target, Scalar) and is_writable and target == (types[-1] if op == Op.AtomicStore else result)
    match op:
        case Op.Load:
            return result == target and _are_memory_operands(words)
        case Op.Store:
            return types[0] == target and is_writable and _are_memory_operands(words[1:])
        case Op.CopyMemory:
            return _as_pointer(types[0]).target == target and is_writable
        case Op.AccessChain | Op.InBoundsAccessChain | Op.PtrAccessChain:
            reached = _reached(target, known[op == Op.PtrAccessChain :], checked=False)
            return reached is not None and _as_pointer(result) == Pointer(pointer.storage, reached)
        case Op.ArrayLength:
            array = _reached(target, words[:1]) if isinstance(target, Struct) else None
            return isinstance(array, ArrayType) and array.count is None and _shape(result) == _WORD
    return True


def _are_memory_operands(words: Sequence[int]) -> bool:
    """A mask, then an alignment and a scope if it asks for them."""
    return not words or (words[0] < 0x40 and len(words) == 1 + (words[0] & 0x1A).bit_count())


def _fits_values(op: int, result: Type, types: Sequence[Type], words: Sequence[int]) -> bool:
    first = types[0] if types else result
    kind, count, bits = _shape(result)
    match op:
        case Op.Variable:
            is_local = isinstance(result, Pointer) and result.storage == words[0] == Storage.Function
            return is_local and all(Pointer(Storage.Function, type_) == result for type_ in types)
        case Op.Return:
            return isinstance(result, Opaque)
        case Op.ReturnValue:
            return first == result
        case Op.BranchConditional:
            return _shape(first) == _BOOL and len(words) in (3, 5)
        case Op.Select:
            return _shape(first) in (_BOOL, ("B", count, 32))
        case Op.CompositeExtract:
            return len(words) > 1 and _reached(first, words[1:]) == result
        case Op.CompositeInsert:
            return len(words) > 2 and _reached(result, words[2:]) == first
        case Op.CompositeConstruct if isinstance(result, Vector):
            parts = [part for type_ in types for part in (parts_of(type_) if isinstance(type_, Vector) else [type_])]
            return parts == parts_of(result)
        case Op.CompositeConstruct:
            is_composite = isinstance(result, Struct) or getattr(result, "count", None) == len(types)
            return is_composite and [*types] == parts_of(result)
        case Op.VectorShuffle:
            joined = [part for type_ in types if isinstance(type_, Vector) for part in parts_of(type_)]
            picks = [0 if index == 0xFFFFFFFF else index for index in words[2:]]
            is_vectors = all(isinstance(type_, Vector) for type_ in (result, *types)) and len(picks) == count
            return is_vectors and max(picks) < len(joined) and set(joined) == set(parts_of(result))
        case Op.VectorExtractDynamic:
            return isinstance(first, Vector) and first.element == result
        case Op.VectorInsertDynamic | Op.VectorTimesScalar:
            return isinstance(result, Vector) and result.element == types[1] and (kind == "F" or len(types) == 3)
        case Op.Bitcast:
            other, other_count, other_bits = _shape(first)
            return {kind, other} <= {"F", "I"} and count * bits == other_count * other_bits
        case Op.ReadClockKHR:
            return count * bits == 64 and bits >= 32
        case Op.ConvertUToPtr | Op.ConvertPtrToU:
            return (kind, count) == _shape(first)[:2] == ("I", 1)
        case _ if op in DOT_PRODUCTS:
            is_packed = _shape(first) == _WORD and len(words) > len(types)
            return count == 1 and _shape(first) == _shape(types[1]) and (is_packed or isinstance(first, Vector))
        case Op.CopyLogical:
            return isinstance(result, ArrayType | Struct) and _match_logically(first, result)
        case Op.Any | Op.All:
            return count == 1 and isinstance(first, Vector) and first.element == result
        case Op.IAddCarry | Op.ISubBorrow | Op.UMulExtended | Op.SMulExtended:
            is_pair = isinstance(result, Struct) and parts_of(result) == [*types] == [first] * 2
            return is_pair and _shape(first)[0] == "I"
        case Op.GroupNonUniformAllEqual:
            return count == 1 and _shape(types[1])[1] > 0
        case Op.GroupNonUniformBallotBitExtract:
            return count == 1 and _shape(types[1]) == _MASK
        case _ if Op.GroupNonUniformIAdd <= op <= Op.GroupNonUniformLogicalXor:
            return words[1] <= _CLUSTERED and (words[1] == _CLUSTERED) == (len(types) == 3)
        case _ if Op.GroupNonUniformElect <= op <= Op.GroupNonUniformQuadSwap:
            return count > 0
    return _fits_algebra(op, result, types)


def _fits_algebra(op: int, result: Type, types: Sequence[Type]) -> bool:
    match op, *types:
        case Op.Dot, Vector() as a, b:
            return a == b and a.element == result
        case Op.Transpose, Matrix() as a:
            return result == Matrix(Vector(a.column.element, a.count), a.column.count)
        case Op.MatrixTimesScalar, Matrix() as a, b:
            return b == a.column.element
        case Op.MatrixTimesVector, Matrix() as a, b:
            return b == Vector(a.column.element, a.count) and result == a.column
        case Op.VectorTimesMatrix, a, Matrix() as b:
            return a == b.column and result == Vector(b.column.element, b.count)
        case Op.MatrixTimesMatrix, Matrix() as a, Matrix() as b:
            return b.column == Vector(a.column.element, a.count) and result == Matrix(a.column, b.count)
        case Op.OuterProduct, Vector() as a, Vector() as b:
            return a.element == b.element and result == Matrix(a, b.count)
    return op != Op.Transpose and not Op.MatrixTimesScalar <= op <= Op.Dot


def _fits_image(op: int, result: Type, types: Sequence[Type]) -> bool:
    first = _as_pointer(types[0]).target
    image = first.image if isinstance(first, SampledImage) else first
    if not isinstance(image, Image) or isinstance(first, SampledImage) != (op in SAMPLING or op == Op.Image):
        return False
    kind = texels.KINDS[image.kind]
    match op:
        case Op.SampledImage:
            return isinstance(result, SampledImage) and result.image.kind == image.kind and types[1] == SamplerType()
        case Op.Image:
            return result == image
        case Op.ImageQuerySize | Op.ImageQuerySizeLod:
            return _shape(result)[1] == kind.axes + kind.is_array
        case Op.ImageQueryLevels | Op.ImageQuerySamples:
            return _shape(result)[1] == 1
    numbers, count, _ = _shape(types[1])
    needed = kind.axes + (kind.is_array + kind.is_cube if op in SAMPLING else kind.is_array or kind.is_cube)
    if count < needed + ("Proj" in Op(op).name) or numbers != ("F" if op in SAMPLING else "I"):
        return False
    if op in (Op.ImageRead, Op.ImageWrite, Op.ImageTexelPointer) and not image.is_storage:
        return False
    texel = types[2] if op == Op.ImageWrite else _as_pointer(result).target
    return _shape(texel)[0] == _shape(image.component)[0]


def _has_matrix(op: int, result: Type) -> bool:
    """Whether it computes with cooperative matrices, and does not merely gather them in an array or a struct."""
    if op in (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR, Op.CooperativeMatrixMulAddKHR):
        return True
    return op in WITH_RESULT and isinstance(result, CooperativeMatrix)


def _fits_matrices(op: int, result: Type, types: Sequence[Type]) -> bool:
    """Their sizes may be specialization constants, and so are not compared."""
    are_matrices = [isinstance(each, CooperativeMatrix) for each in types]
    match op:
        case Op.CooperativeMatrixLoadKHR:
            return isinstance(result, CooperativeMatrix) and isinstance(types[0], Pointer | Reference)
        case Op.CooperativeMatrixStoreKHR:
            return isinstance(types[0], Pointer | Reference) and are_matrices[1]
        case Op.CompositeConstruct:
            return [*types] == [part_of(result, 0)]
        case Op.MatrixTimesScalar:
            return [*types] == [result, part_of(result, 0)]
    return isinstance(result, CooperativeMatrix) and bool(types) and all(are_matrices)


def _match_logically(a: Type, b: Type) -> bool:
    if isinstance(a, ArrayType) and isinstance(b, ArrayType):
        return a.count == b.count and _match_logically(a.element, b.element)
    if isinstance(a, Struct) and isinstance(b, Struct):
        return len(a.members) == len(b.members) and all(map(_match_logically, parts_of(a), parts_of(b)))
    return a == b


def _fits_extended(number: Glsl, result: Type, types: Sequence[Type]) -> bool:
    first, last = types[0], types[-1]
    if number.name.startswith("Pack"):
        return (_shape(result), _shape(first)) == _PACKS[number.name.removeprefix("Pack")]
    if number.name.startswith("Unpack"):
        return (_shape(first), _shape(result)) == _PACKS[number.name.removeprefix("Unpack")]
    match number:
        case Glsl.Determinant | Glsl.MatrixInverse:
            is_square = isinstance(first, Matrix) and first.count == first.column.count
            return is_square and result in (first, _reached(first, (0, 0)))
        case Glsl.Length | Glsl.Distance:
            return isinstance(result, Scalar) and result == (first.element if isinstance(first, Vector) else first)
        case Glsl.Cross:
            return _shape(result)[1] == 3
        case Glsl.Refract:
            return _shape(last)[:2] == ("F", 1)
        case Glsl.Modf | Glsl.Frexp:
            is_writable = isinstance(last, Pointer) and last.storage not in _READ_ONLY
            return is_writable and _are_split(number == Glsl.Modf, first, getattr(last, "target", None))
        case Glsl.ModfStruct | Glsl.FrexpStruct:
            parts = parts_of(result) if isinstance(result, Struct) else []
            return len(parts) == 2 and parts[0] == first and _are_split(number == Glsl.ModfStruct, *parts)
    return True


def _are_split(is_modf: bool, first: Type, second: Type | None) -> bool:
    kind, count, _ = _shape(first)
    return kind == "F" and (second == first if is_modf else _shape(second)[:2] == ("I", count))
