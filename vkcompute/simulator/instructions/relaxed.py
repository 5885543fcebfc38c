"""Arithmetic of relaxed precision, which a device may do in 16 bits."""

import numpy as np

from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Lanes, Value, either
from vkcompute.toolchain.opcodes import Op

_GROWING = {*range(Op.ConvertFToU, Op.ConvertUToF + 1), *range(Op.IAdd, Op.Dot + 1), Op.ShiftLeftLogical, Op.ExtInst}
_RANGES = {"f": (-65504, 65504), "i": (-32768, 32767), "u": (0, 65535)}
_TOO_LARGE = Hazard(
    "loose",
    "a mediump value is {0}, which does not fit the 16 bits that a device may give it",
    "declare it highp (in HLSL, drop min16)",
)


def with_range_tested(handler: Handler, site: Site) -> Handler:
    def tested(state: State, site: Site) -> Value:
        value = handler(state, site)
        if type(value) is not Lanes or value.data.dtype.kind not in _RANGES or value.data.itemsize != 4:
            return value
        least, most = _RANGES[value.data.dtype.kind]
        is_outside = ((value.data < least) | (value.data > most)) & np.isfinite(value.data)
        return Lanes(value.data, either(value.doubt, state.mark(_TOO_LARGE, site, is_outside, [value.data], "")))

    return tested if site.op in _GROWING else handler
