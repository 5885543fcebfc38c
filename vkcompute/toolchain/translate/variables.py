"""A module's global variables: how the kernel receives or declares each, and how it hands it to other functions."""

import math
from dataclasses import dataclass, replace

from vkcompute.base.integers import ceil_div, round_up
from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import layout
from vkcompute.toolchain.module import Module, Variable
from vkcompute.toolchain.opcodes import BuiltIn, Storage
from vkcompute.toolchain.reflection import Interface, place_of
from vkcompute.toolchain.translate import subgroups, values
from vkcompute.toolchain.translate.memory import WIDEST, Bytes, Named, Place, is_coherent
from vkcompute.toolchain.translate.scalars import cast
from vkcompute.toolchain.translate.tree import Declare, Evaluate, Program, Statement
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import ADDRESS, U64, UINT, VOID, Value
from vkcompute.toolchain.types import Type, scalar_of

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

    in_kernel: Place
    elsewhere: Place
    passing: tuple[Declare, ...]  # the parameters through which another function gets it


def check_private_size(name: str, type_: Type) -> None:
    if (size := layout.natural_size(type_)) > _LARGEST_PRIVATE:
        raise UnsupportedError(f"the variable {name} takes {size:,} bytes, and the limit is {_LARGEST_PRIVATE:,}")


class Variables:
    """Gives the kernel its parameters, in the order that `Translation` states, and the statements that open it."""

    def __init__(self, program: Program, module: Module, interface: Interface, distinct: bool) -> None:
        self._program = program
        self._unit = program.unit
        self._module = module
        self._interface = interface
        self._slots: list[tuple[Declare, bool]] = []  # the pointer, and whether the code writes through it
        for buffer in interface.buffers:
            self._add_slot(buffer.name, "write" in buffer.access, distinct)
        for block in interface.uniforms:
            self._add_slot(block.name, False, True)
        self.measured = tuple(slot for slot, buffer in enumerate(interface.buffers) if buffer.is_measured)
        self._sizes = {slot: Declare("u64", f"{self._slots[slot][0].name}bytes", U64) for slot in self.measured}
        program.parameters += [[size] for size in self._sizes.values()]
        size = interface.push_constants.size if interface.push_constants else 0
        self.push_bytes = round_up(size, PUSH_ALIGNMENT)
        if size:
            fields = f"uint words[{self.push_bytes // 4}];"
            program.types.append(f"typedef struct ALIGNED({PUSH_ALIGNMENT}) {{ {fields} }} PushConstants;")
            program.parameters.append([Declare("const PushConstants", "push_constants", VOID)])

    def _add_slot(self, given: str, writable: bool, distinct: bool) -> None:
        """Only memory that nothing writes is `restrict`: loads of any other must not move past a barrier."""
        dialect, name = self._unit.dialect, self._unit.names.add(given, "buffer")
        pointer = Declare(f"{dialect.spaces['global']}{'' if writable else 'const '}u8 *", name, ADDRESS)
        self._slots.append((pointer, writable))
        restrict = dialect.restrict if distinct and not writable else ""
        self._program.parameters.append([replace(pointer, c_type=pointer.c_type + restrict)])
        if dialect.binds_offsets:
            offset = Declare("u64", f"{name}offset", U64)
            self._program.parameters[-1].append(offset)
            self._set_up(Evaluate(Value(VOID, "$a += $b", (pointer.variable, offset.variable))))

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
            slot = self._interface.slots()[place_of(self._module, variable.id)]
            (pointer, writable), size = self._slots[slot], self._sizes.get(slot)
            place = Bytes(variable.type, "global", pointer.variable, writable, WIDEST, volatile, size)
            return Global(place, place, (pointer, size) if size else (pointer,))
        name, type_ = unit.names.add(self._module.names.get(variable.id, ""), "variable"), unit.type(variable.type)
        if variable.storage == Storage.Workgroup:
            if variable.initializer is not None:
                raise UnsupportedError(f"initializes the shared variable {name[:-1]}; clear it in the code instead")
            own = Named(values.Variable(variable.type, name), "shared", volatile)
            self._program.body.append(Declare(f"{unit.dialect.shared} {type_}", name, variable.type, is_shared=True))
        else:
            check_private_size(name[:-1], variable.type)
            own = Named(values.Variable(variable.type, name), "private")
            start = unit.constant(*self._module.constants[variable.initializer]) if variable.initializer else None
            self._program.body.append(Declare(type_, name, variable.type, start))
        pointer = Declare(f"{unit.dialect.spaces[own.space]}{type_} *", name, ADDRESS)
        pointed = Named(values.pointee(own.type, pointer.variable), own.space, own.volatile, pointer.variable)
        return Global(own, pointed, (pointer,))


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
