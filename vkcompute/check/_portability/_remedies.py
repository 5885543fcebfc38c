"""What to do about a feature that some GPUs lack."""

import re

_BY_FEATURE = {  # the first that matches
    "^image_float.._atomic": "use an r32ui image, with the floats' bits or in fixed point, and integer atomics",
    "^image_int64": "use two r32ui images, or a buffer",
    "float.._atomic_add": "add with a loop of atomicCompSwap on the bits, in fixed point, or in a second pass",
    "float.._atomic": "keep the bits in a uint, ordered as the floats are, and use integer atomics",
    "int64_atomic": "use 32-bit atomics, carrying into a second word",
    "^float64": "use float, with a compensated sum or a pair of floats where the digits are needed",
    "^int64": "use a uvec2, with uaddCarry and umulExtended",
    "^float16": "compute in float; packHalf2x16 and unpackHalf2x16 store halves without this feature",
    "^(bfloat16|float8)": "store the bits in integers, and widen them to float with shifts",
    "^(int|storage|uniform|push_constant|input)(8|16)$": "use 32-bit types, and unpack narrower values with "
    "bitfieldExtract",
    "^cooperative_(matrix|vector)": "multiply tiles in shared memory, with plain arithmetic",
    "^integer_dot_product": "unpack the integers with bitfieldExtract, and add up their products",
    "^buffer_reference": "bind the arrays as buffers, or pack them into one and keep indices in the place of addresses",
    "^ray_query": "walk a hierarchy of boxes that is kept in a buffer",
    "^image_extended_formats": "use r32f, rgba8, rgba16f, rgba32f or their like of integers",
    "_without_format$": "state the image's format in its layout, such as rgba8",
    "_array_nonuniform$": "give all of a group the same index, or choose among constant indices with a switch",
    "_array_indexing$": "choose among constant indices with a switch",
    "^texture_cube_array": "use a cube for each layer, or a 2D array with the face worked out by hand",
    "^texture_gather_offsets": "gather with one constant offset, or add the offset to the coordinates",
    "^texture_min_lod": "clamp the level yourself, and sample with textureLod",
    "^texture_multisampled": "resolve the image first, or keep its samples as the layers of an array",
    "^sparse_residency": "keep a table of the resident tiles in a buffer, and sample as usual",
    "^derivatives_": "sample with textureLod or textureGrad, and exchange neighbours' values through shared memory",
    "^(denormals|special_values|round_to|fast_math)": "drop the execution mode, and handle those values in the code",
    "_clock$": "time the whole launch from the host",
    "^(subgroup_uniform_control_flow|maximal_reconvergence|quad_control)": "drop the attribute, and call subgroup "
    "operations only where all of a group take one path",
    "^(arb_|amd_ballot)": "use the GL_KHR_shader_subgroup extensions",
    "^amd_trinary": "nest min and max",
    "^subgroup": "exchange the values through shared memory, with barrier()",
    "^scalar_layout": "use the std430 layout",
    "^memory_model": "drop `#pragma use_vulkan_memory_model`, and use `coherent` with memoryBarrier()",
    "^shared_initializers": "fill the shared memory at the start, and call barrier()",
    "^shared_blocks": "declare one shared array of uint, and convert its elements' bits",
    "^variable_.*pointers": "choose between indices into one buffer, and not between pointers",
    "": "do without the extension that brings it",
}


def for_feature(feature: str, is_rewritten: bool) -> str:
    """`is_rewritten` says that vkcompute itself can run the shader without it."""
    remedy = next(text for pattern, text in _BY_FEATURE.items() if re.search(pattern, feature))
    if feature.isidentifier():  # and not the description of a capability that has no name
        remedy += f"; or keep this as a fast variant, chosen where device.features has {feature}"
    if is_rewritten:
        remedy += ". vkcompute rewrites the shader to run there all the same, which another host would not"
    return remedy
