"""Other programs' variogram parameters, as the arguments of `Variogram`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkcompute.base.arguments import option, positive_number, real_numbers
from vkcompute.errors import ArgumentError, UnsupportedError

# Each model's kind, and its practical range over the other program's range.
_GSTAT = {
    "Sph": ("spherical", 1),
    "Exp": ("exponential", 3),
    "Gau": ("gaussian", math.sqrt(3)),
    "Hol": ("hole", math.pi),
    "Wav": ("hole", 1),
}
_PYKRIGE = {"spherical": 1, "exponential": 1, "gaussian": math.sqrt(3 * 16 / 49)}
_PYKRIGE_LISTS = {"linear": ("slope", "nugget"), "power": ("scale", "exponent", "nugget")}


def from_gstat(psill: Any, model: str, reach: Any, nugget: Any, anis: Any) -> dict[str, Any]:
    option(model, (*_GSTAT, "Pow", "Lin", "Nug"), "from_gstat: model")
    psill, reach, nugget = real_numbers([psill, reach, nugget], (3,), "from_gstat: psill, range and nugget").tolist()
    arguments = {"kind": "linear", "partial_sill": psill, "nugget": nugget}
    if anis is not None:
        numbers = real_numbers(anis, (2 if np.size(anis) < 3 else 5,), "from_gstat: anis")
        arguments["angles"], arguments["ratios"] = np.split(numbers, [(len(numbers) + 1) // 2])
    if model == "Lin" and reach:
        raise UnsupportedError('from_gstat: "Lin" with a range is valid only on a line; give range 0, or use "Sph"')
    if model in _GSTAT:
        return arguments | {"kind": _GSTAT[model][0], "range": _GSTAT[model][1] * reach}
    others = {"Pow": {"kind": "power", "exponent": reach}, "Nug": {"partial_sill": 0, "nugget": psill + nugget}}
    return arguments | others.get(model, {})


def from_pykrige(model: str, parameters: Any, scaling: Any, angle: Any) -> dict[str, Any]:
    if model == "hole-effect":
        raise UnsupportedError("from_pykrige: its hole-effect model is not sin x / x, and has no counterpart here")
    option(model, (*_PYKRIGE, *_PYKRIGE_LISTS), "from_pykrige: variogram_model")
    names, what = _PYKRIGE_LISTS.get(model, ("sill", "range", "nugget")), "from_pykrige: variogram_parameters"
    if isinstance(parameters, Mapping):
        names = ("psill", *names[1:]) if model in _PYKRIGE and "sill" not in parameters else names
        if set(parameters) != set(names):
            raise ArgumentError(f"{what}: expected the keys {', '.join(names)}, got {list(parameters)}")
        parameters = [parameters[name] for name in names]
    size, *middle, nugget = real_numbers(parameters, (len(names),), what).tolist()
    return {
        "kind": model,
        "partial_sill": size - nugget if names[0] == "sill" else size,
        "range": middle[0] * _PYKRIGE[model] if model in _PYKRIGE else None,
        "exponent": middle[0] if model == "power" else None,
        "nugget": nugget,
        "angles": 90 - float(real_numbers(angle, (), "from_pykrige: anisotropy_angle")),
        "ratios": 1 / positive_number(scaling, "from_pykrige: anisotropy_scaling"),
    }
