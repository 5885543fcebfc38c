#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Puts estimates and variances back into the samples' own units, as float32 or float64, and counts the targets that the
// host must look at. A target on a sample gets that sample's own value. Launch an invocation a target.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Values { uint values[]; };  // as they were given
layout(binding = 1) readonly buffer Scaled { float scaled[]; };  // all estimates, and then any variances
layout(binding = 2) readonly buffer Status { int status[]; };
layout(binding = 3) buffer Units { uint units[]; };
layout(binding = 4) writeonly buffer Estimates { uint estimates[]; };
layout(binding = 5) writeonly buffer Variances { uint variances[]; };
layout(binding = 6) writeonly buffer Doubtful { int doubtful[]; };  // the targets of that status, in no order
layout(push_constant) uniform Arguments {
    uint count, axes, has_variances;
    uint reads_double, writes_double;
    uint is_checked;  // whether the host has checked the samples and the units
};

#include "sites.glsl"
#include "units.glsl"

#define PUT(words, n) { \
    uvec2 bits = is_known ? to_double(n) : uvec2(0u, 0x7ff80000u); \
    if (writes_double == 0u) words[i] = is_known ? floatBitsToUint(to_float(n, 0)) : NAN_BITS; \
    else { words[2u * i] = bits.x; words[2u * i + 1u] = bits.y; } \
}

// Within the sizes that the host leaves on a device.
bool fits_float(int power) { return power >= -99 && power < 109; }

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    Number middle = middle_of(axes), deviation = deviation_of(axes), unit = unit_at(VARIANCE);
    bool fits = fits_float(max(middle.power, deviation.power)) && (has_variances == 0u || fits_float(unit.power));
    bool is_usual = units[EXTREMES] == 0u && units[UNPLACED] == units[MISSING] && (writes_double != 0u || fits);
    bool withholds = is_checked == 0u && !is_usual;
    if (i == 0u) units[WITHHELD] = uint(withholds);

    int verdict = status[i];
    float estimate = scaled[i], low = uintBitsToFloat(units[RANGE]), high = uintBitsToFloat(units[RANGE + 1u]);
    bool is_known = !withholds && verdict >= ESTIMATED && (floatBitsToUint(estimate) & 0x7fffffffu) <= 0x7f800000u;
    if (verdict == EMPTY) atomicAdd(units[EMPTIES], 1u);
    else if (verdict == DOUBTFUL) doubtful[atomicAdd(units[DOUBTS], 1u)] = int(i);
    else if (max(low - estimate, estimate - high) > 0.99 * (high - low)) atomicAdd(units[STRAYS], 1u);

    Number result = sum_of(middle, product_of(deviation, estimate));
    if (verdict >= 0) result = NUMBER(values, uint(verdict), reads_double != 0u);
    PUT(estimates, result);
    if (has_variances != 0u) {
        result = product_of(unit, scaled[count + i]);
        PUT(variances, result);
    }
}
