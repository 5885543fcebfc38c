// What the two passes of the radix sort share on a CPU driver, where an invocation goes through a tile alone.

layout(local_size_x = 16) in;

#include "../primitives/digits.glsl"

const uint TILE = 3840u;

uint tiles() { return (count + TILE - 1u) / TILE; }
