"""A rewrite that works out a cube's mip level from gradients in the shader, by the formula of Vulkan's specification.

Drivers differ from that formula. NVIDIA's takes a level that is up to 0.9 too low.
"""

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Decoration, ImageOperand, Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.signatures import SAMPLING, Glsl, image_operands
from vkcompute.toolchain.texels import KINDS
from vkcompute.toolchain.types import Image, SampledImage, Scalar, Vector, scalar_of

_FLOAT, _INT = Scalar("float", 32), Scalar("int", 32)


def may_have_cube_gradients(module: Module) -> bool:
    if not any(isinstance(type_, Image) and KINDS[type_.kind].is_cube for type_ in module.types.values()):
        return False
    samplings = (image_operands(op, words) or {} for op, words in module.instructions if op in SAMPLING)
    return any(ImageOperand.Grad in operands for operands in samplings)


def with_computed_cube_levels(module: Module) -> bytes:
    rewriter = _CubeLevels(module)
    return rewriter.replacing(rewriter.replace)


class _CubeLevels(Rewriter):
    def replace(self, op: int, words: tuple[int, ...]) -> bool:
        operands = op in SAMPLING and image_operands(op, words)
        if not operands or ImageOperand.Grad not in operands:
            return False
        texture, coordinates = words[2:4]
        sampled = self.module.types[self.type_of[texture]]
        if not isinstance(sampled, SampledImage) or not KINDS[sampled.image.kind].is_cube:
            return False
        required = words[: -1 - sum(map(len, operands.values()))]
        level = self._level(texture, sampled.image, coordinates, operands.pop(ImageOperand.Grad))
        for least in operands.pop(ImageOperand.MinLod, ()):
            level = self.glsl(Glsl.FMax, self.type_id(_FLOAT), level, least)
        others = [word for ids in operands.values() for word in ids]  # whose bits all come after that of Lod
        self.emit(op, *required, ImageOperand.Lod + sum(operands), level, *others)
        return True

    def _level(self, texture: int, image: Image, coordinates: int, gradients: tuple[int, ...]) -> int:
        """On a face a coordinate is s / m, where m is the major one. So its step is (m·ds − s·dm) / m²."""
        direction = self._components(coordinates)
        x, y, z = (self.glsl(Glsl.FAbs, self.type_id(_FLOAT), part) for part in direction)
        is_z = self.value(Op.FOrdGreaterThanEqual, self.bool_, z, self.glsl(Glsl.FMax, self.type_id(_FLOAT), x, y))
        is_y = self.value(Op.FOrdGreaterThanEqual, self.bool_, y, x)

        def major_last(parts: list[int]) -> list[int]:
            x, y, z = parts
            choices = zip((x, y, z), (x, z, y), (y, z, x), strict=True)
            return [self._float(Op.Select, is_z, a, self._float(Op.Select, is_y, b, c)) for a, b, c in choices]

        *along, major = major_last(direction)
        squares = []
        for gradient in gradients:
            *steps, major_step = major_last(self._components(gradient))
            terms = []
            for place, step in zip(along, steps, strict=True):
                shift = self._float(Op.FMul, self._float(Op.FDiv, place, major), major_step)
                on_face = self._float(Op.FDiv, self._float(Op.FSub, step, shift), major)
                terms.append(self._float(Op.FMul, on_face, on_face))
            squares.append(self._float(Op.FAdd, *terms))
        half, float_ = self.number(_FLOAT, 0.5), self.type_id(_FLOAT)
        longest = self.glsl(Glsl.Sqrt, float_, self.glsl(Glsl.FMax, float_, *squares))
        texels = self._float(Op.FMul, longest, self._float(Op.FMul, half, self._width(texture, image)))
        return self.glsl(Glsl.Log2, float_, self.glsl(Glsl.FMax, float_, texels, half))

    def _width(self, texture: int, image: Image) -> int:
        self.require(Capability.ImageQuery)
        alone = self.value(Op.Image, self.module.type_operands[self.type_of[texture]][0], texture)
        if Decoration.NonUniform in self.module.decorations[texture]:
            self.decorate(alone, Decoration.NonUniform)
        sizes = self.type_id(Vector(_INT, 2 + KINDS[image.kind].is_array))
        size = self.value(Op.ImageQuerySizeLod, sizes, alone, self.constant(0))
        return self._float(Op.ConvertSToF, self.value(Op.CompositeExtract, self.type_id(_INT), size, 0))

    def _components(self, vector: int) -> list[int]:
        """The first three, as floats of 32 bits."""
        scalar = scalar_of(self.module.types[self.type_of[vector]])
        parts = [self.value(Op.CompositeExtract, self.type_id(scalar), vector, at) for at in range(3)]
        return parts if scalar == _FLOAT else [self._float(Op.FConvert, part) for part in parts]

    def _float(self, op: Op, *operands: int) -> int:
        return self.value(op, self.type_id(_FLOAT), *operands)
