// Bit fields, counts, carries and whole products.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) writeonly buffer Y { uint y[][16]; };

void main() {
    uint i = gl_GlobalInvocationID.x, a = x[i].x, b = x[i].y, carry, borrow;
    int offset = int(x[i].z), count = int(x[i].w), signed_high, signed_low;
    uvec2 high, low;
    uint sum = uaddCarry(a, b, carry), difference = usubBorrow(a, b, borrow);
    umulExtended(uvec2(a, 3), uvec2(b, 5), high, low);
    imulExtended(int(a), int(b), signed_high, signed_low);
    y[i] = uint[](bitfieldExtract(a, offset, count), bitfieldExtract(int(a), offset, count),
                  bitfieldInsert(a, b, offset, count), bitfieldReverse(a), bitCount(a), findLSB(a), findMSB(a),
                  findMSB(int(a)), sum, carry, difference, borrow, high.x, low.x, signed_high, signed_low);
}
