// Walks the tree of tree.glsl from a target outwards: the nearer child first, and no box that cannot hold a better
// point.
//
// Points are ranked by the bits of their squared distance, and then by index. The arithmetic is exact to the last bit,
// so every device finds the same ones. The includer declares `sorted`, `remainders`, `boxes`, WIDE (whether there are
// remainders), `worst` (the rank to beat) and `accept(rank)`, which lowers it.

bool precedes(uvec2 a, uvec2 b) { return a.x < b.x || (a.x == b.x && a.y < b.y); }

uint squared(vec3 d) {
    precise float sum = d.x * d.x + d.y * d.y + d.z * d.z;
    return floatBitsToUint(sum);
}

// No point of the box ranks before this. `slack` allows for the remainders, which boxes leave out.
uvec2 rank_of_box(uint node, vec3 target, vec3 slack) {
    uvec4 low = boxes[2u * node];
    precise vec3 gap = max(uintBitsToFloat(low.xyz) - target, target - uintBitsToFloat(boxes[2u * node + 1u].xyz));
    if (WIDE) gap = gap * 0.9999995 - slack;
    return uvec2(low.w == NONE ? NONE : squared(max(gap, 0.0)), low.w);
}

// `trail` has a bit for each level from here up, which is set if the sibling there is still to be seen.
void backtrack(inout uint node, inout uint trail) {
    int up = max(findLSB(trail), 0);
    node = trail == 0u ? 0u : (node >> up) ^ 1u;
    trail = (trail >> up) & ~1u;
}

void search(vec3 target, vec3 remainder, uint root, uint leaves) {
    vec3 slack = 2.4e-7 * abs(target);
    uint node = root, trail = 0u;
    while (node != 0u) {
        // All invocations find their next leaf before any opens one, since that is the costly part.
        while (node != 0u && (node < leaves || !precedes(rank_of_box(node, target, slack), worst))) {
            bool descends = false;
            if (node < leaves) {
                uvec2 left = rank_of_box(2u * node, target, slack), right = rank_of_box(2u * node + 1u, target, slack);
                bool goes_right = precedes(right, left);
                descends = precedes(goes_right ? right : left, worst);
                if (descends) {
                    trail = trail << 1 | uint(precedes(goes_right ? left : right, worst));
                    node = 2u * node + uint(goes_right);
                }
            }
            if (!descends) backtrack(node, trail);
        }
        if (node != 0u) {
            [[dont_unroll]] for (uint place = (node - leaves) * LEAF; place < (node - leaves + 1u) * LEAF; place++) {
                uvec4 point = sorted[place];
                precise vec3 d = uintBitsToFloat(point.xyz) - target;
                if (WIDE) d += remainders[place].xyz - remainder;
                uvec2 rank = uvec2(squared(d), point.w);
                if (point.w != NONE && precedes(rank, worst)) accept(rank);
            }
            backtrack(node, trail);
        }
    }
}
