// The search of walk.glsl, with points ranked by the bits of their squared distance.
//
// The includer declares `sorted`, `remainders`, `boxes`, WIDE (whether there are remainders), `worst` and
// `accept(rank)`. If WIDE can be true, it also defines REMAINDER_BOXES as the buffer of the boxes round the remainders.

struct Target { vec3 rounded, remainder; };

uvec2 rank_of_point(uint place, Target target) {
    uvec4 point = sorted[place];
    precise vec3 d = uintBitsToFloat(point.xyz) - target.rounded;
    if (WIDE) d += remainders[place].xyz - target.remainder;
    return uvec2(squared(d), point.w);
}

uvec2 rank_of_box(uint node, Target target) {
    uvec4 low = boxes[2u * node];
    vec3 high = uintBitsToFloat(boxes[2u * node + 1u].xyz), size = abs(target.rounded);
    precise vec3 below = uintBitsToFloat(low.xyz) - target.rounded, above = target.rounded - high;
    precise vec3 gap = max(below, above);
#ifdef REMAINDER_BOXES
    // Slack allows for the remainders without reading them. But it would hide that the points of a box are all as far
    // as the worst neighbour, so a box that is not much larger than the slack gets the arithmetic of its points.
    if (WIDE) {
        gap = gap * 0.9999995 - 2.4e-7 * size;
        if (all(lessThanEqual(high - uintBitsToFloat(low.xyz), vec3(1e-5 * max(max(size.x, size.y), size.z))))) {
            gap = max(below + (uintBitsToFloat(REMAINDER_BOXES[2u * node].xyz) - target.remainder),
                above + (target.remainder - uintBitsToFloat(REMAINDER_BOXES[2u * node + 1u].xyz)));
        }
    }
#endif
    return uvec2(low.w == NONE ? NONE : squared(max(gap, 0.0)), low.w);
}

#include "walk.glsl"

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
            uint score = mix(outside | 0x80000000u, size, outside == 0u);  // no branch: an empty box overflows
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
    advance(walk_from(node, root), Target(target, remainder), leaves, 0u);
}
