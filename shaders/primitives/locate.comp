#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Turns coordinates of float32 or float64 into the rows of points.glsl with remainders, taken from a centre and scaled
// by a power of two. A place is NaN if it is not kept, or is so far away that its square would overflow.
// Launch an invocation a coordinate.

layout(local_size_x = 256) in;

#include "../common/numbers.glsl"

layout(binding = 0) readonly buffer Points { uint points[]; };
layout(binding = 1) readonly buffer Kept { uint kept[]; };
// From word `frame_at` on: the power's exponent, a spare word, and for each axis the centre as float64 and two more.
layout(binding = 2) readonly buffer Frame { uint frame[]; };
layout(binding = 3) writeonly buffer Places { float places[]; };
layout(push_constant) uniform Arguments { uint count, axes, frame_at, is_double, keeps_all; };

void main() {
    uint i = gl_GlobalInvocationID.x, axis = i % axes, centre_at = frame_at + 2u + 4u * axis;
    if (i >= count * axes) return;
    Number centre = from_double(uvec2(frame[centre_at], frame[centre_at + 1u]));
    Number way = difference_of(NUMBER(points, i, is_double != 0u), centre);
    vec2 parts = mantissa_of(way) * power_of_two(min(way.power + int(frame[frame_at]), 64));
    bool is_placed = abs(parts.x) < 4e18;
    if (keeps_all == 0u) is_placed = is_placed && kept[i / axes] != 0u;
    places[2u * i - axis] = is_placed ? parts.x : uintBitsToFloat(NAN_BITS);
    places[2u * i - axis + axes] = is_placed ? parts.y : 0.0;
}
