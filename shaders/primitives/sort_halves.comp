#version 450

// One half of each 64-bit key, as a uint that is ordered as the keys are. It needs no 64-bit type.
//
// The low halves are taken in the keys' own order, and the high halves in `order`. Launch an invocation a key.

layout(local_size_x = 256) in;

layout(constant_id = 0) const int KIND = 0;  // the keys are: 0 uint64, 1 int64, 2 double (zeros equal, NaN greatest)

layout(binding = 0) readonly buffer Keys { uint keys[]; };  // the low word first
layout(binding = 1) readonly buffer Order { uint order[]; };
layout(binding = 2) writeonly buffer Halves { uint halves[]; };
layout(push_constant) uniform Arguments { uint count, is_high; };

const uint SIGN_BIT = 0x80000000u, INFINITE_HIGH_WORD = 0x7ff00000u;

uvec2 to_ordered(uint low, uint high) {
    if (KIND != 2) return uvec2(low, KIND == 1 ? high ^ SIGN_BIT : high);
    uint magnitude = high & ~SIGN_BIT | uint(low != 0u);  // enough of it to tell zero and NaN
    if (magnitude > INFINITE_HIGH_WORD) return uvec2(~0u);
    return high >= SIGN_BIT && magnitude != 0u ? ~uvec2(low, high) : uvec2(low, high | SIGN_BIT);
}

void main() {
    uint i = gl_GlobalInvocationID.x, key = i;
    if (i >= count) return;
    if (is_high != 0u) key = order[i];
    uvec2 ordered = to_ordered(keys[2u * key], keys[2u * key + 1u]);
    halves[i] = is_high != 0u ? ordered.y : ordered.x;
}
