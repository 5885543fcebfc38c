// The keys of build_keys.

layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer High { uint high_words[]; };
layout(binding = 1) readonly buffer Middle { uint middle_words[]; };
layout(binding = 2) readonly buffer Low { uint low_words[]; };
layout(push_constant) uniform Arguments { uint count; };

// A key with its index as a fourth word, so that no two are equal.
uvec4 key_at(uint i) { return uvec4(high_words[i], middle_words[i], low_words[i], i); }
