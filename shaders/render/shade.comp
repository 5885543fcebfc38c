#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One sample of each pixel of a scene whose surfaces are all whole, and whose textures are bilinear and repeat.

#include "shade.glsl"
