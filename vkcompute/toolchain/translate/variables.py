"""A module's global variables: how the kernel receives or declares each, and how it hands it to other functions."""

import functools
import math
from dataclasses import dataclass, replace

from vkcompute.base.integers import ceil_div, round_up
from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import layout
from vkcompute.toolchain.interface import Bound, Buffer, Interface, TextureBinding, elements
from vkcompute.toolchain.module import Module, Variable
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Storage
from vkcompute.toolchain.reflection import has_shared_blocks
from vkcompute.toolchain.translate import subgroups, values
from vkcompute.toolchain.translate.memory import WIDEST, Blocks, Bytes, Named, Place, is_coherent
from vkcompute.toolchain.translate.scalars import cast
from vkcompute.toolchain.translate.texture_library import unit_parameters
from vkcompute.toolchain.translate.texture_state import TABLE_FIELDS, TextureState, format_word, sampler_word
from vkcompute.toolchain.translate.tree import Declare, Evaluate, Program, Statement
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import ADDRESS, U64, UINT, VOID, Value
from vkcompute.toolchain.types import ArrayType, Struct, Type, Vector, innermost, scalar_of

PUSH = "push"  # the pointer to the push constants
PUSH_ALIGNMENT = 8
_LARGEST_PRIVATE = 512 << 10  # what CUDA gives a thread
_MASKS: dict[int, str] = {  # of the lane and the mask of all lanes
    BuiltIn.SubgroupEqMask: "(1u << $a)",
    BuiltIn.SubgroupGeMask: "($b & ~((1u << $a) - 1u))",
    BuiltIn.SubgroupGtMask: "($b & ~((2u << $a) - 1u))",
    BuiltIn.SubgroupLeMask: "((2u << $a) - 1u)",
    BuiltIn.SubgroupLtMask: "((1u << $a) - 1u)",
}


@dataclass(frozen=True)
class Global:
    """A variable as the kernel sees it, and as any other function does."""

    in_kernel: Place | Blocks
    elsewhere: Place | Blocks
    passing: tuple[Declare, ...]  # the parameters through which another function gets it

    @property
    def is_resource(self) -> bool:
        """Whether it comes from the kernel's parameters, and is handed on by value."""
        return self.in_kernel is self.elsewhere


def check_private_size(name: str, type_: Type) -> None:
    if (size := layout.natural_size(type_)) > _LARGEST_PRIVATE:
        raise UnsupportedError(f"the variable {name} takes {size:,} bytes, and the limit is {_LARGEST_PRIVATE:,}")


class Variables:
    """Gives the kernel its parameters, in the order that `Translation` states, and the statements that open it."""

    def __init__(
        self, program: Program, module: Module, interface: Interface, distinct: bool, state: TextureState | None
    ) -> None:
        self._program = program
        self._unit = program.unit
        self._module = module
        self._interface = interface
        self._state = state
        # For each region of a launch: what binds it, and the pointer to it.
        self._bound: tuple[Bound, ...] = (
            *interface.buffer_elements,
            *elements(interface.uniforms),
            *interface.texture_elements,
        )
        self._pointers = [self._add_pointer(binding, distinct) for binding in self._bound]
        self.measured = tuple(at for at, buffer in enumerate(interface.buffer_elements) if buffer.is_measured)
        self._sizes = {at: Declare("u64", f"{self._pointers[at].name}bytes", U64) for at in self.measured}
        self.units = unit_parameters(self._unit, interface, state)
        program.parameters += [[each] for each in (*self._sizes.values(), *self.units)]
        words = len(TABLE_FIELDS) * len(interface.texture_elements) + len(interface.sampler_elements)
        self.table_bytes = self._add_words("TextureTable", "texture_table", 4 * words)
        push = interface.push_constants
        self.push_bytes = self._add_words("PushConstants", "push_constants", push.size if push else 0)

    def _add_pointer(self, binding: Bound, distinct: bool) -> Declare:
        """Only memory that nothing writes is `restrict`: loads of any other must not move past a barrier."""
        dialect, name, writable = self._unit.dialect, self._unit.names.add(binding.name, "buffer"), _is_written(binding)
        pointer = Declare(f"{dialect.spaces['global']}{'' if writable else 'const '}u8 *", name, ADDRESS)
        restrict = dialect.restrict if distinct and not writable else ""
        self._program.parameters.append([replace(pointer, c_type=pointer.c_type + restrict)])
        if dialect.binds_offsets:
            offset = Declare("u64", f"{name}offset", U64)
            self._program.parameters[-1].append(offset)
            self._set_up(Evaluate(Value(VOID, "$a += $b", (pointer.variable, offset.variable))))
        return pointer

    def _add_words(self, c_type: str, name: str, nbytes: int) -> int:
        """A parameter that is a struct of words, if there are any. Gives its size."""
        if nbytes := round_up(nbytes, PUSH_ALIGNMENT):
            self._program.types.append(
                f"typedef struct ALIGNED({PUSH_ALIGNMENT}) {{ uint words[{nbytes // 4}]; }} {c_type};"
            )
            self._program.parameters.append([Declare(f"const {c_type}", name, VOID)])
        return nbytes

    def _set_up(self, statement: Statement) -> None:
        self._program.body.append(statement)
        self._program.setup.append(statement)

    def declare(self, variable: Variable) -> Global:
        """Make ready a variable that is not a built-in."""
        unit, volatile = self._unit, is_coherent(self._module.decorations[variable.id])
        if variable.storage == Storage.PushConstant:
            pointer = Declare("const u8 *", PUSH, ADDRESS)
            self._set_up(replace(pointer, value=Value(ADDRESS, "(const u8 *)&push_constants")))
            place = Bytes(variable.type, "private", pointer.variable, False, PUSH_ALIGNMENT)
            return Global(place, place, (pointer,))
        if variable.storage in (Storage.Uniform, Storage.StorageBuffer):
            return self._declare_block(variable, volatile)
        if variable.storage == Storage.UniformConstant:
            return self._declare_texture(variable, volatile)
        if variable.storage == Storage.Workgroup and has_shared_blocks(self._module):
            return self._declare_shared_block(variable, volatile)
        name, type_ = unit.names.add(self._module.names.get(variable.id, ""), "variable"), unit.type(variable.type)
        if variable.storage == Storage.Workgroup:
            own = Named(values.Variable(variable.type, name), "shared", volatile)
            has_matrices = Capability.CooperativeMatrixKHR in self._module.capabilities  # for `ldmatrix`
            c_type = f"{unit.dialect.shared} {f'ALIGNED({WIDEST}) ' * has_matrices}{type_}"
            self._program.body.append(Declare(c_type, name, variable.type, is_shared=True))
        else:
            check_private_size(name[:-1], variable.type)
            own = Named(values.Variable(variable.type, name), "private")
            start = unit.constant(*self._module.constants[variable.initializer]) if variable.initializer else None
            self._program.body.append(Declare(type_, name, variable.type, start))
        pointer = Declare(f"{unit.dialect.spaces[own.space]}{type_} *", name, ADDRESS)
        pointed = Named(values.pointee(own.type, pointer.variable), own.space, own.volatile, pointer.variable)
        return Global(own, pointed, (pointer,))

    @functools.cached_property
    def _shared_memory(self) -> tuple[Value, Declare]:
        """The bytes at which all shared blocks start: as the kernel has them, and as any other function does."""
        unit, type_ = self._unit, ArrayType(Vector(UINT, 4), ceil_div(self._interface.shared_bytes, WIDEST), None)
        memory = Declare(f"{unit.dialect.shared} {unit.type(type_)}", "shared_memory", type_, is_shared=True)
        self._program.body.append(memory)
        pointer = Declare(f"{unit.dialect.spaces['shared']}u8 *", "shared_bytes", ADDRESS)
        return Value(ADDRESS, f"({pointer.c_type})$a", (values.address_of(memory.variable),)), pointer

    def _declare_shared_block(self, variable: Variable, volatile: bool) -> Global:
        if not isinstance(variable.type, Struct):
            raise UnsupportedError("has an array of shared blocks")
        start, pointer = self._shared_memory
        own = Bytes(variable.type, "shared", start, True, WIDEST, volatile)
        return Global(own, own._replace(base=pointer.variable), (pointer,))

    def _declare_block(self, variable: Variable, volatile: bool) -> Global:
        binding, block = self._interface.bound[self._interface.slot_of[variable.id]], innermost(variable.type)
        places, passing = [], []
        for at in (at for at, each in enumerate(self._bound) if each is binding):
            pointer, size = self._pointers[at], self._sizes.get(at)
            places.append(
                Bytes(
                    block,
                    "global",
                    pointer.variable,
                    _is_written(binding),
                    WIDEST,
                    volatile,
                    size.variable if size else None,
                )
            )
            passing += [pointer, size] if size else [pointer]
        place = Blocks(tuple(places)) if isinstance(variable.type, ArrayType) else places[0]
        return Global(place, place, tuple(passing))

    def _declare_texture(self, variable: Variable, volatile: bool) -> Global:
        """A texture, a sampler, or an array of either."""
        interface, unit = self._interface, self._unit
        binding = interface.bound[interface.slot_of[variable.id]]
        starts = [self._sampler(at) for at, each in enumerate(interface.sampler_elements) if each is binding]
        if isinstance(binding, TextureBinding):
            numbers = [at for at, each in enumerate(interface.texture_elements) if each is binding]
            starts = [
                self._texture(*pair, volatile) for pair in zip(numbers, starts or ["0u"] * len(numbers), strict=True)
            ]
        type_, start = variable.type, starts[0]
        if isinstance(type_, ArrayType):
            type_, start = replace(type_, count=len(starts)), f"{{{{{', '.join(starts)}}}}}"
        declared = Declare(unit.type(type_), unit.names.add(f"{binding.name} handle", "handle"), type_)
        self._set_up(replace(declared, value=Value(type_, start)))
        place = Named(declared.variable, "private")
        return Global(place, place, (declared,))

    def _sampler(self, number: int) -> str:
        if self._state:
            return f"0x{sampler_word(self._state.samplers[number]):x}u"
        return f"texture_table.words[{len(TABLE_FIELDS) * len(self._interface.texture_elements) + number}]"

    def _texture(self, number: int, sampler: str, is_coherent: bool) -> str:
        """The initializer of the struct `Texture`."""
        binding, state = self._interface.texture_elements[number], self._state
        fields = {
            name: f"texture_table.words[{at}]" for at, name in enumerate(TABLE_FIELDS, number * len(TABLE_FIELDS))
        }
        if format_ := state.formats[number] if state else binding.format:
            fields["format"] = f"0x{format_word(format_):x}u"
        if state and not state.have_mips[number]:
            fields["levels"] = "1"
        if binding.kind in ("1d", "2d", "buffer"):
            fields["depth"] = "1"
        pointer = self._pointers[len(self._bound) - len(self._interface.texture_elements) + number]
        sizes = [f"(int){fields[name]}" for name in TABLE_FIELDS[:-1]]
        texels = f"({self._unit.dialect.spaces['global']}u8 *){pointer.name}"
        return f"{{{', '.join([texels, *sizes, fields['format'], sampler, str(number), str(is_coherent).lower()])}}}"


def _is_written(binding: Bound) -> bool:
    return isinstance(binding, Buffer | TextureBinding) and "write" in binding.access


def builtin_value(unit: Unit, module: Module, variable: Variable) -> Value:
    """What an input variable holds."""
    size, width, zero = module.group_size, unit.dialect.subgroup_size, Value(UINT, "0u")
    local, group, count = (
        [unit.form(f"{form}_{axis}", UINT) for axis in "xyz"] for form in ("local_id", "group_id", "group_count")
    )
    local = [id_ if extent > 1 else zero for id_, extent in zip(local, size, strict=True)]
    steps = zip(local, (1, size[0], size[0] * size[1]), strict=True)
    terms = [id_ if step == 1 else Value(UINT, f"$a * {step}u", (id_,)) for id_, step in steps if id_ is not zero]
    index = values.joined(UINT, "+", terms or [zero])
    builtin = module.builtin(variable.id) or 0
    if builtin in _MASKS:
        parts = [Value(UINT, _MASKS[builtin], (subgroups.own_lane(unit), subgroups.whole_mask(unit))), *[zero] * 3]
    elif builtin == BuiltIn.SubgroupLocalInvocationId:
        parts = [subgroups.own_lane(unit)]
    else:
        axes = zip(group, size, local, strict=True)
        parts = {
            BuiltIn.LocalInvocationId: local,
            BuiltIn.WorkgroupId: group,
            BuiltIn.NumWorkgroups: count,
            BuiltIn.WorkgroupSize: [Value(UINT, f"{extent}u") for extent in size],
            BuiltIn.GlobalInvocationId: [Value(UINT, f"($a * {n}u + $b)", (g, i)) if n > 1 else g for g, n, i in axes],
            BuiltIn.LocalInvocationIndex: [index],
            BuiltIn.SubgroupSize: [Value(UINT, f"{width}u")],
            BuiltIn.NumSubgroups: [Value(UINT, f"{ceil_div(math.prod(size), width)}u")],
            BuiltIn.SubgroupId: [Value(UINT, f"($a / {width}u)", (index,))],
        }[BuiltIn(builtin)]
    return unit.vector([cast(unit, part, scalar_of(variable.type)) for part in parts])
