"""Vectors and matrices, by the formulas from which Vulkan lets them inherit their errors and overflows."""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.instructions import floats, integers
from vkcompute.simulator.instructions.float_rules import Rule, apply
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Lanes, blended, components, either, stacked
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import Glsl

_NO_LENGTH = Hazard(
    "undefined",
    "normalize({0}) is undefined, since its squared length is zero",
    "test dot(v, v) against zero first, or scale a tiny vector up",
)
_SINGULAR = Hazard("undefined", "inverse() is undefined, since the determinant is {0}", "test the determinant first")
_RECIPROCAL_ROOT = Rule("inversesqrt({0})", lambda x: 1 / np.sqrt(x))
_RECIPROCAL = Rule("1 / {0}", lambda x: 1 / x, divides=True)
_NEGATE = Rule("-{0}", np.negative)


class _Algebra:
    def __init__(self, state: State, site: Site, name: str) -> None:
        self._state, self._site = state, site
        self._apply = functools.partial(apply, state, site, within=name)

    def _times(self, a: Lanes, b: Lanes) -> Lanes:
        return self._apply(floats.MULTIPLY, a, b)

    def _minus(self, a: Lanes, b: Lanes) -> Lanes:
        return self._apply(floats.SUBTRACT, a, b)

    def _sum(self, terms: Iterable[Lanes]) -> Lanes:
        return functools.reduce(functools.partial(self._apply, floats.ADD), terms)

    def dot(self, a: Lanes, b: Lanes) -> Lanes:
        product = self._times(a, b)
        return self._sum(components(product)) if product.data.ndim > 1 else product

    def matrix_times_vector(self, matrix: Lanes, vector: Lanes) -> Lanes:
        return self._sum(components(self._times(matrix, vector.moved(lambda array: array[:, None]))))

    def vector_times_matrix(self, vector: Lanes, matrix: Lanes) -> Lanes:
        return self.matrix_times_vector(matrix.moved(lambda array: array.swapaxes(0, 1)), vector)

    def matrix_times_matrix(self, a: Lanes, b: Lanes) -> Lanes:
        return stacked([self.matrix_times_vector(a, column) for column in components(b)])

    def outer_product(self, column: Lanes, row: Lanes) -> Lanes:
        return self._times(column, row.moved(lambda array: array[:, None]))

    def length(self, vector: Lanes) -> Lanes:
        return self._apply(floats.ROOT, self.dot(vector, vector))

    def distance(self, a: Lanes, b: Lanes) -> Lanes:
        return self.length(self._minus(a, b))

    def normalize(self, vector: Lanes) -> Lanes:
        square = self.dot(vector, vector)
        return self._times(vector, self._apply(_RECIPROCAL_ROOT, self._unless_zero(square, _NO_LENGTH, vector)))

    def _unless_zero(self, value: Lanes, hazard: Hazard, shown: Lanes) -> Lanes:
        return Lanes(
            value.data, either(value.doubt, self._state.mark(hazard, self._site, value.data == 0, [shown.data], ""))
        )

    def cross(self, a: Lanes, b: Lanes) -> Lanes:
        def turned(vector: Lanes, steps: int) -> Lanes:
            return vector.moved(lambda array: np.roll(array, -steps, axis=0))

        return self._minus(self._times(turned(a, 1), turned(b, 2)), self._times(turned(a, 2), turned(b, 1)))

    def _if_negative(self, value: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
        is_negative = self._apply(floats.LESS, value, _like(value, 0))
        chosen = blended(is_negative.data, then, otherwise)
        return Lanes(chosen.data, either(chosen.doubt, is_negative.doubt))

    def face_forward(self, normal: Lanes, incident: Lanes, reference: Lanes) -> Lanes:
        return self._if_negative(self.dot(reference, incident), normal, self._apply(_NEGATE, normal))

    def reflect(self, incident: Lanes, normal: Lanes) -> Lanes:
        return self._minus(incident, self._times(normal, self._times(self.dot(normal, incident), _like(normal, 2))))

    def refract(self, incident: Lanes, normal: Lanes, ratio: Lanes) -> Lanes:
        ratio = Lanes(ratio.data.astype(normal.data.dtype), ratio.doubt)
        cosine, one = self.dot(normal, incident), _like(normal, 1)
        square = self._minus(one, self._times(self._times(ratio, ratio), self._minus(one, self._times(cosine, cosine))))
        along = self._sum([self._times(ratio, cosine), self._apply(floats.ROOT, square)])
        bent = self._minus(self._times(incident, ratio), self._times(normal, along))
        return self._if_negative(square, Lanes(np.zeros_like(bent.data)), bent)

    def determinant(self, matrix: Lanes) -> Lanes:
        return self._expanded([components(column) for column in components(matrix)])

    def _expanded(self, columns: Sequence[Sequence[Lanes]]) -> Lanes:
        if len(columns) == 1:
            return columns[0][0]
        return self._sum(self._times(each, self._cofactor(columns, 0, row)) for row, each in enumerate(columns[0]))

    def _cofactor(self, columns: Sequence[Sequence[Lanes]], column: int, row: int) -> Lanes:
        minor = self._expanded([[*each[:row], *each[row + 1 :]] for at, each in enumerate(columns) if at != column])
        return self._apply(_NEGATE, minor) if (column + row) % 2 else minor

    def inverse(self, matrix: Lanes) -> Lanes:
        columns = [components(column) for column in components(matrix)]
        size, determinant = range(len(columns)), self._expanded(columns)
        adjugate = stacked([stacked([self._cofactor(columns, row, column) for row in size]) for column in size])
        return self._times(adjugate, self._apply(_RECIPROCAL, self._unless_zero(determinant, _SINGULAR, determinant)))


def _like(value: Lanes, number: float) -> Lanes:
    return Lanes(np.full(1, number, value.data.dtype))


def _handler(method: Callable[..., Lanes], name: str) -> Handler:
    def handle(state: State, site: Site) -> Lanes:
        return method(_Algebra(state, site, name), *state.operands(site, 2 if site.op == Op.ExtInst else 0))

    return handle


def _matrix_times_scalar(state: State, site: Site) -> Lanes:
    """A cooperative matrix may hold integers."""
    is_float = state.values[site.operands[0]].data.dtype.kind == "f"
    return (floats.CORE[Op.FMul] if is_float else integers.CORE[Op.IMul])(state, site)


CORE: dict[int, Handler] = {
    Op.Dot: _handler(_Algebra.dot, "dot()"),
    Op.MatrixTimesVector: _handler(_Algebra.matrix_times_vector, "a matrix product"),
    Op.VectorTimesMatrix: _handler(_Algebra.vector_times_matrix, "a matrix product"),
    Op.MatrixTimesMatrix: _handler(_Algebra.matrix_times_matrix, "a matrix product"),
    Op.OuterProduct: _handler(_Algebra.outer_product, "outerProduct()"),
    Op.MatrixTimesScalar: _matrix_times_scalar,
}
GLSL: dict[int, Handler] = {
    Glsl.Length: _handler(_Algebra.length, "length()"),
    Glsl.Distance: _handler(_Algebra.distance, "distance()"),
    Glsl.Normalize: _handler(_Algebra.normalize, "normalize()"),
    Glsl.Cross: _handler(_Algebra.cross, "cross()"),
    Glsl.FaceForward: _handler(_Algebra.face_forward, "faceforward()"),
    Glsl.Reflect: _handler(_Algebra.reflect, "reflect()"),
    Glsl.Refract: _handler(_Algebra.refract, "refract()"),
    Glsl.Determinant: _handler(_Algebra.determinant, "determinant()"),
    Glsl.MatrixInverse: _handler(_Algebra.inverse, "inverse()"),
}
