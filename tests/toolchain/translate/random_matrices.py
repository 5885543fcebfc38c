"""Random programs in which cooperative matrices go through arithmetic, products, memory, branches, loops and calls.

glslang 12 knows only NVIDIA's first matrices, so a program is written with those, and `with_khr_matrices` turns its
module into the standard ones. Every float is a whole number that a half holds, so all arithmetic is exact.
"""

from typing import NamedTuple

from toolchain.translate.random_glsl import GROUP, OUTPUT_WORDS, Program
from toolchain.translate.random_types import UINT

import vkcompute as vkc
from vkcompute.toolchain.lowering.matrix_shapes import LEFT, RIGHT, SUM
from vkcompute.toolchain.opcodes import Capability, Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.shader import module_of

_LOAD_NV, _STORE_NV, _MULTIPLY_ADD_NV = 5359, 5360, 5361
_ALL_SIGNED = 0xF  # the mask of a product
# spirv-opt 2023.1 crashes when it simplifies instructions on these matrices. These passes still inline and make phis.
PASSES = ("--merge-return", "--inline-entry-points-exhaustive", "--private-to-local", "--scalar-replacement")
PASSES += ("--ssa-rewrite", "--eliminate-dead-code-aggressive", "--merge-blocks")


class Family(NamedTuple):
    """The types and sizes of a product that tensor cores have. Only its right factor has more rows than columns."""

    matrix: str
    factor: str
    factor_bits: int
    sum: str
    k: int
    m: int = 16
    n: int = 8


FAMILIES = [Family("fcoopmatNV", "float16_t", 16, "float", 16), Family("icoopmatNV", "int8_t", 8, "int", 32)]


class WithMatrices(Program):
    """A whole group takes each step on matrices. If it has several subgroups, they all compute the same."""

    def __init__(self, seed, features):
        super().__init__(seed, features)
        self.shares, self.family = True, FAMILIES[seed % 2]
        if "cooperative_matrix" not in features:  # a CPU's compiler takes long over large ones
            self.family = self.family._replace(k=4, m=4, n=2)
        _, _, bits, _, k, m, _ = self.family
        # For each array in shared memory: how many elements make 16 bytes, and the longest line of a matrix.
        self.arrays = {"factors": (128 // bits, k), "sums": (4, m)}

    def length_of(self, array):
        step, longest = self.arrays[array]
        return step + longest * (longest + step)

    def header(self):
        tile, (matrix, factor, bits, sum_, k, m, n) = super().header(), self.family
        names = "NV_cooperative_matrix", "NV_integer_cooperative_matrix", "KHR_memory_scope_semantics"
        self.lines[1:1] = [f"#extension GL_{name} : require" for name in (*names, "KHR_shader_subgroup_basic")]
        for name, size, rows, columns in ("Left", bits, m, k), ("Right", bits, k, n), ("Sum", 32, m, n):
            self.emit(f"#define {name} {matrix}<{size}, gl_ScopeSubgroup, {rows}, {columns}>")
        self.lines.insert(1, "#pragma use_vulkan_memory_model")
        # glslang 12 takes an array of the matrix's own elements.
        self.emit(
            f"shared {factor} factors[{self.length_of('factors')}];", f"shared {sum_} sums[{self.length_of('sums')}];"
        )
        return tile

    def alike(self):
        return f"int(x[gl_WorkGroupID.x + {self.random.randrange(64)}u] >> 8 & 3u)"

    def place_in(self, array):
        """Where a matrix lies. Hardware needs its start and stride aligned to 16 bytes."""
        step, longest = self.arrays[array]
        stride = longest + step * self.random.randrange(2)
        return f"{array}, {step} * ({self.alike()} & 1), {stride}, {self.pick(['false', 'true'])}"

    def fill(self):
        """Small numbers, which each invocation makes of the input."""
        word = self.fresh_data(UINT)
        self.emit("barrier();")
        for array, type_ in ("factors", self.family.factor), ("sums", self.family.sum):
            length, mixed = self.length_of(array), f"({word} + at) * 2654435761u >> 30"
            self.emit(f"for (uint at = lane; at < {length}u; at += {GROUP}u) {array}[at] = {type_}(int({mixed}) - 2);")
        self.emit("barrier();")

    def step(self, depth):
        """One statement on `left`, `right`, `total` or `other`. None makes a sum more than a few times larger."""
        sum_ = self.family.sum
        target, source = self.random.sample(["total", "other"], 2)
        factor = self.pick(["left", "right"])
        if depth and self.chance(0.4):
            heads = [f"if ({self.alike()} > 1)", f"for (int turn{depth} = 0; turn{depth} < turns; turn{depth}++)"]
            with self.braces(self.pick(heads)):
                self.step(depth - 1)
                self.step(0)
            return
        self.emit(
            self.pick(
                [
                    f"coopMatLoadNV({factor}, {self.place_in('factors')});",
                    f"coopMatLoadNV({target}, {self.place_in('sums')});",
                    f"{factor} = -{factor};",
                    f"{target} = coopMatMulAddNV(left, right, {source});",
                    f"{target} = product(left, right, {target});",
                    f"{target} = {target} {self.pick('+-')} {source};",
                    f"{target} = {source} * {sum_}({self.alike()} - 1);",
                    f"{target} = {source} + Sum({self.alike()});",
                    f"for (int at = 0; at < {target}.length(); at++) {target}[at] = abs({source}[at]) - {sum_}(1);",
                ]
            )
        )

    def observe_matrix(self, name):
        self.emit("barrier();", f"if (gl_SubgroupID == 0) coopMatStoreNV({name}, {self.place_in('sums')});")
        self.emit("barrier();")
        with self.braces(f"for (uint at = lane; at < {self.length_of('sums')}u; at += {GROUP}u)"):
            self.emit("trace = trace * 31u + uint(int(sums[at]));")

    def text(self):
        tile = self.header()
        with self.braces("Sum product(Left a, Right b, Sum c)"):
            self.emit(f"if ({self.alike()} == 0) return c;", "return coopMatMulAddNV(a, b, c);")
        self.result, self.calls_left = None, 0
        with self.braces("void main()"):
            self.start(tile)
            self.fill()
            self.emit("Left left;", "Right right;", "Sum total = Sum(0), other = Sum(1);")
            for factor in "left", "right":
                self.emit(f"coopMatLoadNV({factor}, {self.place_in('factors')});")
            self.emit("total = coopMatMulAddNV(left, right, total);")
            self.emit("trace += gl_SubgroupSize / 256u;")  # which is 0, and has the device's own subgroups shown
            for _ in range(4):
                self.step(1)
            self.observe_matrix("total - other")
            self.emit(f"y[id * {OUTPUT_WORDS}u] = trace + id + turns;")
            self.emit("records[id] = records[id];")  # or spirv-opt would drop the buffer
        return "\n".join(self.lines) + "\n"


def with_khr_matrices(shader):
    """The shader with each of NVIDIA's matrices as the standard one. One with none is given back."""
    if "cooperative_matrix_nv" not in shader.features:
        return shader
    module = module_of(shader)
    code = Rewriter(module)
    code.drop([Capability.CooperativeMatrixNV], "SPV_NV_cooperative_matrix")
    code.require(Capability.CooperativeMatrixKHR, extension="SPV_KHR_cooperative_matrix")

    def layout(is_by_columns):
        return code.constant(int(module.constants[is_by_columns][1]))

    for op, words in module.instructions:
        if op == Op.TypeCooperativeMatrixNV:
            element, _, rows, columns = words[1:]
            is_tall = module.constants[rows][1] > module.constants[columns][1]
            use = SUM if module.types[element].bits == 32 else RIGHT if is_tall else LEFT
            code.emit(Op.TypeCooperativeMatrixKHR, *words, code.value(Op.Constant, code.type_of[rows], use))
        elif op == _LOAD_NV:
            code.emit(Op.CooperativeMatrixLoadKHR, *words[:3], layout(words[4]), words[3], *words[5:])
        elif op == _STORE_NV:
            code.emit(Op.CooperativeMatrixStoreKHR, *words[:2], layout(words[3]), words[2], *words[4:])
        elif op == _MULTIPLY_ADD_NV:
            is_signed = module.types[module.type_operands[words[0]][0]].kind == "int"
            code.emit(Op.CooperativeMatrixMulAddKHR, *words, _ALL_SIGNED * is_signed)
        elif op == Op.CooperativeMatrixLengthNV:
            code.emit(Op.CooperativeMatrixLengthKHR, *words)
        elif op == Op.SpecConstantOp and words[2] == Op.CooperativeMatrixLengthNV:
            code.emit(op, *words[:2], Op.CooperativeMatrixLengthKHR, words[3])
        else:
            code.emit(op, *words)
    return vkc.Shader(code.finish(), shader.name)
