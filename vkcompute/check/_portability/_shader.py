"""The steps for one shader."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.check._portability import _compilers, _limits, _oclgrind, _outputs, _runs, _subgroups
from vkcompute.check._portability._capture import Captured
from vkcompute.check._portability._report import Evidence, Finding
from vkcompute.check._shader import Trial
from vkcompute.errors import ArgumentError
from vkcompute.runtime import Device
from vkcompute.runtime.profiles import MINIMUM, Profile
from vkcompute.toolchain.packing import Packer
from vkcompute.toolchain.shader import Shader

_NO_LAUNCH = "give --threads, and an --arg for each buffer and constant (in Python, invocations and arguments)"
_SIMULATED_INVOCATIONS = 8192


def examine(
    shader: Shader, trial: Trial | None, shown: Sequence[Profile], devices: Sequence[Device], progress: Progress
) -> Evidence:
    evidence, targets = Evidence(steps=list(map(_limits.step_of, shown))), _runs.targets(devices)
    if trial is None:
        evidence.findings += _limits.exceeded(shader, shown)
        _runs.skip(targets, _NO_LAUNCH, evidence)
        _oclgrind.skip(_NO_LAUNCH, evidence)
        evidence.findings += [*_outputs.suspicion(shader), *_outputs.out_of_range(shader)]
    else:
        launch = _launch(trial)
        sizes = {name: host.nbytes for name, host in trial.hosts.items()}
        evidence.findings += _limits.exceeded(shader, shown, sizes, launch.groups)
        simulated = Evidence()
        most_groups = min(max(_SIMULATED_INVOCATIONS // math.prod(shader.group_size), 4), 512)
        _oclgrind.simulate([launch], (most_groups, most_groups), simulated, progress)
        # What leftovers in shared memory do to the results would hide whatever else is wrong with them.
        is_cleared = bool(shader.shared_bytes) and any(found.kind == "uninitialised" for found in simulated.findings)
        if is_cleared:
            trial.clear_shared_memory()
        runs = _runs.run_all(targets, _worker, {shader.name: trial}, evidence, progress)
        note = "; shared memory was cleared first" if is_cleared else ""
        depends = _outputs.judge(shader, trial, runs, note, evidence)
        evidence.steps += simulated.steps
        evidence.findings += [each for finding in simulated.findings for each in _scoped(finding, shader, depends)]
    _compilers.compile_all({shader.name: shader}, devices, evidence, progress)
    return evidence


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
    values = iter(trial.constants)
    blocks = [Packer(block, shader.name)([next(values) for _ in block.fields]) for block in trial.signature.blocks]
    push = blocks.pop(0) if shader.push_constants else b""
    memories = (*(host.tobytes() for host in trial.hosts.values()), *blocks)
    return Captured(shader, (x, y, z), memories, tuple((at, 0, len(data)) for at, data in enumerate(memories)), push)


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
