"""Checking, then timing, any shader on each device."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vkcompute.base.arguments import Progress, reporter
from vkcompute.base.files import PathLike
from vkcompute.bench import _timing, ceilings
from vkcompute.bench._judging import JudgedCall, Judging, amount, in_words, launch_size, names_in
from vkcompute.bench._measure import WrongResultError
from vkcompute.bench._recipe import Recipe
from vkcompute.bench._resident import ResidentCall
from vkcompute.bench._shader_times import ShaderTimes
from vkcompute.bench._space import Space, Values, at
from vkcompute.bench.expressions import spelled
from vkcompute.bench.results import NotRun, Result, Run
from vkcompute.check import report as checked
from vkcompute.check.loading import with_lines
from vkcompute.check.trials import Counts, Fault, Output, explainer, specialized
from vkcompute.errors import ArgumentError, ArgumentTypeError, Error
from vkcompute.runtime import Device, DeviceLike, registry
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.shader import Shader

T = TypeVar("T")
BySize: TypeAlias = T | Callable[[dict[str, Any]], T]

_ALONE = "With one device, nothing was cross-checked: give the expected answer to have it held against that."
_RESTORED = "The shader changes {}, so that was put back before each launch, while no clock ran."


def time_shader(
    shader: Shader | PathLike,
    invocations: BySize[Counts | None],
    arguments: BySize[Mapping[str, Any]],
    devices: DeviceLike = None,
    *,
    groups: BySize[Counts | None] = None,
    constants: BySize[Mapping[str, bool | int | float] | None] = None,
    expected: BySize[Mapping[str, Any] | None] = None,
    partial: Iterable[str] = (),
    scratch: Iterable[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    nbytes: BySize[float | None] = None,
    operations: BySize[float | None] = None,
    sweep: Mapping[str, Iterable[float]] | None = None,
    name: str | None = None,
    quick: bool = False,
    defines: BySize[Defines | None] = None,
    include_dirs: Iterable[PathLike] = (),
    language: str | None = None,
    entry: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> ShaderTimes:
    """Check a shader as `cross_check` does, and then time it on every device, or on those given.

    A device that fails the check gets no time. Compiling is timed apart, and what the shader both reads and writes is
    put back before each launch. The caller's arrays are left as they are.

    scratch: outputs whose content is not checked, such as one whose order depends on atomics.
    nbytes, operations: what a launch must move and compute, a multiply-add being two. They give rates, and the share
        of the device's ceiling, which is then measured too.
    sweep: sizes by name, such as {"N": [1024, 4096]}. Each combination is timed. `invocations`, `arguments`, `groups`,
        `constants`, `expected`, `nbytes`, `operations` and `defines` may then be functions of a dict of the sizes.
    name: for the results, in the place of the file's. `--compare` pairs results by it.
    quick: take few samples.
    defines, include_dirs, language, entry, target: as for `Shader.load`, if `shader` is a path.

        times = vkc.bench.time_shader("saxpy.comp", n, {"x": x, "y": y, "a": 2.0, "count": n}, nbytes=12 * n)
        print(times, times.results[0].device_ms)
    """
    if not isinstance(name, str | None):
        raise ArgumentTypeError(f"name: expected a str, got {name!r:.80}")
    points, step = _points(sweep), reporter(progress, "time_shader")
    partial, scratch = names_in(partial, "partial"), names_in(scratch, "scratch")
    run, notes = Run(registry.several(devices), quick=False), dict[str, None]()
    for number, sizes in enumerate(points):
        recipe = Recipe(shader, None, at(defines, sizes), include_dirs, language=language, entry=entry, target=target)
        include_dirs = recipe.folders if isinstance(recipe.given, Path) else ()  # an iterator can be read only once
        work = amount(at(nbytes, sizes), "nbytes"), amount(at(operations, sizes), "operations")
        judging = Judging(at(expected, sizes), partial, scratch, rtol, atol)
        given = at(invocations, sizes), at(groups, sizes), at(arguments, sizes), at(constants, sizes)
        call = _call(recipe.compiled({}, {}), *given, judging)
        run.shader = name or recipe.name
        case = f"{run.shader} {spelled(sizes)}".strip()
        step(f"checking {case}", number * len(run.devices), len(points) * len(run.devices))
        findings, outputs = _check(call, run.devices)
        if any(each.status == "failed" for found in findings.values() for each in found):
            _explain(findings, _call(_with_lines(recipe), *given, judging))
        for turn, (device, found) in enumerate(findings.items()):
            step(f"{case} on {device.id}", number * len(run.devices) + turn, len(points) * len(run.devices))
            if reason := next((each.detail for each in found if each.status == "not run"), None):
                run.not_run.append(NotRun(case, device.id, reason))
                continue
            result = _untimed(case, device, call, sizes, found)
            if result.ok:
                _time(call, device, outputs[device], _timing.QUICK if quick else _timing.THOROUGH, result)
            if result.device_ms and any(work):
                result.gb_s, result.gflop_s = (each / result.device_ms / 1e6 or None for each in work)
                ceilings.complete(run.ceilings[device.id], device, *work)
                ceilings.rate(result, *work, run.ceilings[device.id])
            run.results.append(result)
        notes |= dict.fromkeys(_notes(call, outputs))
    return ShaderTimes(run, list(notes))


def _points(sweep: Mapping[str, Iterable[float]] | None) -> list[Values]:
    if not sweep:
        return [{}]
    space = Space(sweep, "sweep")
    for name, sizes in space.choices.items():
        for size in sizes:
            if isinstance(size, bool | str) or not 0 <= size < 2**64:
                raise ArgumentError(f"sweep: {name}: expected sizes, which are numbers from 0 up; got {size!r:.80}")
    return space.combinations


def _call(
    shader: Shader, invocations: Any, groups: Any, arguments: Any, constants: Any, judging: Judging
) -> JudgedCall:
    shader, given = specialized(shader, arguments, constants)
    return JudgedCall(shader, launch_size(shader, invocations, groups), given, judging)


def _with_lines(recipe: Recipe) -> Shader:
    """What is timed has no lines, as a program's shader has none."""
    if isinstance(recipe.given, Shader):
        return recipe.given
    return with_lines(recipe.given, recipe.defines, recipe.folders, **recipe.loading)


def _check(
    call: JudgedCall, devices: list[Device]
) -> tuple[dict[Device, list[checked.Result]], dict[Device, dict[str, Output]]]:
    """For each device, what was found of each output, and the outputs that it gave without a fault."""
    findings: dict[Device, list[checked.Result]] = {device: [] for device in devices}
    outputs: dict[Device, dict[str, Output]] = {}
    for device in devices:
        outcomes = call.run(device)
        for name in call.judged:
            if isinstance(outcome := outcomes[name], Fault):
                findings[device].append(outcome.result)
            else:
                outputs.setdefault(device, {})[name] = outcome
    by_id = {device.id: device for device in devices}
    for name in call.judged:
        for result in call.compare(name, {device.id: own[name] for device, own in outputs.items() if name in own}):
            findings[by_id[result.device]].append(result)
    return findings, outputs


def _explain(findings: dict[Device, list[checked.Result]], call: JudgedCall) -> None:
    explained = explainer(call, {device.id: device for device in findings})
    for found in findings.values():
        found[:] = map(explained, found)


def _untimed(case: str, device: Device, call: JudgedCall, sizes: Values, found: list[checked.Result]) -> Result:
    worst = max(found, key=lambda each: (each.status == "failed", each.error or 0))
    counts = np.ravel(call.invocations).tolist()
    return Result(
        case=case,
        device=device.id,
        ok=worst.status == "passed",
        shape=call.shape,
        clock="device",
        size=f"{math.prod(counts):,} invocations" if len(counts) == 1 else f"{'×'.join(map(str, counts))} invocations",
        data="resident",
        error=worst.error,
        tolerance=worst.tolerance,
        detail="" if worst.status == "passed" else f"{worst.name}: {worst.detail}",
        sweep=sizes,  # type: ignore[arg-type]
    )


def _time(call: JudgedCall, device: Device, right: dict[str, Output], effort: _timing.Effort, result: Result) -> None:
    """The timed launches are judged too, since the check ran a guarded form of the shader."""
    try:
        with ResidentCall(call, device) as resident:
            calls, replays = resident.calls(effort), resident.replays(effort)
            made = resident.outputs()
            for name, wanted in right.items():
                if (found := call.difference(name, Output(made[name]), wanted)).excess > 1:
                    raise WrongResultError(f"a timed launch: {in_words(name, found, 'the checked one')}")
            upload, download, total = resident.stages(effort.for_stages)
    except (Error, WrongResultError) as error:
        result.ok, result.detail = False, str(error)
        return
    (result.call_ms, result.call_spread), (result.device_ms, result.spread) = calls, replays
    result.upload_ms, result.download_ms, result.total_ms = upload.ms, download.ms, total.ms
    result.compile_ms = resident.compile_ms


def _notes(call: JudgedCall, outputs: dict[Device, dict[str, Output]]) -> Iterable[str]:
    if outputs and (changed := [host.name for host in call.arguments.hosts if host.access == "read-write"]):
        yield _RESTORED.format(", ".join(changed))
    if len(outputs) == 1 and not call.answers:
        yield _ALONE
