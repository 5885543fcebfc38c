"""Cooperative matrices. Their elements are dealt out to the lanes of a scope in turn, row by row."""

import math

import numpy as np

from vkcompute.simulator.instructions import pointers
from vkcompute.simulator.instructions.float_rules import after_reduction
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.memory import MemoryPointer
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Lanes, has_any, matrix_length
from vkcompute.toolchain.lowering.matrix_shapes import ROW_MAJOR, product_shape
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import CooperativeMatrix

_WIDEST_ALIGNMENT = 16
_REMEDY = "compute it from gl_WorkGroupID and gl_SubgroupID alone, and let whole subgroups reach it"


def _type_of(state: State, id_: int) -> CooperativeMatrix:
    matrix = state.program.types[id_]
    assert isinstance(matrix, CooperativeMatrix)
    return matrix


def _element_numbers(matrix: CooperativeMatrix, lanes: int) -> np.ndarray:
    """Those of a scope's lanes. Where they do not come out even, the first are held twice."""
    return np.arange(matrix_length(matrix, lanes) * lanes).reshape(-1, lanes) % (matrix.rows * matrix.columns)


def _whole(state: State, matrix: CooperativeMatrix, array: np.ndarray) -> np.ndarray:
    """With the axes of scopes, rows and columns."""
    lanes = state.grid.lanes_of_scope(matrix.scope)
    by_scope = np.broadcast_to(array, (len(array), state.batch.width)).reshape(len(array), -1, lanes).swapaxes(0, 1)
    return by_scope.reshape(len(by_scope), -1)[:, : matrix.rows * matrix.columns].reshape(
        -1, matrix.rows, matrix.columns
    )


def _dealt(state: State, matrix: CooperativeMatrix, whole: np.ndarray) -> np.ndarray:
    numbers = _element_numbers(matrix, state.grid.lanes_of_scope(matrix.scope))
    return whole.reshape(len(whole), -1)[:, numbers].swapaxes(0, 1).reshape(len(numbers), -1)


def _check_together(state: State, site: Site, matrix: CooperativeMatrix, *operands: np.ndarray) -> None:
    """All lanes of a scope must run the instruction, with the same operands."""
    lanes = state.grid.lanes_of_scope(matrix.scope)
    running = state.mask.bits.reshape(-1, lanes)
    differs = running != running[:, :1]
    for operand in (each.reshape(-1, lanes) for each in operands if each.size > 1):
        differs |= running & (operand != operand[:, :1])
    if has_any(differs):
        cause = (
            f"{state.batch.name(int(differs.argmax()))} does not work on a cooperative matrix with the first of its "
            "subgroup, or not at the same place"
        )
        state.report("failure", "undefined", cause, _REMEDY, site)


def _check_aligned(state: State, site: Site, offset: np.ndarray, stride: np.ndarray, row_bytes: int) -> None:
    alignment = math.gcd(row_bytes, _WIDEST_ALIGNMENT)
    if has_any(is_askew := state.mask.bits & ((offset | stride) % alignment != 0)):
        lane = int(is_askew.argmax())
        cause = (
            f"{state.batch.name(lane)} takes a cooperative matrix at byte {offset[lane % len(offset)]:,} with a stride "
            f"of {stride[lane % len(stride)]:,} bytes, and Vulkan promises only multiples of {alignment}"
        )
        state.report("warning", "loose", cause, "pad the rows, or copy the tile through shared memory", site)


def _elements(state: State, site: Site, matrix: CooperativeMatrix, layout: int, stride: int) -> MemoryPointer:
    """A pointer to each element that each lane holds. The stride counts what the instruction's pointer points to."""
    pointer = pointers.followed(state, site, site.operands[0])
    steps = np.atleast_1d(pointers.index_of(state, site, stride)) * pointer.layout.extent
    _check_together(state, site, matrix, np.atleast_1d(pointer.offset), steps)
    is_by_rows, size = state.literal(layout) == ROW_MAJOR, matrix.element.dtype.itemsize
    _check_aligned(
        state, site, np.atleast_1d(pointer.offset), steps, size * (matrix.columns if is_by_rows else matrix.rows)
    )
    lanes = state.grid.lanes_of_scope(matrix.scope)
    rows, columns = np.divmod(np.tile(_element_numbers(matrix, lanes), state.batch.width // lanes), matrix.columns)
    slow, fast = (rows, columns) if is_by_rows else (columns, rows)
    offset = pointer.offset + slow * steps + fast * size
    return pointer._replace(offset=offset, layout=Layout(matrix.element))


def _load(state: State, site: Site) -> Lanes:
    return pointers.load_memory(state, site, _elements(state, site, site.type, *site.operands[1:3]))


def _store(state: State, site: Site) -> None:
    elements = _elements(state, site, _type_of(state, site.operands[1]), *site.operands[2:4])
    pointers.store_memory(state, site, elements, state.values[site.operands[1]])


def _multiply_add(state: State, site: Site) -> Lanes:
    types, values = (
        [_type_of(state, id_) for id_ in site.operands[:3]],
        [state.values[id_] for id_ in site.operands[:3]],
    )
    shape = product_shape(types[0], types[1], types[2], site.type.element, site.operands[3] if site.operands[3:] else 0)
    _check_together(state, site, site.type)
    is_float = shape.result.kind == "float"
    a, b, c = (
        _whole(state, type_, value.data.view(element.dtype)).astype(np.float64 if is_float else np.int64)
        for type_, value, element in zip(types, values, (shape.a, shape.b, shape.c), strict=True)
    )
    total = a @ b + c
    if is_float and state.program.rounds_up:
        total += np.spacing((np.abs(a) @ np.abs(b) + np.abs(c)).astype(shape.result.dtype))
    if shape.saturates:
        total = total.clip(np.iinfo(shape.result.dtype).min, np.iinfo(shape.result.dtype).max)
    doubt = None
    if any(value.doubt is not None for value in values):
        left, right, addend = (
            _whole(state, *each) for each in zip(types, map(Lanes.doubt_or_zeros, values), strict=True)
        )
        by_row, by_column = (
            np.bitwise_or.reduce(left, axis=2, keepdims=True),
            np.bitwise_or.reduce(right, axis=1, keepdims=True),
        )
        doubt = _dealt(state, site.type, by_row | by_column | addend)
    result = Lanes(_dealt(state, site.type, total.astype(site.type.element.dtype)), doubt)
    if not is_float:
        return result
    return after_reduction(state, site, "a product of matrices", result, _dealt(state, site.type, np.isfinite(total)))


CORE: dict[int, Handler] = {
    Op.CooperativeMatrixLoadKHR: _load,
    Op.CooperativeMatrixStoreKHR: _store,
    Op.CooperativeMatrixMulAddKHR: _multiply_add,
}
