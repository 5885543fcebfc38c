"""Bundles with buffer references, whose addresses each host relocates to its own buffers."""

import re
from pathlib import Path

import numpy as np
import pytest
from export.hosts import assert_keeps_fields, manifest_of
from support import glsl

import vkcompute as vkc
from vkcompute.export import _addresses

FORMAT_2 = Path(__file__).parent / "format-2"
REFERENCES = """#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next; int value; };
"""
NODE = np.dtype({"names": ["next", "value"], "formats": ["u8", "i4"], "offsets": [0, 8], "itemsize": 16})


@pytest.fixture
def own(one_device, reopened):
    """An array whose address was taken lasts as long as its device."""
    return reopened(one_device)


@pytest.fixture
def small_addresses(monkeypatch):
    """As on a GPU whose addresses are so small that only their types tell them from other numbers."""
    monkeypatch.setattr(_addresses, "_NO_COINCIDENCE", 1 << 63)


def integers(device, *values):
    return device.array(np.array(values, "i4"))


def walker():
    """Appends each node's digit to y[0]."""
    declared = "layout(binding = 0) buffer Y { int y[]; }; layout(binding = 1) uniform U { Node head; };"
    body = "if (i == 0) for (Node n = head; uint64_t(n) != 0; n = n.next) y[0] = 10 * y[0] + n.value;"
    return glsl(REFERENCES + declared, body)


def records(*pairs):
    """With zeros for padding, which np.array would leave as it finds it."""
    made = np.zeros(len(pairs), NODE)
    made["next"], made["value"] = zip(*pairs, strict=True)
    return made


def linked(device, *values):
    """The head of a list whose nodes are arrays of their own, to which nothing else refers."""
    address = 0
    for value in reversed(values):
        node = device.array(records((address, value)))
        address = node.address
    return node


def bundled(replay, steps, folder, **named):
    if replay.target == "opengl":
        with pytest.raises(vkc.UnsupportedError, match="needs buffer_reference, which OpenGL lacks"):
            vkc.export.bundle(steps, folder, targets="opengl", **named)
        return None
    return vkc.export.bundle(steps, folder, targets=[replay.target], **named)


def test_addresses_in_constants_and_in_stored_buffers(replay, own, small_addresses, tmp_path, caplog):
    declared = """struct Pair { Ints from; uvec2 also; }; layout(push_constant) uniform P { Pair pair; uint64_t to; };
        layout(binding = 0) readonly buffer Table { uint64_t table[]; };"""
    body = "if (i < 2) Ints(to).at[i] = pair.from.at[i] + Ints(pair.also).at[i] + Ints(table[i]).at[0];"
    x, stored, sums, y = integers(own, 0, 0, 0), integers(own, 10, 20, 300, 400), own.empty(2, "i4"), integers(own, 0)
    unrelated = own.array(np.ones(1 << 16, "i4")).address
    table = own.array(np.array([stored[3:].address, stored[2:].address], "u8"))
    nodes = own.zeros(3, NODE)
    nodes[:] = records((linked(own, 3, 4).address, 2), (nodes.address, 1), (0, 9))
    with own.record() as steps:
        own.kernel(glsl(REFERENCES + declared, body))(2, table.copy(), pair=(x[1:], stored), to=sums)
        own.kernel(walker())(1, y, head=nodes[1:])
    if manifest := bundled(replay, steps, tmp_path / "b", inputs={"x": x}, outputs={"sums": sums, "y": y}):
        assert unrelated and manifest["needs"]["memory_bytes"] < 1000 and manifest["format"] == 2
        made = replay(tmp_path / "b", x=np.array([9, 1, 2], "i4"))
        assert (made["sums"].tolist(), made["y"].tolist()) == ([411, 322], [1234])
        assert "equal addresses" not in caplog.text


def test_the_recording_device_leaves_no_trace_and_a_list_may_grow_before_the_export(device, reopened, tmp_path):
    made = []
    for each in (reopened(device), reopened(vkc.device())):
        head, y = each.array(records((0, 1))), integers(each, 0)
        with each.record() as steps:
            each.kernel(walker())(1, y, head=head)
        head[:] = records((linked(each, 2, 3).address, 1))
        made.append(vkc.export.bundle(steps, tmp_path / str(len(made)), outputs={"y": y}, targets="spirv"))
    assert made[0] == made[1] and sum("addresses" in each for each in made[0]["buffers"]) == 3


def test_the_end_of_an_array_stays_its_end(on_vulkan, own, tmp_path):
    declared = "layout(binding = 0) buffer Y { int y[]; }; layout(push_constant) uniform P { uint64_t start, end; };"
    body = "if (i == 0) for (uint64_t at = start; at < end && y[0] < 999; at += 4) y[0] += Ints(at).at[0];"
    first, following, y = own.array(np.ones(64, "i4")), own.array(np.ones(64, "i4")), integers(own, 0)
    assert following.address == first.address + 256
    with own.record() as steps:
        own.kernel(glsl(REFERENCES + declared, body))(1, y, start=first, end=first.address + 256)
    vkc.export.bundle(steps, tmp_path / "b", outputs={"y": y}, targets="spirv")
    assert on_vulkan(tmp_path / "b")["y"].tolist() == [64]


def test_a_number_that_only_looks_like_an_address_is_kept(on_vulkan, own, small_addresses, tmp_path, caplog):
    declared = "layout(binding = 0) buffer Y { int y[]; }; layout(push_constant) uniform P { Ints from; };"
    x = integers(own, 0, 0)
    x[:] = (number := np.array([x.address], "u8").view("i4"))
    with own.record() as steps:
        own.kernel(glsl(REFERENCES + declared, "if (i < 2) y[i] = from.at[i];"))(2, y := own.empty(2, "i4"), x)
    vkc.export.bundle(steps, tmp_path / "b", outputs={"y": y}, targets="spirv")
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b")["y"], number)
    assert re.search("1 numbers in its data that equal addresses", caplog.text)


def test_addresses_that_no_host_could_relocate_are_refused(own, small_addresses, tmp_path):
    def export(launch, **inputs):
        with own.record() as steps:
            launch()
        vkc.export.bundle(steps, tmp_path / "b", inputs=inputs, outputs={"y": y})

    y, blank, x = integers(own, 0), own.empty(2, NODE), integers(own, 1)
    table, blocks = own.array(np.array([x.address], "u8")), "layout(binding = 0) buffer Y { int y[]; };"
    by_table = glsl(REFERENCES + blocks + "layout(binding = 1) buffer T { uint64_t t[]; };", "y[0] = Ints(t[0]).at[0];")
    pushed = glsl(REFERENCES + blocks + "layout(push_constant) uniform P { Ints p; };", "y[0] = p.at[0];")
    fixed = glsl(REFERENCES + blocks + "layout(constant_id = 0) const uint64_t AT = 0;", "y[0] = Ints(AT).at[0];")
    for launch, inputs, cause in [
        (lambda: own.kernel(walker())(1, y, head=blank), {"nodes": blank}, "inputs: nodes: holds addresses"),
        (lambda: own.kernel(by_table)(1, y, table), {"table": table}, "inputs: table: holds addresses"),
        (lambda: own.kernel(pushed)(1, y, x.address + (1 << 30)), {}, "a push constant points into no array"),
        (lambda: own.kernel(fixed, AT=x.address)(1, y), {}, "AT holds an address"),
    ]:
        with pytest.raises(vkc.UnsupportedError, match=cause):
            export(launch, **inputs)
    assert not list(tmp_path.iterdir())


def export_all_that_format_2_adds(device, folder):
    """Gives image * 2 + 1 + 20 + 300 + 4000, which `format-2` holds as its first release wrote it."""
    declared = """layout(binding = 0) uniform sampler2D source; layout(binding = 1, r32f) uniform image2D target;
        layout(binding = 2) uniform samplerBuffer table; layout(binding = 3) buffer Part { float at[]; } parts[2];
        layout(push_constant) uniform P { Node head; };"""
    body = """float added = texelFetch(table, 0).x + parts[1].at[0] + head.value + head.next.value;
        imageStore(target, ivec2(i, 0), 2 * texture(source, vec2((i + 0.5) / 2, 0.5)) + added);"""
    kernel, image = device.kernel(glsl(REFERENCES + declared, body, "local_size_x = 1")), device.empty((1, 2))
    table, part, counts = (device.array(np.array(*each)) for each in (([1], "f4"), ([20], "f4"), ([2, 1, 1], "u4")))
    head, target = linked(device, 300, 4000), device.empty_texture((1, 2), "r32f")
    with device.record() as steps:
        kernel.groups(counts, device.texture(image, "r32f").sampled(filter="nearest"), target, table, [part] * 2, head)
        outputs = {"texture": target, "array": device.array(target)}
    return vkc.export.bundle(steps, folder, inputs={"image": image}, outputs=outputs, targets="spirv")


def test_a_bundle_of_format_2_still_replays_and_keeps_its_fields(on_vulkan, own, tmp_path):
    made = on_vulkan(FORMAT_2, image=np.array([[1, 2]], "f4"))
    assert made["texture"].tolist() == made["array"].tolist() == [[4323, 4325]]
    assert_keeps_fields(manifest_of(FORMAT_2), export_all_that_format_2_adds(own, tmp_path / "b"))
