// A balanced tree of boxes over points that lie along a curve. It needs no pointers: node 1 is the root, node n has
// the children 2n and 2n + 1, and leaf number i, which is node `leaves` + i, holds the LEAF points from LEAF * i on.
//
// A point is (x, y, z, its index). A box is two vectors: (its low corner, its least index) and its high corner.
// Places past the last point, and points that are not finite, have the index NONE, as have boxes of nothing else.

const uint LEAF = 8u, NONE = 0xffffffffu;
