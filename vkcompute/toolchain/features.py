"""The optional device features that a module needs, by the names that devices report."""

from collections.abc import Iterable

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Op, Storage
from vkcompute.toolchain.types import Scalar, Vector, scalars_of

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


def required_features(module: Module, atomics: Iterable[tuple[int, int, Scalar]]) -> set[str]:
    """Features needed by a module's capabilities and by its atomics, each an (instruction, storage, type)."""
    features = set()
    for capability in module.capabilities - _ATOMIC - {Capability.Shader, Capability.Matrix}:
        if capability not in _BY_CAPABILITY:
            name = {known.value: known.name for known in Capability}.get(capability, capability)
            raise UnsupportedError(f"needs the SPIR-V capability {name}, which vkcompute does not support")
        features.add(_BY_CAPABILITY[capability])
    for op, storage, type_ in atomics:
        if type_.kind == "float" or type_.bits == 64:
            name = f"float{type_.bits}_atomic{_FLOAT_ATOMICS.get(op, '')}" if type_.kind == "float" else "int64_atomic"
            features.add(("shared_" if storage == Storage.Workgroup else "") + name)
    for op, words in module.instructions:
        if Op.GroupNonUniformElect <= op <= Op.GroupNonUniformQuadSwap:
            result = module.types[words[0]]
            scalars = scalars_of(result) if isinstance(result, Scalar | Vector) else set()
            if any(scalar.bits != 32 and scalar != Scalar("float", 64) for scalar in scalars):
                features.add("subgroup_extended_types")
    return features
