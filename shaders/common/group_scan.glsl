// An exclusive scan across a group of 256, with two barriers and no subgroup operation.
//
// It sums uints, unless the includer defines SCANNED (the type), COMBINE(a, b) and IDENTITY. The values lie in 16 rows
// of 16: one invocation walks each row, and then every invocation gathers the totals of the rows above its own.

#ifndef SCANNED
#define SCANNED uint
#define COMBINE(a, b) ((a) + (b))
#define IDENTITY 0u
#endif

shared SCANNED scan_rows[16 * 17];  // each row ends in its total

SCANNED group_scan(SCANNED own, out SCANNED total) {
    uint lane = gl_LocalInvocationIndex, row = lane / 16u;
    scan_rows[lane + row] = own;
    barrier();
    if (lane < 16u) {
        SCANNED running = IDENTITY;
        [[unroll]] for (uint i = 0u; i < 16u; i++) {
            SCANNED value = scan_rows[lane * 17u + i];
            scan_rows[lane * 17u + i] = running;
            running = COMBINE(running, value);
        }
        scan_rows[lane * 17u + 16u] = running;
    }
    barrier();
    SCANNED above = IDENTITY;
    total = IDENTITY;
    [[unroll]] for (uint i = 0u; i < 16u; i++) {
        above = i == row ? total : above;
        total = COMBINE(total, scan_rows[i * 17u + 16u]);
    }
    return COMBINE(above, scan_rows[lane + row]);
}
