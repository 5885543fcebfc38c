"""Under VKCOMPUTE_DEBUG=1 a stray access raises at the next wait, changes nothing, and leaves the device usable."""

import functools
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import CORPUS, ptx_of, validation_errors

import vkcompute as vkc
from vkcompute.toolchain import debugging
from vkcompute.toolchain.debugging import layout
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import module_of
from vkcompute.toolchain.translate import CUDA, translate

ARRAYS = """#version 450
layout(local_size_x = 8, local_size_y = 2) in;
layout(constant_id = 0) const uint LENGTH = 2;
layout(binding = 0) buffer Y { uint y[]; };
layout(binding = 1) readonly buffer X { uint header; uvec2 pairs[]; } x;
layout(push_constant) uniform P { uint kind; int at; };
shared uint tile[4][LENGTH];
void main() {
    uint own[3] = uint[](1, 2, 3);
    if (gl_LocalInvocationIndex == 0) tile[1][0] = 9;
    barrier();
    if (gl_GlobalInvocationID != uvec3(11, 1, 0)) return;
    if (kind == 0) y[at] = 77;
    if (kind == 1) y[1] = x.pairs[uint(at)].y;
    if (kind == 2) y[1] = atomicAdd(y[at], 5);
    if (kind == 3) { tile[1][at] = 77; y[1] = tile[1][0]; }
    if (kind == 4) { own[at] = 77; y[1] = own[0]; }
    if (kind == 5) y[1] = x.pairs[0][at];
}"""
REFERENCES = """#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(binding = 0) buffer Links { Words links[]; };
layout(push_constant) uniform P { Words first; Words second; uint kind; int index; };
void main() {
    if (kind == 0) first.at[index] = 77;
    if (kind == 1) first.at[1] = second.at[index];
    if (kind == 2) (Word(first) + index).value = 77;
    if (kind == 3) atomicAdd(links[0].at[index], 1);
    if (kind == 4) links[0] = second;
}"""
BINDINGS = """#version 450
#extension GL_EXT_nonuniform_qualifier : require
layout(binding = 0) buffer Part { uint words[]; } parts[];
layout(binding = 1, r32ui) uniform writeonly uimage1D images[2];
layout(push_constant) uniform P { uint part, word, image; };
void main() {
    parts[0].words[0] = parts[1].words[0];
    parts[part].words[word] = 77;
    imageStore(images[image], 0, uvec4(77));
}"""
# Optimized, its loops have phis, and stores in their headers.
LOOPS = """#version 450
layout(binding = 0) buffer Y { uint y[]; };
layout(push_constant) uniform P { uint count; };
void main() {
    uint k = 0, sum = 0;
    do { sum += k; y[k] = sum; } while (++k < count);
    for (k = 0; k < 3; k++) { if (y[k] > 0) sum += atomicAdd(y[k], 1); }
    y[0] = sum;
}"""


@pytest.fixture(autouse=True)
def debug_mode(monkeypatch):
    monkeypatch.setenv("VKCOMPUTE_DEBUG", "1")


@functools.cache
def shader(text):
    return vkc.Shader.from_glsl(text, name="stray.comp")


@pytest.mark.parametrize(
    ("kind", "at", "line", "told", "verb", "then"),
    [
        (0, 64, 13, "index 64 is out of range for buffer 'y', which has 64 elements", "wrote", 1),
        (0, -1, 13, "index -1 is out of range for buffer 'y', which has 64 elements", "wrote", 1),
        (0, 1 << 30, 13, "index 1073741824 is out of range for buffer 'y', which has 64 elements", "wrote", 1),
        (1, 3, 14, "index 3 is out of range for buffer 'x.pairs', which has 3 elements", "read", 0),
        (1, -2, 14, "index 4294967294 (-2 as an int) is out of range for buffer 'x.pairs'", "read", 0),
        (2, 70, 15, "index 70 is out of range for buffer 'y'", "updated", 0),
        (3, 5, 16, "index 5 is out of range for shared array 'tile[1]', which has 5 elements", "wrote", 9),
        (4, 3, 17, "index 3 is out of range for local array 'own', which has 3 elements", "wrote", 1),
        (5, 2, 18, "index 2 is out of range for vector 'x.pairs[0]', which has 2 elements", "read", 0),
    ],
)
def test_a_stray_index(device, kind, at, line, told, verb, then):
    kernel, whole = device.kernel(shader(ARRAYS), LENGTH=5), device.array(np.ones(192, "u4"))
    y, x = whole[64:128], device.array(np.arange(10, 18, dtype="u4"))
    kernel((16, 2), y, x, kind=kind, at=at)
    with pytest.raises(vkc.ArrayIndexError) as raised:
        device.synchronize()
    assert str(raised.value).startswith(f"stray.comp:{line}: {told}")
    assert str(raised.value).endswith(f"; invocation (11, 1, 0) on {device.id} {verb} there")
    assert_array_equal(whole.numpy(), [1] * 65 + [then] + [1] * 126)
    kernel((16, 2), y, x, kind=kind, at=1)
    assert y.numpy()[1] == (77, 15, then, 9, 1, 13)[kind]


def test_recordings_plans_parts_and_indirect_launches(device, reopened):
    device = reopened(device, group_count=(1, 1, 1))  # which only a direct launch is held to
    kernel, y, x = device.kernel(shader(ARRAYS), LENGTH=5), device.zeros(64, "u4"), device.zeros(8, "u4")
    counts = device.array(np.array([2, 1, 1], "u4"))
    with device.record() as steps:
        kernel((16, 2), y, x, kind=0, at=64)
    planned = vkc.recorded(lambda y: kernel((16, 2), y, x, kind=0, at=64))
    for run in [steps.run, lambda: planned(y), lambda: kernel.groups(counts, y, x, kind=0, at=64)] * 4:
        run()
        with pytest.raises(vkc.ArrayIndexError, match=r"stray.comp:13: index 64 .* invocation \(11, 1, 0\)"):
            y.numpy()
    assert not y.numpy().any()


def test_references(device):
    if "buffer_reference" not in device.features:
        pytest.skip("it has no buffer references")
    kernel, whole, linked = device.kernel(shader(REFERENCES)), device.array(np.ones(128, "u4")), device.zeros(4, "u4")
    links = device.zeros(1, "u8")
    call = functools.partial(kernel, 1, links, first=whole[:64], second=whole[64:])
    with device.record() as steps:
        call(kind=3, index=3)
    for kind, index, told in [
        (0, 64, "9: index 64 of the reference 'first.at' .* byte 256 of an array of 256 bytes"),
        (0, 1 << 28, "9: index 268435456 of the reference 'first.at'"),
        (1, -1, "10: index -1 of the reference 'second.at' .* read there"),
        (2, 65, "11: the reference .* byte 260 of an array of 256 bytes"),
        (3, 2, r"12: index 2 of the reference 'links\[0\].at' .* is null"),
    ]:
        call(kind=kind, index=index)
        with pytest.raises(vkc.ArrayIndexError, match="stray.comp:" + told):
            device.synchronize()
    assert_array_equal(whole.numpy(), [1, 0] + [1] * 126)
    links[0] = linked.address
    steps.run()
    call(kind=0, index=63)
    call(kind=2, index=62)
    assert linked.numpy().tolist() == [0, 0, 0, 1] and whole.numpy()[61:65].tolist() == [1, 77, 77, 1]
    stored = device.zeros(4, "u4")
    call(kind=4, index=0, second=stored)
    call(kind=3, index=2)
    assert stored.numpy().tolist() == [0, 0, 1, 0]
    links[0] = linked.address
    linked.free()
    call(kind=3, index=0)
    with pytest.raises(vkc.ArrayIndexError, match=r"points into no array.*another library.*device.array"):
        device.synchronize()


def test_the_table_joins_arrays_that_overlap_or_are_too_many(monkeypatch):
    arrays = [(100, 50), (120, 10), (150, 10), (300, 0), (400, 4)]
    assert np.frombuffer(layout.array_table(0, arrays), "u8")[1:].tolist() == [3, 100, 150, 150, 160, 400, 404]
    monkeypatch.setattr(layout, "MOST_ARRAYS", 2)
    assert np.frombuffer(layout.array_table(0, arrays), "u8")[1:].tolist() == [2, 100, 160, 400, 404]


def test_arrays_of_bindings(device):
    parts = [device.zeros(count, "u4") for count in (8, 4)]
    images = [device.texture(np.zeros(1, "u4"), "r32ui") for _ in range(2)]
    call = functools.partial(device.kernel(shader(BINDINGS)), 1, parts, images)
    for part, word, image, told in [
        (1, 4, 1, r"8: index 4 .* buffer 'parts\[\].words', which has 4 elements"),
        (2, 1, 1, "8: index 2 .* array of bindings 'parts', which has 2 elements"),
        (0, 7, 2, "9: index 2 .* array of bindings 'images'"),
    ]:
        call(part=part, word=word, image=image)
        with pytest.raises(vkc.ArrayIndexError, match="stray.comp:" + told):
            device.synchronize()
    assert [each.numpy().tolist() for each in parts + images] == [[0] * 7 + [77], [0] * 4, [0], [77]]


def test_optimized_spirv_without_lines(device, tmp_path):
    (tmp_path / "plain.spv").write_bytes(shader(LOOPS).spirv)
    subprocess.run(["spirv-opt", "-O", "plain.spv", "-o", "loops.spv"], cwd=tmp_path, check=True)
    optimized, y = vkc.Shader.load(tmp_path / "loops.spv"), device.zeros(4, "u4")
    assert debugging._with_splittable_blocks(module_of(optimized)) is not module_of(optimized)
    device.kernel(optimized)(1, y, count=4)
    assert y.numpy().tolist() == [10, 2, 4, 6]
    device.kernel(optimized)(1, y, count=6)
    with pytest.raises(vkc.ArrayIndexError, match=r"^loops\.spv: index 4 is out of range for buffer 'y'"):
        y.numpy()
    assert y.numpy().tolist() == [19, 2, 4, 6]


def test_a_module_without_names_goes_by_bindings(one_device):
    module = module_of(shader(LOOPS))
    bare = module.encode(each for each in module.instructions if each.op not in (Op.Name, Op.MemberName))
    one_device.kernel(vkc.Shader(bare))(1, one_device.zeros(4, "u4"), 5)
    with pytest.raises(vkc.ArrayIndexError, match="shader: index 4 is out of range for buffer 'binding 0'"):
        one_device.synchronize()


def test_a_cooperative_matrix_that_ends_outside_its_buffer(device):
    product = vkc.Shader.load(CORPUS / "cooperative" / "half.spv").specialized(local_size_x=64, M=16, N=8, K=8)
    if not product.features - {"cooperative_matrix"} <= device.features:
        pytest.skip("it lacks halves")
    ones, whole = device.array(np.ones(128, "f2")), device.zeros(128, "f4")
    places = {"start": 0, "a_stride": 8, "b_stride": 8, "c_stride": 8, "steps": 1, "a_step": 0, "b_step": 0}
    call = functools.partial(device.kernel(product).groups, 1, ones, ones, device.zeros(128, "f4"), **places)
    call(whole[:124])
    with pytest.raises(vkc.ArrayIndexError, match="index 127 is out of range for buffer 'd', which has 124 elements"):
        device.synchronize()
    assert not whole.numpy().any()
    call(whole)
    assert (whole.numpy() == 8).all()


@pytest.mark.parametrize("text", [ARRAYS, REFERENCES], ids=["arrays", "references"])
def test_the_rewritten_shader_is_valid_and_compiles_for_cuda(text):
    made = debugging.prepared(shader(text), 8, may_log=True).shader
    assert not validation_errors(made.spirv)
    assert "atom" in ptx_of(translate(made, CUDA).source)


def test_the_line_of_an_included_file_and_what_was_printed_before(one_device, tmp_path, capsys):
    (tmp_path / "put.glsl").write_text("layout(binding = 0) buffer Y { uint y[]; };\nvoid put(uint k) { y[k] = 1; }")
    main = '#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT("before"); put(9); }'
    (tmp_path / "main.comp").write_text(f'#version 450\n#include "put.glsl"\n{main}')
    one_device.kernel(vkc.Shader.load(tmp_path / "main.comp"))(1, one_device.zeros(9, "u4"))
    with pytest.raises(vkc.ArrayIndexError, match=r"put\.glsl:2: index 9 "):
        one_device.synchronize()
    assert capsys.readouterr().out == "before\n"


def test_a_stray_that_no_wait_told_of_is_warned_of_at_the_close(one_device, reopened):
    device = reopened(one_device)
    device.kernel(shader(LOOPS))(1, device.zeros(4, "u4"), count=5)
    with pytest.warns(RuntimeWarning, match="stray.comp:6: index 4"):
        device.close()


def test_the_shader_the_library_and_check_are_as_without_it(one_device, monkeypatch):
    values = np.arange(1001, dtype="f4")[::-1].copy()
    assert_array_equal(vkc.primitives.sort(values, device=one_device), values[::-1])
    report = vkc.check.cross_check(shader(LOOPS), 1, {"y": np.zeros(4, "u4"), "count": 5}, devices=one_device)
    assert not report.ok and "past its end" in str(report)
    monkeypatch.setenv("VKCOMPUTE_DEBUG", "0")
    assert vkc.Shader.from_glsl(LOOPS, name="stray.comp").spirv == shader(LOOPS).spirv
    assert not one_device.kernel(shader(LOOPS))._debugged.sites


def test_files_are_named_in_any_script(one_device, tmp_path):
    (folder := tmp_path / "données").mkdir()
    (folder / "写").write_text("void far() { y[9] = 1; }\n", "utf-8")
    main = '#version 450\nlayout(binding = 0) buffer Y { uint y[]; };\n#include "写"\n'
    main += "void main() { y[3] = 1; far(); } // é"
    (folder / "é.comp").write_text(main, "utf-8")
    kernel = one_device.kernel(vkc.Shader.load(folder / "é.comp"))
    for length, place in ((2, "données/é.comp:4:"), (4, "données/写:1:")):
        kernel(1, one_device.zeros(length, "u4"))
        with pytest.raises(vkc.ArrayIndexError, match=place):
            one_device.synchronize()
