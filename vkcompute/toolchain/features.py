"""The optional device features that a module needs, by the names that devices report."""

import re
from collections.abc import Iterable

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import lines
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Op, Scope, Storage
from vkcompute.toolchain.signatures import ATOMICS, SUBGROUP_OPS, WITH_RESULT
from vkcompute.toolchain.types import Matrix, Pointer, Scalar, Vector, scalars_of

_BY_CAPABILITY: dict[int, str] = {
    Capability.Float16: "float16",
    Capability.Float64: "float64",
    Capability.Int8: "int8",
    Capability.Int16: "int16",
    Capability.Int64: "int64",
    Capability.StorageBuffer8BitAccess: "storage8",
    Capability.StorageBuffer16BitAccess: "storage16",
    Capability.UniformAndStorageBuffer8BitAccess: "uniform8",
    Capability.UniformAndStorageBuffer16BitAccess: "uniform16",
    Capability.StoragePushConstant8: "push_constant8",
    Capability.StoragePushConstant16: "push_constant16",
    Capability.GroupNonUniform: "subgroup_basic",
    Capability.GroupNonUniformVote: "subgroup_vote",
    Capability.GroupNonUniformArithmetic: "subgroup_arithmetic",
    Capability.GroupNonUniformBallot: "subgroup_ballot",
    Capability.GroupNonUniformShuffle: "subgroup_shuffle",
    Capability.GroupNonUniformShuffleRelative: "subgroup_shuffle_relative",
    Capability.GroupNonUniformClustered: "subgroup_clustered",
    Capability.GroupNonUniformQuad: "subgroup_quad",
    Capability.VulkanMemoryModel: "memory_model",
    Capability.VulkanMemoryModelDeviceScope: "memory_model",
}
# Which feature these need depends on the memory that the atomics work on.
_ATOMIC = {
    Capability.Int64Atomics,
    Capability.AtomicFloat32AddEXT,
    Capability.AtomicFloat64AddEXT,
    Capability.AtomicFloat32MinMaxEXT,
    Capability.AtomicFloat64MinMaxEXT,
}
_FLOAT_ATOMICS: dict[int, str] = {Op.AtomicFAddEXT: "_add", Op.AtomicFMinEXT: "_min_max", Op.AtomicFMaxEXT: "_min_max"}
# What follows GroupNonUniform in the names of the instructions of each kind; the first that matches.
_SUBGROUP_KINDS = {
    "basic": "Elect",
    "vote": "All|Any",
    "ballot": "Broadcast|Ballot|Inverse",
    "shuffle_relative": "ShuffleUp|ShuffleDown",
    "shuffle": "Shuffle",
    "quad": "Quad",
    "arithmetic": "",
}
_BLOCKS: dict[int, str] = {
    Storage.StorageBuffer: "storage",
    Storage.Uniform: "uniform",
    Storage.PushConstant: "push_constant",
}
FEATURES = frozenset(
    [*_BY_CAPABILITY.values(), "scalar_layout", "subgroup_extended_types", "int64_atomic", "shared_int64_atomic"]
    + [
        f"{memory}float{bits}_atomic{kind}"
        for memory in ("", "shared_")
        for bits in (32, 64)
        for kind in ("", *_FLOAT_ATOMICS.values())
    ]
)


def check_capabilities(module: Module) -> None:
    for capability in module.capabilities - _BY_CAPABILITY.keys() - _ATOMIC - {Capability.Shader, Capability.Matrix}:
        name = {known.value: known.name for known in Capability}.get(capability, capability)
        raise UnsupportedError(f"needs the SPIR-V capability {name}, which vkcompute does not support")


def required_features(module: Module, atomics: Iterable[tuple[int, int, Scalar]]) -> set[str]:
    """Features needed by a module's capabilities and by its atomics, each an (instruction, storage, type)."""
    features = {name for capability, name in _BY_CAPABILITY.items() if capability in module.capabilities}
    features |= {_of_atomic(*atomic) for atomic in atomics} - {""}
    for op, words in module.instructions:
        if op in SUBGROUP_OPS:
            scalars = scalars_of(module.types[words[0]])
            if any(scalar.bits != 32 and scalar != Scalar("float", 64) for scalar in scalars):
                features.add("subgroup_extended_types")
        elif _is_subgroup_barrier(module, op, words):  # for which glslang declares no capability
            features.add("subgroup_basic")
    return features


def _is_subgroup_barrier(module: Module, op: int, words: tuple[int, ...]) -> bool:
    return op in (Op.ControlBarrier, Op.MemoryBarrier) and module.constants[words[0]][1] == Scope.Subgroup


def _of_atomic(op: int, storage: int, type_: Scalar) -> str:
    if type_.kind != "float" and type_.bits != 64:
        return ""
    name = f"float{type_.bits}_atomic{_FLOAT_ATOMICS.get(op, '')}" if type_.kind == "float" else "int64_atomic"
    return ("shared_" if storage == Storage.Workgroup else "") + name


def first_use(module: Module, feature: str) -> lines.Line | None:
    """The first source line that needs a feature, if the module has lines."""
    if declared := {"scalar_layout": r"layout.*\bscalar\b", "memory_model": "use_vulkan_memory_model"}.get(feature):
        return lines.search(module, declared)
    pointers = {id_: Pointer(variable.storage, variable.type) for id_, variable in module.variables.items()}
    for (op, words), line in lines.located(module):
        result, needs = module.types[words[0]] if op in WITH_RESULT else None, set()
        if isinstance(result, Pointer):
            pointers[words[1]] = result
        if op in ATOMICS:
            pointer = pointers.get(words[0 if op == Op.AtomicStore else 2])
            if pointer and isinstance(pointer.target, Scalar):
                needs.add(_of_atomic(op, pointer.storage, pointer.target))
        value = result.target if isinstance(result, Pointer) else result
        for scalar in scalars_of(value) if isinstance(value, Scalar | Vector | Matrix) and op != Op.Variable else ():
            needs.add(f"{'float' if scalar.kind == 'float' else 'int'}{scalar.bits}")
            needs.add(f"{_BLOCKS.get(result.storage)}{scalar.bits}" if isinstance(result, Pointer) else "")
            needs.add("subgroup_extended_types" if op in SUBGROUP_OPS and scalar.bits != 32 else "")
        if op in SUBGROUP_OPS:
            name = Op(op).name.removeprefix("GroupNonUniform")
            kind = next(kind for kind, pattern in _SUBGROUP_KINDS.items() if re.match(pattern, name))
            needs |= {"subgroup_basic", "subgroup_clustered" if len(words) == 6 else f"subgroup_{kind}"}
        elif _is_subgroup_barrier(module, op, words):
            needs.add("subgroup_basic")
        if line and feature in needs:
            return line
    return None
