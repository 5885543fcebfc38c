"""Instructions on textures."""

from collections.abc import Callable

import numpy as np

from vkcompute.simulator import sampling
from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.instructions import conversions, pointers
from vkcompute.simulator.instructions.float_rules import apply
from vkcompute.simulator.instructions.integers import viewed
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.memory import MemoryPointer
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State, by_value
from vkcompute.simulator.textures import Texture
from vkcompute.simulator.values import Doubt, Lanes, Value, blended, either, element, over_components
from vkcompute.toolchain import texel_values
from vkcompute.toolchain.opcodes import ImageOperand, Op
from vkcompute.toolchain.signatures import COMPARING, SAMPLING, image_operands
from vkcompute.toolchain.types import Vector, count_of, scalar_of

_OUTSIDE = Hazard(
    "loose",
    "texel {0} of level {1} is read outside {name}, which gives zeros only where the host enables robustImageAccess",
    "clamp the coordinates to the image's size, or test them first",
)
_NO_SUCH_LEVEL = Hazard(
    "undefined",
    "the size of level {0} of {name} is undefined, since it has no such level",
    "ask textureQueryLevels() first",
)
_BETWEEN_TEXELS = Hazard(
    "loose",
    "{name} is sampled with a nearest filter at {0}, on the edge between two texels, and a device may take either",
    "sample at a texel's centre, (index + 0.5) / size, or use texelFetch()",
)
_DOES_NOT_FIT = Hazard(
    "loose",
    "{0} is stored in {name}, whose format cannot hold it, so a device may clamp it or wrap it round",
    "clamp it to the format's range first",
)
_PROJECTING = {Op.ImageSampleProjExplicitLod, Op.ImageSampleProjDrefExplicitLod}


def _for_each_texture(work: Callable[[State, Site, Texture], Value]) -> Handler:
    """A handler that works on each pair of a texture and a sampler in turn, with only the lanes that use it."""

    def handle(state: State, site: Site) -> Value:
        running, result = state.mask, None
        is_pointer = site.op == Op.ImageTexelPointer
        handle = pointers.load(state, site, site.operands[0]) if is_pointer else state.values[site.operands[0]]
        state.reach(handle, "chooses a texture", site)
        for number, users in by_value(handle.data[0], running):
            for sampler, state.mask in by_value(handle.data[1], users):
                part = work(state, site, Texture(state, site, number, sampler))
                result = part if result is None else blended(state.mask.bits, part, result)
        state.mask = running
        return result

    return handle


def _options(state: State, site: Site) -> dict[ImageOperand, list[Lanes]]:
    if site.memo is None:
        site.memo = image_operands(site.op, (0, 0) * bool(site.result) + site.operands)
    return {name: [state.values[id_] for id_ in ids] for name, ids in site.memo.items()}


def _rows(value: Lanes) -> np.ndarray:
    """A scalar as a vector of one."""
    return np.atleast_2d(value.data)


def _integers(value: Lanes) -> np.ndarray:
    return viewed(_rows(value), "i").astype(np.int64)


def _offset(options: dict[ImageOperand, list[Lanes]]) -> np.ndarray | None:
    given = options.get(ImageOperand.ConstOffset) or options.get(ImageOperand.Offset)
    return _integers(given[0]) if given else None


def _texel_index(state: State, site: Site, texture: Texture) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates of an instruction that names one texel, and its mip level."""
    given = state.values[site.operands[1]]
    options = {} if site.op == Op.ImageTexelPointer else _options(state, site)
    for each in (given, *(value for values in options.values() for value in values)):
        state.reach(each, "is used as an index", site)
    index = _integers(given)[: texture.coordinates]
    if (offset := _offset(options)) is not None:
        index = index + np.pad(offset, ((0, len(index) - len(offset)), (0, 0)))
    return index, _integers(options[ImageOperand.Lod][0])[0] if ImageOperand.Lod in options else np.zeros(1, np.int64)


def _as_result(site: Site, texel: Lanes, doubt: Doubt = None) -> Lanes:
    dtype = scalar_of(site.type).dtype
    whole = Lanes(texel.data.astype(dtype), either(texel.doubt, doubt))
    return (
        whole.moved(lambda array: array[: site.type.count]) if isinstance(site.type, Vector) else element(whole, (0,))
    )


def _fetch(state: State, site: Site, texture: Texture) -> Lanes:
    index, level = _texel_index(state, site, texture)
    offset, is_inside = texture.locate(index, level)
    return _as_result(
        site, texture.read(offset, is_inside), state.mark(_OUTSIDE, site, ~is_inside, [index, level], texture.name)
    )


def _write(state: State, site: Site, texture: Texture) -> None:
    format_, given = texture.format, state.values[site.operands[2]]
    value = given.moved(lambda array: np.atleast_2d(array)[: len(format_.bits)])
    if format_.reads_as != "float":
        data = viewed(value.data, format_.reads_as[0])
        most = texel_values.largest_codes(format_)[:, None].astype(float)
        is_outside = (data > most) | (data < -most - 1)
        value = Lanes(data, either(value.doubt, state.mark(_DOES_NOT_FIT, site, is_outside, [data], texture.name)))
    elif format_.encoding == "float" and format_.bits[0] == 16:
        value = apply(state, site, conversions.to_float(conversions.HALF), value, within="imageStore()")
    texture.write(*texture.locate(*_texel_index(state, site, texture)), value)


def _texel_pointer(state: State, site: Site, texture: Texture) -> MemoryPointer:
    offset, is_inside = texture.locate(*_texel_index(state, site, texture))
    return MemoryPointer(texture.number, offset, Layout(site.type.target), ~is_inside)


def _query(state: State, site: Site, texture: Texture) -> Lanes:
    dtype = scalar_of(site.type).dtype
    if site.op == Op.ImageQueryLevels:
        return Lanes(np.array([texture.layout.levels], dtype))
    level = state.values[site.operands[1]] if site.operands[1:] else Lanes(np.zeros(1, np.int64))
    asked = _integers(level)[0]
    nearest = asked.clip(0, texture.layout.levels - 1)
    absent, sizes = state.mark(_NO_SUCH_LEVEL, site, asked != nearest, [asked], texture.name), texture.sizes(nearest)
    sizes = np.concatenate([sizes[: texture.kind.axes], sizes[2:] // (6 if texture.kind.is_cube else 1)])
    return _as_result(site, Lanes(sizes[: count_of(site.type)]), either(level.doubt, absent))


def _sample(state: State, site: Site, texture: Texture) -> Lanes:
    given, options = state.values[site.operands[1]], _options(state, site)
    compared = state.values[site.operands[2]] if site.op in COMPARING else None
    at = np.nan_to_num(np.broadcast_to(_rows(given), (len(_rows(given)), state.batch.width)).astype(float))
    reference = None if compared is None else compared.data
    if site.op in _PROJECTING:
        divisor = at[texture.kind.axes]
        at, reference = np.nan_to_num(at / divisor), None if reference is None else reference / divisor
    request = sampling.Request(texture, at, reference)
    if site.op in (Op.ImageGather, Op.ImageDrefGather):
        component = 0 if compared else state.literal(site.operands[2])
        several = options.get(ImageOperand.ConstOffsets) or options.get(ImageOperand.Offsets)
        texel = (
            request.gathered_apart(component, several[0].data)
            if several
            else request.gathered(component, _offset(options))
        )
    else:
        texel = request.filtered(_level_of_detail(request, options), _offset(options))
    used = [given, *([compared] if compared else []), *(value for values in options.values() for value in values)]
    doubt = either(*(over_components(each.moved(lambda array: array.reshape(-1, array.shape[-1]))) for each in used))
    between = state.mark(_BETWEEN_TEXELS, site, request.is_between_texels, [_rows(given)], texture.name)
    return _as_result(site, Lanes(texel), either(doubt, between))


def _level_of_detail(request: sampling.Request, options: dict[ImageOperand, list[Lanes]]) -> np.ndarray:
    if ImageOperand.Grad in options:
        level = request.level_of(*map(_rows, options[ImageOperand.Grad]))
    else:
        level = options[ImageOperand.Lod][0].data.astype(float)
    return np.fmax(level, options[ImageOperand.MinLod][0].data) if ImageOperand.MinLod in options else level


CORE: dict[int, Handler] = {
    **dict.fromkeys((Op.ImageFetch, Op.ImageRead), _for_each_texture(_fetch)),
    Op.ImageWrite: _for_each_texture(_write),
    Op.ImageTexelPointer: _for_each_texture(_texel_pointer),
    **dict.fromkeys((Op.ImageQuerySize, Op.ImageQuerySizeLod, Op.ImageQueryLevels), _for_each_texture(_query)),
    **dict.fromkeys(SAMPLING, _for_each_texture(_sample)),
}
