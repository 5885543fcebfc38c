"""What a translation declares before its functions: types, constant tables and helpers, each when first needed."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from vkcompute.errors import ShaderError
from vkcompute.toolchain import constants
from vkcompute.toolchain.translate import values
from vkcompute.toolchain.translate.dialect import Dialect
from vkcompute.toolchain.translate.matrix_tiles import length_of, words_of
from vkcompute.toolchain.translate.tree import Declare, Function, Verbatim
from vkcompute.toolchain.translate.values import BOOL, DOUBLE, HALF, VOID, Names, Value, Variable
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Image,
    Matrix,
    Opaque,
    Pointer,
    SampledImage,
    SamplerType,
    Scalar,
    Struct,
    Type,
    Vector,
    count_of,
    part_of,
)

# For each scalar: its name, the prefix of its vectors' names, and OpenCL's name for it.
_SCALARS: dict[tuple[str, int], tuple[str, str, str]] = {
    ("bool", 32): ("bool", "b", ""),
    ("int", 8): ("i8", "i8", "char"),
    ("int", 16): ("i16", "i16", "short"),
    ("int", 32): ("int", "i", "int"),
    ("int", 64): ("i64", "i64", "long"),
    ("uint", 8): ("u8", "u8", "uchar"),
    ("uint", 16): ("u16", "u16", "ushort"),
    ("uint", 32): ("uint", "u", "uint"),
    ("uint", 64): ("u64", "u64", "ulong"),
    ("float", 16): ("f16", "f16", "ushort"),
    ("float", 32): ("float", "", "float"),
    ("float", 64): ("double", "d", "double"),
}
_NARROW_TYPES = """\
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef unsigned short f16;  // the bits of a half, which is computed as a float and rounded at each step"""
_TEXTURE_MEMBERS = (
    "{space}u8 *texels; int width, height, depth, levels; uint format, sampler; int number; bool is_coherent;"
)
_WRAPPER = textwrap.TextWrapper(120, subsequent_indent="    ", break_on_hyphens=False)
_PARAMETERS = tuple(Variable(VOID, letter) for letter in "abcd")  # of a helper


def _is_whole_pieces(array: ArrayType) -> bool:
    """Whether it is an array of numbers that aligning to 16 bytes does not pad."""
    element = array.element
    return isinstance(element, Scalar) and element != BOOL and (array.count or 0) * element.bits % 128 == 0


class Unit:
    """One file of C."""

    def __init__(self, dialect: Dialect, copies_arrays: bool = False) -> None:
        """With `copies_arrays`, arrays are aligned so that a copy, which a GPU's compiler unrolls, has few steps."""
        self.dialect = dialect
        self._aligns_arrays = copies_arrays and dialect.takes_ptx
        self.names = Names()
        self.enabled: set[str] = set()
        self.helpers: dict[str, Function] = {}
        self._type_names: dict[Type, str] = {}
        self._members: dict[int, list[str]] = {}
        self._declarations: dict[str, str] = {}
        self._tables: dict[tuple[str, str], str] = {}

    def preamble(self) -> list[str]:
        """The paragraphs of C that precede the helpers."""
        dialect = self.dialect
        enables = [dialect.enables[feature] for feature in sorted(self.enabled & set(dialect.enables))]
        prelude = f"#define INLINE {dialect.inline}\n{dialect.prelude}\n{_NARROW_TYPES}"
        return [*enables, prelude, "\n".join(self._declarations.values())]

    def type(self, type_: Type) -> str:
        """The C name of a type, in memory that has no explicit layout."""
        name = self._type_names.get(type_)
        if name is None:
            name = self._type_names[type_] = self._declare(type_)
        return name

    def _declare(self, type_: Type) -> str:
        match type_:
            case Scalar():
                if type_ == DOUBLE:
                    self.enabled.add("float64")
                return _SCALARS[type_][0]
            case Vector():
                return self._declare_vector(type_)
            case Matrix():
                prefix = _SCALARS[type_.column.element][1]
                name = f"{prefix}mat{type_.count}x{type_.column.count}"
                fields = f"{self.type(type_.column)} at[{type_.count}];"
            case ArrayType():
                if (type_.count or 0) < 1:
                    raise ShaderError(f"an array has {type_.count} elements, expected at least 1")
                name = f"array{type_.count}_{self.type(type_.element)}_t".replace("__", "_0")
                fields = f"{self.type(type_.element)} at[{type_.count}];"
            case Struct():
                name = self.names.add(f"{type_.name} t", "struct") + "s"
                members = enumerate(type_.members)
                fields = " ".join(f"{self.type(m.type)} {self.member(type_, at)};" for at, m in members) or "u8 none;"
            case CooperativeMatrix():
                return self._declare_cooperative(type_)
            case Image() | SampledImage():
                name = "Texture"
                fields = _TEXTURE_MEMBERS.format(space=self.dialect.spaces["global"])
            case SamplerType():
                return "uint"
            case Pointer():
                return "u64"
            case Opaque(name="void"):
                return "void"
            case _:
                raise ShaderError("damaged SPIR-V: a function is used as a value")
        is_aligned = self._aligns_arrays and isinstance(type_, ArrayType) and _is_whole_pieces(type_)
        self._declarations[name] = f"typedef struct {'ALIGNED(16) ' * is_aligned}{{ {fields} }} {name};"
        return name

    def _declare_vector(self, vector: Vector) -> str:
        _, prefix, native = _SCALARS[vector.element]
        name, element, axes = f"{prefix}vec{vector.count}", self.type(vector.element), "xyzw"[: vector.count]
        if self._is_native(vector):
            self._declarations[name] = f"typedef {native}{vector.count} {name};"
            return name
        wide = vector.count != 3 and vector.element != BOOL
        aligned = f"ALIGNED({min(16, vector.count * vector.element.bits // 8)}) " if wide else ""
        parameters = ", ".join(f"{element} {axis}" for axis in axes)
        self._declarations[name] = (
            f"typedef struct {aligned}{{ {element} {', '.join(axes)}; }} {name};\n"
            f"INLINE {name} make_{name}({parameters}) {{ {name} v = {{{', '.join(axes)}}}; return v; }}"
        )
        return name

    def _declare_cooperative(self, matrix: CooperativeMatrix) -> str:
        """A lane's part of it. An initializer sets the first member, which has 32 bits to an element."""
        element = self.type(matrix.element)
        name = f"matrix{matrix.rows}x{matrix.columns}{'abc'[matrix.use]}_{element}"
        members = [f"{element} at[{length_of(matrix)}];", f"uint words[{words_of(matrix)}];"]
        fields = " ".join(members if matrix.element.bits == 32 else reversed(members))
        self._declarations[name] = f"typedef union {{ {fields} }} {name};"
        return name

    def _is_native(self, vector: Vector) -> bool:
        return self.dialect.native_vectors and vector.count != 3 and vector.element != BOOL

    def stored_type(self, type_: Type) -> str:
        """The type through which a buffer is read and written: one that may alias any other."""
        name = self.type(type_)
        if not self.dialect.may_alias:
            return name
        self._declarations[f"any_{name}"] = f"typedef {name} {self.dialect.may_alias} any_{name};"
        return f"any_{name}"

    def member(self, struct: Struct, index: int) -> str:
        if struct.id not in self._members:
            names = Names()
            self._members[struct.id] = [names.add(member.name, "member") for member in struct.members]
        return self._members[struct.id][index]

    def part(self, whole: Value, index: int) -> Value:
        """A member, component, column or element."""
        if isinstance(whole.type, Struct):
            selector = self.member(whole.type, index)
        else:
            selector = "xyzw"[index] if isinstance(whole.type, Vector) else f"at[{index}]"
        return values.Part(part_of(whole.type, index), f"$a.{selector}", (whole,))

    def vector(self, parts: Sequence[Value], constant: constants.Value = None) -> Value:
        """The vector of these components, or the scalar itself if there is one only."""
        if len(parts) == 1:
            return parts[0]
        type_ = Vector(parts[0].scalar, len(parts))
        form = f"(({self.type(type_)})($*))" if self._is_native(type_) else f"make_{self.type(type_)}($*)"
        return values.Components(type_, form, parts, constant)

    def constant(self, type_: Type, value: constants.Value, name: str = "") -> Value:
        if isinstance(type_, Scalar):
            return Value(type_, self._literal(type_, value), constant=value)
        if isinstance(type_, Pointer):  # which is null
            return Value(type_, "(u64)0")
        if isinstance(type_, Vector):
            return self.vector([self.constant(type_.element, part) for part in value], value)
        key = self.type(type_), self._initializer(type_, value)
        if key not in self._tables:
            table = self._tables[key] = f"{self.names.add(name, 'table')}{len(self._tables)}c"
            declaration = f"{self.dialect.table} {key[0]} {table} = {key[1]};"
            self._declarations[table] = _WRAPPER.fill(declaration)
        return Variable(type_, self._tables[key], constant=value)

    def _initializer(self, type_: Type, value: constants.Value) -> str:
        if isinstance(type_, Scalar):
            return self._literal(type_, value, in_table=True)
        if isinstance(type_, CooperativeMatrix):
            word = self._literal(type_.element, value[0], in_table=True)
            if type_.element.bits < 32:
                word = f"0x{np.full(4, value[0], type_.element.dtype).view(np.uint32)[0]:x}u"
            return f"{{{{{', '.join([word] * words_of(type_))}}}}}"
        parts = ", ".join(self._initializer(part_of(type_, at), value[at]) for at in range(count_of(type_)))
        if isinstance(type_, Vector) and self._is_native(type_):
            return f"({self.type(type_)})({parts})"
        return f"{{{parts or 0}}}" if isinstance(type_, Vector | Struct) else f"{{{{{parts}}}}}"

    def _literal(self, type_: Scalar, value: constants.Value, in_table: bool = False) -> str:
        name = self.type(type_)
        if type_ == BOOL:
            return "true" if value else "false"
        if type_ == HALF:
            return f"(f16)0x{int(np.float16(value).view(np.uint16)):04x}"
        if type_.kind == "float":
            suffix = "f" if type_.bits == 32 else ""
            if not math.isfinite(value) and in_table:  # where no compiler takes a call, nor NVIDIA's its own INFINITY
                return f"{0.0 if math.isnan(value) else math.copysign(1, value)}{suffix} / 0.0{suffix}"
            if not math.isfinite(value):  # by its bits, for shaders keep integers in floats
                bits = Scalar("uint", type_.bits)
                word = self.constant(bits, type_.dtype.type(value).view(bits.dtype).item())
                return self.form(f"{name}_of_bits", type_, word).text
            text = str(type_.dtype.type(value)) + suffix
        elif type_.bits < 32:
            return f"({name}){value}"
        else:
            suffix = ("u" if type_.kind == "uint" else "") + (self.dialect.long_suffix if type_.bits == 64 else "")
            text = f"{value + 1}{suffix} - 1" if value == -(1 << type_.bits - 1) else f"{value}{suffix}"
        return f"({text})" if text[0] == "-" and not in_table else text

    def call(self, name: str, form: str, result: Type, *operands: Value, types: Sequence[str] = ()) -> Value:
        """Apply a form: in place if it is an expression that needs each operand once, else through a helper.

        `types` gives the C types of the first operands, where those are pointers.
        """
        if "$T" in form or "$f" in form:
            first = operands[0].scalar
            form = form.replace("$T", self.type(first)).replace("$f", "f" if first.bits == 32 else "")
        if ";" not in form and not values.repeats_operand(form):
            return values.applied(result, form, *operands)
        body = Value(result, form, _PARAMETERS)
        return self.helper(name, body.text if ";" in form else f"return {body.bare};", result, *operands, types=types)

    def helper(self, name: str, body: str, result: Type, *operands: Value, types: Sequence[str] = ()) -> Value:
        """Call a function of a, b... with this body. Its name and its operands' types must tell it from any other."""
        kinds = [self.type(operand.type) for operand in operands]
        named = [*kinds, self.type(result)] if result not in (VOID, BOOL) else kinds
        name = "_".join([name, *(named if len(set(named)) > 1 else named[:1])])
        if name not in self.helpers:
            c_types = [*types, *kinds[len(types) :]]
            parameters = [Declare(c_types[at], "abcd"[at], operand.type) for at, operand in enumerate(operands)]
            head = f"INLINE {self.type(result)}"
            self.helpers[name] = Function(head, name, result, parameters, [Verbatim(body)])
        return Value(result, f"{name}($*)", operands)

    def form(self, name: str, result: Type, *operands: Value) -> Value:
        """Apply one of the dialect's forms."""
        return self.call(name, self.dialect.forms[name], result, *operands)
