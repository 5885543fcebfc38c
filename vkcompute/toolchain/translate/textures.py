"""Instructions on textures, as calls of the C in `texture_library`.

A texture is a C value, the struct `Texture`, whose members are constants wherever they are known.
"""

from collections.abc import Callable, Sequence

from vkcompute.toolchain.opcodes import ImageOperand, Op
from vkcompute.toolchain.signatures import COMPARING, SAMPLING, WITH_RESULT, image_operands
from vkcompute.toolchain.texels import KINDS
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.memory import Bytes
from vkcompute.toolchain.translate.scalars import cast, from_bits, to_bits
from vkcompute.toolchain.translate.tree import Declare, Evaluate
from vkcompute.toolchain.translate.values import ADDRESS, BOOL, FLOAT, INT, U64, UINT, VOID, Value, listed
from vkcompute.toolchain.types import ArrayType, Image, SampledImage, Scalar, Type, count_of, scalar_of

_SEEN_BY_OTHERS = ImageOperand.MakeTexelAvailable | ImageOperand.MakeTexelVisible
_SEEN_BY_OTHERS |= ImageOperand.NonPrivateTexel | ImageOperand.VolatileTexel
_OFFSET = (ImageOperand.ConstOffset, ImageOperand.Offset)
_FOUR_OFFSETS = (ImageOperand.ConstOffsets, ImageOperand.Offsets)
_PROJECTING = (Op.ImageSampleProjExplicitLod, Op.ImageSampleProjDrefExplicitLod)
_TEXEL = ArrayType(UINT, 4, None)  # which has the members of the C struct `Texel`
_ZERO, _FLOAT_ZERO = Value(INT, "0", constant=0), Value(FLOAT, "0.0f", constant=0.0)


def _call(type_: Type, function: str, *arguments: Value | str) -> Value:
    given = [Value(VOID, each) if isinstance(each, str) else each for each in arguments]
    return Value(type_, f"{function}($a)", (listed(given),))


def _member(texture: Value, name: str) -> Value:
    return Value(INT, f"$a.{name}", (texture,))


def compute(
    builder: Builder,
    op: int,
    result: Type,
    words: tuple[int, ...],
    value_of: Callable[[int], Value],
    units: Sequence[Declare],
) -> Value:
    """Carry out an instruction, given all its words. `units` are the parameters for the texture hardware."""
    first, *rest = words[2 * (op in WITH_RESULT) :]
    if op == Op.SampledImage:
        return _call(result, "with_sampler", value_of(first), value_of(rest[0]))
    if op == Op.Image:
        return value_of(first).retyped(result)
    optional = {name: [*map(value_of, ids)] for name, ids in (image_operands(op, words) or {}).items()}
    texture = _Texture(builder, value_of(first), optional)
    match op:
        case Op.ImageQuerySize | Op.ImageQuerySizeLod:
            return texture.size(scalar_of(result), value_of(rest[0]) if rest else _ZERO)
        case Op.ImageQueryLevels:
            return cast(builder.unit, _member(texture.value, "levels"), scalar_of(result))
        case Op.ImageWrite:
            return texture.write(value_of(rest[0]), value_of(rest[1]))
        case _ if op not in SAMPLING:
            return texture.read(result, value_of(rest[0]), units)
    has_third = op in COMPARING or op == Op.ImageGather
    return texture.sample(op, result, value_of(rest[0]), value_of(rest[1]) if has_third else None, units)


def texel_place(builder: Builder, value: Value, coordinates: Value, component: Type) -> Bytes:
    """The place of a texel, for an atomic."""
    texture = _Texture(builder, value, {})
    index = texture.index(coordinates)
    address, is_inside = (
        _call(ADDRESS, "texel_address", texture.value, index),
        _call(BOOL, "is_inside", texture.value, index),
    )
    return Bytes(component, "global", address, True, 4, exists=is_inside)


class _Texture:
    """The texture of one instruction, with the instruction's optional operands."""

    def __init__(self, builder: Builder, value: Value, optional: dict[ImageOperand, list[Value]]) -> None:
        image = value.type.image if isinstance(value.type, SampledImage) else value.type
        assert isinstance(image, Image)
        self._builder, self._unit, self._optional = builder, builder.unit, optional
        self._kind, self._is_3d = KINDS[image.kind], str(image.kind == "3d").lower()
        self._axes = "CUBE" if self._kind.is_cube else str(self._kind.axes)
        is_coherent = any(name & _SEEN_BY_OTHERS for name in optional)
        self.value = _call(value.type, "made_coherent", value) if is_coherent else value

    def _given(self, *names: ImageOperand) -> Value | None:
        return next((self._optional[name][0] for name in names if name in self._optional), None)

    def _parts(self, value: Value | None, scalar: Scalar) -> list[Value]:
        return [] if value is None else [cast(self._unit, part, scalar) for part in self._builder.parts(value)]

    def index(self, coordinates: Value) -> Value:
        axes, parts = self._kind.axes, self._parts(coordinates, INT)
        for axis, offset in enumerate(self._parts(self._given(*_OFFSET), INT)[:axes]):
            parts[axis] = Value(INT, "($a + $b)", (parts[axis], offset))
        x, y, z = [*parts[:axes], _ZERO, _ZERO][:3]
        return _call(VOID, "index_of", x, y, parts[axes] if self._kind.is_array or self._kind.is_cube else z)

    def size(self, scalar: Scalar, level: Value) -> Value:
        kept = self._builder.keep(
            _call(self.value.type, "level_of", self.value, cast(self._unit, level, INT), self._is_3d)
        )
        names = [*("width", "height", "depth")[: self._kind.axes], *["depth"] * self._kind.is_array]
        sizes = [_member(kept, name) for name in names]
        if self._kind.is_array and self._kind.is_cube:
            sizes[-1] = Value(INT, "($a / 6)", (sizes[-1],))
        return self._unit.vector([cast(self._unit, size, scalar) for size in sizes])

    def read(self, result: Type, coordinates: Value, units: Sequence[Declare]) -> Value:
        index, level = self.index(coordinates), cast(self._unit, self._given(ImageOperand.Lod) or _ZERO, INT)
        texel = _call(_TEXEL, "fetch", self.value, index, level, self._is_3d, *(each.variable for each in units))
        return self._converted(result, self._words(texel))

    def write(self, coordinates: Value, texel: Value) -> Value:
        unit, scalar = self._unit, texel.scalar
        if scalar.bits == 64:
            wide = self._builder.share(self._parts(texel, U64)[0])
            words = [cast(unit, wide, UINT), Value(UINT, "(uint)($a >> 32)", (wide,))]
        else:
            words = [to_bits(unit, part) for part in self._parts(texel, Scalar(scalar.kind, 32))]
        packed = _call(_TEXEL, "texel_of", *(words + [unit.constant(UINT, 0)] * 3)[:4])
        self._builder.emit(Evaluate(_call(VOID, "write_texel", self.value, self.index(coordinates), packed)))
        return Value(VOID, "")

    def sample(self, op: int, result: Type, coordinates: Value, third: Value | None, units: Sequence[Declare]) -> Value:
        """`third` is the reference of a comparison, or the channel of a gather."""
        builder, dimensions = self._builder, self._kind.axes + self._kind.is_cube
        self.value = builder.share(self.value)
        parts = [builder.share(part) for part in self._parts(coordinates, FLOAT)]
        reference = builder.share(cast(self._unit, third, FLOAT)) if third and op in COMPARING else _FLOAT_ZERO
        if op in _PROJECTING:
            *parts, reference = (
                Value(FLOAT, "($a / $b)", (part, parts[dimensions])) for part in (*parts[:dimensions], reference)
            )
        point, layer = _point(parts[:dimensions]), _ZERO
        if self._kind.is_array:
            layers = Value(INT, "$a.depth / 6" if self._kind.is_cube else "$a.depth", (self.value,))
            layer = _call(INT, "layer_of", parts[dimensions], layers)

        def request(offset: Value | None) -> Value:
            shift = _call(VOID, "index_of", *[*self._parts(offset, INT), _ZERO, _ZERO, _ZERO][:3])
            return _call(VOID, "request_of", point, layer, shift, str(op in COMPARING).lower(), reference)

        def gathered(offset: Value | None) -> list[Value]:
            channel = third.constant if third and op == Op.ImageGather else 0
            return self._words(_call(_TEXEL, "gather", self.value, self._axes, request(offset), str(channel & 3)))

        if offsets := self._given(*_FOUR_OFFSETS):  # each gives the first texel of its own square, which comes last
            return self._converted(result, [gathered(offset)[3] for offset in builder.parts(offsets)])
        if op in (Op.ImageGather, Op.ImageDrefGather):
            return self._converted(result, gathered(self._given(*_OFFSET)))
        arguments = request(self._given(*_OFFSET)), self._lod(point), *(each.variable for each in units)
        return self._converted(result, self._words(_call(_TEXEL, "sample", self.value, self._axes, *arguments)))

    def _lod(self, point: Value) -> Value:
        if gradients := self._optional.get(ImageOperand.Grad):
            steps = [_point(self._parts(each, FLOAT)) for each in gradients]
            lod = _call(FLOAT, "lod_of_gradients", self.value, self._axes, point, *steps)
        else:
            lod = cast(self._unit, self._given(ImageOperand.Lod) or _FLOAT_ZERO, FLOAT)
        least = self._given(ImageOperand.MinLod)
        return _call(FLOAT, "fmax", lod, cast(self._unit, least, FLOAT)) if least else lod

    def _words(self, texel: Value) -> list[Value]:
        self._builder.emit(kept := Declare("const Texel", self._builder.fresh(), _TEXEL, texel))
        return [self._unit.part(kept.variable, at) for at in range(4)]

    def _converted(self, result: Type, words: list[Value]) -> Value:
        unit, scalar = self._unit, scalar_of(result)
        if scalar.bits == 64:
            parts = [Value(U64, "((u64)$b << 32 | $a)", words[:2]), *(unit.constant(U64, n) for n in (0, 0, 1))]
        else:
            parts = [from_bits(unit, word, Scalar(scalar.kind, 32)) for word in words]
        return unit.vector([cast(unit, part, scalar) for part in parts[: count_of(result)]])


def _point(parts: list[Value]) -> Value:
    return _call(VOID, "point_of", *[*parts, _FLOAT_ZERO, _FLOAT_ZERO][:3])
