"""Floats of relaxed precision, which a device may keep in 16 bits."""

import numpy as np

from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Lanes, Value, either
from vkcompute.toolchain.opcodes import Op

_GROWING = {*range(Op.ConvertFToU, Op.ConvertUToF + 1), *range(Op.IAdd, Op.Dot + 1), Op.ExtInst}
_LARGEST_HALF = 65504
_TOO_LARGE = Hazard(
    "loose",
    "a mediump value is {0}, which does not fit the 16 bits that a device may give it",
    "declare it highp (in HLSL, drop min16)",
)


def with_range_tested(handler: Handler, site: Site) -> Handler:
    def tested(state: State, site: Site) -> Value:
        value = handler(state, site)
        if type(value) is not Lanes or value.data.dtype != np.float32:
            return value
        is_outside = (np.abs(value.data) > _LARGEST_HALF) & np.isfinite(value.data)
        return Lanes(value.data, either(value.doubt, state.mark(_TOO_LARGE, site, is_outside, [value.data], "")))

    return tested if site.op in _GROWING else handler
