"""Multisampled textures, which a shader is given as 2D arrays that have a layer for each sample.

Only drawing gives a real one any meaning, and CUDA has none. So a module is rewritten as it is loaded, for every API.
"""

import functools

from vkcompute.errors import ShaderError
from vkcompute.toolchain.binary import encode_string
from vkcompute.toolchain.duplicates import without_duplicate_types
from vkcompute.toolchain.editor import BEFORE_SOURCE
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Decoration, ImageOperand, Op
from vkcompute.toolchain.rewriter import UINT, Rewriter
from vkcompute.toolchain.signatures import image_operands
from vkcompute.toolchain.types import Image, Pointer, Vector, count_of, scalar_of

SAMPLES = "samples_per_texel"  # the specialization constant that a shader with multisampled arrays gains
_MARK = encode_string(f"vkc: {SAMPLES} counts the layers of a texel")
_ACCESSES = (Op.ImageFetch, Op.ImageRead, Op.ImageWrite)


def has_multisampled_textures(module: Module) -> bool:
    """Whether it has any, and no instruction that may use one in a way that is unknown here."""
    is_known = module.capabilities <= set(Capability) - {Capability.SparseResidency}
    return any(isinstance(type_, Image) and type_.is_multisampled for type_ in module.types.values()) and is_known


def with_samples_as_layers(module: Module) -> bytes:
    return without_duplicate_types(Module(_Layers(module).spirv()))


def check_samples(module: Module) -> None:
    """Refuse a rewritten module that has not been told where one layer's samples end."""
    for id_, name in module.names.items():
        is_unset = name == SAMPLES and id_ in module.constants and module.constants[id_][1] == 0
        if is_unset and (Op.SourceExtension, _MARK) in module.instructions:
            raise ShaderError(
                "has an array of multisampled textures, which takes a 2D array with a layer for each sample of each "
                f"layer; set the specialization constant {SAMPLES}"
            )


class _Layers(Rewriter):
    def spirv(self) -> bytes:
        module = self.module
        self.drop([Capability.StorageImageMultisample, Capability.ImageMSArray])
        images = [type_ for type_ in module.types.values() if isinstance(type_, Image) and type_.is_multisampled]
        needs_mark = any(image.kind == "2d_array" for image in images)
        for op, words in module.instructions:
            if needs_mark and op not in BEFORE_SOURCE:
                self.emit(Op.SourceExtension, *_MARK)
                needs_mark = False
            if not self._replace(op, words):
                self.emit(op, *words)
        return self.finish()

    @functools.cached_property
    def _samples(self) -> int:
        """The constant, which is 0 until it is set."""
        taken = [
            marks[Decoration.SpecId][0] for marks in self.module.decorations.values() if Decoration.SpecId in marks
        ]
        constant = self.declare(Op.SpecConstant, 0, of=self.uint)
        self.decorate(constant, Decoration.SpecId, min(set(range(len(taken) + 1)) - set(taken)))
        self.name(constant, SAMPLES)
        return constant

    def _multisampled(self, value: int) -> Image | None:
        """The type of an image, or of the one that a pointer leads to, if that is multisampled."""
        type_ = self.module.types[self.type_of[value]]
        type_ = type_.target if isinstance(type_, Pointer) else type_
        return type_ if isinstance(type_, Image) and type_.is_multisampled else None

    def _replace(self, op: int, words: tuple[int, ...]) -> bool:
        if op == Op.TypeImage and words[5]:
            self.emit(op, *words[:4], 1, 0, *words[6:])  # arrayed, and not multisampled
        elif op in _ACCESSES and (image := self._multisampled(words[0 if op == Op.ImageWrite else 2])):
            self._access(op, words, image)
        elif op == Op.ImageTexelPointer and (image := self._multisampled(words[2])):
            self.emit(op, *words[:3], self._coordinates(image, *words[3:]), self.constant(0))
        elif op in (Op.ImageQuerySize, Op.ImageQuerySamples) and (image := self._multisampled(words[2])):
            self._query(op, image, *words)
        else:
            return False
        return True

    def _access(self, op: int, words: tuple[int, ...], image: Image) -> None:
        required, at = (3, 1) if op == Op.ImageWrite else (4, 3)  # how many words, and which has the coordinates
        operands = image_operands(op, words) or {}
        coordinates = self._coordinates(image, words[at], *operands.pop(ImageOperand.Sample))
        rest = [sum(operands), *(id_ for ids in operands.values() for id_ in ids)] if operands else []
        self.emit(op, *words[:at], coordinates, *words[at + 1 : required], *rest)

    def _coordinates(self, image: Image, given: int, sample: int) -> int:
        scalar = scalar_of(self.module.types[self.type_of[given]])
        type_, layer = self.type_id(scalar), self.as_uint(sample)
        x, y = (self.value(Op.CompositeExtract, type_, given, axis) for axis in range(2))
        if image.kind == "2d_array":
            own = self.converted(self.value(Op.CompositeExtract, type_, given, 2), scalar, UINT)
            layer = self.value(Op.IAdd, self.uint, self.value(Op.IMul, self.uint, own, self._samples), layer)
        layer = self.converted(layer, UINT, scalar)
        return self.value(Op.CompositeConstruct, self.type_id(Vector(scalar, 3)), x, y, layer)

    def _query(self, op: int, image: Image, type_: int, id_: int, texture: int) -> None:
        result, sizes_type = self.module.types[type_], self.type_id(Vector(UINT, 3))
        if image.is_storage:
            sizes = self.value(Op.ImageQuerySize, sizes_type, texture)
        else:
            sizes = self.value(Op.ImageQuerySizeLod, sizes_type, texture, self.constant(0))
        width, height, layers = (self.value(Op.CompositeExtract, self.uint, sizes, axis) for axis in range(3))
        samples = self._samples if image.kind == "2d_array" else layers
        if op == Op.ImageQuerySamples:
            self.emit(Op.CopyObject, type_, id_, self.converted(samples, UINT, scalar_of(result)))
            return
        wanted = [width, height, self.value(Op.UDiv, self.uint, layers, samples)][: count_of(result)]
        self.emit(
            Op.CompositeConstruct, type_, id_, *(self.converted(each, UINT, scalar_of(result)) for each in wanted)
        )
