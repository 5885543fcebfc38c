"""The kinds of finding, each with what it means."""

# Those of which a shader has one amount, which is over a limit.
LIMITS = {
    "shared-memory": "More shared memory than a device offers",
    "group-size": "A group larger than a device allows",
    "group-depth": "A group deeper than a device allows",
    "buffers": "More storage buffers than a device offers",
    "push-constants": "More bytes of push constants than a device offers",
    "uniforms": "More or larger uniform blocks than a device offers",
    "binding-size": "A buffer larger than a device can bind",
    "textures": "More sampled textures than a device offers",
    "images": "More storage images than a device offers",
    "samplers": "More samplers than a device offers",
    "descriptor-sets": "More descriptor sets than a device can bind",
    "texture-size": "A texture larger than a device allows",
    "group-count": "More groups than a device takes in one dispatch",
}

KINDS = LIMITS | {
    "feature": "A feature that a device lacks",
    "format": "A use of a texture format that a device lacks",
    "subgroup-size": "A result that depends on the subgroup size",
    "nonuniform": "An array of bindings indexed non-uniformly, without saying so",
    "race": "Two accesses that nothing orders",
    "barrier": "A barrier that not all of a group may reach",
    "waiting": "A group that waits for another",
    "stray-access": "A read or write outside a buffer or an array",
    "uninitialised": "A use of a value that nothing wrote",
    "undefined": "A use of a result that is undefined",
    "loose": "A use of a result that may differ between vendors",
    "non-finite": "Infinity or NaN made from finite values",
    "unwritten": "An output that is not written whole",
    "unstable": "An output that differs between two runs",
    "mismatch": "An output that differs from its answer, or between devices",
    "driver-fault": "A run spoiled by a known fault of the driver",
    "validation": "A broken rule of Vulkan",
    "spills": "Registers spilled to memory",
    "compiler": "A shader that a driver's compiler refuses",
    "crash": "A crash of the driver",
    "hang": "A launch or a compilation that does not end",
    "no-fallback": "A case of the library that cannot run at the portable floor",
    "untested": "A shader too large to analyse, or one of the library that no case runs",
}
