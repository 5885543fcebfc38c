"""Barriers that not all of a group reach, and waiting on other groups, as found without a run.

A dozen cases share one compiled module, in which a specialization constant chooses among them.
"""

import functools
import subprocess

import pytest

import vkcompute as vkc
from vkcompute.check._portability import _compilers, _static
from vkcompute.toolchain.shader import load_with_lines

HEAD = """#version 450
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const int CASE = 0;
layout(constant_id = 1) const bool OFF = false;
layout(constant_id = 2) const uint ZERO = 0;
layout(constant_id = 3) const float SCALE = 1;
layout(binding = 0) buffer X { uint x[]; };
layout(binding = 1) coherent buffer F { uint counter, turn, flags[]; };
layout(binding = 2) volatile buffer V { uint signal; };
layout(binding = 3, r32ui) coherent uniform uimage2D picture;
layout(buffer_reference) coherent buffer Flag { uint value; };
layout(push_constant) uniform P { uint n, m; uvec2 size; Flag far; };
shared uint s[64], one;
uint kept;
struct Work { uint own, whole; };
void wait() { barrier(); }
void wait_if(bool is_wanted) { if (is_wanted) barrier(); }
bool is_outside(uint at) { if (at >= n) return true; return false; }
uint twice(uint a) { return 2 * a; }
void put(out uint to, uint value) { to = value; }
void write(uint at) { if (at >= n) return; x[at] = 1; }
uint peek(uint at) { return atomicOr(flags[at], 0); }
uint await(uint at) { for (;;) { uint seen = peek(at); if (seen != 0) return seen; } }
uint root(uint a) { while (flags[a] != a) a = flags[a]; return a; }
void main() { uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x, g = gl_WorkGroupID.x;
"""
DIVERGENT = [
    "if (i >= n) return; barrier();",
    "if (i < n) { x[i] = 1; barrier(); }",
    "if (l < 32) barrier(); else barrier();",
    "if (i >= 1000) return; barrier();",
    "if (i > 1024) return; barrier();",
    "if (l == 0) wait();",
    "wait_if(g < n); wait_if(i < n);",
    "if (is_outside(i)) return; barrier();",
    "uint a; put(a, i); if (a < n) barrier();",
    "kept = twice(i); if (kept < n) barrier();",
    "if (g >= m || i >= size.x) return; barrier();",
    "if (i < size.x && x[i] > 0) barrier();",
    "if (any(greaterThanEqual(gl_GlobalInvocationID.xy, size))) return; barrier();",
    "if (ivec2(gl_GlobalInvocationID).x >= imageSize(picture).x) return; barrier();",
    "if (i >= x.length()) return; barrier();",
    "if (i * m + l >= n) return; barrier();",
    "if ((i * m + g) / 4 >= n) return; barrier();",
    "if (i / m >= n) return; barrier();",
    "if (float(i) * 0.5 > float(n)) return; barrier();",
    "for (uint k = l; k < n; k += 64) barrier();",
    "for (uint k = l; k < 100; k += 64) barrier();",
    "for (uint k = i; k < n; k += 64 * gl_NumWorkGroups.x) barrier();",
    "for (uint k = 0; k < l; k++) barrier();",
    "for (uint k = 32; k > 0; k >>= 1) if (l < k) { s[l] += s[l + k]; barrier(); }",
    "for (uint k = 32; k > 0; k >>= 1) { barrier(); if (l >= k) return; }",
    "for (uint k = 0; k < n; k++) { if (k * 64 + l >= m) break; barrier(); }",
    "for (uint k = 0; k < n; k++) { if ((l & 1) == 1) continue; barrier(); }",
    "for (uint k = 0; ; k++) { if (k < l) continue; barrier(); if (k > n) break; }",
    "uint k = l; do { barrier(); k *= 2; } while (k < n);",
    "uint trips = 0; for (uint k = l; k < n; k += 64) trips++; for (; trips > 0; trips--) barrier();",
    "uint trips = 1; if (l < n) trips = 2; for (uint k = 0; k < trips; k++) barrier();",
    "bool is_live = true; if (i >= n) is_live = false; if (is_live) barrier();",
    "switch (l % 3) { case 0: barrier(); break; default: x[i] = 1; }",
    "Work work = Work(i, g); if (work.own < n) barrier();",
    "if (gl_SubgroupID == 0) barrier();",
    "if (subgroupElect()) barrier();",
    "if (atomicAdd(counter, 1) >= n) return; barrier();",
    "if (l >= min(64u, n - 64 * g)) return; barrier();",
    "if (l < min(16u, 32u)) barrier();",
    "if ((l & 2) != 0) wait();",
    "uint a[2] = {g, i}; if (a[1] < n) barrier();",
    "if (l >= n) { x[i] = 0; } else { wait(); }",
    "if (!(i < n)) return; for (uint k = 0; k < 4; k++) barrier();",
    "for (uint k = 1; k < 64; k *= 2) if (l % (2 * k) == 0) barrier();",
    "for (uint k = 1; k < 64; k *= 2) if ((l & k) == 0) barrier();",
    "uint k = l; while (k > 0) { barrier(); k >>= 1; }",
    "if (l < 8 ? g < n : false) barrier();",
]
DOUBTFUL = [
    "if (x[i] > 0) barrier();",
    "for (uint k = 0; k < x[i]; k++) barrier();",
    "while (s[l] > 0) { s[l]--; barrier(); }",
    "if (subgroupAny(x[i] > 0)) barrier();",
    "if (imageLoad(picture, ivec2(i, 0)).x == 0) return; barrier();",
]
UNIFORM = [
    "bool is_live = i < n; if (is_live) s[l] = x[i]; barrier(); if (is_live) x[i] = s[0];",
    "barrier(); if (i >= n) return; x[i] = 1;",
    "write(i); barrier();",
    "wait_if(g < n); x[i] = twice(i); if (twice(g) < n) barrier();",
    "if (g * 64 >= n) return; barrier();",
    "if (i - l >= n) return; barrier();",
    "if (i / 64 >= n || (i >> 7) == m || (i & ~63u) > n) return; barrier();",
    "if (i >= 1024 || l >= 64 || i >= n * 64) return; barrier();",
    "if (i >= ((n + 63) & ~63u) || i >= (m + 63) / 64 * 64 || i >= n - n % 64) return; barrier();",
    "if (gl_GlobalInvocationID.y >= n) return; barrier();",
    "uvec3 p = gl_GlobalInvocationID; p.x = g; if (any(greaterThan(p.xy, size))) return; barrier();",
    "Work work; work.own = i; work.whole = g; if (work.whole < n) barrier();",
    "uint a = i; x[a] = 0; a = g; if (a < n) barrier();",
    "uint a = g; if (a < n) barrier(); a = i; x[a] = 0;",
    "for (uint k = l; k < 256; k += 64) barrier();",
    "for (uint k = n + l; k < n + 256; k += gl_WorkGroupSize.x) barrier();",
    "for (uint j = 0; j < n; j++) for (uint k = j + l; k < j + 128; k += 64) barrier();",
    "for (uint k = 4 * l; k < 4 * l + 4; k++) barrier();",
    "for (uint k = 0; k < n; k += 64) { if (k + l < n) s[l] = x[k + l]; barrier(); }",
    "for (uint k = 0; k < n; k++) { barrier(); if (l > k) continue; x[i]++; }",
    "for (uint k = l; k < n; k += 64) { if (x[k] == 0) break; } barrier();",
    "for (uint k = 32; k > 0; k >>= 1) { if (l < k) s[l] += s[l + k]; barrier(); }",
    "if (l == 0) one = atomicAdd(counter, 1); barrier(); if (one >= n) return; barrier();",
    "for (uint k = x[g]; k < x[g + 1]; k++) barrier();",
    "switch (l % 3) { case 0: x[i] = 0; break; default: x[i] = 1; } barrier();",
    "switch (l / 64) { case 0: barrier(); break; default: return; }",
    "if (OFF && i >= n) return; barrier();",
    "if (i >= n && twice(ZERO) > 0) return; barrier();",
    "if (i >= n) { if (SCALE != 1) return; } barrier();",
    "for (uint k = 0; k < ZERO; k++) if (i < n) barrier();",
    "if (l < 32) { subgroupBarrier(); memoryBarrierShared(); }",
    "for (uint k = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; k < 128; k += 64) barrier();",
    "if (subgroupBroadcastFirst(g) < n) barrier();",
    "for (int k = 255 - int(l); k >= 0; k -= 64) barrier();",
    "uint a[2] = {g, i}; if (a[0] < n) barrier();",
    "if (min(l, 100u) < 64 && max(l, 64u) == 64) barrier();",
    "bool is_done = false; for (uint k = 0; k < n; k++) { if (!is_done) is_done = x[i] > k; barrier(); }",
    "if ((gl_GlobalInvocationID / gl_WorkGroupSize).x >= n) return; barrier();",
    "if ((g << 6 | l) >= 128) return; barrier();",
    "for (uint k = l; k < 64 * uint(ceil(n / 64.0)); k += 64) barrier();",
]
WAITING = [
    "while (atomicAdd(flags[g - 1], 0) == 0) {}",
    "uint seen; do { seen = peek(g - 1); } while (seen == 0); x[g] = seen;",
    "while (flags[g - 1] == 0) memoryBarrierBuffer();",
    "while (signal != g) {} signal = g + 1;",
    "while (x[g - 1] == 0) {} x[g] = 1;",
    "while (far.value < g) {}",
    "while (imageLoad(picture, ivec2(g - 1, 0)).x == 0) {}",
    "while (imageAtomicOr(picture, ivec2(g - 1, 0), 0) == 0) {}",
    "uint spins = 0; while (peek(g - 1) == 0) spins++; x[g] = spins;",
    "for (uint k = 0; k < g; k++) while (peek(k) == 0) {}",
    "for (uint k = 0; peek(g - 1) == 0; k++) if (ZERO > 0 && k > ZERO) break;",
    "uint k = g - 1; while (true) { uint f = peek(k); if (f == 2) break; if (f == 1) { x[g] += x[k]; k--; } }",
    "for (int k = int(g) - 1; k >= 0;) { uint f = flags[k]; if (f == 0) continue; if (f == 2) break; k--; }",
    "uint k = g - 1, f = 0; while (f != 2) { f = peek(k); k -= f == 1 ? 1 : 0; }",
    "uint k = g; for (;;) { if (l == 0) one = peek(k); barrier(); uint f = one; barrier(); if (f > 1) break; "
    "if (f == 1) k--; }",
    "bool is_done = false; while (!is_done) { if (peek(g - 1) != 0) { flags[g] = 1; is_done = true; } }",
    "while (atomicCompSwap(turn, 0, 1) != 0) {} x[0]++; atomicExchange(turn, 0);",
    "while (atomicExchange(turn, 1) == 1) {} x[0]++; turn = 0;",
    "for (bool is_done = false; !is_done;) if (atomicCompSwap(turn, 0, i + 1) == 0) { turn = 0; is_done = true; }",
    "uint ticket = atomicAdd(counter, 1); while (turn != ticket) {} atomicAdd(turn, 1);",
    "if (l == 0 && g > 0) one = await(g - 1); barrier();",
    "while (atomicLoad(flags[g - 1], gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire) == 0) {}",
    "while (atomicCompSwap(flags[g - 1], 1, 1) != 1) {}",
    "for (uint delay = 1; peek(g - 1) == 0; delay *= 2) for (uint k = 0; k < delay; k++) s[l]++;",
    "uint k = g; for (;;) { uint f = peek(k - l); "
    "if (subgroupAll(f != 0)) { if (subgroupAny(f == 2)) break; k -= 4; } }",
    "do { barrier(); if (l == 0) one = peek(g - 1); barrier(); } while (one == 0);",
    "uint k = g - 1; for (;;) { uint f; do { f = peek(k); } while (f == 0); if (f == 2) break; k--; }",
    "while (turn != 0 || atomicExchange(turn, 1) != 0) {} turn = 0;",
    "for (uint spins = 0; peek(g - 1) == 0; spins++) if (spins == 100) x[g] = 1;",
]
GRID_BARRIERS = [
    "if (l == 0) { atomicAdd(counter, 1); while (atomicAdd(counter, 0) < gl_NumWorkGroups.x) {} } barrier();",
    "atomicAdd(counter, 1); while (counter < n) {}",
    "uint old = turn; if (atomicAdd(counter, 1) == n - 1) turn = old + 1; else while (turn == old) {}",
    "flags[g] = 1; for (uint k = 0; k < gl_NumWorkGroups.x; k++) while (flags[k] == 0) {}",
]
NOT_WAITING = [
    "uint old = counter, was; do { was = old; old = atomicCompSwap(counter, was, was * 3); } while (old != was);",
    "uint old; do { old = peek(0); } while (atomicCompSwap(flags[0], old, old + i) != old);",
    "for (;;) { uint old = counter; if (old >= i || atomicCompSwap(counter, old, i) == old) break; }",
    "for (bool is_done = false; !is_done;) { uint old = counter; if (old >= i) is_done = true; "
    "else is_done = atomicCompSwap(counter, old, i) == old; }",
    "uint a = i; while ((a = atomicExchange(counter, atomicExchange(counter, 0) + a)) != 0) {}",
    "for (uint k = atomicAdd(counter, 1); k < turn; k = atomicAdd(counter, 1)) x[k] = 1;",
    "for (;;) { if (l == 0) one = atomicAdd(counter, 1); barrier(); uint k = one; barrier(); if (k >= turn) break; }",
    "uint k = 0; while (k < 100 && peek(g - 1) == 0) k++; if (k == 100) x[g] = x[g - 1];",
    "uint k = 0; while (peek(g - 1) == 0 && k++ < n) {}",
    "uint k = g - 1, spins = 0; for (;;) { uint f = peek(k); if (f == 2) break; "
    "if (f == 1 || ++spins > 9) { if (k == 0) break; k--; spins = 0; } }",
    "for (uint k = i % n; atomicCompSwap(flags[k], 0, i) != 0; k = (k + 1) % n) {}",
    "x[i] = root(i);",
    "uint a = i, b = x[i]; for (;;) { a = root(a); b = root(b); if (a == b || atomicCompSwap(flags[a], a, b) == a) "
    "break; }",
    "while (flags[i] > 1) flags[i] /= 2;",
    "do { barrier(); if (l == 0) flags[g] = 0; barrier(); if (x[i] > 0) { x[i]--; flags[g] = 1; } barrier(); } "
    "while (flags[g] != 0);",
    "for (uint k = 0; k < counter; k++) x[k] = 0;",
    "uint a = 0, b = n; while (a < b) { uint c = (a + b) / 2; if (flags[c] < i) a = c + 1; else b = c; } x[i] = a;",
    "if (atomicAdd(counter, 1) == gl_NumWorkGroups.x - 1) for (uint k = 0; k < n; k++) x[0] += flags[k];",
    "if (OFF) while (peek(g - 1) == 0) {}",
    "for (uint k = 0; k < 1000; k++) if (atomicCompSwap(turn, 0, 1) == 0) { x[0]++; turn = 0; break; }",
    "if (l == 0) one = 0; for (;;) { if (peek(g - 1) != 0 || one > 9) break; one++; }",
    "uint k = flags[i]; while (k != 0) { x[i] += k; k = flags[k]; }",
    "uint a = i; for (;;) { uint old = atomicMin(flags[a], x[a]); if (old == a) break; a = old; }",
]
CASES = DIVERGENT + DOUBTFUL + UNIFORM + WAITING + GRID_BARRIERS + NOT_WAITING
EVERYONE = ("nvidia", "amd", "intel", "apple", "minimum", "portable")


@pytest.fixture(scope="module", params=["as compiled", "optimized"])
def found(request, tmp_path_factory):
    """Gives the findings of a case."""
    folder = tmp_path_factory.mktemp("static")

    @functools.cache
    def compiled(part):
        rows = [f"if (CASE == {at}) {{ {body} }}" for at, body in enumerate(CASES) if at // 12 == part]
        (folder / "cases.comp").write_text(HEAD + "\n".join(rows) + "\n}")
        shader = load_with_lines(folder / "cases.comp", None, ())
        if request.param == "optimized":
            command = ["spirv-opt", "-O", "-", "-o", "-"]
            shader = vkc.Shader(subprocess.run(command, input=shader.spirv, capture_output=True, check=True).stdout)
        return shader

    return lambda body: list(_static.findings(compiled(CASES.index(body) // 12).specialized(CASE=CASES.index(body))))


@pytest.mark.parametrize("body", DIVERGENT + DOUBTFUL)
def test_a_barrier_that_not_all_reach(found, body):
    severity = "failure" if body in DIVERGENT else "warning"
    assert {(each.kind, each.severity) for each in found(body)} == {("barrier", severity)}


@pytest.mark.parametrize("body", WAITING + GRID_BARRIERS)
def test_waiting_on_another_group(found, body):
    concerned = EVERYONE if body in GRID_BARRIERS else EVERYONE[3:]
    assert [(each.kind, each.severity, each.profiles) for each in found(body)] == [("waiting", "failure", concerned)]


@pytest.mark.parametrize("body", UNIFORM + NOT_WAITING)
def test_sound_code_has_no_finding(found, body):
    assert found(body) == []


def test_a_barrier_in_one_subgroup_concerns_those_whose_subgroups_are_smaller_than_the_group(found):
    (finding,) = found("if (gl_SubgroupID == 0) barrier();")
    assert finding.cause.startswith("with subgroups of 4, 8, 16 or 32, ") and "gl_SubgroupID" in finding.cause


HLSL = """RWStructuredBuffer<uint> x; globallycoherent RWStructuredBuffer<uint> flags; cbuffer P { uint n; };
[numthreads(8, 8, 1)] void main(uint3 id : SV_DispatchThreadID, uint3 group : SV_GroupID) {
    if (group.x >= n || id.z >= n) return;
    GroupMemoryBarrierWithGroupSync();
    if (id.y >= n) return;
    GroupMemoryBarrierWithGroupSync();
    for (uint seen = 0; seen == 0;) InterlockedOr(flags[group.x - 1], 0, seen);
    x[id.x] = flags[group.x] = 1;
}"""


@pytest.mark.parametrize("ending", ["hlsl", "slang"])
def test_other_languages(tmp_path, ending):
    (tmp_path / f"it.{ending}").write_text(HLSL)
    barrier, waiting = _static.findings(load_with_lines(tmp_path / f"it.{ending}", None, (), entry="main"))
    assert [(each.severity, each.line) for each in (barrier, waiting)] == [("failure", 6), ("failure", 7)]
    assert "line 5" in barrier.cause and "changes flags" in waiting.cause


def test_the_report_names_both_lines_and_the_values_without_a_launch(tmp_path, monkeypatch):
    monkeypatch.setattr(_compilers, "compile_all", lambda *_: None)
    (tmp_path / "it.comp").write_text(HEAD + "if (i >= size.x) return;\nbarrier(); }")
    report, line = vkc.check.check_portability(tmp_path / "it.comp"), HEAD.count("\n") + 1
    (finding,) = (each for each in report.findings if each.kind == "barrier")
    assert (report.ok, finding.severity, finding.line) == (False, "failure", line + 1)
    assert f"at line {line} that leads to it depends on gl_GlobalInvocationID.x, and on size" in finding.cause


def test_a_shader_too_large_to_inline_says_that_it_was_not_analysed():
    calls = "".join(f"void f{at + 1}() {{ f{at}(); f{at}(); }}\n" for at in range(24))
    shader = vkc.Shader.from_glsl(f"#version 450\nvoid f0() {{ barrier(); }}\n{calls}void main() {{ f24(); }}")
    assert [(each.severity, each.kind) for each in _static.findings(shader)] == [("warning", "untested")]
