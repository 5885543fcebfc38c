"""Loading and storing the matrices of `matrix_tiles`.

Each access is a helper of `a`, a pointer to the first byte, and `b`, the stride in bytes. Vulkan asks that both be
multiples of 16, and not every shader obeys. So the helpers are right at any alignment, and the compiler drops their
tests where it knows the answer.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.toolchain import layout
from vkcompute.toolchain.lowering.matrix_shapes import RIGHT, ROW_MAJOR
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.matrices import register_lists
from vkcompute.toolchain.translate.matrix_tiles import run_of, tiles_of
from vkcompute.toolchain.translate.memory import WIDEST, Bytes, Memory, Place
from vkcompute.toolchain.translate.scalars import cast, unsigned
from vkcompute.toolchain.translate.tree import Evaluate
from vkcompute.toolchain.translate.values import U64, UINT, VOID, Value, Variable
from vkcompute.toolchain.types import CooperativeMatrix, Scalar, Type, count_of, scalar_of

_TRANSPOSE = 'asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"({}));'
_JOIN_LANES = 'asm volatile("bar.warp.sync -1;" ::: "memory");'


class _Piece(NamedTuple):
    """A word or a byte that a lane moves."""

    row: int  # of memory, counted from the lane's first
    offset: int  # bytes within that row


class MatrixAccess:
    """The loads and stores of one type of matrix, with one layout, through one kind of pointer."""

    def __init__(self, builder: Builder, memory: Memory, matrix: CooperativeMatrix, place: Place, order: int) -> None:
        self._builder, self._unit, self._matrix = builder, builder.unit, matrix
        self._unit.enabled.add("tensor_cores")
        self._address, self._is_shared = memory.address(place), place.space == "shared"
        self._wide = "" if self._is_shared else "(u64)"  # what an offset needs
        self._qualifiers = self._unit.dialect.spaces[place.space] + "volatile " * place.volatile
        self._unit_bytes, self._size = layout.extent(place.type), matrix.element.bits // 8
        self._is_word_aligned = _alignment(place) % 4 == 0
        self._is_transposed = (order == ROW_MAJOR) == (matrix.use == RIGHT)  # a line runs across the rows of memory
        self._moves_bytes = self._is_transposed and self._size == 1
        self._name = "_".join(
            [place.space, "rows" if order == ROW_MAJOR else "columns"]
            + ["volatile"] * place.volatile
            + ["unaligned"] * (not self._is_word_aligned)
        )

    def load(self, stride: Value) -> Value:
        lines = [f"{self._unit.type(self._matrix)} c;", self._lane()]
        if self._is_shared and (self._size == 2 or (self._size == 1 and not self._is_transposed)):
            lines += self._load_tiles()
        lines.append(self._start("const "))
        if self._moves_bytes:
            pieces = [f"(uint)p[{self._offset(piece)}] << {at % 4 * 8}" for at, piece in enumerate(self._pieces())]
            lines += [f"c.words[{at // 4}] = {' | '.join(pieces[at : at + 4])};" for at in range(0, len(pieces), 4)]
        else:
            lines += [f"c.words[{at}] = {self._load_word(piece)};" for at, piece in enumerate(self._pieces())]
        body = "\n".join([*lines, *self._transposes(), "return c;"])
        return self._call("load", body, self._matrix, stride)

    def store(self, stride: Value, value: Value) -> None:
        """The warp meets before and after, since a lane may read what another writes."""
        *wider, (_, stores) = self._ways_to_store()
        lines = [self._lane(), self._start(""), *self._transposes(), _JOIN_LANES]
        for alignment, aligned_stores in wider:
            lines += self._if_aligned(alignment, [*aligned_stores, _JOIN_LANES, "return;"])
        body = "\n".join([*lines, *stores, _JOIN_LANES])
        self._builder.emit(Evaluate(self._call("store", body, VOID, stride, value)))

    def _ways_to_store(self) -> Iterator[tuple[int, list[str]]]:
        """The widest first, each with the alignment that it needs. The last one always works."""
        offsets = [self._offset(piece) for piece in self._pieces()]
        if self._moves_bytes:
            yield 1, [f"p[{offset}] = c.words[{at // 4}] >> {at % 4 * 8};" for at, offset in enumerate(offsets)]
            return
        words = [f"c.words[{at}]" for at in range(len(offsets))]
        if self._size == 4 and not self._is_transposed:
            pairs = zip(offsets[::2], words[::2], words[1::2], strict=True)
            yield 8, [f"*({self._pointer_to(U64)})(p + ({at})) = {low} | (u64){high} << 32;" for at, low, high in pairs]
        placed = list(zip(offsets, words, strict=True))
        yield 4, [f"*({self._pointer_to(UINT)})(p + ({at})) = {word};" for at, word in placed]
        if not self._is_word_aligned:
            yield 1, [f"for (uint i = 0; i < 4; i++) p[{at} + i] = {word} >> 8 * i;" for at, word in placed]

    def _pointer_to(self, type_: Scalar, const: str = "") -> str:
        return f"{self._qualifiers}{const}{self._unit.stored_type(type_)} *"

    def _low_bits(self) -> str:
        """Of the address in `a`. The compiler knows those of a shared variable only in its own address space."""
        return (
            self._unit.form("shared_address", UINT, Variable(UINT, "a")).bare if self._is_shared else "(uint)(size_t)a"
        )

    def _if_aligned(self, alignment: int, lines: list[str]) -> list[str]:
        return [f"if (({self._low_bits()} | b) % {alignment} == 0) {{", *(f"    {line}" for line in lines), "}"]

    def _call(self, verb: str, body: str, result: Type, stride: Value, *matrix: Value) -> Value:
        unit, pointer_type = self._unit, f"{self._qualifiers}{'const ' * (verb == 'load')}u8 *"
        pointer = Value(UINT, f"({pointer_type})$a", (self._address,))
        nbytes = Value(UINT, f"($a * {self._unit_bytes}u)", (cast(unit, unsigned(unit, stride), UINT),))
        return unit.helper(f"{verb}_{self._name}", body, result, pointer, nbytes, *matrix, types=[pointer_type])

    def _lane(self) -> str:
        return f"uint lane = {self._unit.form('lane', UINT).bare};"

    def _start(self, const: str) -> str:
        """Declares `p`, the lane's first byte."""
        run, wide = run_of(self._matrix), self._wide
        if self._is_transposed and self._size != 2:
            offset = f"{wide}(lane % 4 * {run}) * b + lane / 4 * {self._size}"
        else:
            offset = f"{wide}(lane / 4) * b + lane % 4 * {run * self._size}"
        return f"{self._qualifiers}{const}u8 *p = a + {offset};"

    def _pieces(self) -> list[_Piece]:
        """In the order of the lane's words or bytes. A tile of halves is moved as it lies, and transposed apart."""
        size, tiles = self._size, tiles_of(self._matrix)
        if self._is_transposed:
            steps = range(1 if size == 2 else run_of(self._matrix))
            return [_Piece(tile.start + step, tile.line * size) for tile in tiles for step in steps]
        steps = range(2 if size == 4 else 1)
        return [_Piece(tile.line, (tile.start + step) * size) for tile in tiles for step in steps]

    def _offset(self, piece: _Piece) -> str:
        return f"{piece.row} * {self._wide}b + {piece.offset}"

    def _transposes(self) -> list[str]:
        words = range(len(self._pieces())) if self._is_transposed and self._size == 2 else ()
        return [_TRANSPOSE.format(f"c.words[{at}]") for at in words]

    def _load_word(self, piece: _Piece) -> str:
        """One that may be misaligned is cut from the two that it lies in, without a branch to hold up other loads."""
        pointer_type = self._pointer_to(UINT, "const ")
        if self._is_word_aligned:
            return f"*({pointer_type})(p + ({self._offset(piece)}))"
        bytes_type = f"{self._qualifiers}const u8 *"
        body = (
            f"uint skipped = {self._low_bits()} % 4;\n"
            f"{pointer_type}word = ({pointer_type})(a - skipped + b);\n"
            "uint low = word[0], high = skipped ? word[1] : 0u;\n"
            "return (uint)(((u64)high << 32 | low) >> 8 * skipped);"
        )
        # Rows that are four apart have the same misalignment.
        base = f"p + {piece.row % 4} * b" if piece.row % 4 else "p"
        rest = Variable(UINT if self._is_shared else U64, self._offset(piece._replace(row=piece.row // 4 * 4)))
        name = f"word_{self._name}"
        return self._unit.helper(name, body, UINT, Variable(UINT, base), rest, types=[bytes_type]).bare

    def _load_tiles(self) -> list[str]:
        """With `ldmatrix`, which takes up to four tiles at once. Eight lanes give the rows of each."""
        pieces, lines = self._pieces(), []
        count = math.gcd(4, len(pieces))
        for first in range(0, len(pieces), count):
            tiles = pieces[first : first + count]
            rows, offsets = (_by_tile([tile[axis] - tiles[0][axis] for tile in tiles]) for axis in range(2))
            row, offset = f"(lane % 8 + {tiles[0].row}{rows})", f"{tiles[0].offset}{offsets}"
            outputs = ", ".join(f'"=r"(c.words[{first + at}])' for at in range(count))
            name = f"ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * self._is_transposed}.shared.b16"
            lines += [
                f'asm volatile("{name} {register_lists(count)[0]}, [%{count}];"',
                f"    : {outputs}",
                f'    : "r"({self._low_bits()} + {row} * b + {offset}) : "memory");',
            ]
        return self._if_aligned(WIDEST, [*lines, "return c;"])


def _by_tile(steps: list[int]) -> str:
    """Terms of C that add the step of tile `lane / 8`. The first step is 0."""
    if len(steps) == 4 and steps[3] != steps[1] + steps[2]:
        return f" + (lane < 8 ? 0 : lane < 16 ? {steps[1]} : lane < 24 ? {steps[2]} : {steps[3]})"
    return "".join(f" + lane / {8 * at} % 2 * {steps[at]}" for at in (1, 2) if at < len(steps) and steps[at])


def _alignment(place: Place) -> int:
    """Of a pointer, and of any that is whole elements from it."""
    component, size = scalar_of(place.type).bits // 8, layout.extent(place.type)
    if isinstance(place, Bytes):
        return max(component, math.gcd(place.alignment, place.offset, size))
    return component if count_of(place.type) == 3 else size
