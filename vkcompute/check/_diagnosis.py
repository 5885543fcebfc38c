"""Finding the lines and the causes of a result that failed on a device, by simulating the call."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

from vkcompute.check import _simulated
from vkcompute.check._trial import Trial
from vkcompute.check.report import Result
from vkcompute.errors import ShaderError, UnsupportedError
from vkcompute.runtime import Device
from vkcompute.simulator import Budget, Fault, Subgroups, simulate, uses_subgroups
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import module_of

_FOR_A_FAILURE, _FOR_BARRIERS = Budget(1e6, 4e6), Budget(0, 3e5)
_MOST_CAUSES = 3


def explainer(trial: Trial, devices: Mapping[str, Device]) -> Callable[[Result], Result]:
    """What adds the likely causes to a failed result, if the simulator finds any."""
    faults_at = functools.cache(functools.partial(_faults, trial, _FOR_A_FAILURE))

    def explained(result: Result) -> Result:
        if result.status != "failed":
            return result
        faults = [each for each in faults_at(_subgroup_size(trial, devices[result.device])) if each.kind != "hang"]
        causes = ([each for each in faults if each.severity == "failure"] or faults)[:_MOST_CAUSES]
        told = (f"likely cause: {_placed(each)}\n    remedy: {each.remedy}" for each in causes)
        return dataclasses.replace(result, detail="\n    ".join([result.detail, *told]))

    return explained


def divergent_barriers(trial: Trial, devices: Mapping[str, Device]) -> dict[str, str]:
    """By device, a barrier that not all of a group reach. That is undefined, even if its results happen to be right."""
    if all(op != Op.ControlBarrier for op, _ in module_of(trial.shader).instructions):
        return {}
    faults_at = functools.cache(functools.partial(_faults, trial, _FOR_BARRIERS))
    return {
        id_: f"{_placed(fault)}\n    remedy: {fault.remedy}"
        for id_, device in devices.items()
        for fault in reversed(faults_at(_subgroup_size(trial, device)))
        if fault.kind == "barrier"
    }


def _subgroup_size(trial: Trial, device: Device) -> int:
    return device.subgroup_size if uses_subgroups(trial.shader) else 1


def _faults(trial: Trial, budget: Budget, subgroup_size: int) -> list[Fault]:
    try:
        return simulate(_simulated.launch_of(trial), Subgroups(subgroup_size, subgroup_size), budget).faults
    except (UnsupportedError, ShaderError):
        return []


def _placed(fault: Fault) -> str:
    return f"{fault.line.file}:{fault.line.number}: {fault.cause}" if fault.line else fault.cause
