#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The samples that a driver cut short in `shade` or `layers`. A launch takes a bounded part of one ray's search for
// each, and follows that ray if its search ends. Launch an invocation for each of `count` tasks, until all are done.

#define ALPHA
#define RESUMABLE
#include "shading.glsl"
#include "seen.glsl"

const uint MOST_WAITING = 98u;  // for 64 lights and a depth of 16

// The host sets `from_middle`, and all else to 0.
struct Task {
    vec2 from_middle;
    uint is_begun, is_done;
    vec3 color;
    uint waiting;
    Seen seen;
    Search search;
    Ray pending[MOST_WAITING];
};

layout(binding = 7) buffer Tasks { Task tasks[]; };
layout(push_constant) uniform Arguments {
    uint count;
    uint is_layers;  // then a task ends with what the camera's ray has seen
};

#define KEPT tasks[gl_GlobalInvocationID.x]
#include "resume.glsl"

void main() {
    if (gl_GlobalInvocationID.x >= count || KEPT.is_done != 0u) return;
    uint kept = KEPT.waiting;
    if (KEPT.is_begun == 0u) {
        add_camera_ray(KEPT.from_middle);
        KEPT.is_begun = 1u;
    } else {
        Ray ray = KEPT.pending[kept - 1u];
        Hit hit = nothing_within(ray.far);
        if (resume_trace(records[PLACES].x, ray.origin, ray.heading, begin_search(ray), ray.bounces < 0, hit)) {
            kept--;
            vec3 color = KEPT.color;
            if (is_layers != 0u) KEPT.seen = seen_at(hit, ray.heading);
            else follow(ray, hit, color);
            KEPT.color = color;
        }
    }
    for (uint i = 0u; i < waiting; i++) KEPT.pending[kept + i] = pending[i];
    KEPT.waiting = kept + waiting;
    KEPT.is_done = uint(kept + waiting == 0u);
}
