// A balanced tree of boxes over points that lie along a curve. It needs no pointers: node 1 is the root, node n has
// the children 2n and 2n + 1, and leaf number i, which is node `leaves` + i, holds the LEAF points from LEAF * i on.
//
// A point is (x, y, z, its index). A box is two vectors: (its low corner, its least index) and its high corner.
// Places past the last point, and points that are not finite, have the index NONE, as have boxes of nothing else.

const uint LEAF = 8u, NONE = 0xffffffffu;

// The bits of a squared length. The arithmetic is exact to the last bit, so every device finds the same neighbours.
uint squared(vec3 d) {
    precise float sum = d.x * d.x + d.y * d.y + d.z * d.z;
    return floatBitsToUint(sum);
}

// min and max of floats by their bits, which keep the denormals that a device's own may flush.
uvec3 in_order(uvec3 bits) { return bits ^ (uvec3(ivec3(bits) >> 31) | 0x80000000u); }

uvec3 lesser_floats(uvec3 a, uvec3 b) { return mix(a, b, lessThan(in_order(b), in_order(a))); }

uvec3 greater_floats(uvec3 a, uvec3 b) { return mix(a, b, greaterThan(in_order(b), in_order(a))); }
