#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// For each vertex, a linked list of the triangles' corners that lie on it. Launch an invocation a corner.
//
// `heads` begins as 0. It and `links` hold a corner's number plus 1, and 0 at the end of a list.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Faces { uint faces[]; };
layout(binding = 1) buffer Heads { uint heads[]; };
layout(binding = 2) writeonly buffer Links { uint links[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint corner = gl_GlobalInvocationID.x;
    if (corner < count) links[corner] = atomicExchange(heads[faces[corner]], corner + 1u);
}
