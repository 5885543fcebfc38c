"""Computing with cooperative matrices on NVIDIA's tensor cores. Any other matrix has been lowered before."""

import itertools
from collections.abc import Iterator, Sequence

from vkcompute.toolchain.lowering.matrix_shapes import ELEMENTWISE, Shape, elementwise_op, product_shape
from vkcompute.toolchain.narrow_floats import BFLOAT16
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.translate import dots, expressions
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.matrix_tiles import (
    LANES_IN_LINE,
    TILE_LINES,
    Tile,
    length_of,
    run_of,
    tiles_of,
    words_of,
)
from vkcompute.toolchain.translate.scalars import cast, from_bits, to_bits
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import FLOAT, UINT, Part, Value, Variable, joined
from vkcompute.toolchain.types import CooperativeMatrix, Scalar

_PTX_KINDS = {"float": "f", "bfloat": "bf", "int": "s", "uint": "u"}


def matrix_of(value: Value) -> CooperativeMatrix:
    assert isinstance(value.type, CooperativeMatrix)
    return value.type


def compute(
    builder: Builder, op: int, result: CooperativeMatrix, operands: Sequence[Value], words: Sequence[int]
) -> Value:
    """The value of an instruction that gives a matrix. `words` are those after its result's id."""
    if op == Op.CooperativeMatrixMulAddKHR:
        a, b, c = operands
        shape = product_shape(matrix_of(a), matrix_of(b), matrix_of(c), result.element, words[3] if words[3:] else 0)
        return _multiply_add(builder, shape, result, a, b, c)
    if op == Op.CompositeConstruct:
        return _composed(builder, result, [builder.share(operands[0])] * length_of(result))
    if op not in ELEMENTWISE:
        return expressions.compute(builder, op, result, operands, words)
    op = elementwise_op(op, result)
    rows = zip(*(_elements(builder, operand, length_of(result)) for operand in operands), strict=True)
    return _composed(builder, result, [expressions.compute(builder, op, result.element, row, ()) for row in rows])


def _elements(builder: Builder, value: Value, length: int) -> list[Value]:
    """Narrow ones are taken from whole words, so that the compiler keeps them packed in its registers."""
    value, element = builder.share(value), value.scalar
    if isinstance(value.type, Scalar):
        return [value] * length
    if element.bits == 32:
        return [builder.unit.part(value, at) for at in range(length)]
    words = [Part(UINT, f"$a.words[{at}]", (value,)) for at in range(words_of(matrix_of(value)))]
    shifted = [Value(UINT, f"($a >> {by})", (word,)) for word in words for by in range(0, 32, element.bits)]
    return [from_bits(builder.unit, bits, element) for bits in shifted]


def _composed(builder: Builder, matrix: CooperativeMatrix, elements: Sequence[Value]) -> Value:
    unit, bits = builder.unit, matrix.element.bits
    if bits < 32:
        widened = [cast(unit, to_bits(unit, element), UINT) for element in elements]
        terms = [Value(UINT, f"$a << {at * bits % 32}", (word,)) for at, word in enumerate(widened)]
        elements = [joined(UINT, "|", terms[at : at + 32 // bits]) for at in range(0, len(terms), 32 // bits)]
    return builder.temporary(matrix, Value(matrix, "{{$*}}", elements))


def _multiply_add(builder: Builder, shape: Shape, result: CooperativeMatrix, a: Value, b: Value, c: Value) -> Value:
    unit, length = builder.unit, length_of(result)
    unit.enabled.add("tensor_cores")
    newer = "\n".join(_instructions(shape, a, b, c, is_ampere=True))
    older = "\n".join(
        _by_shuffles(unit, shape, a, b, c) if shape.a == BFLOAT16 else _instructions(shape, a, b, c, False)
    )
    body = f"#if GPU_ARCH >= 800\n{newer}\n#else\n{older}\n#endif\nreturn c;"
    name = f"multiply_add_{shape.a.kind}{shape.a.bits}_{shape.b.kind}{shape.b.bits}"
    addend = c
    if shape.saturates:  # which concerns only the last addition
        addend = _composed(builder, matrix_of(c), [unit.constant(c.scalar, 0)] * length)
    total = builder.keep(unit.helper(name, body, c.type, a, b, addend))
    sums = _elements(builder, total, length)
    if shape.saturates:
        pairs = zip(sums, _elements(builder, c, length), strict=True)
        sums = [dots.saturating_add(unit, shape.result, *pair) for pair in pairs]
    elif total.type == result:
        return total
    return _composed(builder, result, [cast(unit, each, result.element) for each in sums])


def _instructions(shape: Shape, a: Value, b: Value, c: Value, is_ampere: bool) -> Iterator[str]:
    """Add a · b to c. From Ampere on an instruction goes two tiles deep; before, one of integers has only 8 rows."""
    left, right, sums = ({tile: at for at, tile in enumerate(tiles_of(matrix_of(each)))} for each in (a, b, c))
    tile_depth, is_float = 4 * run_of(matrix_of(a)), shape.a.is_float
    depth = 2 * tile_depth if is_ampere and shape.k % (2 * tile_depth) == 0 else tile_depth
    height = 2 * TILE_LINES if is_ampere or is_float else TILE_LINES
    factors = [f"{_PTX_KINDS[each.kind]}{each.bits}" for each in (shape.a, shape.b)]
    sum_ = f"f{shape.c.bits}" if is_float else "s32"
    name = f"mma.sync.aligned.m{height}n8k{depth}.row.col.{sum_}.{'.'.join(factors)}.{sum_}"
    for k, m, n in itertools.product(range(0, shape.k, depth), range(0, shape.m, height), range(0, shape.n, 8)):
        rows, steps = range(m, m + height, TILE_LINES), range(k, k + depth, tile_depth)
        if shape.c.bits == 16:
            outputs = [f'"+r"(c.words[{sums[Tile(row, n)]}])' for row in rows]
        else:
            places = [2 * sums[Tile(row, n)] + at for row in rows for at in range(2)]
            outputs = [f'"+{"f" if is_float else "r"}"(c.at[{place}])' for place in places]
        from_a = [f'"r"(a.words[{left[Tile(row, step)]}])' for step in steps for row in rows]
        from_b = [f'"r"(b.words[{right[Tile(n, step)]}])' for step in steps]
        d, x, y = register_lists(len(outputs), len(from_a), len(from_b))
        yield f'asm volatile("{name} {d}, {x}, {y}, {d};"'
        yield f"    : {', '.join(outputs)}\n    : {', '.join(from_a + from_b)});"


def _by_shuffles(unit: Unit, shape: Shape, a: Value, b: Value, c: Value) -> Iterator[str]:
    """Add a · b to c, for bfloat16 before Ampere. A lane fetches its row and its two columns, a pair at a time."""
    left, right, sums = ({tile: at for at, tile in enumerate(tiles_of(matrix_of(each)))} for each in (a, b, c))

    def fetched(word: str, line: str) -> str:
        operands = "0xffffffffu", word, f"({line} * {LANES_IN_LINE}u + pair)"
        return unit.form("shuffle_word", UINT, *(Variable(UINT, each) for each in operands)).bare

    def product(half: str) -> str:
        return " * ".join(unit.form("float_of_bits", FLOAT, Variable(UINT, f"({each} {half})")).text for each in "xy")

    yield f"uint lane = {unit.form('lane', UINT).bare}, x, y;"
    yield f"for (uint pair = 0; pair < {LANES_IN_LINE}u; pair++) {{"
    for (row, column), k, at in itertools.product(sums, range(0, shape.k, 8), range(2)):
        yield f"    x = {fetched(f'a.words[{left[Tile(row, k)]}]', 'lane / 4u')};"
        yield f"    y = {fetched(f'b.words[{right[Tile(column, k)]}]', f'(lane % 4u * 2u + {at}u)')};"
        yield f"    c.at[{2 * sums[Tile(row, column)] + at}] += {product('<< 16')} + {product('& 0xffff0000u')};"
    yield "}"


def register_lists(*counts: int) -> list[str]:
    """An `asm` statement's first operands in braces, so many in each pair."""
    numbers = itertools.count()
    return ["{" + ", ".join(f"%{number}" for number in itertools.islice(numbers, count)) + "}" for count in counts]
