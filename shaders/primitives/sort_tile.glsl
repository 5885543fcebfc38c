// What counting and sorting share. A tile has 15 keys an invocation, and the tiles make up to 1024 chunks.

layout(local_size_x = 256) in;

#include "digits.glsl"

const uint EACH = 15u, TILE = 256u * EACH;

uint tiles() { return (count + TILE - 1u) / TILE; }

uint chunk_tiles() { return (tiles() + 1023u) / 1024u; }

// Where an invocation's key lies, when neighbours read neighbouring words.
uint striped(uint i) { return i * 256u + gl_LocalInvocationIndex; }
