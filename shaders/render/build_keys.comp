#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// A key of 96 bits for each triangle, whose bits are the turns that lead to it down the tree.
//
// The cube round the mesh is halved 24 times, as often as float32 can tell. Each halving gives three bits of a Morton
// code, after one that says whether the triangle is about as large as the cell. That parts walls and floors from the
// small triangles near them, whose boxes they would swell. Launch an invocation a triangle.

layout(local_size_x = 256) in;

#include "corners.glsl"

layout(binding = 2) readonly buffer Box { uint box[7]; };  // from mesh/bounds
layout(binding = 3) writeonly buffer High { uint high_words[]; };
layout(binding = 4) writeonly buffer Middle { uint middle_words[]; };
layout(binding = 5) writeonly buffer Low { uint low_words[]; };
layout(push_constant) uniform Arguments { uint count, face_count, vertex_count; };

const float CELLS = 16777216.0, LARGE = 0.75;

// A byte of each of four numbers, with their bits taking turns.
uint interleaved(uvec4 numbers) {
    uvec4 v = numbers & 0xffu;
    v = (v | v << 12) & 0x000f000fu;
    v = (v | v << 6) & 0x03030303u;
    v = (v | v << 3) & 0x11111111u;
    return v.w << 3 | v.x << 2 | v.z << 1 | v.y;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uvec4 cell = uvec4(0xffffffu);
    vec3 a, b, c;
    if (load_corners(i, face_count, vertex_count, a, b, c)) {
        vec3 start = box_corner(~ROW(uvec3, box, 0u)), end = box_corner(ROW(uvec3, box, 1u));
        int exponent = max(exponent_of(start), exponent_of(end)), power = mesh_power(exponent);
        if (power != 0) {
            a = scaled(a, power), b = scaled(b, power), c = scaled(c, power);
            start = scaled(start, power), end = scaled(end, power);
            if (exponent == -126) start = vec3(-2.0), end = vec3(2.0);  // a box of denormals may have been flushed
        }
        vec3 sides = end - start;
        float scale = CELLS / max(max(sides.x, sides.y), max(sides.z, 1e-30));
        vec3 low = min(min(a, b), c) - start, high = max(max(a, b), c) - start, size = high - low;
        vec4 in_cells = vec4(0.5 * (low + high), max(max(size.x, size.y), size.z) / LARGE) * scale;
        cell = uvec4(clamp(in_cells, 0.0, CELLS - 1.0));
        cell.w = in_cells.w >= CELLS ? 0xffffffu : (1u << findMSB(cell.w | 1u)) - 1u;
    }
    high_words[i] = interleaved(cell >> 16);
    middle_words[i] = interleaved(cell >> 8);
    low_words[i] = interleaved(cell);
}
