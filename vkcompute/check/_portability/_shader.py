"""The steps for one shader."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vkcompute.base.arguments import Progress
from vkcompute.check import _simulated
from vkcompute.check._portability import (
    _compilers,
    _formats,
    _limits,
    _outputs,
    _runs,
    _simulation,
    _static,
    _subgroups,
)
from vkcompute.check._portability._report import Evidence, Finding
from vkcompute.check._trial import Trial
from vkcompute.runtime import Device
from vkcompute.runtime.profiles import Profile
from vkcompute.simulator import HostLaunch, uses_subgroups
from vkcompute.toolchain.shader import Shader, interface_of

_NO_LAUNCH = "give --threads, and an --arg for each resource and constant (in Python, invocations and arguments)"
_RAY_QUERIES = "it uses ray queries, which vkcompute can check but does not run"
_WOULD_HANG = "it could hang the device, as the simulator found"
_NOT_ROBUST = "it reads outside a buffer, which vkcompute's own launches do not make safe"


class HostSettings(NamedTuple):
    """What the program that will launch the shader asks of Vulkan."""

    robust_buffers: bool = False
    subgroup_size: int | None = None


def examine(
    shader: Shader,
    trial: Trial | None,
    shown: Sequence[Profile],
    required: set[str],
    host: HostSettings,
    devices: Sequence[Device],
    progress: Progress,
) -> Evidence:
    evidence, targets = Evidence(steps=list(map(_limits.step_of, shown))), _runs.targets(devices)
    launch = _simulated.launch_of(trial) if trial else None
    arguments = trial.arguments if trial else None
    sizes = {host.name: host.data.nbytes for host in arguments.buffers} if arguments else {}
    textures = arguments.textures if arguments else []
    evidence.findings += _limits.exceeded(shader, shown, sizes, launch.groups if launch else (), textures)
    evidence.findings += _formats.lacking(shader, shown, arguments)
    widths = _subgroups.widths_for(shader, required, host.subgroup_size)
    if host.subgroup_size and uses_subgroups(shader):
        evidence.findings += _subgroups.lacking(shader, host.subgroup_size)
        targets = [each for each in targets if not each.info or each.info.subgroup_size == host.subgroup_size]
    has_rays = "ray_query" in shader.features or bool(interface_of(shader).acceleration_structures)
    if trial is None or launch is None or has_rays:
        reason = _RAY_QUERIES if has_rays else _NO_LAUNCH
        _runs.skip(targets, reason, evidence)
        evidence.steps += _simulation.skipped(shader, widths, reason)
    else:
        _run(trial, launch, widths, host, targets, evidence, progress)
    simulated = [step for step in evidence.steps if step.name.startswith(_simulation.NAME)]
    if any(step.status != "passed" for step in simulated) and not host.subgroup_size:
        evidence.findings += _subgroups.suspicions(shader)
    evidence.findings = list(with_static_findings(evidence.findings, _static.findings(shader)))
    _compilers.compile_all({shader.name: shader}, devices, evidence, progress)
    return evidence


def _run(
    trial: Trial,
    launch: HostLaunch,
    widths: _subgroups.Widths,
    host: HostSettings,
    targets: Sequence[_runs.Target],
    evidence: Evidence,
    progress: Progress,
) -> None:
    shader, outputs = trial.shader, list(_simulated.outputs_of_trial(trial))
    progress("simulating", 0, 1)
    simulation = _simulation.examine(launch, outputs, widths, _simulated.BUDGET, trial.tolerances, host.robust_buffers)
    runs = []
    if simulation.may_hang or simulation.counts_on_robustness:
        _runs.skip(targets, _WOULD_HANG if simulation.may_hang else _NOT_ROBUST, evidence)
    else:
        done = _runs.run_all(targets, _worker, {shader.name: trial}, evidence, progress)
        runs = [_with_lacks_noted(run, target, shader) for run, target in zip(done, targets, strict=True)]
    _outputs.judge(shader, trial, runs, simulation, evidence)


def with_static_findings(found: Sequence[Finding], static: Iterable[Finding]) -> Iterator[Finding]:
    """Where a run has shown what the code suggests, the run's finding is kept, since it has the values."""
    static = list(static)
    is_waiting = any(each.kind == "waiting" for each in static)  # which knows better whom that concerns
    found = [each for each in found if each.kind != "waiting" or not is_waiting]
    shown = {(each.kind, each.shader, each.file, each.line) for each in found}
    yield from found
    yield from (each for each in static if (each.kind, each.shader, each.file, each.line) not in shown)


def _with_lacks_noted(run: _runs.Run, target: _runs.Target, shader: Shader) -> _runs.Run:
    return run._replace(step=run.step._without(shader.features - target.info.features)) if target.info else run


def _worker(device: Device) -> Callable[[Trial], Any]:
    return functools.partial(Trial.run, device=device)
