"""dFdx, dFdy and fwidth, from shuffles within each four lanes. The lanes must be consecutive invocations."""

from vkcompute.toolchain.lowering.subgroups import Lanes
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Capability, Op
from vkcompute.toolchain.rewriter import UINT
from vkcompute.toolchain.signatures import DERIVING, SIGNATURES, Glsl
from vkcompute.toolchain.types import Vector

_DERIVATIVES = range(Op.DPdx, Op.FwidthCoarse + 1)  # in x, in y and the width; then the fine and the coarse three
_IN_QUADS, _IN_ROWS = 5289, 5290  # the execution modes
_IDS = (BuiltIn.LocalInvocationId, BuiltIn.LocalInvocationIndex, BuiltIn.GlobalInvocationId)


def are_explicit(module: Module) -> bool:
    """Whether the module has no other instruction that is unknown here, such as sampling at an implied level."""
    ops = {op for function in module.functions.values() for op, _ in function.body}
    return ops <= {*SIGNATURES, *_DERIVATIVES, Op.Label}


def without_derivatives(module: Module) -> bytes:
    lanes = _Quads(module)
    lanes.version = max(module.version, (1, 3))
    lanes.require(Capability.GroupNonUniform)
    lanes.drop(
        [
            Capability.ComputeDerivativeGroupQuadsKHR,
            Capability.ComputeDerivativeGroupLinearKHR,
            Capability.DerivativeControl,
        ],
        "SPV_KHR_compute_shader_derivatives",
        "SPV_NV_compute_shader_derivatives",
    )
    # For each pointer into an id that is to change: its variable, and the index of the component if it is to only one.
    ids = [id_ for id_ in module.variables if module.builtin(id_) in _IDS and _IN_QUADS in dict(module.modes)]
    pointers: dict[int, tuple[int, ...]] = {id_: (id_,) for id_ in ids}

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if op in DERIVING and words[2] in pointers:
            pointers[words[1]] = (*pointers[words[2]], *words[3:])
        elif op == Op.Load and words[2] in pointers:
            variable, *component = pointers[words[2]]
            whole = lanes.id_in_squares(variable)
            lanes.emit(Op.VectorExtractDynamic if component else Op.CopyObject, *words[:2], whole, *component)
            return True
        elif op in _DERIVATIVES:
            lanes.emit(Op.CopyObject, *words[:2], lanes.derivative(op, words[0], words[2]))
            return True
        return op == Op.ExecutionMode and words[1] in (_IN_QUADS, _IN_ROWS)

    return lanes.replacing(replace)


class _Quads(Lanes):
    def _with(self, op: Op, value: int, number: int) -> int:
        return self.word(op, value, self.constant(number))

    def derivative(self, op: int, type_: int, value: int) -> int:
        precision, which = divmod(op - Op.DPdx, 3)

        def along(bit: int) -> int:
            first = self._with(Op.BitwiseAnd, self.own_lane(), ~(3 if precision == 2 else bit) & 0xFFFF)
            second = self._with(Op.BitwiseOr, first, bit)
            return self.value(Op.FSub, type_, self.shuffle(type_, value, second), self.shuffle(type_, value, first))

        if which < 2:
            return along(1 + which)
        return self.value(Op.FAdd, type_, *(self.glsl(Glsl.FAbs, type_, along(bit)) for bit in (1, 2)))

    def id_in_squares(self, variable: int) -> int:
        """What a built-in holds if each four consecutive invocations take a square of two by two in their group."""
        width, type_ = self.module.group_size[0], self.module.type_operands[self.type_of[variable]][1]
        own = self.load_builtin(BuiltIn.LocalInvocationIndex)
        square, corner = self._with(Op.UDiv, own, 4), self._with(Op.UMod, own, 4)
        x, y = (
            self.word(Op.IAdd, self._with(Op.IMul, self._with(op, square, width // 2), 2), self._with(op, corner, 2))
            for op in (Op.UMod, Op.UDiv)
        )
        index = self.word(Op.IAdd, self._with(Op.IMul, y, width), x)
        if self.module.builtin(variable) == BuiltIn.LocalInvocationIndex:
            return self.value(Op.IAdd, type_, index, self.constant(0))
        uvec3 = self.type_id(Vector(UINT, 3))
        shift = self.value(Op.ISub, uvec3, self._local_id(index), self._local_id(own))
        return self.value(Op.IAdd, type_, self.value(Op.Load, type_, variable), shift)

    def _local_id(self, index: int) -> int:
        width, height, _ = self.module.group_size
        row = self._with(Op.UDiv, index, width)
        axes = self._with(Op.UMod, index, width), self._with(Op.UMod, row, height), self._with(Op.UDiv, row, height)
        return self.value(Op.CompositeConstruct, self.type_id(Vector(UINT, 3)), *axes)
