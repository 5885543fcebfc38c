// Global kriging solves for many rows at once: a "tall" matrix has a column for each sample, stored column by column
// with `stride` rows. Its rows are those of the samples, which become their Cholesky factor L, or of anything else,
// which become that times the inverse of L's transpose. Rows come in tiles, and columns in panels.

#include "functions.glsl"

const uint TILE = 128u, PANEL = 64u;
