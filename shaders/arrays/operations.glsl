// The elementwise operations, by NumPy's names where it has them.

// On any type, by its bits: exact.glsl.
const uint COPY = 0u, WHERE = 1u, INDEX = 2u, MINIMUM = 3u, MAXIMUM = 4u, CLIP = 5u;
const uint NEGATIVE = 6u, ABSOLUTE = 7u, SIGNUM = 8u;
const uint EQUAL = 9u, NOT_EQUAL = 10u, LESS = 11u, LESS_EQUAL = 12u, GREATER = 13u, GREATER_EQUAL = 14u;
const uint ISNAN = 15u, ISINF = 16u, ISFINITE = 17u;

// On integers: integers.glsl.
const uint BITWISE_AND = 18u, BITWISE_OR = 19u, BITWISE_XOR = 20u, INVERT = 21u, LEFT_SHIFT = 22u, RIGHT_SHIFT = 23u;

// On integers and on floats.
const uint ADD = 24u, SUBTRACT = 25u, MULTIPLY = 26u, FLOOR_DIVIDE = 27u, REMAINDER = 28u, POWER = 29u;

// On floats: arithmetic.glsl, and from EXP on functions.glsl, which also has their POWER.
const uint DIVIDE = 30u, SQRT = 31u, FLOOR = 32u, CEIL = 33u, TRUNC = 34u, RINT = 35u;
const uint EXP = 36u, LOG = 37u, LOG2 = 38u, TANH = 39u, SIN = 40u, COS = 41u, TAN = 42u, ARCTAN2 = 43u;

// Whether it gives a bool, whatever type it works in.
bool is_test(uint operation) { return operation >= EQUAL && operation <= ISFINITE; }
