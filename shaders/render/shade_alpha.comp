#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One sample of each pixel of any scene: with surfaces that are cut out or blended, and any sampling of textures.

#define ALPHA
#include "shade.glsl"
