"""The C through which a shader samples and gathers without the hardware: inlined, or as calls.

Inlined code is the fastest, but takes long to compile where a shader samples in many places. Then each way of sampling
gets one function, in which all that is known of that way is constant.
"""

from typing import NamedTuple

from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import KINDS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate.texture_state import TextureState, format_word, sampler_word
from vkcompute.toolchain.translate.texture_uses import sampled_pairs

_MOST_WAYS = 12


class _Operation(NamedTuple):
    name: str  # of the function that instructions call
    inlined: str  # that in sampling.h
    last_type: str  # of the parameter that follows the texture, its axes and the request
    last: str


_OPERATIONS = (
    _Operation("sample_in_software", "sample_texture", "float", "lod"),
    _Operation("gather", "gather_texels", "int", "channel"),
)
_Way = tuple[tuple[str, str], ...]  # what is known: expressions of the parameters, and their values


def inlined_size(layout: TextureLayout, sampler: Sampler) -> int:
    """Roughly, of the code for one sampling. That for the nearest texel of a clamped texture counts as 1."""
    kind = KINDS[layout.kind]
    texels = 2 ** max(kind.axes, 2) if sampler.filter == "linear" else 1
    wraps = "repeat" in sampler.address or "mirror" in sampler.address
    return texels * (4 if kind.is_cube else 2 if wraps else 1) + 4 * (layout.levels > 1)


def sampling_functions(interface: Interface, state: TextureState | None) -> list[str]:
    """Paragraphs that define each of the operations."""
    if state and state.is_inlined:
        return ["\n".join(f"#define {each.name} {each.inlined}" for each in _OPERATIONS)]
    ways = _ways(interface, state)
    return [
        _calling(operation, ways if len(ways) <= _MOST_WAYS else _ways(interface, None)) for operation in _OPERATIONS
    ]


def _ways(interface: Interface, state: TextureState | None) -> list[_Way]:
    ways = []
    for texture, sampler, compares in sampled_pairs(interface):
        kind = KINDS[interface.texture_elements[texture].kind]
        known = {"axes": "CUBE" if kind.is_cube else str(kind.axes)}
        if state:
            known["t.format"] = f"0x{format_word(state.formats[texture]):x}u"
            known["t.sampler"] = f"0x{sampler_word(state.samplers[sampler]):x}u"
            known |= {"t.is_coherent": "false", "r.compares": str(compares).lower()}
        ways.append(tuple(known.items()))
    return list(dict.fromkeys(ways))


def _calling(operation: _Operation, ways: list[_Way]) -> str:
    """The last function takes nothing for granted. The compiler drops each that is never called."""
    name, inlined, last_type, last = operation
    parameters, arguments = f"Texture t, int axes, Request r, {last_type} {last}", f"t, axes, r, {last}"
    functions, choice = [], []
    for number, way in enumerate([*ways, ()]):
        functions.append(f"NOT_INLINE Texel {name}{number}({parameters}) {{")
        functions += [f"    {expression} = {value};" for expression, value in way]
        functions += [f"    return {inlined}({arguments});", "}"]
        test = " && ".join(f"{expression} == {value}" for expression, value in way)
        choice.append(f"    {f'if ({test}) ' if test else ''}return {name}{number}({arguments});")
    return "\n".join([*functions, f"INLINE Texel {name}({parameters}) {{", *choice, "}"])
