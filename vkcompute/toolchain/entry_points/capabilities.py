"""Dropping the capabilities and extensions that only a module's other entry points needed.

A device must offer all that a module declares, so a float64 left over from another kernel would narrow where this runs.
A capability that is not known here stays.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.entry_points.numbers import (
    DERIVATIVE_GROUP_MODES,
    RAY_TRACING_CAPABILITY,
    OtherOp,
    OtherStagesCapability,
)
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Decoration, Op, Scope, Storage

_LOGICAL_ADDRESSING = 0
_OTHER_STAGES_EXTENSIONS = (
    "fragment_.*|mesh_shader|multiview|shader_(draw_parameters|stencil_export|viewport_index_layer)|post_depth_coverage"
    "|demote_to_helper_invocation|terminate_invocation|ray_tracing_motion_blur|shader_invocation_reorder"
)


class _Need(NamedTuple):
    """Capabilities and extensions, which stay only if the module still has what they are for."""

    is_used: bool
    capabilities: Iterable[int]
    extensions: str = ""  # a pattern, for what follows SPV_ and the vendor


def without_unused_capabilities(code: list[Instruction]) -> Iterator[Instruction]:
    needs = [*_of_numbers(code), *_of_resources(code), *_of_subgroups(code)]
    unused = [need for need in needs if not need.is_used]
    dropped = {capability for need in unused for capability in need.capabilities}
    extension = re.compile(f"SPV_[A-Z]+_({'|'.join(need.extensions for need in unused)})")
    declared = {words[0] for op, words in code if op == Op.Capability}
    for implied in (Capability.Shader, Capability.GroupNonUniform):  # perhaps only by a capability that goes
        if implied not in dropped | declared:
            yield Instruction(Op.Capability, (implied,))
    for op, words in code:
        if op == Op.MemoryModel and Capability.PhysicalStorageBufferAddresses in dropped:
            yield Instruction(op, (_LOGICAL_ADDRESSING, *words[1:]))
        elif op == Op.Capability:
            if words[0] not in dropped:
                yield Instruction(op, words)
        elif op != Op.Extension or not extension.fullmatch(decode_string(words)):
            yield Instruction(op, words)


def _named(pattern: str) -> list[int]:
    return [capability for capability in Capability if re.fullmatch(pattern, capability.name)]


def _has(code: list[Instruction], first: int, last: int | None = None) -> bool:
    """Whether the code has an instruction, or any of a run of them."""
    return any(first <= op <= (last or first) for op, _ in code)


def _of_numbers(code: list[Instruction]) -> Iterator[_Need]:
    integers = {words[1] for op, words in code if op == Op.TypeInt}  # their widths
    floats = {words[1] for op, words in code if op == Op.TypeFloat and len(words) == 2}
    other_floats = {words[1] for op, words in code if op == Op.TypeFloat and len(words) > 2}
    widths = integers | floats | other_floats
    yield _Need(16 in floats, _named("Float16|AtomicFloat16.*"))
    yield _Need(64 in floats, _named("Float64|AtomicFloat64.*"))
    yield _Need(8 in other_floats, _named("Float8.*"), "float8")
    yield _Need(16 in other_floats, _named("BFloat16.*"), "bfloat16")
    yield _Need(8 in integers, _named("Int8|DotProductInput4x8Bit"))
    yield _Need(16 in integers, [Capability.Int16])
    yield _Need(64 in integers, _named("Int64.*"))
    yield _Need(8 in widths, _named(".*8BitAccess.*|StoragePushConstant8"), "8bit_storage")
    yield _Need(16 in widths, _named(".*16BitAccess.*|StoragePushConstant16"), "16bit_storage")
    yield _Need(_has(code, Op.AtomicFAddEXT), _named("AtomicFloat.*AddEXT"), "shader_atomic_float(16)?_add")
    has_min_max = _has(code, Op.AtomicFMinEXT, Op.AtomicFMaxEXT)
    yield _Need(has_min_max, _named("AtomicFloat.*MinMaxEXT"), "shader_atomic_float_min_max")
    yield _Need(_has(code, Op.SDot, Op.SUDotAccSat), _named("DotProduct.*"), "integer_dot_product")
    has_matrices = _has(code, Op.TypeCooperativeMatrixKHR) or _has(code, Op.TypeCooperativeMatrixNV)
    yield _Need(has_matrices, _named(".*CooperativeMatrix.*"), "cooperative_matrix")
    yield _Need(_has(code, Op.ReadClockKHR), [Capability.ShaderClockKHR], "shader_clock")


def _of_resources(code: list[Instruction]) -> Iterator[_Need]:
    yield _Need(False, OtherStagesCapability, _OTHER_STAGES_EXTENSIONS)
    has_scene, has_query = _has(code, Op.TypeAccelerationStructureKHR), _has(code, Op.TypeRayQueryKHR)
    yield _Need(has_scene and not has_query, [RAY_TRACING_CAPABILITY], "ray_tracing")
    yield _Need(has_scene or has_query, _named("Ray.*"), "ray_query|ray_tracing_position_fetch")
    has_images = _has(code, Op.TypeImage)
    yield _Need(has_images, _named(".*(Image|Sampled|Texel).*|SparseResidency|MinLod"), "shader_image_int64")
    yield _Need(_has(code, Op.ImageWrite), [Capability.StorageImageWriteWithoutFormat])
    yield _Need(_has(code, Op.DPdxFine, Op.FwidthCoarse), [Capability.DerivativeControl])
    has_references = any(op == Op.TypePointer and words[1] == Storage.PhysicalStorageBuffer for op, words in code)
    yield _Need(has_references, [Capability.PhysicalStorageBufferAddresses], "physical_storage_buffer")
    modes = {words[1] for op, words in code if op == Op.ExecutionMode}
    yield _Need(not modes.isdisjoint(DERIVATIVE_GROUP_MODES), _named("ComputeDerivative.*"), ".*_derivatives")


def _of_subgroups(code: list[Instruction]) -> Iterator[_Need]:
    builtins = {words[2] for op, words in code if op == Op.Decorate and words[1] == Decoration.BuiltIn}
    has_masks = any(BuiltIn.SubgroupEqMask <= each <= BuiltIn.SubgroupLtMask for each in builtins)
    numbers = {words[1]: words[2] for op, words in code if op == Op.Constant}
    has_rotation = _has(code, Op.GroupNonUniformRotateKHR)
    has_any = (
        has_masks
        or has_rotation
        or any(BuiltIn.SubgroupSize <= each <= BuiltIn.SubgroupLocalInvocationId for each in builtins)
        or any(op == Op.ControlBarrier and numbers.get(words[0]) == Scope.Subgroup for op, words in code)
        or _has(code, Op.GroupNonUniformElect, Op.GroupNonUniformQuadSwap)
        or _has(code, OtherOp.GroupNonUniformQuadAllKHR, OtherOp.GroupNonUniformQuadAnyKHR)
        or _has(code, Op.GroupNonUniformPartitionEXT)
    )
    has_ballots = has_masks or _has(code, Op.GroupNonUniformBroadcast, Op.GroupNonUniformBallotFindMSB)
    yield _Need(has_any, [Capability.GroupNonUniform])
    yield _Need(has_ballots, [Capability.GroupNonUniformBallot])
    yield _Need(has_rotation, [Capability.GroupNonUniformRotateKHR], "subgroup_rotate")
    for kinds, first, last in (
        ("Vote", Op.GroupNonUniformAll, Op.GroupNonUniformAllEqual),
        ("Arithmetic|Clustered", Op.GroupNonUniformIAdd, Op.GroupNonUniformLogicalXor),
        ("Shuffle", Op.GroupNonUniformShuffle, Op.GroupNonUniformShuffleXor),
        ("ShuffleRelative", Op.GroupNonUniformShuffleUp, Op.GroupNonUniformShuffleDown),
        ("Quad", Op.GroupNonUniformQuadBroadcast, Op.GroupNonUniformQuadSwap),
    ):
        yield _Need(_has(code, first, last), _named(f"GroupNonUniform({kinds})"))
