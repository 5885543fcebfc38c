// Walks the tree of tree.glsl from a target outwards: the nearer child first, and no box that cannot hold a better
// point.
//
// Points are ranked by the bits of their squared distance, and then by index. The arithmetic is exact to the last bit,
// so every device finds the same ones. The includer declares `sorted`, `remainders`, `boxes`, WIDE (whether there are
// remainders), `worst` (the rank to beat) and `accept(rank)`, which lowers it.

const uint STEPS = 6u;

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

// Boxes overlap, so going down by the nearer child often ends far from the target, and the poor neighbours found there
// rule little out. This keeps the three likeliest nodes of each level: the smallest boxes that hold the target, and
// then the nearest others. It gives a leaf, or 0 if the branch is empty.
uint likeliest_leaf(vec3 target, uint root, uint leaves) {
    uvec3 kept = uvec3(root, 0u, 0u);
    [[dont_unroll]] for (uint level = root; level < leaves; level *= 2u) {
        uvec3 parents = kept, scores = uvec3(NONE);
        kept = uvec3(0u);
        [[unroll]] for (uint i = 0u; i < 6u; i++) {
            uint node = 2u * max(parents[i / 2u], root) + i % 2u;
            uvec4 low = boxes[2u * node];
            vec3 below = uintBitsToFloat(low.xyz) - target, above = target - uintBitsToFloat(boxes[2u * node + 1u].xyz);
            vec3 gap = max(max(below, above), 0.0), span = min(below, above);
            uint outside = floatBitsToUint(dot(gap, gap)), size = floatBitsToUint(dot(span, span));
            uint score = outside == 0u ? size : outside | 0x80000000u;
            score = parents[i / 2u] == 0u || low.w == NONE ? NONE : score;
            bvec3 beats = lessThan(uvec3(score), scores), shifts = bvec3(false, beats.xy);
            kept = mix(mix(kept, uvec3(node), beats), kept.xxy, shifts);
            scores = mix(mix(scores, uvec3(score), beats), scores.xxy, shifts);
        }
    }
    return kept.x;
}

// Searches the branch of `root`, from `node` within it upwards. With a `node` of 0 there is nothing to do.
void search(vec3 target, vec3 remainder, uint node, uint root, uint leaves) {
    vec3 slack = 2.4e-7 * abs(target);
    uint trail = (1u << max(findMSB(node) - findMSB(root), 0)) - 1u;
    while (node != 0u) {
        // Opening a leaf is the costly part, so invocations take a few steps to find one, and open theirs together.
        bool opens = false;
        [[dont_unroll]] for (uint step = 0u; step < STEPS && node != 0u && !opens; step++) {
            uint is_inner = uint(node < leaves), first = node << is_inner;  // a leaf stands for both its children
            uvec2 left = rank_of_box(first, target, slack), right = rank_of_box(first + is_inner, target, slack);
            bool goes_right = precedes(right, left);
            if (precedes(goes_right ? right : left, worst)) {
                trail = trail << is_inner | is_inner & uint(precedes(goes_right ? left : right, worst));
                node = first + uint(goes_right);
                opens = node >= leaves;
            } else {
                backtrack(node, trail);
            }
        }
        if (opens) {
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
