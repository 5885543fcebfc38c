"""A shader against the profiles, from its SPIR-V alone."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vkcompute.check._portability._report import WITHIN, Finding, Severity, Step, listed
from vkcompute.runtime.profiles import MINIMUM, Profile
from vkcompute.toolchain import layout, lines
from vkcompute.toolchain.features import first_use
from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.shader import Shader, module_of

_FEATURE_REMEDIES = {  # the first that matches
    "float.._atomic_add": "add with a loop of atomicCompSwap on the bits, in fixed point, or in a second pass",
    "float.._atomic": "keep the bits in a uint, ordered as the floats are, and use integer atomics",
    "int64_atomic": "use 32-bit atomics, carrying into a second word",
    "float64": "use float, with a compensated sum or a pair of floats where the digits are needed",
    "int64": "use a uvec2, with uaddCarry and umulExtended",
    "float16": "compute in float; packHalf2x16 and unpackHalf2x16 store halves without this feature",
    "subgroup": "exchange the values through shared memory, with barrier()",
    "scalar_layout": "use the std430 layout",
    "memory_model": "drop `#pragma use_vulkan_memory_model`, and use `coherent` with memoryBarrier()",
    "": "use 32-bit types, and unpack narrower values with bitfieldExtract",
}


class _Need(NamedTuple):
    kind: str
    amount: int
    unit: str
    field: str  # of Limits
    declared: str  # a pattern that finds its line
    remedy: str  # given the most that is allowed
    axis: int | None = None  # of a limit that has three
    severity: Severity = "failure"

    def limit(self, profile: Profile) -> int:
        most = getattr(profile.limits, self.field)
        return most if self.axis is None else most[self.axis]


def step_of(profile: Profile, detail: str = "") -> Step:
    sources = "; ".join(source.name for source in profile.sources)
    return Step(claim=WITHIN, name=profile.title, profile=profile.name, detail=detail or sources)


def exceeded(
    shader: Shader, among: Sequence[Profile], bound: Mapping[str, int] | None = None, groups: Sequence[int] = ()
) -> Iterator[Finding]:
    """Each feature or limit that some profile does not give. `bound` has the bytes of the buffers of a launch."""

    def finding(over: Sequence[Profile], severity: Severity, kind: str, cause: str, remedy: str) -> Finding:
        names, steps = tuple(profile.name for profile in over), tuple(step_of(profile)._title for profile in over)
        return Finding(severity, kind, shader.name, cause, remedy, profiles=names, steps=steps)

    module = module_of(shader)
    for feature in sorted(shader.features):
        if over := [profile for profile in among if feature not in profile.features]:
            lacking = [source.name for profile in over for source in profile.sources if feature not in source.features]
            remedy = next(text for pattern, text in _FEATURE_REMEDIES.items() if re.search(pattern, feature))
            remedy += f"; or keep this as a fast variant, chosen where device.features has {feature}"
            cause = f"needs {feature}, which is missing from {listed(lacking)}"
            yield finding(over, "failure", "feature", cause, remedy)._at(first_use(module, feature))
    for need in _needs(shader, bound or {}, groups):
        if over := [profile for profile in among if need.amount > need.limit(profile)]:
            limits = {profile.title: need.limit(profile) for profile in over}
            allowed = [
                f"{most:,} ({', '.join(title for title in limits if limits[title] == most)})"
                for most in sorted(set(limits.values()), reverse=True)
            ]
            # The Vulkan minimum is worth aiming at only where nothing else stands in the way.
            vendors = [profile for profile in over if profile.name != MINIMUM] or over
            cause = f"needs {need.amount:,} {need.unit}, and the limit is {listed(allowed, 'or')}"
            remedy = need.remedy.format(f"{min(need.limit(profile) for profile in vendors):,}")
            line = lines.search(module, need.declared) if need.declared else None
            yield finding(over, need.severity, need.kind, cause, remedy)._at(line)


# How GLSL, and then HLSL and Slang, declare each thing.
_GROUP_SIZE = "local_size_|(?i:numthreads)"
_QUALIFIERS = {
    "shared": "(shared|groupshared)",
    "buffer": r"(buffer|\w*(Structured|ByteAddress)Buffer)",
    "uniform": "(uniform|cbuffer|ConstantBuffer|ParameterBlock)",
}


def _declaring(qualifier: str, name: str = "") -> str:
    return rf"\b{_QUALIFIERS[qualifier]}\b.*\b{re.escape(name)}\b"


def _needs(shader: Shader, bound: Mapping[str, int], groups: Sequence[int]) -> Iterator[_Need]:
    module, size, invocations = module_of(shader), shader.group_size, math.prod(shader.group_size)
    smaller = "keep to {}, and give each invocation more of the work"
    yield _Need("group-size", invocations, "invocations in a group", "group_invocations", _GROUP_SIZE, smaller)
    if size[2] > 1:  # the limits along x and y are never below that of the whole group
        declared = "local_size_z|(?i:numthreads)"
        yield _Need("group-depth", size[2], "invocations along z", "group_size", declared, smaller, axis=2)
    shared = [variable for variable in module.variables.values() if variable.storage == Storage.Workgroup]
    if shared:
        name = module.names.get(max(shared, key=lambda variable: layout.natural_size(variable.type)).id, "")
        remedy = "keep to {} bytes: use smaller tiles or narrower types, or size the array by a specialization constant"
        unit = "bytes of shared memory"
        yield _Need("shared-memory", shader.shared_bytes, unit, "shared_bytes", _declaring("shared", name), remedy)
    remedy = "keep to {}: put several arrays in one buffer, or split the shader in two"
    yield _Need("buffers", len(shader.buffers), "storage buffers", "buffers", _declaring("buffer"), remedy)
    if push := shader.push_constants:
        remedy, unit = "keep to {} bytes, and move the rest to a uniform block", "bytes of push constants"
        yield _Need("push-constants", push.size, unit, "push_constant_bytes", "push_constant", remedy)
    remedy = "keep to {}, by joining blocks"
    yield _Need("uniforms", len(shader.uniforms), "uniform blocks", "uniform_blocks", _declaring("uniform"), remedy)
    for block in shader.uniforms:
        remedy, unit = "keep to {} bytes, or make it a readonly buffer", f"bytes in the uniform block {block.name}"
        yield _Need("uniforms", block.size, unit, "uniform_bytes", _declaring("uniform", block.name), remedy)
    for name, nbytes in bound.items():
        remedy = "launch on slices of at most {} bytes"
        yield _Need("binding-size", nbytes, f"bytes in {name}", "binding_bytes", _declaring("buffer", name), remedy)
    for axis, count in enumerate(groups):
        remedy = "vkcompute splits such a launch; another host must keep to {} groups a dispatch"
        unit = f"groups along {'xyz'[axis]}"
        yield _Need("group-count", count, unit, "group_count", "", remedy, axis, "warning")
