#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// tall_panel.glsl in float64.

#define DOUBLE
#include "tall_panel.glsl"
