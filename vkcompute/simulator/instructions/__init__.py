"""What each instruction does. A *handler* takes the state and the instruction, and gives its result."""

from vkcompute.errors import UnsupportedError
from vkcompute.simulator.instructions import (
    algebra,
    atomics,
    barriers,
    composites,
    conversions,
    floats,
    images,
    integers,
    matrices,
    pointers,
    relaxed,
    subgroups,
)
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Value
from vkcompute.toolchain.opcodes import Decoration, Op, Storage
from vkcompute.toolchain.signatures import ATOMICS, CHAINS, IMAGE_OPS, MATRIX_OPS, SAMPLING, SUBGROUP_OPS
from vkcompute.toolchain.types import Pointer

_ARITHMETIC = (algebra, conversions, floats, integers)
_OTHERS = (atomics, barriers, composites, images, matrices, pointers, subgroups)
_CORE = {op: handler for part in (*_ARITHMETIC, *_OTHERS) for op, handler in part.CORE.items()}
_GLSL = {number: handler for part in _ARITHMETIC for number, handler in part.GLSL.items()}
# In steps. They need only be near enough for a budget.
_COSTS: dict[int, int] = {
    **dict.fromkeys([*CHAINS, Op.Variable, Op.FunctionCall], 5),
    **dict.fromkeys([Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.VectorTimesScalar, Op.ConvertFToS, Op.ConvertFToU], 8),
    **dict.fromkeys([Op.ExtInst, Op.ControlBarrier, *SUBGROUP_OPS], 20),
    **dict.fromkeys([Op.Dot, Op.MatrixTimesVector, Op.VectorTimesMatrix, Op.MatrixTimesMatrix], 50),
    **dict.fromkeys([*ATOMICS, *IMAGE_OPS, *MATRIX_OPS], 200),
    **dict.fromkeys(SAMPLING, 800),
}
_USUAL_COST, _READ_COST, _WRITE_COST = 3, 25, 100
_OWN = (Storage.Function, Storage.Private, Storage.Input, Storage.UniformConstant, Storage.PushConstant)


def handler_of(state: State, site: Site) -> Handler:
    if site.op != Op.ExtInst:
        handler = _CORE.get(site.op)
    else:
        handler = _GLSL.get(site.operands[1]) if state.module.imports[site.operands[0]] == "GLSL.std.450" else None
    if handler and Decoration.RelaxedPrecision in state.module.decorations.get(site.result, ()):
        return relaxed.with_range_tested(handler, site)
    return handler or _refuse


def cost_of(state: State, site: Site) -> int:
    if site.op not in (Op.Load, Op.Store):
        return _COSTS.get(site.op, _USUAL_COST)
    pointer = state.program.types[site.operands[0]]
    if isinstance(pointer, Pointer) and pointer.storage in _OWN:
        return 1
    return _READ_COST if site.op == Op.Load else _WRITE_COST


def _refuse(state: State, site: Site) -> Value:
    raise UnsupportedError(f"the simulator lacks SPIR-V's instruction {site.op}")
