#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_memory_scope_semantics : require

// The connected parts of a mesh, as a forest of its vertices in which a parent has a lower number than its child.
//
// `steps` holds how far each vertex is above its parent, and begins as 0. The first launch, of an invocation a
// triangle, joins the trees of its corners; a join that another invocation forestalls is tried again from there. The
// second, of an invocation a vertex, writes each one's root, which is the least vertex of its part.
//
// An invocation gives up after so many turns, since lavapipe would cut its loops, and the launch is then repeated.
// The paths that it shortened on the way stay so.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Faces { int faces[]; };
layout(binding = 1) coherent buffer Steps { uint steps[]; };
layout(binding = 2) writeonly buffer Roots { uint roots[]; };
layout(binding = 3) buffer Unfinished { uint unfinished; };  // begins as 0, and becomes 1 if an invocation gave up
layout(push_constant) uniform Arguments { uint count, is_joining; };

int turns_left = 512;

// Atomic, since a plain read of what another invocation is changing is a race, even in coherent memory.
uint parent_of(uint vertex) { return vertex - atomicLoad(steps[vertex], gl_ScopeDevice, 0, gl_SemanticsRelaxed); }

// Shortens the path on the way. Whatever else is written there meanwhile also leads to an ancestor.
uint root_of(uint vertex) {
    uint parent = parent_of(vertex);
    while (parent != vertex && --turns_left > 0) {
        uint next = parent_of(parent);
        if (next != parent) atomicMax(steps[vertex], vertex - next);
        vertex = parent;
        parent = next;
    }
    return vertex;
}

void join(uint a, uint b) {
    while (a != b && --turns_left > 0) {
        a = root_of(a);
        b = root_of(b);
        if (turns_left <= 0) return;
        uint high = max(a, b), low = min(a, b), found = atomicCompSwap(steps[high], 0u, high - low);
        a = found == 0u ? low : high - found;
        b = low;
    }
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    if (is_joining != 0u) {
        uvec3 face = ROW(uvec3, faces, i);
        join(face.x, face.y);
        join(face.x, face.z);
    } else {
        roots[i] = root_of(i);
    }
    if (turns_left <= 0) atomicOr(unfinished, 1u);
}
