// What the two passes of the radix sort share. A tile has 15 keys an invocation.

layout(local_size_x = 256) in;

#include "digits.glsl"

const uint EACH = 15u, TILE = 256u * EACH;

// Where an invocation's key lies, when neighbours read neighbouring words.
uint striped(uint i) { return i * 256u + gl_LocalInvocationIndex; }
