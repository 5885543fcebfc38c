"""Arrays of blocks, buffer references, an array as a uniform block, and indirect launches."""

import gc

import numpy as np
import pytest
from support import glsl

import vkcompute as vkc

REFERENCES = """#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(buffer_reference) buffer Floats { float at[]; };
"""
NODE = np.dtype({"names": ["next", "value"], "formats": ["u8", "i4"], "offsets": [0, 8], "itemsize": 16})


def numbers(device, *values, dtype="f4"):
    return device.array(np.array(values, dtype))


def ways_to_run(device, work, *arrays):
    """Plainly, as a sequence, and as a recorded function often enough for it to be replayed."""
    yield work(*arrays)
    with device.record() as steps:
        result = work(*arrays)
    steps.run()
    yield result
    recorded = vkc.recorded(work)
    for _ in range(5):
        yield recorded(*(each.copy() for each in arrays))


def blocks(length):
    return glsl(
        f"""#extension GL_EXT_nonuniform_qualifier : enable
        layout(binding = 0) readonly buffer Part {{ float at[]; }} parts[{length}];
        layout(binding = 1) buffer Y {{ float y[]; }};
        layout(push_constant) uniform P {{ int count; }};""",
        "if (i == 0) for (int k = 0; k < count; k++) y[k] = parts[k].at[parts[k].at.length() - 1];",
    )


def test_an_array_of_blocks_with_lengths_of_their_own(device):
    kernel = device.kernel(blocks(3))

    def last_of_each(*parts):
        kernel(1, parts=list(parts), y=(y := device.zeros(3)), count=3)
        return y

    parts = numbers(device, 1), numbers(device, 2, 3, 4)[1:], numbers(device, 5, 6)
    for y in ways_to_run(device, last_of_each, *parts):
        assert y.numpy().tolist() == [1, 4, 6]
    assert kernel.shader.buffers[0].count == 3


def test_an_array_of_blocks_of_unstated_length_takes_any_number(device):
    kernel, y = device.kernel(blocks("")), device.zeros(4)
    for count in (2, 4):
        kernel(1, [numbers(device, 0, count * k) for k in range(count)], y, count=count)
        assert y.numpy()[:count].tolist() == [count * k for k in range(count)]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (lambda x: x, vkc.ArgumentTypeError, "parts: is an array of bindings; expected a list, got Array"),
        (lambda x: [x, x], vkc.ArgumentError, "parts: expected a list of 3, got 2"),
        (lambda x: [x, x.view("i4"), x], vkc.ArgumentTypeError, r"parts\[1\]: expected dtype float32, got int32"),
    ],
)
def test_a_list_that_does_not_fit(one_device, given, error, message):
    x = one_device.zeros(4)
    with pytest.raises(error, match=message):
        one_device.kernel(blocks(3))(1, given(x), x.copy(), count=1)


UNIFORM = "layout(binding = 0) buffer Y { float y[]; }; layout(binding = 1) uniform Line { float slope, start; }"


def test_an_array_as_a_uniform_block_is_read_when_the_launch_runs(device):
    kernel = device.kernel(glsl(f"{UNIFORM} line;", "if (i < 3) y[i] = line.slope * i + line.start;"))

    def line(table):
        kernel(3, y := device.empty(3), line=table[1:])  # which starts where no device can bind it
        kernel(3, z := device.empty(3), Line=table)
        return y, z

    for y, z in ways_to_run(device, line, table := numbers(device, 9, 2, 1)):
        assert (y.numpy().tolist(), z.numpy().tolist()) == ([1, 3, 5], [2, 11, 20])
    with device.record() as steps:
        y, z = line(table)
    table[:] = [0, 5, 7]
    steps.run()
    assert (y.numpy().tolist(), z.numpy().tolist()) == ([7, 12, 17], [5, 5, 5])
    kernel(3, table, line=table)  # it reads the block as it was before the launch
    assert table.numpy().tolist() == [5, 5, 5]
    kernel(3, y, line={"slope": 1, "start": 0})
    assert y.numpy().tolist() == [0, 1, 2]
    with pytest.raises(vkc.ArgumentError, match="line: expected at least 8 bytes, got 4"):
        kernel(3, y, line=table[:1])
    with pytest.raises(vkc.ArgumentTypeError, match="two values for 'slope'"):
        kernel(3, y, slope=1, line=table)


def test_an_array_of_uniform_blocks_and_an_array_for_a_sole_member(device):
    declared = f"{UNIFORM} lines[2]; layout(binding = 2) uniform T {{ vec4 table[2]; }};"
    kernel = device.kernel(glsl(declared, "if (i == 0) y[0] = lines[0].slope + lines[1].start + table[1].y;"))
    y = device.zeros(1)
    kernel(1, y, lines=[{"slope": 100, "start": 0}, numbers(device, 0, 20)], table=numbers(device, *range(8)))
    assert y.numpy()[0] == 125


def test_arrays_for_references_are_kept_alive_and_ordered(device):
    declared = "struct Pair { Floats from; uvec2 also; }; layout(push_constant) uniform P { Pair pair; uint64_t to; };"
    body = "if (i < 4) Floats(to).at[i] = pair.from.at[i] + Floats(pair.also).at[i];"
    kernel = device.kernel(glsl(REFERENCES + declared, body))

    def quadrupled(x):
        kernel(4, pair={"from": x, "also": x.copy()}, to=(twice := device.empty(4)))
        kernel(4, pair=(twice, twice), to=(y := device.empty(4)))
        return y

    for y in ways_to_run(device, quadrupled, x := numbers(device, 1, 2, 3, 4)):
        assert y.numpy().tolist() == [4, 8, 12, 16]
    with device.record() as steps:
        y = quadrupled(numbers(device, 0, 0, 1, 1))
    gc.collect()
    others = [device.zeros(4) for _ in range(8)]
    steps.run()
    assert y.numpy().tolist() == [0, 0, 4, 4]
    assert not np.any([each.numpy() for each in others])
    with pytest.raises(vkc.ArgumentTypeError, match=r"pair\.from: expected dtype float32, got int32"):
        kernel(4, pair=(x.view("i4"), x), to=y)
    with pytest.raises(vkc.ArgumentTypeError, match=r"to: expected an array on .*upload it"):
        kernel(4, pair=(x, x), to=np.zeros(4, "f4"))
    with pytest.raises(vkc.ArgumentError, match=r"pair\.from: .*start at a multiple of \d+ bytes"):
        kernel(4, pair=(x.view("u1")[2:14].view("f4"), x), to=y)


def test_a_recorded_function_keeps_an_array_whose_address_a_shader_stored(device):
    table = "layout(binding = 0) buffer T { Floats stored; };"
    store = device.kernel(glsl(f"{REFERENCES} {table} layout(push_constant) uniform P {{ Floats x; }};", "stored = x;"))
    follow = device.kernel(
        glsl(f"{REFERENCES} {table} layout(binding = 1) buffer Y {{ float y[]; }};", "y[0] = stored.at[0];")
    )

    @vkc.recorded
    def work(x):
        store(1, table := device.empty(1, "u8"), x=x.copy())
        follow(1, table, y := device.zeros(1))
        return y

    assert work(numbers(device, 7)).numpy()[0] == 7


def test_a_linked_list_lasts_until_its_nodes_are_freed(device):
    declared = """layout(buffer_reference) buffer Node; layout(buffer_reference) buffer Node { Node next; int value; };
    layout(binding = 0) buffer Y { int y[]; }; layout(binding = 1) uniform U { Node head; };"""
    body = "if (i == 0) for (Node n = head; uint64_t(n) != 0; n = n.next) y[0] = 10 * y[0] + atomicAdd(n.value, 1);"
    kernel, y, address = device.kernel(glsl(REFERENCES + declared, body)), device.zeros(1, "i4"), 0
    nodes = []
    for value in (3, 2, 1):
        nodes.append(device.array(np.array([(address, value)], NODE)))
        address = nodes[-1].address
    address = device.array(np.array([(address, 7)], NODE)).address  # of an array that nothing else refers to
    gc.collect()
    device.zeros(4)
    with device.record() as steps:
        kernel(1, y, head=address)
    used = device.memory_used
    for node in nodes:
        node.free()
    others = [device.zeros(4) for _ in range(8)]
    steps.run()
    assert (y.numpy()[0], np.any([each.numpy() for each in others])) == (7123, False)
    del steps, others
    assert device.memory_used == used - 3 * 256
    with pytest.raises(vkc.StateError, match="give the kernel the array itself"):
        vkc.recorded(lambda x: x.address)(y)


GROUPS = """layout(binding = 0) buffer Y { uint y[]; }; shared uint tile[4]; uint own = 5;
uint group() { uvec3 id = gl_WorkGroupID, all = gl_NumWorkGroups; return (id.z * all.y + id.y) * all.x + id.x; }"""
EXCHANGE = """uint me = gl_LocalInvocationIndex; own += gl_GlobalInvocationID.x + 1000 * gl_GlobalInvocationID.y;
tile[me] = own; barrier(); y[4 * group() + me] = tile[3 - me];"""


@pytest.mark.parametrize("counts", [(3, 1, 1), (70, 90, 2), (5, 0, 2)])
def test_an_indirect_launch_equals_a_direct_one(device, counts):
    kernel = device.kernel(glsl(GROUPS, EXCHANGE, "local_size_x = 2, local_size_y = 2"))
    _, y, x = np.indices(counts[::-1]).reshape(3, -1, 1)
    expected = np.append(5 + 2 * x + [1, 0, 1, 0] + 1000 * (2 * y + [1, 1, 0, 0]), [0] * 4)

    def launch(table):
        kernel.groups(table[1:], out := device.zeros(expected.size, "u4"))
        return out

    for out in ways_to_run(device, launch, numbers(device, 9, *counts, dtype="u4")):
        np.testing.assert_array_equal(out.numpy(), expected)
    kernel.groups(counts, out := device.zeros(expected.size, "u4"))
    np.testing.assert_array_equal(out.numpy(), expected)


def test_counts_that_the_launch_before_wrote_and_that_this_one_changes(device):
    kernel = device.kernel(
        glsl("layout(binding = 0) buffer Y { uint y[]; };", "atomicAdd(y[0], 1);", "local_size_x = 1")
    )
    counts = numbers(device, 100, 1, 1, dtype="u4")
    with device.record() as steps:
        for _ in range(3):
            kernel.groups(counts, counts)
    steps.run()
    steps.run()
    assert counts.numpy().tolist() == [6400, 1, 1]
    with pytest.raises(
        vkc.ArgumentTypeError, match=r"groups: expected an array of three uint32, got uint32 of shape \(2,\)"
    ):
        kernel.groups(counts[:2], counts)
    with pytest.raises(vkc.ArgumentTypeError, match=r"kernel\.groups\(\) launches indirectly"):
        kernel(counts, counts)
