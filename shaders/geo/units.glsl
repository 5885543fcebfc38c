// The samples' units on the device, and the counts by which the host learns whether it has anything to do. The includer
// declares `uint units[]`, and these are places in it.
//
// A sample's quantities are its coordinates, its value, and any external drifts. On the device a coordinate is its
// distance from its middle times 2^exponent, and each other quantity is that over its deviation.

#include "../common/numbers.glsl"

const uint MISSING = 0u;     // samples that lack a quantity
const uint UNPLACED = 1u;    // those, and samples too far from the others for float32
const uint TWINS = 2u;       // samples that lie on an earlier one
const uint EXTREMES = 3u;    // units that are near the end of what can be worked with, or past it
const uint EMPTIES = 4u;     // targets of the status EMPTY
const uint DOUBTS = 5u;      // targets of the status DOUBTFUL
const uint STRAYS = 6u;      // estimates that may lie far outside the samples' values
const uint WITHHELD = 7u;    // 1 if all results were made NaN, since the host might refuse the call
const uint MAGNITUDES = 8u;  // of the probed x, and then y: the greatest's high word, and the least's inverted
const uint RANGE = 12u;      // the least and the greatest value, as floats in the device's unit
const uint VARIANCE = 14u;   // the variogram's unit, as float64
const uint EXPONENT = 16u;   // this and the coordinates' quantities are the frame of primitives/locate.comp
const uint QUANTITIES = 18u;  // for each, its middle and its deviation, as float64

const int SIZE_EXPONENT = 10;    // most samples lie within 2 to this power of their middle, in the device's unit
const int EXTREME_POWER = 955;   // of two. The host refuses units from 963 on.

Number unit_at(uint at) { return from_double(uvec2(units[at], units[at + 1u])); }

Number middle_of(uint quantity) { return unit_at(QUANTITIES + 4u * quantity); }

Number deviation_of(uint quantity) { return unit_at(QUANTITIES + 4u * quantity + 2u); }

// The float64 with these bits, as a length in the device's unit.
float length_of(uvec2 bits) { return to_float(from_double(bits), int(units[EXPONENT])); }

#define PUT_UNIT(at, number) { uvec2 bits = to_double(number); units[at] = bits.x; units[(at) + 1u] = bits.y; }
