// Points of one to three coordinates, in rows of `width` floats.
//
// A point that was given in float64 has a second half to its row: what rounding it to float32 left over.

#include "../common/floats.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };

vec3 coordinates(uint at, uint axes) {
    return vec3(points[at], axes > 1u ? points[at + min(1u, axes - 1u)] : 0.0,
        axes > 2u ? points[at + axes - 1u] : 0.0);
}
