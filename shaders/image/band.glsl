// The frame of the filters that go down columns and then along rows, in one pass over memory.
//
// A group works on a band of BAND rows by 4 * THREADS elements. First each invocation filters one column of quads
// straight from the source into shared memory; then each takes runs of the band's rows. The band is wider than the
// tile that it yields by the halo. Neighbouring invocations take different rows, which an odd pitch puts in
// different banks.

layout(constant_id = 0) const int THREADS = 128;
layout(local_size_x = 128, local_size_x_id = 0) in;

#include "pixels.glsl"

layout(constant_id = 5) const int WIDTH = 7;  // must equal taps_width
layout(constant_id = 6) const int EDGE_ROWS = 8;  // loaded together at an edge: BAND is quickest, 1 compiles soonest

const int BAND = 8;
const int HALO = (WIDTH - 1) * CHANNELS;
const int RUNS = (4 * THREADS - HALO) / RUN;  // across a tile

int tile_x() { return int(gl_WorkGroupID.x) * RUNS * RUN; }

// The words of this invocation's quad in each of BAND rows from y on.
void fetch_column(int y, out uvec4 words[BAND]) {
    int x = tile_x() + origin_x * CHANNELS + 4 * int(gl_LocalInvocationID.x);
    if (is_inside(x, y, 4, BAND)) {
        uint pitch = uint(source_width * CHANNELS), top = uint(y) * pitch + uint(x);
        [[unroll]] for (int r = 0; r < BAND; r++) words[r] = fetch_quad(top + uint(r) * pitch, 0u);
    } else {
        ivec4 columns = border_columns(x);
        [[unroll]] for (int r = 0; r < BAND; r++) words[r] = uvec4(0);
        [[dont_unroll]] for (int top = y; top < y + BAND; top += EDGE_ROWS) {
            [[unroll]] for (int r = 0; r < BAND; r++) {
                int from = r + EDGE_ROWS;  // rows enter at the end, and move up
                words[r] = from < BAND ? words[from % BAND] : pack_quad(gather_quad(columns, top + from - BAND));
            }
        }
    }
}
