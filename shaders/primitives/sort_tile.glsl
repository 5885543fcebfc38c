// What counting and sorting share. The keys are cut into tiles of the includer's TILE, and the tiles make chunks.

#include "digits.glsl"

layout(constant_id = 1) const uint MOST_CHUNKS = 1024u;  // sort_offsets.comp takes no more than this default

uint tiles() { return (count + TILE - 1u) / TILE; }

uint chunk_tiles() { return (tiles() + MOST_CHUNKS - 1u) / MOST_CHUNKS; }
