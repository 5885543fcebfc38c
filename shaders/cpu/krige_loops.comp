#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// krige.glsl for PoCL, which runs it as fast without unrolling, and compiles it in a sixth of the time.

#define EACH for
#include "krige.glsl"
