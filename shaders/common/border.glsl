// What lies past the ends of an axis, as in scipy.ndimage.

const int REFLECT = 0;   // d c b a | a b c d | d c b a
const int CONSTANT = 1;  // k k k k | a b c d | k k k k
const int NEAREST = 2;   // a a a a | a b c d | d d d d
const int MIRROR = 3;    //   d c b | a b c d | c b a
const int WRAP = 4;      // a b c d | a b c d | a b c d

// The index in [0, n) that stands for i, however far out i is; -1 for the constant.
int border(int i, int n, int mode) {
    if (uint(i) < uint(n)) return i;
    if (mode == CONSTANT) return -1;
    if (mode == NEAREST) return clamp(i, 0, n - 1);
    int period = mode == WRAP ? n : mode == REFLECT ? 2 * n : max(2 * n - 2, 1);
    int phase = int(uint(i < 0 ? -1 - i : i) % uint(period));  // % is undefined on negative numbers
    if (i < 0) phase = period - 1 - phase;
    return phase < n ? phase : period - phase - (mode == REFLECT ? 1 : 0);
}
