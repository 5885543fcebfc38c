#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_integer_dot_product : require
#extension GL_GOOGLE_include_directive : require

// Nothing but dot products of four signed bytes, each added to a 32-bit sum.

uint product(uint bytes) { return uint(dotPacked4x8EXT(int(bytes), int(bytes))); }

#include "integers.glsl"
