"""What is done to a module as it is read, to spare all later code some rare forms."""

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.opcodes import Capability, Op

_DECORATING = (Op.Decorate, Op.MemberDecorate)
# For a capability, those that declare it by implication.
_IMPLIED_BY = {
    "Shader": "ImageGatherExtended StorageImageMultisample UniformBufferArrayDynamicIndexing "
    "SampledImageArrayDynamicIndexing StorageBufferArrayDynamicIndexing StorageImageArrayDynamicIndexing MinLod "
    "SparseResidency SampledCubeArray ImageMSArray StorageImageExtendedFormats ImageQuery DerivativeControl "
    "StorageImageReadWithoutFormat StorageImageWriteWithoutFormat WorkgroupMemoryExplicitLayoutKHR "
    "VariablePointersStorageBuffer RayQueryKHR Int64ImageEXT ShaderNonUniform RuntimeDescriptorArray "
    "PhysicalStorageBufferAddresses",
    "Int8": "DotProductInput4x8Bit",
    "Int64": "Int64Atomics",
    "SampledCubeArray": "ImageCubeArray",
    "SampledBuffer": "ImageBuffer UniformTexelBufferArrayDynamicIndexing UniformTexelBufferArrayNonUniformIndexing",
    "ImageBuffer": "StorageTexelBufferArrayDynamicIndexing StorageTexelBufferArrayNonUniformIndexing",
    "GroupNonUniform": " ".join(each.name for each in Capability if each.name.startswith("GroupNonUniform")),
    "ShaderNonUniform": " ".join(each.name for each in Capability if each.name.endswith("NonUniformIndexing")),
    "VariablePointersStorageBuffer": "VariablePointers",
    "WorkgroupMemoryExplicitLayoutKHR": "WorkgroupMemoryExplicitLayout8BitAccessKHR "
    "WorkgroupMemoryExplicitLayout16BitAccessKHR",
}
_IMPLICATIONS = [(Capability[name], {Capability[by] for by in names.split()}) for name, names in _IMPLIED_BY.items()]


def with_implied(capabilities: set[int]) -> set[int]:
    implied = {each for each, by in _IMPLICATIONS if not by.isdisjoint(capabilities)}
    return capabilities if implied <= capabilities else with_implied(capabilities | implied)


def without_decoration_groups(code: list[Instruction]) -> list[Instruction]:
    """The instructions with each group's decorations on its targets instead."""
    groups = {words[0]: list[tuple[int, ...]]() for op, words in code if op == Op.DecorationGroup}
    if not groups:
        return code
    for op, words in code:
        if op == Op.Decorate and words[0] in groups:
            groups[words[0]].append(words[1:])
    result = []
    for op, words in code:
        if op == Op.GroupDecorate:
            result += [Instruction(Op.Decorate, (id_, *each)) for id_ in words[1:] for each in groups[words[0]]]
        elif op == Op.GroupMemberDecorate:
            members = zip(words[1::2], words[2::2], strict=True)
            result += [
                Instruction(Op.MemberDecorate, (*member, *each)) for member in members for each in groups[words[0]]
            ]
        elif op not in (Op.DecorationGroup, Op.Decorate, Op.Name) or words[0] not in groups:
            result.append(Instruction(op, words))
    first = {each: at for at, each in reversed(list(enumerate(result)))}  # an id may have a decoration only once
    return [each for at, each in enumerate(result) if each.op not in _DECORATING or first[each] == at]


def without_variables(code: list[Instruction], variables: set[int]) -> list[Instruction]:
    """The instructions without the declarations of some global variables."""
    result = []
    for op, words in code:
        if op == Op.EntryPoint:
            listed = next((at for at in range(2, len(words)) if not words[at] >> 24), len(words)) + 1  # its name ends
            words = (*words[:listed], *(id_ for id_ in words[listed:] if id_ not in variables))
        is_about_one = op in (Op.Name, Op.Decorate, Op.DecorateId, Op.DecorateString) and words[0] in variables
        if not is_about_one and not (op == Op.Variable and words[1] in variables):
            result.append(Instruction(op, words))
    return result
