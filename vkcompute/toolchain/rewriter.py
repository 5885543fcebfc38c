"""An editor for rewrites that replace some of a module's instructions and change the capabilities it declares."""

import functools
from collections.abc import Callable, Iterable

from vkcompute.toolchain import binary, constants
from vkcompute.toolchain.binary import Instruction, encode_string
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.ids import result_types
from vkcompute.toolchain.module import TYPES, Module
from vkcompute.toolchain.narrow_floats import BY_ENCODING
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Decoration, Op, Storage
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.types import Scalar, Vector, count_of

BOOL, UINT = Scalar("bool", 32), Scalar("uint", 32)
_GLSL = "GLSL.std.450"
_ENCODINGS = {scalar: encoding for encoding, scalar in BY_ENCODING.items()}

Replace = Callable[[int, tuple[int, ...]], bool]


class Rewriter(Editor):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.version = module.version  # which a lowering may raise
        self._capabilities = set(module.capabilities)
        self._extensions = list(module.extensions)
        self._imports = dict(module.imports)
        self._builtins = {module.builtin(id_): id_ for id_ in module.variables}
        self._declared: dict[tuple[int | None, ...], int] = {}  # types and constants, by their instructions
        self.type_of = result_types(module)
        for op, words in module.instructions:
            if op in TYPES and op not in (Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray):
                self._declared.setdefault((op, None, *words[1:]), words[0])

    def once(self, op: Op, *operands: int, of: int | None = None) -> int:
        """As `declare`, but the same words give the same id."""
        key = op, of, *operands
        if key not in self._declared:
            self._declared[key] = self.declare(op, *operands, of=of)
        return self._declared[key]

    def type_id(self, type_: Scalar | Vector) -> int:
        if isinstance(type_, Vector):
            return self.once(Op.TypeVector, self.type_id(type_.element), type_.count)
        if type_.kind == "bool":
            return self.once(Op.TypeBool)
        if type_.kind == "float":
            return self.once(Op.TypeFloat, type_.bits)
        if type_.is_narrow_float:
            return self.once(Op.TypeFloat, type_.bits, _ENCODINGS[type_])
        return self.once(Op.TypeInt, type_.bits, int(type_.kind == "int"))

    @functools.cached_property
    def uint(self) -> int:
        return self.type_id(UINT)

    @functools.cached_property
    def bool_(self) -> int:
        return self.type_id(BOOL)

    def bools_for(self, type_: int) -> int:
        """The type with a bool for each component of a scalar or vector type."""
        count = count_of(self.module.types[type_])
        return self.type_id(Vector(BOOL, count) if count > 1 else BOOL)

    def constant(self, value: int) -> int:
        return self.number(UINT, value)

    def number(self, type_: Scalar | Vector, value: float) -> int:
        """A constant with this value in each component."""
        of = self.type_id(type_)
        if isinstance(type_, Vector):
            return self.once(Op.ConstantComposite, *[self.number(type_.element, value)] * type_.count, of=of)
        if type_.kind == "bool":
            return self.once(Op.ConstantTrue if value else Op.ConstantFalse, of=of)
        return self.once(Op.Constant, *constants.to_words(type_, value), of=of)

    def as_uint(self, value: int) -> int:
        type_ = self.module.types[self.type_of[value]]
        if type_ == UINT:
            return value
        return self.value(Op.Bitcast if type_ == Scalar("int", 32) else Op.UConvert, self.uint, value)

    def converted(self, value: int, old: Scalar, new: Scalar, is_signed: bool = False) -> int:
        """A float as another float, or an integer as another. `is_signed` tells how an integer grows."""
        if old == new:
            return value
        if new.is_float:
            op = Op.FConvert
        elif old.bits == new.bits:
            op = Op.Bitcast
        else:
            op = Op.SConvert if is_signed or new.kind == "int" else Op.UConvert  # which gives only unsigned ones
        return self.value(op, self.type_id(new), value)

    def load_builtin(self, builtin: BuiltIn) -> int:
        """Emit a load of a built-in that is one integer, and give it as a uint."""
        return self._load_builtin_as(builtin, self.uint)

    def load_builtin_triple(self, builtin: BuiltIn) -> list[int]:
        """Likewise for one of three integers."""
        loaded = self._load_builtin_as(builtin, self.type_id(Vector(UINT, 3)))
        return [self.value(Op.CompositeExtract, self.uint, loaded, at) for at in range(3)]

    def _load_builtin_as(self, builtin: BuiltIn, wanted: int) -> int:
        if builtin not in self._builtins:
            self._builtins[builtin] = self.variable(Storage.Input, wanted)
            self.decorate(self._builtins[builtin], Decoration.BuiltIn, builtin)
        variable = self._builtins[builtin]
        self.variables[variable] = Storage.Input
        is_own = variable in self.module.variables
        type_ = self.module.type_operands[self.type_of[variable]][1] if is_own else wanted
        loaded = self.value(Op.Load, type_, variable)
        return loaded if type_ == wanted else self.value(Op.Bitcast, wanted, loaded)  # from signed integers

    def glsl(self, number: Glsl, type_: int, *operands: int) -> int:
        """Emit an instruction of GLSL.std.450."""
        imported = next((id_ for id_, name in self._imports.items() if name == _GLSL), 0) or self.new_id()
        self._imports[imported] = _GLSL
        return self.value(Op.ExtInst, type_, imported, number, *operands)

    def require(self, *capabilities: Capability, extension: str = "") -> None:
        self._capabilities.update(capabilities)
        if extension and extension not in self._extensions:
            self._extensions.append(extension)

    def drop(self, capabilities: Iterable[int] = (), *names: str) -> None:
        """Stop declaring some capabilities, and the extensions and instruction sets with these names."""
        self._capabilities -= set(capabilities)
        self._extensions = [name for name in self._extensions if name not in names]
        self._imports = {id_: name for id_, name in self._imports.items() if name not in names}

    def replacing(self, replace: Replace) -> bytes:
        """The module without the instructions for which `replace` gives True, having emitted what stands for them."""
        for instruction in self.module.instructions:
            if not replace(*instruction):
                self.copy(instruction)
        return self.finish()

    def finish(self) -> bytes:
        _, bound, code, generator = binary.decode(super().finish())
        head = [Instruction(Op.Capability, (number,)) for number in sorted(self._capabilities)]
        head += [Instruction(Op.Extension, encode_string(name)) for name in self._extensions]
        head += [Instruction(Op.ExtInstImport, (id_, *encode_string(name))) for id_, name in self._imports.items()]
        rest = [each for each in code if each.op not in (Op.Capability, Op.Extension, Op.ExtInstImport)]
        return binary.encode(self.version, bound, head + rest, generator)
