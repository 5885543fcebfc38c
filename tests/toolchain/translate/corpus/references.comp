// Buffer references: kept in buffers, computed, chosen, handed to functions, and used for all kinds of access.
#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

layout(local_size_x = 64) in;
struct Pair { vec2 both; int tag; };
layout(buffer_reference, buffer_reference_align = 4) buffer Float { float value; };
layout(buffer_reference, buffer_reference_align = 4, scalar) buffer Triples { vec3 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Shapes { mat3x2 by_column; layout(row_major) mat2x3 by_row; Pair pair; };
layout(buffer_reference, buffer_reference_align = 4) coherent buffer Counters { uint sum, high; };
layout(buffer_reference, buffer_reference_align = 8) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; Float payload; };
layout(binding = 0) buffer Table { Float pointers[]; };
layout(binding = 1) writeonly buffer Y { float y[][12]; };
layout(push_constant) uniform P { Float numbers; Quads quads; Node head; uvec2 counters; };

float larger(Float a, Float b) { return (a.value > b.value ? a : b).value; }

void advance(inout Node node, uint steps) {
    while (steps-- > 0 && uint64_t(node.next) != 0) node = node.next;
}

void main() {
    int i = int(gl_GlobalInvocationID.x);
    Float mine = numbers + i, given = pointers[i];
    y[i][0] = given.value;
    y[i][1] = (mine + 7)[-3].value;
    y[i][2] = float(given - numbers);
    y[i][3] = larger(mine, given);
    y[i][4] = mix(numbers[1].value, Float(uint64_t(mine) + 8).value, i % 2 == 0);

    Float cursor = numbers;
    for (int k = 0; k < i % 5; k++) cursor = k % 2 == 0 ? cursor + 3 : given;
    y[i][5] = cursor.value;
    Node node = head;
    advance(node, i % 6);
    y[i][6] = node.payload.value;

    vec3 triple = Triples(numbers + 1).at[i];  // aligned only as a float is
    Shapes shapes = Shapes(numbers);
    Pair pair = shapes.pair;
    y[i][7] = triple[i % 3];
    y[i][8] = (shapes.by_column * vec3(1, 2, 3))[i % 2];
    y[i][9] = shapes.by_row[i % 2][i % 3];
    y[i][10] = pair.both.y;
    Float local[2] = Float[](mine, given);
    y[i][11] = local[i / 2 % 2].value;

    quads.at[i] = vec4(triple, 0);
    quads.at[i].wx += vec2(5, 6);
    pointers[i] = mine;
    atomicAdd(Counters(counters).sum, i);
    atomicMax(Counters(counters).high, i);
}
