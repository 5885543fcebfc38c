"""Running any shader on several devices, and comparing what it wrote."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vkcompute.base import wording
from vkcompute.base.arguments import whole_number
from vkcompute.base.files import PathLike
from vkcompute.check._compare import Output
from vkcompute.check._diagnosis import divergent_barriers, explainer
from vkcompute.check._trial import Fault, Trial
from vkcompute.check.loading import with_lines
from vkcompute.check.report import Report, Result
from vkcompute.errors import ArgumentError, ArgumentTypeError, ShaderError
from vkcompute.runtime import DeviceLike, registry
from vkcompute.runtime.parameters import Signature
from vkcompute.toolchain.lowering import Target, lowered
from vkcompute.toolchain.shader import Shader, check_runnable

Counts = int | tuple[int, ...]
_USUAL_SUBGROUP_SIZE = 32


def cross_check(
    shader: Shader | PathLike,
    invocations: Counts | None,
    arguments: Mapping[str, Any],
    *,
    groups: Counts | None = None,
    constants: Mapping[str, bool | int | float] | None = None,
    expected: Mapping[str, Any] | None = None,
    partial: Iterable[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    devices: DeviceLike = None,
) -> Report:
    """Run a shader on every device, or on those given, and compare the buffers and images that it writes.

    `arguments` has a NumPy array for each buffer and buffer reference, which is left as it is, and a value for each
    constant. A texture takes an array, the path of an image file or `Pixels`, and an array of bindings takes a list.
    Specialization constants go there or in `constants`. With `invocations` None, `groups` gives the launch's size.

    An output in `expected` is held against that answer, and any other against the device that most others agree with.
    Floats may differ by `atol + rtol * abs(value)`, and integers by `atol`. Without `atol`, the rounding of texels and
    the precision of filtering are allowed for.

    An output that the shader writes and never reads is poisoned first and must be written whole, unless it is named in
    `partial`. A write past a buffer fails, as do a result that depends on what lies there and an index that is
    negative or outside an array of fixed length. A failure comes with its likely cause, where a simulation finds one,
    and with its line if `shader` is the path of a source.
    """
    source = shader if isinstance(shader, Shader) else with_lines(shader)
    source, given = specialized(source, arguments, constants)
    invocations = invocations_of(source, invocations, groups)
    if invocations is None:
        raise ArgumentTypeError(f"{source.name}: expected the number of invocations, or else of groups")
    trial = Trial(source, invocations, given, expected, partial, rtol, atol)
    chosen = registry.several(devices)

    results: dict[tuple[str, str], Result] = {}
    sound: dict[str, dict[str, Output]] = {name: {} for name in trial.contents}  # by output, then by device
    for device in chosen:
        for name, outcome in trial.run(device).items():
            if isinstance(outcome, Fault):
                results[name, device.id] = outcome.result
            else:
                sound[name][device.id] = outcome
    for name, outputs in sound.items():
        results |= {(name, result.device): result for result in trial.compare(name, outputs)}
    by_id = {device.id: device for device in chosen}
    explained = explainer(trial, by_id)
    results = {key: explained(result) for key, result in results.items()}
    for id_, detail in divergent_barriers(trial, by_id).items():
        ran = [name for name in sound if results[name, id_].status != "not run"]
        results |= {(name, id_): Result(name=name, device=id_, status="failed", detail=detail) for name in ran}
    ordered = tuple(results[name, device.id] for name in sound for device in chosen)
    return Report(ordered, tuple(chosen), has_reference=bool(trial.answers))


def specialized(
    shader: Shader, arguments: Mapping[str, Any] | None, constants: Mapping[str, Any] | None
) -> tuple[Shader, dict[str, Any]]:
    """The shader with the specialization constants from both, and the arguments that are left."""
    given = wording.by_name(arguments, "arguments")
    others = Signature(shader).positions
    names = [name for each in shader.constants for name in (each.name, *(a for a in each.aliases if a not in others))]
    fixed = {name: given.pop(name) for name in names if name in given}
    unfilled = {others[name] for name in fixed if name in others} - {others.get(name) for name in given}
    for name in (name for name in fixed if given and others.get(name) in unfilled):
        qualified = [each for each, at in others.items() if at == others[name] and each != name]
        remedy = f"give the second as {qualified[0]}" if qualified else "give the first in `constants`"
        raise ArgumentTypeError(f"{shader.name}: {name} names a specialization constant and an argument; {remedy}")
    if twice := fixed.keys() & (constants := wording.by_name(constants, "constants")):
        raise ArgumentTypeError(f"{shader.name}: got two values for {min(twice)!r}")
    shader = shader.specialized(**fixed, **constants)
    _refuse_placeholders(shader, {*fixed, *constants})
    return shader, given


def _refuse_placeholders(shader: Shader, given: set[str]) -> None:
    """An empty array does no harm in code that the constants switch off, which lowering takes away."""
    try:
        check_runnable(shader)
        return
    except ShaderError:
        pruned = lowered(shader, Target(shader.features, _USUAL_SUBGROUP_SIZE))
    try:
        check_runnable(pruned)
    except ShaderError as error:
        left = [each for each in shader.constants if given.isdisjoint((each.name, *each.aliases))]
        names = [each.name for each in left if each.dtype.kind in "iu" and each.default <= 0] or [
            each.name for each in left
        ]
        if not names:
            raise
        raise ArgumentError(
            f"{error}; give the specialization constants that are still placeholders, as in --arg {names[0]}=N. "
            f"They are among: {', '.join(names)}"
        ) from None


def invocations_of(shader: Shader, invocations: Counts | None, groups: Any) -> Counts | None:
    """The size of a launch that is given either way."""
    if groups is None:
        return invocations
    what = f"{shader.name}: groups"
    if invocations is not None:
        raise ArgumentError(f"{shader.name}: give the number of invocations or of groups, not both")
    counts = list(groups) if np.iterable(groups) else [groups]
    if not 1 <= len(counts) <= 3:
        raise ArgumentError(f"{what}: expected one to three ints, got {groups!r:.80}")
    pairs = zip([*counts, 1, 1], shader.group_size, strict=False)
    return tuple(whole_number(count, 1, (1 << 32) // size, what) * size for count, size in pairs)
