// A binary tree of boxes over triangles, which lie in the order of its leaves.
//
// A node is four uvec4: the middle and the half sides of its left child's box, and then of its right child's, each
// middle with the link to that child. An empty box has negative sides. A triangle is three: its corners, the first with
// the face's number, the second with its material, and the third with the exponent by which the mesh was scaled
// (scale.glsl). Several trees can share the two buffers; each has the same range of places in both.

const uint LEAF = 0x80000000u;      // plus a triangle's place, a link to it; any lower link is a node's place
const uint INSTANCE = 0xc0000000u;  // plus an instance's number
const uint NONE = 0xffffffffu;
