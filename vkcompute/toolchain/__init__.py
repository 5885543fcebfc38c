"""From GLSL to SPIR-V and onward. Nothing here knows a device."""
