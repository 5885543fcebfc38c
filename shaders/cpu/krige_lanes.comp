#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// krige.glsl for lavapipe.

#define EACH [[unroll]] for
#include "krige.glsl"
