"""The elementwise functions that have no operator.

Operands broadcast. Each is an array on a device or on the host, a number, or a `Varying`. The result is on the device
if an operand is, and is otherwise a NumPy array, computed on `device`.
"""

from typing import Any

import numpy as np

from vkcompute.arrays._elementwise import Operand, apply
from vkcompute.arrays.methods import BY_IDENTITY
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations import adopted, handed_over, place
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike, Varying
from vkcompute.runtime.varying import current
from vkcompute.scaling.team import team_of

Value = ArrayInput | Varying
Result = Any  # an Array if an operand is one, and otherwise a NumPy array
_USUAL = frozenset({Array, int, float})


def where(condition: Value, x: Value, y: Value, /, *, device: DeviceLike = None) -> Result:
    """The element of `x` where that of `condition` is not zero, and that of `y` elsewhere: `where(a > 0, a, 0)`."""
    if type(condition) is bool:
        raise ArgumentTypeError(f"where: condition: expected an array, got the Python bool {condition}. {BY_IDENTITY}")
    if not isinstance(current(condition), Array | np.generic) and isinstance(current(condition), int | float):
        condition = condition.then(np.bool_) if isinstance(condition, Varying) else np.bool_(condition)
    return _call("where", device, condition, x, y)


def clip(x: Value, low: Value | None, high: Value | None, /, *, device: DeviceLike = None) -> Result:
    """Each element raised to `low` and then lowered to `high`, either of which may be None. NaN stays NaN."""
    if low is None and high is None:
        raise ArgumentError("clip: expected a low or a high bound, got None for both")
    dtype = getattr(x, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":  # a bound beyond the dtype's range changes nothing
        low = max(low, np.iinfo(dtype).min) if type(low) is int else low
        high = min(high, np.iinfo(dtype).max) if type(high) is int else high
    if low is None or high is None:
        return _call("maximum", device, x, low) if high is None else _call("minimum", device, x, high)
    return _call("clip", device, x, low, high)


def arctan2(y: Value, x: Value, /, *, device: DeviceLike = None) -> Result:
    """The angle of each point (x, y), from -π to π."""
    return _call("arctan2", device, y, x)


def equal(x: Value, y: Value, /, *, device: DeviceLike = None) -> Result:
    """Whether the elements are equal. `x == y` says only whether two arrays are the same one."""
    return _call("equal", device, x, y)


def not_equal(x: Value, y: Value, /, *, device: DeviceLike = None) -> Result:
    """Whether the elements differ. `x != y` says only whether two arrays are not the same one."""
    return _call("not_equal", device, x, y)


def minimum(x: Value, y: Value, /, *, device: DeviceLike = None) -> Result:
    """The lesser of each two elements, or NaN if either is."""
    return _call("minimum", device, x, y)


def maximum(x: Value, y: Value, /, *, device: DeviceLike = None) -> Result:
    """The greater of each two elements, or NaN if either is."""
    return _call("maximum", device, x, y)


def sign(x: Value, /, *, device: DeviceLike = None) -> Result:
    """-1, 0 or 1 for each element, or NaN."""
    return _call("sign", device, x)


def floor(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Each element rounded down."""
    return _call("floor", device, x)


def ceil(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Each element rounded up."""
    return _call("ceil", device, x)


def trunc(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Each element rounded towards zero."""
    return _call("trunc", device, x)


def rint(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Each element rounded to the nearest whole number, and from half way to the even one."""
    return _call("rint", device, x)


def isnan(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Whether each element is NaN."""
    return _call("isnan", device, x)


def isinf(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Whether each element is infinite."""
    return _call("isinf", device, x)


def isfinite(x: Value, /, *, device: DeviceLike = None) -> Result:
    """Whether each element is neither infinite nor NaN."""
    return _call("isfinite", device, x)


def sqrt(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The square root of each element."""
    return _call("sqrt", device, x)


def exp(x: Value, /, *, device: DeviceLike = None) -> Result:
    """e to the power of each element."""
    return _call("exp", device, x)


def log(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The natural logarithm of each element."""
    return _call("log", device, x)


def log2(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The binary logarithm of each element."""
    return _call("log2", device, x)


def sin(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The sine of each element, in radians."""
    return _call("sin", device, x)


def cos(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The cosine of each element, in radians."""
    return _call("cos", device, x)


def tan(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The tangent of each element, in radians."""
    return _call("tan", device, x)


def tanh(x: Value, /, *, device: DeviceLike = None) -> Result:
    """The hyperbolic tangent of each element."""
    return _call("tanh", device, x)


def _call(name: str, device: DeviceLike, *given: Any) -> Result:
    is_usual = device is None and _USUAL.issuperset(map(type, given))
    values = given if is_usual else [adopted(each, device) for each in given]
    for value in values:
        if type(value) is Array:
            _, home = place(value, device, name)
            return apply(home, name, values if is_usual else [_operand(home, name, each) for each in values])
    chosen = team_of(device)[0]
    return handed_over(apply(chosen, name, [_operand(chosen, name, each) for each in values]))


def _operand(device: Device, name: str, value: Any) -> Operand:
    if type(value) is Array or isinstance(current(value), int | float | np.number | np.bool_):
        return value
    return device.array(value if type(value) is Varying else place(value, device, name)[0])
