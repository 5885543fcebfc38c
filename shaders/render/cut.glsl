// lavapipe 22.3 counts the turns of all the loops of a vector of invocations. After 65,535, each loop ends after one.
//
// A loop's own condition cannot tell: the compiler takes it to be false after the loop. So the last thing that a shader
// does is a loop of two turns, which the compiler must not know to be two.

layout(constant_id = 2) const bool CUTS_LOOPS = false;

const uint CUT = 0x7fc00000u;  // a NaN, which marks a result for the host to work out again

bool was_cut() {
    if (!CUTS_LOOPS) return false;
    uint wanted = gl_NumWorkGroups.z + 1u, taken = 0u;
    for (uint left = wanted; left != 0u; left--) taken++;
    return taken != wanted;
}
