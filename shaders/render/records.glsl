// What describes one frame, as rows of four words. vkcompute/render/_records.py writes them.

layout(binding = 2) readonly buffer Records { uvec4 records[]; };

const uint HEAD_ROWS = 8u, INSTANCE_ROWS = 8u, LIGHT_ROWS = 2u;

// The first rows. A pixel's ray is AHEAD plus so many RIGHT and DOWN as it lies from the image's middle.
const uint EYE = 0u, AHEAD = 1u, RIGHT = 2u, DOWN = 3u, BACKGROUND = 4u, SKY = 5u, AMBIENT = 6u;
const uint PLACES = 7u;  // the top tree's root, the first light's row, the count of lights, and the depth

// An instance's rows. Three of the matrix from the scene to the model, each ending in the model's place in the scene;
// three of the way back; and two of integers.
const uint TO_MODEL = 0u, TO_SCENE = 3u;
const uint TREE = 6u;  // its root or NONE; which materials are glass; its first face; and its first normal
const uint LOOK = 7u;  // its first material's row; the rows to the next; its first attribute or NONE; and its shading
const uint FLAT = 0u, SMOOTH = 1u, CREASED = 2u;  // no normals, one for each vertex, or one for each corner

uint instance_row(uint number) { return HEAD_ROWS + INSTANCE_ROWS * number; }

vec4 record(uint row) { return uintBitsToFloat(records[row]); }

// A vector times this is the matrix in these rows times that vector.
mat3 rows_at(uint row) { return mat3(record(row).xyz, record(row + 1u).xyz, record(row + 2u).xyz); }

vec3 place_at(uint row) { return vec3(record(row).w, record(row + 1u).w, record(row + 2u).w); }
