// A binary tree of boxes over triangles, which lie in the order of its leaves.
//
// A node is four uvec4: the low and high corners of its left child's box, and then of its right child's, each low
// corner with the link to that child. A triangle is three: its corners, the first with the face's number and the second
// with its material. Several trees can share the two buffers; each has the same range of places in both.

const uint LEAF = 0x80000000u;      // a link to triangles: their count less 1 from bit 28 up, and the first's place
const uint INSTANCE = 0xc0000000u;  // a link to an instance, by its number; any lower link is a node's place
const uint COUNT_STEP = 1u << 28;
const uint NONE = 0xffffffffu;
