"""Giving each resource of HLSL or Slang a binding of its own.

Direct3D numbers constants (b), inputs (t), outputs (u) and samplers (s) apart, so `b0`, `t0` and `u0` are three
resources. The compilers put all three on Vulkan's binding 0, where they would be one. Slang also leaves the binding out
for some resources of a source that has registers.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.opcodes import Decoration, Op, Storage

_CONSTANTS, _INPUT, _OUTPUT, _SAMPLER = range(4)  # the kinds of register, in the order that they are given bindings
_STORAGE_IMAGE = 2
_UNBOUND = 1 << 32  # sorts after any binding


class _Resource(NamedTuple):
    """Variables that are equal in all this are views of one resource."""

    set: int
    kind: int
    binding: int
    name: str  # empty for a buffer that its author may have bound with another, to read it as two types


def with_own_bindings(code: Sequence[Instruction]) -> list[Instruction]:
    """The module with new bindings in each set where one is shared or missing, from 0 in the order b, t, u, s."""
    resources = _resources(code)
    by_set = defaultdict(list)
    for resource in dict.fromkeys(resources.values()):
        by_set[resource.set].append(resource)
    bindings: dict[_Resource, int] = {}
    for members in by_set.values():
        if len({each.binding for each in members} - {_UNBOUND}) < len(members):
            in_order = sorted(members, key=lambda each: (each.kind, each.binding))
            bindings |= {each: binding for binding, each in enumerate(in_order)}
    moved = {id_: resource for id_, resource in resources.items() if resource in bindings}
    if not moved:
        return list(code)
    places = (Decoration.DescriptorSet, Decoration.Binding)
    start = next(at for at, (op, _) in enumerate(code) if op in (Op.Decorate, Op.MemberDecorate))
    added = [
        Instruction(Op.Decorate, (id_, decoration, number))
        for id_, resource in moved.items()
        for decoration, number in zip(places, (resource.set, bindings[resource]), strict=True)
    ]
    rest = [
        each
        for each in code[start:]
        if each.op != Op.Decorate or each.words[0] not in moved or each.words[1] not in places
    ]
    return [*code[:start], *added, *rest]


def _resources(code: Sequence[Instruction]) -> dict[int, _Resource]:
    """Each variable that needs a binding, by its id."""
    names = {words[0]: decode_string(words[1:]) for op, words in code if op == Op.Name}
    decorations = defaultdict[int, dict[int, int]](dict)  # a block also gets those of its members
    types = {}
    found = {}
    for op, words in code:
        if op in (Op.Decorate, Op.MemberDecorate):
            decorations[words[0]][words[1 if op == Op.Decorate else 2]] = words[-1]
        elif Op.TypeVoid <= op <= Op.TypeFunction or op == Op.TypeAccelerationStructureKHR:
            types[words[0]] = Instruction(op, words)
        elif op == Op.Variable and words[2] in (Storage.UniformConstant, Storage.Uniform, Storage.StorageBuffer):
            _, id_, storage, *_ = words
            type_ = types.get(types[words[0]].words[2], Instruction(Op.Nop, (0,)))
            while type_.op in (Op.TypeArray, Op.TypeRuntimeArray):
                type_ = types.get(type_.words[1], Instruction(Op.Nop, (0,)))
            marks = decorations[type_.words[0]] | decorations[id_]
            kind, name = _kind(type_, storage, marks), names.get(id_, str(id_))
            binding = marks.get(Decoration.Binding, _UNBOUND)
            # A dot is in the name of a part of something, such as an append buffer's counter, which no author binds.
            may_be_view = type_.op == Op.TypeStruct and kind != _CONSTANTS and binding != _UNBOUND and "." not in name
            found[id_] = _Resource(marks.get(Decoration.DescriptorSet, 0), kind, binding, "" if may_be_view else name)
    return found


def _kind(type_: Instruction, storage: int, decorations: dict[int, int]) -> int:
    if type_.op == Op.TypeSampler:
        return _SAMPLER
    if type_.op != Op.TypeStruct:
        return _OUTPUT if type_.op == Op.TypeImage and type_.words[6] == _STORAGE_IMAGE else _INPUT
    if storage == Storage.Uniform and Decoration.BufferBlock not in decorations:
        return _CONSTANTS
    return _INPUT if Decoration.NonWritable in decorations else _OUTPUT
