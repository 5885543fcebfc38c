"""A module's global variables: how the kernel receives or declares each, and how it hands it to other functions."""

from dataclasses import dataclass

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import layout
from vkcompute.toolchain.module import Module, Variable
from vkcompute.toolchain.opcodes import BuiltIn, Storage
from vkcompute.toolchain.reflection import Interface, place_of
from vkcompute.toolchain.translate import subgroups
from vkcompute.toolchain.translate.memory import WIDEST, Bytes, Named, Place, is_coherent
from vkcompute.toolchain.translate.scalars import cast
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import UINT, Value, scalar_of
from vkcompute.toolchain.types import Type

PUSH_ALIGNMENT = 8
_LARGEST_PRIVATE = 512 << 10  # what CUDA gives a thread
_MASKS: dict[int, str] = {
    BuiltIn.SubgroupEqMask: "(1u << {lane})",
    BuiltIn.SubgroupGeMask: "({whole} & ~((1u << {lane}) - 1u))",
    BuiltIn.SubgroupGtMask: "({whole} & ~((2u << {lane}) - 1u))",
    BuiltIn.SubgroupLeMask: "((2u << {lane}) - 1u)",
    BuiltIn.SubgroupLtMask: "((1u << {lane}) - 1u)",
}


@dataclass(frozen=True)
class Global:
    """A variable as the kernel sees it, and as any other function does."""

    in_kernel: Place
    elsewhere: Place
    passing: tuple[tuple[str, str, str], ...]  # each parameter's declaration, its name, and the kernel's argument


def check_private_size(name: str, type_: Type) -> None:
    if (size := layout.natural_size(type_)) > _LARGEST_PRIVATE:
        raise UnsupportedError(f"the variable {name} takes {size:,} bytes, and the limit is {_LARGEST_PRIVATE:,}")


class Variables:
    """The kernel's parameters, in the order that `Translation` states, and the statements that open it."""

    def __init__(self, unit: Unit, module: Module, interface: Interface, distinct: bool) -> None:
        self._unit = unit
        self._module = module
        self._interface = interface
        self.parameters: list[str] = []
        self.prologue: list[str] = []
        self.setup: list[str] = []  # the part of the prologue that only makes the parameters ready
        self._slots: list[tuple[str, str, bool]] = []  # the name, its declaration, and whether the code writes there
        for buffer in interface.buffers:
            self._add_slot(buffer.name, "write" in buffer.access, distinct)
        for block in interface.uniforms:
            self._add_slot(block.name, False, True)
        self.measured = tuple(slot for slot, buffer in enumerate(interface.buffers) if buffer.is_measured)
        self.parameters += [f"u64 {self._slots[slot][0]}bytes" for slot in self.measured]
        size = interface.push_constants.size if interface.push_constants else 0
        self.push_bytes = size + -size % PUSH_ALIGNMENT
        self.push_type = ""
        if size:
            fields = f"uint words[{self.push_bytes // 4}];"
            self.push_type = f"typedef struct ALIGNED({PUSH_ALIGNMENT}) {{ {fields} }} PushConstants;"
            self.parameters.append("const PushConstants push_constants")

    def _add_slot(self, given: str, writable: bool, distinct: bool) -> None:
        """Only memory that nothing writes is `restrict`: loads of any other must not move past a barrier."""
        dialect, name = self._unit.dialect, self._unit.names.add(given, "buffer")
        pointer = f"{dialect.spaces['global']}{'' if writable else 'const '}u8 *"
        restrict = f"{dialect.restrict} " if distinct and not writable else ""
        self._slots.append((name, pointer + name, writable))
        self.parameters.append(pointer + restrict + name + f", u64 {name}offset" * dialect.binds_offsets)
        if dialect.binds_offsets:
            self._set_up(f"{name} += {name}offset;")

    def _set_up(self, statement: str) -> None:
        self.prologue.append(statement)
        self.setup.append(statement)

    def declare(self, variable: Variable) -> Global:
        """Make ready a variable that is not a built-in."""
        unit, volatile = self._unit, is_coherent(self._module.decorations[variable.id])
        if variable.storage == Storage.PushConstant:
            self._set_up("const u8 *push = (const u8 *)&push_constants;")
            place = Bytes(variable.type, "private", "push", False, PUSH_ALIGNMENT)
            return Global(place, place, (("const u8 *push", "push", "push"),))
        if variable.storage in (Storage.Uniform, Storage.StorageBuffer):
            slot = self._interface.slots()[place_of(self._module, variable.id)]
            name, declaration, writable = self._slots[slot]
            place = Bytes(variable.type, "global", name, writable, WIDEST, volatile)
            size = ((f"u64 {name}bytes", f"{name}bytes", f"{name}bytes"),) if slot in self.measured else ()
            return Global(place, place, ((declaration, name, name), *size))
        name, type_ = unit.names.add(self._module.names.get(variable.id, ""), "variable"), unit.type(variable.type)
        if variable.storage == Storage.Workgroup:
            if variable.initializer is not None:
                raise UnsupportedError(f"initializes the shared variable {name[:-1]}; clear it in the code instead")
            own = Named(variable.type, "shared", name, volatile)
            self.prologue.append(f"{unit.dialect.shared} {type_} {name};")
        else:
            check_private_size(name[:-1], variable.type)
            own = Named(variable.type, "private", name)
            start = unit.constant(*self._module.constants[variable.initializer]) if variable.initializer else None
            self.prologue.append(f"{type_} {name}{f' = {start.bare}' if start else ''};")
        pointed = Named(own.type, own.space, f"(*{name})", own.volatile, name)
        return Global(own, pointed, ((f"{unit.dialect.spaces[own.space]}{type_} *{name}", name, f"&{name}"),))


def builtin_value(unit: Unit, module: Module, variable: Variable) -> Value:
    """What an input variable holds."""
    size, width = module.group_size, unit.dialect.subgroup_size
    local, group, count = (
        [unit.form(f"{form}_{axis}", UINT).text for axis in "xyz"] for form in ("local_id", "group_id", "group_count")
    )
    local = [text if extent > 1 else "0u" for text, extent in zip(local, size, strict=True)]
    terms = zip(local, (1, size[0], size[0] * size[1]), strict=True)
    index = " + ".join(text if by == 1 else f"{text} * {by}u" for text, by in terms if text != "0u") or "0u"
    builtin = module.builtin(variable.id) or 0
    if builtin in _MASKS:
        texts = [_MASKS[builtin].format(lane=subgroups.own_lane(unit).text, whole=subgroups.whole_mask(unit))]
        texts += ["0u"] * 3
    elif builtin == BuiltIn.SubgroupLocalInvocationId:
        texts = [subgroups.own_lane(unit).text]
    else:
        global_ids = [f"({g} * {n}u + {i})" if n > 1 else g for g, n, i in zip(group, size, local, strict=True)]
        texts = {
            BuiltIn.LocalInvocationId: local,
            BuiltIn.WorkgroupId: group,
            BuiltIn.NumWorkgroups: count,
            BuiltIn.WorkgroupSize: [f"{extent}u" for extent in size],
            BuiltIn.GlobalInvocationId: global_ids,
            BuiltIn.LocalInvocationIndex: [f"({index})"],
            BuiltIn.SubgroupSize: [f"{width}u"],
            BuiltIn.NumSubgroups: [f"{-(-size[0] * size[1] * size[2] // width)}u"],
            BuiltIn.SubgroupId: [f"(({index}) / {width}u)"],
        }[BuiltIn(builtin)]
    return unit.vector([cast(unit, Value(UINT, text), scalar_of(variable.type)) for text in texts])
