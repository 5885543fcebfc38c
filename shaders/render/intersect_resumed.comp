#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The rays that a driver cut short in `intersect`, a bounded part of each one's search in a launch. Launch an
// invocation for each of `count` tasks, until all are done.

#define RESUMABLE
#include "intersect.glsl"

// The host sets `ray`, and all else to 0.
struct Task {
    uint ray;
    uint is_done;
    Search search;
};

layout(binding = 7) buffer Tasks { Task tasks[]; };

#define KEPT tasks[gl_GlobalInvocationID.x]
#include "resume.glsl"

void main() {
    if (gl_GlobalInvocationID.x >= count || KEPT.is_done != 0u) return;
    Query query = query_of(KEPT.ray);
    Hit hit = nothing_within(query.far);
    if (resume_trace(query.root, query.origin, query.ray, query.near, false, hit)) {
        answer(KEPT.ray, query, hit);
        KEPT.is_done = 1u;
    }
}
