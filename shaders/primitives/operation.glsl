// The operation of a reduction or a scan, and the words that it reads.

#include "../common/floats.glsl"

layout(constant_id = 0) const int KIND = 0;       // the words are: 0 uint, 1 int, 2 float
layout(constant_id = 1) const int OPERATION = 0;  // 0 sum, 1 min, 2 max, 3 max of magnitudes; 1 to 3 pass over NaN

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 0) readonly buffer SourceVectors { uvec4 source_vectors[]; };

uint identity() {
    if (OPERATION == 0 || OPERATION == 3) return 0u;
    if (OPERATION == 1) return KIND == 0 ? 0xffffffffu : KIND == 1 ? 0x7fffffffu : INFINITE_BITS;
    return KIND == 0 ? 0u : KIND == 1 ? 0x80000000u : 0xff800000u;
}
