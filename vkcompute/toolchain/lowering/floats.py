"""Float controls that can be said in other terms: flushing denormals, and the flags for fast math."""

from collections.abc import Collection

import numpy as np

from vkcompute.toolchain.ids import operand_positions, result_of
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Decoration, ExecutionMode, Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.types import Matrix, Scalar, Type, Vector, scalar_of

_FAST_MATH_DEFAULT = 6028  # the execution mode
_IGNORES_SPECIAL_VALUES = 0x7  # the flags NotNaN, NotInf and NSZ
_MAY_REARRANGE = 0x30000  # AllowContract and AllowReassoc
_ARITHMETIC = {Op.FNegate, Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.FRem, Op.FMod}
_ARITHMETIC |= {Op(op) for op in range(Op.VectorTimesScalar, Op.Dot + 1)}
_FLUSHING = {*_ARITHMETIC, Op.FConvert, Op.ExtInst, *range(Op.FOrdEqual, Op.FUnordGreaterThanEqual + 1)}


def _float_bits(type_: Type) -> int:
    """The width of the floats of a scalar, vector or matrix, or 0."""
    is_float = isinstance(type_, Scalar | Vector | Matrix) and scalar_of(type_).kind == "float"
    return scalar_of(type_).bits if is_float else 0


def with_explicit_flushes(module: Module, widths: Collection[int]) -> bytes:
    """Denormals of these widths become zeros of their sign, on their way into and out of each calculation."""
    rewriter = Rewriter(module)
    flushing = {operands[0] for mode, operands in module.modes if mode == ExecutionMode.DenormFlushToZero}
    if flushing <= set(widths):
        _drop_float_control(rewriter, Capability.DenormFlushToZero)

    calculations = {words[1] for op, words in module.instructions if op in _FLUSHING and not module.is_note(op, words)}

    def flushed(value: int, type_id: int) -> int:
        type_ = module.types[type_id]
        if _float_bits(type_) not in widths:
            return value
        if isinstance(type_, Scalar | Vector):
            least = rewriter.number(type_, float(np.finfo(scalar_of(type_).dtype).smallest_normal))
            size = rewriter.glsl(Glsl.FAbs, type_id, value)
            is_tiny = rewriter.value(Op.FOrdLessThan, rewriter.bools_for(type_id), size, least)
            zero = rewriter.value(Op.FMul, type_id, value, rewriter.number(type_, 0.0))
            return rewriter.value(Op.Select, type_id, is_tiny, zero, value)
        column, count = module.type_operands[type_id]
        columns = [flushed(rewriter.value(Op.CompositeExtract, column, value, at), column) for at in range(count)]
        return rewriter.value(Op.CompositeConstruct, type_id, *columns)

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if op == Op.ExecutionMode:
            return words[1] == ExecutionMode.DenormFlushToZero and words[2] in widths
        if op == Op.Decorate:  # which moves to the calculation's new id
            return words[0] in calculations
        if op not in _FLUSHING or words[1] not in calculations:
            return False
        operands = list(words)
        for at in operand_positions(module, op, words):
            if words[at] in rewriter.type_of:
                operands[at] = flushed(words[at], rewriter.type_of[words[at]])
        exact = rewriter.value(op, words[0], *operands[2:])
        for decoration, numbers in module.decorations[words[1]].items():
            rewriter.decorate(exact, decoration, *numbers)
        rewriter.emit(Op.CopyObject, *words[:2], flushed(exact, words[0]))
        return True

    return rewriter.replacing(replace)


def _drop_float_control(rewriter: Rewriter, capability: Capability) -> None:
    others = set(range(Capability.DenormPreserve, Capability.RoundingModeRTZ + 1)) - {capability}
    rewriter.drop([capability], *["SPV_KHR_float_controls"] * others.isdisjoint(rewriter.module.capabilities))


def without_fast_math_flags(module: Module) -> bytes:
    """The flags only permit. What they withhold is asked for in the older ways, which are stricter."""
    rewriter = Rewriter(module)
    rewriter.drop([Capability.FloatControls2], "SPV_KHR_float_controls2")
    defaults = {
        _float_bits(module.types[operands[0]]): int(module.constants[operands[1]][1])
        for mode, operands in module.modes
        if mode == _FAST_MATH_DEFAULT
    }
    strict = {bits for bits, flags in defaults.items() if ~flags & _IGNORES_SPECIAL_VALUES}  # the widths
    for op, words in (instruction for function in module.functions.values() for instruction in function.body):
        if not (id_ := result_of(module, op, words)):
            continue
        operand_types = (rewriter.type_of.get(words[at]) for at in operand_positions(module, op, words))
        widths = {_float_bits(module.types[type_]) for type_ in (words[0], *operand_types) if type_} - {0}
        decorations = module.decorations[id_]
        for bits in widths:
            (flags,) = decorations.get(Decoration.FPFastMathMode, (defaults.get(bits, -1),))
            strict |= {bits} if ~flags & _IGNORES_SPECIAL_VALUES else set()
            if ~flags & _MAY_REARRANGE and op in _ARITHMETIC and Decoration.NoContraction not in decorations:
                rewriter.decorate(id_, Decoration.NoContraction)
    if strict:
        rewriter.require(Capability.SignedZeroInfNanPreserve, extension="SPV_KHR_float_controls")

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if op == Op.EntryPoint:
            rewriter.emit(op, *words)
            for bits in sorted(strict):
                if (ExecutionMode.SignedZeroInfNanPreserve, (bits,)) not in module.modes:
                    rewriter.emit(Op.ExecutionMode, module.entry.id, ExecutionMode.SignedZeroInfNanPreserve, bits)
            return True
        if op == Op.Decorate:
            return words[1] == Decoration.FPFastMathMode
        return op == Op.ExecutionModeId and words[1] == _FAST_MATH_DEFAULT

    return rewriter.replacing(replace)
