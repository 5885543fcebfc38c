"""When CUDA and OpenCL use the texture hardware, and that its mirrors follow their textures.

OpenCL on the CPU has images too, which it is made to use here.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import glsl
from toolchain.translate.texture_tools import COUNT, assert_sampled, random_requests, random_texture
from toolchain.translate.tools import corpus, ptx_of

import vkcompute as vkc
from vkcompute import Sampler
from vkcompute.runtime.backends.cuda import pitched
from vkcompute.runtime.backends.texture_units import Refresh
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate import CUDA, HardwareUnit, TextureState, translate

SHAPE = (2, 3, 8)  # of a volume, which both APIs read through a mirror
GROUP = "local_size_x = 8, local_size_y = 3, local_size_z = 2"
SHIFTING = glsl(
    "layout(binding = 0) uniform sampler3D source; layout(binding = 1, r32f) uniform writeonly image3D target;",
    """ivec3 p = ivec3(gl_GlobalInvocationID);
    imageStore(target, p, texture(source, (p + vec3(1.5, 0.5, 0.5)) / vec3(8, 3, 2)));""",
    GROUP,
)


@pytest.fixture(params=[found.id for found in vkc.devices() if found.api != "vulkan"])
def own(request, reopened):
    """A device that is opened anew, and that uses the hardware."""
    device = reopened(vkc.device(request.param))
    if device.api == "opencl":
        units_of(device).has_hardware = True
    return device


@pytest.fixture
def refreshes(own, monkeypatch):
    """The views that have been refreshed outside any replay's own commands."""
    views, units = [], units_of(own)
    enqueue = units._enqueue

    def noting(step):
        assert type(step) is Refresh
        views.append(step.view)
        enqueue(step)

    monkeypatch.setattr(units, "_enqueue", noting)
    return views


def units_of(device):
    return device._stream._backend._units


def textures_in_hardware(kernel):
    """For each variant that has been compiled."""
    return [sorted({unit.texture for unit in state.units}) for _, state in kernel._program.variants]


def volume(seed):
    return np.random.default_rng(seed).integers(0, 100, SHAPE).astype("f4")


def shifter(device):
    kernel = device.kernel(SHIFTING)

    def shift(source, target=None):
        target = target or device.empty_texture(SHAPE, "r32f")
        kernel(SHAPE[::-1], source.sampled(address="repeat"), target)
        return target

    shift.kernel = kernel
    return shift


def assert_shifted(texture, pixels, times=1):
    assert_allclose(texture.numpy(), np.roll(pixels, -times, axis=2), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "sampler"),
    [("rgba8", Sampler(address="border")), ("r32f", Sampler(address="mirror"))],
)
def test_the_hardware_samples_each_kind(own, name, sampler):
    rng = np.random.default_rng(0)
    kinds = {"line": ("1d", 9), "lines": ("1d_array", 3, 7), "planes": ("2d_array", 3, 5, 4), "volume": ("3d", 5, 3, 6)}
    made = [random_texture(own, rng, shape, name, kind) for kind, *shape in kinds.values()]
    kernel, requests, y = own.kernel(corpus("sampling_kinds")), random_requests(rng), own.zeros((COUNT, 6, 4))
    kernel(COUNT, own.array(requests), y, *(texture.sampled(sampler) for texture, _ in made))
    (line, lines, planes, solid), at, y = (image for _, image in made), requests["at"], y.numpy().swapaxes(0, 1)
    assert textures_in_hardware(kernel) == [[0, 1, 2, 3]]
    assert_sampled(y[0], line, sampler, at / requests["divisor"][:, None])
    assert_sampled(y[3], solid, sampler, at, offset=np.array([1, 0, -2]))
    rows = slice(None) if own.is_gpu else at[:, 3] < 0.5  # PoCL takes any later layer for the last
    assert_sampled(y[1][rows], lines, sampler, at[rows][:, [0, 3]], offset=2)
    assert_sampled(y[2][rows], planes, sampler, at[rows][:, [0, 1, 3]])


@pytest.mark.parametrize(
    ("name", "levels", "sampler", "apis"),
    [
        ("rgba8", 1, Sampler(), {"cuda", "opencl"}),
        ("r8", 1, Sampler(address="border", border="black"), {"cuda", "opencl"}),
        ("rgba8", 1, Sampler(address="border", border="black"), {"cuda"}),
        ("rgba8", 1, Sampler(address=("clamp", "repeat")), {"cuda"}),
        ("rgba8", 1, Sampler(filter="nearest"), {"cuda"}),
        ("rgba8", 2, Sampler(), {"cuda"}),
        ("rgba8", 2, Sampler(filter="nearest"), set()),
        ("r32f", 1, Sampler(filter="nearest"), {"cuda"}),
        ("rgba32f", 1, Sampler(), set()),
        ("rgb10_a2", 1, Sampler(), set()),
    ],
)
def test_what_each_api_gives_the_hardware(own, name, levels, sampler, apis):
    texture = own.empty_texture((5, 7), name, levels=levels)
    kernel, requests = own.kernel(corpus("sampling_plane")), own.array(random_requests(np.random.default_rng(0)))
    own._stream.start_recording(lambda: True)  # which gives the launch, with nothing compiled
    kernel(1, requests, own.empty((64, 5, 4)), texture.sampled(sampler))
    commands = own._stream.end_recording().commands
    own.synchronize()
    (step,), _ = units_of(own).schedule(commands)
    assert step.state.units == (HardwareUnit(0, sampler),) * (own.api in apis)


@pytest.mark.parametrize("read", ["texelFetch(source, p, 0)", "texture(source, (p + 0.5) / vec2(5, 3))"])
def test_bytes_that_are_read_in_a_loop_go_through_the_hardware(own, read):
    declared = "layout(binding = 0) uniform sampler2D source; layout(binding = 1) buffer Y { vec4 y[]; };"
    body = f"for (int k = 0; k < 5 && i == 0; k++) {{ ivec2 p = ivec2(4 * k - 4, 1); y[k] = {read}; }}"
    texture, image = random_texture(own, np.random.default_rng(0), (3, 5), "rgba8", "2d")
    kernel, y = own.kernel(glsl(declared, body)), own.zeros((5, 4))
    kernel(1, texture.sampled(filter="nearest", address="border"), y)
    assert textures_in_hardware(kernel) == [[0]]
    assert_allclose(y.numpy(), image.fetch(np.array([(4 * k - 4, 1) for k in range(5)])), rtol=3e-7)


def test_a_mirror_is_refreshed_once_after_each_write(own, refreshes):
    shift, source = shifter(own), own.texture(volume(0), "r32f")
    for _ in range(3):
        assert_shifted(shift(source), volume(0))
    assert (len(refreshes), textures_in_hardware(shift.kernel)) == (1, [[0]])
    source.write(volume(1))
    assert_shifted(target := shift(source), volume(1))
    shift(target, source)
    assert_shifted(shift(source), volume(1), 3)
    assert len(refreshes) == 4


def test_replays_keep_mirrors_fresh(own, refreshes):
    shift, (a, b, c) = shifter(own), (own.texture(volume(seed), "r32f") for seed in range(3))
    with own.record() as only_writing:  # prepared while `a` has no mirror
        shift(c, a)
    with own.record() as back_and_forth:
        for source, target in ((a, b), (b, a), (a, b)):
            shift(source, target)
    back_and_forth.run()
    back_and_forth.run()
    assert_shifted(b, volume(0), 5)
    assert len(refreshes) == 1  # since each run leaves the mirror of `a` fresh
    assert_shifted(shift(b), volume(0), 6)  # but not that of `b`
    only_writing.run()
    back_and_forth.run()
    assert_shifted(b, volume(2), 4)
    only_writing.run()
    assert_shifted(shift(a), volume(2), 2)


def test_recorded_functions_keep_mirrors_fresh(own):
    shift, source = shifter(own), own.empty_texture(SHAPE, "r32f")

    @vkc.recorded
    def twice(source, pixels):
        source.write(pixels)
        return shift(shift(source))

    for seed in range(8):
        assert_shifted(twice(source, own.array(volume(seed))), volume(seed), 2)
        assert_shifted(shift(source), volume(seed))


def test_each_level_has_a_mirror_of_its_own(own, refreshes):
    shift, pyramid = shifter(own), own.empty_texture([2 * size for size in SHAPE], "r32f", levels=3)
    for seed in range(2):
        pyramid.level(1).write(volume(seed))
        assert_shifted(shift(pyramid.level(1)), volume(seed))
        pyramid.level(2).write(np.zeros((1, 1, 4), "f4"))
        assert_shifted(shift(pyramid.level(1)), volume(seed))
    assert len(refreshes) == 2


def test_a_texture_that_the_launch_writes_is_read_without_the_hardware(own):
    shift, texture = shifter(own), own.texture(np.ones(SHAPE, "f4"), "r32f")
    assert_array_equal(shift(texture, texture).numpy(), 1)
    assert textures_in_hardware(shift.kernel) == [[]]


def test_mirrors_are_bounded_and_freed_with_their_textures(own):
    shift, units = shifter(own), units_of(own)
    units._room = volume(0).nbytes
    first, second = (own.texture(volume(seed), "r32f") for seed in range(2))
    assert_shifted(shift(first), volume(0))
    assert_shifted(shift(second), volume(1))
    assert (textures_in_hardware(shift.kernel), units._room) == ([[0], []], 0)
    first.free()
    own.trim()
    assert (len(units._views), units._room) == (1, volume(0).nbytes)
    own.close()
    assert not units._views


def test_a_texture_too_large_for_the_hardware_is_still_sampled(own):
    body = "if (i == 0) y[0] = texture(source, vec2(0.5, 1)).x;"
    kernel = own.kernel(
        glsl("layout(binding = 0) uniform sampler2D source; layout(binding = 1) buffer Y { float y[]; };", body)
    )
    height = own.limits.texture_size
    kernel(1, own.texture(np.arange(height, dtype="f4")[:, None], "r32f").sampled(), y := own.zeros(1))
    assert y.numpy()[0] == height - 1


def test_rows_and_levels_are_aligned_for_cuda():
    levels = pitched.levels_of(TextureLayout("rgba8", "2d", 9, 20, levels=3))
    assert levels == {0: (0, 36, 64, 20), 720: (1536, 16, 32, 10), 880: (2048, 8, 32, 5)}
    assert pitched.stored_bytes(volume_layout := TextureLayout("r8", "3d", 3, 3, 3, 2)) == volume_layout.nbytes


@pytest.mark.parametrize(
    ("name", "formats", "units", "instructions"),
    [
        ("sampling_kinds", ["rgba8"] * 4, [0, 1, 2, 3], ["tex.level.2d", "tex.level.a2d", "tex.level.3d"]),
        ("sampling_cubes", ["r16f"] * 2, [0, 1], ["tex.level.cube", "tex.level.acube"]),
        ("texel_formats", ["rg8", "r8i", "r8ui"] * 2, [], ["tex.2d"]),
    ],
)
def test_cuda_c_for_the_hardware_compiles(name, formats, units, instructions):
    shader, sampler = corpus(name), Sampler()
    chosen = tuple(HardwareUnit(texture, sampler) for texture in units) or (HardwareUnit(0, None),)
    samplers = (sampler,) * sum(each.usage == "sampled" for each in shader.textures)
    state = TextureState(tuple(formats), (False,) * len(formats), samplers, chosen, is_pitched=True)
    ptx = ptx_of(translate(shader, CUDA, distinct=True, textures=state).source)
    assert [each for each in instructions if each in ptx] == instructions


@pytest.mark.parametrize(("taps", "is_inlined"), [(1, True), (64, False)])
def test_a_shader_that_samples_in_many_places_calls_one_function(own, taps, is_inlined):
    declared = "layout(binding = 0) uniform sampler2D source; layout(binding = 1) buffer Y { vec4 y[]; };"
    body = "".join(f"y[{k}] = texture(source, vec2({k + 1} / 128.0, 0.5));" for k in range(taps))
    kernel, y = own.kernel(glsl(declared, body, "local_size_x = 1")), own.zeros((taps, 4))
    assert not kernel._program.variants  # nothing is compiled for formats that may never come
    kernel(1, own.texture(np.arange(512, dtype="f4").reshape(1, 128, 4), "rgba32f").sampled(), y)
    assert_array_equal(y.numpy().ravel(), np.arange(4 * taps) + 2)
    assert [state.is_inlined for _, state in kernel._program.variants] == [is_inlined]
