"""Hints to unroll are obeyed up to a size."""

import pytest
from toolchain.lowering.lowering_tools import WORDS, shader_of
from toolchain.translate.tools import optimized

from vkcompute.toolchain.translate import CUDA, translate

DECLARATIONS = f"""{WORDS}
    layout(constant_id = 0) const uint N = 4;
    void spread(uint count) {{ [[unroll]] for (uint k = 0; k < count; k++) y[k + 1] += y[0]; }}"""
# Each has this many loops with a hint, and loses one hint when N is large.
LOOPS = {
    "plain": ("[[unroll]] for (uint k = 0; k < N * N; k++) y[k + 1] += y[0];", 1),
    "downwards": ("[[unroll]] for (int k = int(N * N); k >= 1; k -= 2) y[k] += y[0];", 1),
    "through a call": ("spread(min(N * N, 1000000u));", 1),
    "triangular": ("[[unroll]] for (uint r = 0; r < N; r++) [[unroll]] for (uint c = 0; c < r; c++) y[c] += y[r];", 2),
}


def hints(shader, **constants):
    return translate(shader.specialized(**constants), CUDA).source.count("#pragma unroll\n")


def hinted(code):
    return shader_of(code, DECLARATIONS, "EXT_control_flow_attributes")


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])
def test_only_a_long_loop_loses_its_hint(name, optimize):
    code, count = LOOPS[name]
    shader = optimized(hinted(code)) if optimize else hinted(code)
    assert (hints(shader), hints(shader, N=200)) == (count, count - 1)


def test_the_loop_over_an_own_array_keeps_its_hint():
    shader = hinted("""
        uint sums[64];
        for (uint k = 0; k < 64; k++) sums[k] = k;
        [[unroll]] for (uint turn = 0; turn < N; turn++) [[unroll]] for (uint k = 0; k < 64; k++) sums[k] += y[turn];
        y[0] = sums[y[0]];""")
    source = translate(shader.specialized(N=60), CUDA).source
    assert source.count("#pragma unroll") == 1
    assert "turn_ < 60u" in source.partition("#pragma unroll")[0]


def test_dead_loops_count_for_nothing():
    code = "if (N == 9) spread(100000); [[unroll]] for (uint k = 0; k < 100; k++) y[k + 1] += y[0];"
    assert hints(hinted(code)) == 1
