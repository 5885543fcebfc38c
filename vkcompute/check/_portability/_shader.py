"""The steps for one shader."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.check._arguments import HostTexture
from vkcompute.check._portability import (
    _compilers,
    _formats,
    _limits,
    _oclgrind,
    _outputs,
    _runs,
    _static,
    _subgroups,
)
from vkcompute.check._portability._capture import Address, Captured
from vkcompute.check._portability._report import Evidence, Finding
from vkcompute.check._trial import Trial
from vkcompute.errors import ArgumentError
from vkcompute.runtime import Device
from vkcompute.runtime.profiles import MINIMUM, Profile
from vkcompute.toolchain.shader import Shader, interface_of

_NO_LAUNCH = "give --threads, and an --arg for each resource and constant (in Python, invocations and arguments)"
_RAY_QUERIES = "it uses ray queries, which vkcompute can check but does not run"
_SIMULATED_INVOCATIONS = 8192
_SIMULATED_WITH_TEXTURES = 1024  # since one sample takes Oclgrind thousands of instructions


def examine(
    shader: Shader, trial: Trial | None, shown: Sequence[Profile], devices: Sequence[Device], progress: Progress
) -> Evidence:
    evidence, targets = Evidence(steps=list(map(_limits.step_of, shown))), _runs.targets(devices)
    launch = _launch(trial) if trial else None
    arguments = trial.arguments if trial else None
    sizes = {host.name: host.data.nbytes for host in arguments.buffers} if arguments else {}
    textures = arguments.textures if arguments else []
    evidence.findings += _limits.exceeded(shader, shown, sizes, launch.groups if launch else (), textures)
    evidence.findings += _formats.lacking(shader, shown, arguments)
    evidence.findings += _static.findings(shader)
    has_rays = "ray_query" in shader.features or bool(interface_of(shader).acceleration_structures)
    if trial is None or launch is None or has_rays:
        reason = _RAY_QUERIES if has_rays else _NO_LAUNCH
        _runs.skip(targets, reason, evidence)
        _oclgrind.skip(reason, evidence)
        evidence.findings += [*_outputs.suspicion(shader), *_outputs.out_of_range(shader)]
    else:
        simulated = Evidence()
        most_invocations = _SIMULATED_WITH_TEXTURES if shader.textures else _SIMULATED_INVOCATIONS
        most_groups = min(max(most_invocations // math.prod(shader.group_size), 4), 512)
        _oclgrind.simulate([launch], (most_groups, most_groups), simulated, progress)
        # What leftovers in shared memory do to the results would hide whatever else is wrong with them.
        is_cleared = bool(shader.shared_bytes) and any(found.kind == "uninitialised" for found in simulated.findings)
        if is_cleared:
            trial.clear_shared_memory()
        runs = _runs.run_all(targets, _worker, {shader.name: trial}, evidence, progress)
        note = "; shared memory was cleared first" if is_cleared else ""
        runs = [_with_lacks_noted(run, target, shader) for run, target in zip(runs, targets, strict=True)]
        depends = _outputs.judge(shader, trial, runs, note, evidence)
        evidence.steps += simulated.steps
        evidence.findings += [each for finding in simulated.findings for each in _scoped(finding, shader, depends)]
    _compilers.compile_all({shader.name: shader}, devices, evidence, progress)
    return evidence


def _with_lacks_noted(run: _runs.Run, target: _runs.Target, shader: Shader) -> _runs.Run:
    return run._replace(step=run.step._without(shader.features - target.info.features)) if target.info else run


def _worker(device: Device) -> Callable[[Trial], Any]:
    return functools.partial(Trial.run, device=device)


def _launch(trial: Trial) -> Captured:
    """The launch for the simulator. Making it refuses bad constants and counts before any process is started."""
    shader, invocations = trial.shader, trial.invocations
    what = f"{shader.name}: invocations"
    counts = list(invocations) if isinstance(invocations, tuple | list | np.ndarray) else [invocations]
    if not 1 <= len(counts) <= 3:
        raise ArgumentError(f"{what}: expected one to three ints, got {invocations!r:.80}")
    sizes = zip([*counts, 1, 1], shader.group_size, strict=False)
    x, y, z = (ceil_div(whole_number(count, 1, (1 << 32) // size * size, what), size) for count, size in sizes)
    arguments, has_push = trial.arguments, shader.push_constants is not None
    uniforms = arguments.blocks[has_push:]
    bound = [host.data.tobytes() for host in arguments.buffers] + [block.data for block in uniforms]
    bound += map(_packed, arguments.textures)
    slots = tuple((at, 0, len(data)) for at, data in enumerate(bound))
    holders = [*[None] * has_push, *range(len(arguments.buffers), len(arguments.buffers) + len(uniforms))]
    addresses = tuple(
        Address(holder, offset, len(bound) + arguments.referenced.index(host))
        for holder, block in zip(holders, arguments.blocks, strict=True)
        for offset, host in block.addresses
    )
    memories = (*bound, *(host.data.tobytes() for host in arguments.referenced))
    push, layouts = arguments.blocks[0].data if has_push else b"", tuple(host.layout for host in arguments.textures)
    return Captured(shader, (x, y, z), memories, slots, push, layouts, tuple(arguments.samplers), addresses)


def _packed(texture: HostTexture) -> bytes:
    data = b""
    for number, level in enumerate(texture.levels):
        data = data.ljust(texture.layout.offset_of(number), b"\0") + level.tobytes()
    return data


def _scoped(finding: Finding, shader: Shader, depends_on_size: bool) -> Iterator[Finding]:
    """Oclgrind's subgroups have one invocation, as no vendor's do: what follows from that concerns only the minimum."""
    is_in_group = finding.kind == "race" and "different groups" not in finding.remedy
    is_waiting = is_in_group and _subgroups.waits_within_subgroups(shader)
    is_assuming = depends_on_size and _subgroups.assumption(shader)
    is_sizing = finding.kind == "stray-access" and "a buffer" not in finding.cause
    if not _subgroups.uses_subgroups(shader) or not (is_assuming or is_sizing or is_waiting):
        yield finding
        return
    yield dataclasses.replace(finding, cause=f"with subgroups of 1, {finding.cause}", profiles=(MINIMUM,))
    if is_waiting:  # Oclgrind cannot tell whether the two share a subgroup elsewhere
        cause = f"{finding.cause}, unless they are in one subgroup at every size and subgroupBarrier() parts them"
        others = tuple(name for name in finding.profiles if name != MINIMUM)
        yield dataclasses.replace(finding, severity="warning", cause=cause, profiles=others)
