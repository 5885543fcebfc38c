#version 450

// Between rounds of screening: adds to each point's amount what the correction still lacks there. With `lifts`, the
// amount instead becomes all that is wanted if the point is to be lifted, and else 0. Launch an invocation a point.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Wanted { float wanted[]; };
layout(binding = 1) readonly buffer Reached { float reached[]; };
layout(binding = 2) readonly buffer Shortfalls { float shortfalls[]; };  // from the level: the neighbours' mean
layout(binding = 3) buffer Amounts { float amounts[]; };
layout(push_constant) uniform Arguments { uint count, lifts; };

// How far a neighbourhood is under the level, and a point of it still short, to be lifted.
const float LOW = 0.06, LACKING = 0.06;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    precise float lacking = wanted[i] - reached[i];
    bool is_lifted = shortfalls[i] > LOW && lacking > LACKING;
    amounts[i] = lifts == 0u ? amounts[i] + lacking : is_lifted ? wanted[i] : 0.0;
}
