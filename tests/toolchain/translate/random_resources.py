"""Random programs that also use textures, images, an array of blocks and a buffer reference.

They too have one right answer. An invocation writes only its own texel and its own cell, and ignores what its atomics
return. The texels that are blended are multiples of 4, the sizes powers of two and the weights 0 or a half, so that any
filter's precision gives the same whole number.
"""

import numpy as np
from toolchain.translate.random_glsl import GROUP, RECORD_BYTES, Program
from toolchain.translate.random_types import INT, UINT, Number, Variable, parts

from vkcompute.toolchain.sampler import ADDRESSES

_DECLARATIONS = """\
layout(binding = 3) readonly buffer Part { uint words[]; } parts[3];
layout(binding = 4) uniform sampler2D blended;
layout(binding = 5) uniform usampler2DArray pyramid;
layout(binding = 6, rgba32i) uniform iimage2D canvas;
layout(binding = 7, r32ui) uniform uimage2D tallies;
layout(binding = 8) uniform U { Cell cells; };
Cell cell;"""
_OWN_TEXEL = f"ivec2(id % {GROUP}u, id / {GROUP}u)"


class WithResources(Program):
    extensions = (*Program.extensions, "buffer_reference", "nonuniform_qualifier")

    def header(self):
        tile = super().header()
        record = self.variables[-1].type
        self.emit(f"layout(buffer_reference, {self.pick(self.layouts)}) buffer Cell {{ {record} value; }};")
        self.emit(*_DECLARATIONS.splitlines())
        # glslang 12 writes invalid SPIR-V for a store to a swizzle through a reference, so only members are stored.
        self.variables.append(Variable("cell.value", record, writable=False))
        self.members = parts(record)
        return tile

    def start(self, tile):
        self.emit(f"cell = Cell(uint64_t(cells) + gl_GlobalInvocationID.x * {RECORD_BYTES}u);")
        super().start(tile)

    def small(self, count):
        """An int below `count` that depends on the invocation, and on its path so far."""
        return f"int((id + (trace >> {self.random.randrange(24)})) % {count}u)"

    def fresh_data(self, type_):
        if self.chance(0.5):
            return super().fresh_data(type_)
        part = f"parts[nonuniformEXT({self.small(3)})].words"
        between_texels = f"(vec2({self.small(40)}, {self.small(20)}) - 7.0) / vec2(16, 8)"
        words = self.pick(
            [
                f"uvec4({part}[{self.small(4)}], parts[gl_WorkGroupID.x].words.length(), parts[2].words[1], id)",
                f"uvec4(ivec4(textureLod(blended, {between_texels}, 0.0)))",
                f"uvec4(ivec4(textureGather(blended, {between_texels} + 1.0 / 32.0, {self.random.randrange(4)})))",
                f"texelFetch(pyramid, ivec3({self.small(2)}, {self.small(2)}, {self.small(3)}), {self.small(2)})",
                f"uvec4(imageLoad(canvas, {_OWN_TEXEL}))",
            ]
        )
        return self.converted(f"{words}.{'xyzw'[: type_.count]}", type_.of("uint"), type_)

    def assignment(self, depth):
        if self.chance(0.5):
            super().assignment(depth)
        elif self.chance(0.3):
            selector, type_ = self.pick(self.members)
            self.emit(f"cell.value{selector} = {self.value(type_, 2)};")
        elif self.chance(0.6):
            self.emit(f"imageStore(canvas, {_OWN_TEXEL}, {self.value(Number('int', 4), 2)});")
        else:
            row, operation = self.pick(list(enumerate(["Add", "Max", "Xor"])))
            self.emit(
                f"imageAtomic{operation}(tallies, ivec2({self.value(INT, 1)} & 3, {row}), {self.value(UINT, 2)});"
            )


def resources(device, seed, invocations):
    """The program's further arguments, and those of them that it writes."""
    rng = np.random.default_rng(seed)
    blended = device.texture(4 * rng.integers(-64, 64, (4, 8, 4)).astype("f2"), "rgba16f")
    written = {
        "canvas": device.texture(rng.integers(-99, 99, (invocations // GROUP, GROUP, 4), "i4"), "rgba32i"),
        "tallies": device.texture(np.zeros((3, 4), "u4"), "r32ui"),
        "cells": device.array(rng.integers(0, 256, invocations * RECORD_BYTES, "u1")),
    }
    return written | {
        "parts": [device.array(rng.integers(0, 2**32, 4 + k, "u4")) for k in range(3)],
        "blended": blended.sampled(address=ADDRESSES[seed % len(ADDRESSES)]),
        "pyramid": device.texture(rng.integers(0, 2**16, (3, 4, 5, 4), "u2"), "rgba16ui", kind="2d_array", levels=2),
        "cells": written["cells"].address,
    }, list(written.values())
