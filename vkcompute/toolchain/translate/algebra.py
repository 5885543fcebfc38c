"""Instructions that combine the components of vectors and matrices. A matrix is a list of its columns."""

import functools
from collections.abc import Callable, Sequence

from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.scalars import RULES, Rule, apply, select
from vkcompute.toolchain.translate.values import BOOL, Value
from vkcompute.toolchain.types import Type, count_of, scalar_of

Column = Sequence[Value]


class Algebra:
    """Each public method is an instruction, whose result has the type given on construction."""

    def __init__(self, builder: Builder, result: Type) -> None:
        self._builder = builder
        self._result = result
        self._scalar = scalar_of(result)

    def _apply(self, rule: Rule, *operands: Value) -> Value:
        return self._builder.shorten(apply(self._builder, rule, self._scalar, *operands))

    def _add(self, a: Value, b: Value) -> Value:
        return self._apply(RULES[Op.FAdd], a, b)

    def _sub(self, a: Value, b: Value) -> Value:
        return self._apply(RULES[Op.FSub], a, b)

    def _mul(self, a: Value, b: Value) -> Value:
        return self._apply(RULES[Op.FMul], a, b)

    def _negated(self, a: Value) -> Value:
        return self._apply(RULES[Op.FNegate], a)

    def _number(self, number: float) -> Value:
        return self._builder.unit.constant(self._scalar, number)

    def _is_negative(self, a: Value) -> Value:
        return self._builder.share(apply(self._builder, RULES[Op.FOrdLessThan], BOOL, a, self._number(0.0)))

    def _dot(self, a: Column, b: Column) -> Value:
        return functools.reduce(self._add, map(self._mul, a, b))

    def _column(self, vector: Value) -> Column:
        """Its components, each of which may be written many times."""
        return [self._builder.share(part) for part in self._builder.parts(vector)]

    def _columns(self, matrix: Value) -> list[Column]:
        return [self._column(column) for column in self._builder.parts(matrix)]

    def _vector(self, parts: Column) -> Value:
        return self._builder.unit.vector(parts)

    def _matrix(self, columns: Sequence[Column]) -> Value:
        return self._builder.compose(self._result, [self._vector(column) for column in columns])

    def _times(self, matrix: Sequence[Column], vector: Column) -> Column:
        return [self._dot(row, vector) for row in zip(*matrix, strict=True)]

    def dot(self, a: Value, b: Value) -> Value:
        return self._dot(self._builder.parts(a), self._builder.parts(b))

    def transpose(self, matrix: Value) -> Value:
        return self._matrix(list(zip(*self._columns(matrix), strict=True)))

    def matrix_times_scalar(self, matrix: Value, scalar: Value) -> Value:
        scalar = self._builder.share(scalar)
        return self._matrix([[self._mul(part, scalar) for part in column] for column in self._columns(matrix)])

    def matrix_times_vector(self, matrix: Value, vector: Value) -> Value:
        return self._vector(self._times(self._columns(matrix), self._column(vector)))

    def vector_times_matrix(self, vector: Value, matrix: Value) -> Value:
        row = self._column(vector)
        return self._vector([self._dot(row, column) for column in self._columns(matrix)])

    def matrix_times_matrix(self, left: Value, right: Value) -> Value:
        columns = self._columns(left)
        return self._matrix([self._times(columns, column) for column in self._columns(right)])

    def outer_product(self, left: Value, right: Value) -> Value:
        column = self._column(left)
        return self._matrix([[self._mul(part, factor) for part in column] for factor in self._column(right)])

    def _minors(self, matrix: Value) -> Callable[[tuple[int, ...], tuple[int, ...]], Value]:
        """A function that gives the determinant of some columns and rows, computing each but once."""
        entries = self._columns(matrix)

        @functools.cache
        def minor(columns: tuple[int, ...], rows: tuple[int, ...]) -> Value:
            if len(rows) == 1:
                return entries[columns[0]][rows[0]]
            terms = [self._mul(entries[columns[0]][row], minor(columns[1:], _without(rows, row))) for row in rows]
            total = terms[0]
            for at, term in enumerate(terms[1:]):
                total = self._add(total, term) if at % 2 else self._sub(total, term)
            return self._builder.keep(total)

        return minor

    def determinant(self, matrix: Value) -> Value:
        whole = tuple(range(count_of(matrix.type)))
        return self._minors(matrix)(whole, whole)

    def inverse(self, matrix: Value) -> Value:
        whole, minor = tuple(range(count_of(matrix.type))), self._minors(matrix)
        scale = self._builder.keep(self._apply(RULES[Op.FDiv], self._number(1.0), minor(whole, whole)))

        def entry(column: int, row: int) -> Value:
            scaled = self._mul(minor(_without(whole, row), _without(whole, column)), scale)
            return self._negated(scaled) if (column + row) % 2 else scaled

        return self._matrix([[entry(column, row) for row in whole] for column in whole])

    def length(self, vector: Value) -> Value:
        parts = self._column(vector)
        if len(parts) == 1:
            return self._apply(Rule("abs", "fabs($a)"), parts[0])
        return self._apply(Rule("sqrt", "sqrt($a)"), self._dot(parts, parts))

    def distance(self, a: Value, b: Value) -> Value:
        return self.length(self._builder.each(count_of(a.type), self._sub, a, b))

    def normalize(self, vector: Value) -> Value:
        parts = self._column(vector)
        scale = self._builder.share(self._apply(Rule("rsqrt", "rsqrt($a)"), self._dot(parts, parts)))
        return self._vector([self._mul(part, scale) for part in parts])

    def cross(self, left: Value, right: Value) -> Value:
        a, b = self._column(left), self._column(right)
        pairs = (1, 2), (2, 0), (0, 1)
        return self._vector([self._sub(self._mul(a[i], b[j]), self._mul(a[j], b[i])) for i, j in pairs])

    def face_forward(self, normal: Value, incident: Value, reference: Value) -> Value:
        facing = self._is_negative(self.dot(reference, incident))
        return self._vector([select(facing, part, self._negated(part)) for part in self._column(normal)])

    def reflect(self, incident: Value, normal: Value) -> Value:
        ray, axis = self._column(incident), self._column(normal)
        twice = self._builder.keep(self._mul(self._number(2.0), self._dot(axis, ray)))
        return self._vector([self._sub(i, self._mul(twice, n)) for i, n in zip(ray, axis, strict=True)])

    def refract(self, incident: Value, normal: Value, ratio: Value) -> Value:
        keep, one = self._builder.keep, self._number(1.0)
        ray, axis = self._column(incident), self._column(normal)
        ratio, cosine = keep(self._apply(RULES[Op.FConvert], ratio)), keep(self._dot(axis, ray))
        square = keep(self._sub(one, self._mul(self._mul(ratio, ratio), self._sub(one, self._mul(cosine, cosine)))))
        along = keep(self._add(self._mul(ratio, cosine), self._apply(Rule("sqrt", "sqrt($a)"), square)))
        reflected = self._is_negative(square)
        bent = [self._sub(self._mul(ratio, i), self._mul(along, n)) for i, n in zip(ray, axis, strict=True)]
        return self._vector([select(reflected, self._number(0.0), part) for part in bent])


def _without(items: tuple[int, ...], item: int) -> tuple[int, ...]:
    return tuple(other for other in items if other != item)


CORE: dict[int, Callable[..., Value]] = {
    Op.Dot: Algebra.dot,
    Op.Transpose: Algebra.transpose,
    Op.MatrixTimesScalar: Algebra.matrix_times_scalar,
    Op.MatrixTimesVector: Algebra.matrix_times_vector,
    Op.VectorTimesMatrix: Algebra.vector_times_matrix,
    Op.MatrixTimesMatrix: Algebra.matrix_times_matrix,
    Op.OuterProduct: Algebra.outer_product,
}
EXTENDED: dict[int, Callable[..., Value]] = {
    Glsl.Determinant: Algebra.determinant,
    Glsl.MatrixInverse: Algebra.inverse,
    Glsl.Length: Algebra.length,
    Glsl.Distance: Algebra.distance,
    Glsl.Normalize: Algebra.normalize,
    Glsl.Cross: Algebra.cross,
    Glsl.FaceForward: Algebra.face_forward,
    Glsl.Reflect: Algebra.reflect,
    Glsl.Refract: Algebra.refract,
}
