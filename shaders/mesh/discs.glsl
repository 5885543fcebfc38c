// The piece of surface that a point of a scan stands for, in cells of the grid.

struct Disc {
    vec3 u;        // with v, the half axes of an ellipse; cross(u, v) points outwards
    float area;    // the point's share of the surface, less as far as its side is in doubt
    vec3 v;
    float radius;  // of the disc where the surface is flat
};
