// A buffer of elements of any type. Define its BINDING, and NAMED(name) as the name with a prefix of its own.

layout(binding = BINDING) readonly buffer NAMED(Words) { uint NAMED(words)[]; };
layout(binding = BINDING) readonly buffer NAMED(Pairs) { uvec2 NAMED(pairs)[]; };
layout(binding = BINDING) readonly buffer NAMED(Quads) { uvec4 NAMED(quads)[]; };

uvec2 NAMED(value)(uint at, uint type) {
    if (bytes_in(type) == 8u) return NAMED(pairs)[at];
    uint byte = at * bytes_in(type);
    return from_stored(uvec2(NAMED(words)[byte / 4u] >> byte % 4u * 8u, 0u), type);
}

// So many elements from `at` on, which is a multiple of that.
Run NAMED(run)(uint at, uint count, uint type) {
    uint bytes = count * bytes_in(type), index = at / count;
    Run run = EMPTY_RUN;
    if (bytes == 4u) run.low.x = NAMED(words)[index];
    if (bytes == 8u) run.low.xy = NAMED(pairs)[index];
    if (bytes == 16u) run.low = NAMED(quads)[index];
    if (bytes == 32u) run = Run(NAMED(quads)[2u * index], NAMED(quads)[2u * index + 1u]);
    return run;
}

#undef BINDING
#undef NAMED
