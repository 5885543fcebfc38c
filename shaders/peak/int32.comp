#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_GOOGLE_include_directive : require

// Nothing but multiply-adds of 32-bit integers.

uint product(uint value) { return value * value; }

#include "integers.glsl"
