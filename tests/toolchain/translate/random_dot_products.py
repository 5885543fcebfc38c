"""Random programs in which many integers come from dot products of packed bytes."""

from toolchain.translate.random_glsl import Program
from toolchain.translate.random_types import INT, UINT

_NEEDS = 'extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019]'
# By SPIR-V's numbers for the instructions: the type of the result, and those of the operands.
_SIGNATURES = {
    4450: (INT, [INT, INT]),
    4451: (UINT, [UINT, UINT]),
    4452: (INT, [INT, UINT]),
    4453: (INT, [INT, INT, INT]),
    4454: (UINT, [UINT, UINT, UINT]),
    4455: (INT, [INT, UINT, INT]),
}


class WithDotProducts(Program):
    extensions = (*Program.extensions, "spirv_intrinsics")

    def header(self):
        tile = super().header()
        for number, (result, operands) in _SIGNATURES.items():
            parameters = ", ".join([*map(str, operands), "spirv_literal int"])
            self.emit(f"spirv_instruction({_NEEDS}, id = {number}) {result} dot{number}({parameters});")
        return tile

    def computed(self, type_, depth):
        if type_ not in (INT, UINT) or self.chance(0.7):
            return super().computed(type_, depth)
        number = self.pick([number for number, (result, _) in _SIGNATURES.items() if result == type_])
        return f"dot{number}({', '.join(self.value(each, depth - 1) for each in _SIGNATURES[number][1])}, 0)"
