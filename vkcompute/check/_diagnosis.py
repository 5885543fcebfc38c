"""Finding the line and the cause of a result that failed on a device, by simulating the call."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

from vkcompute.check import _simulated
from vkcompute.check._trial import Trial
from vkcompute.check.report import Result
from vkcompute.errors import ShaderError, UnsupportedError
from vkcompute.runtime import Device
from vkcompute.simulator import Fault, Subgroups, simulate, uses_subgroups

_BUDGET = _simulated.BUDGET._replace(most_steps=4e6)


def explainer(trial: Trial, devices: Mapping[str, Device]) -> Callable[[Result], Result]:
    """What adds the likeliest cause to a failed result, if the simulator finds one."""

    @functools.cache
    def fault_at(size: int) -> Fault | None:
        try:
            faults = simulate(_simulated.launch_of(trial), Subgroups(size, size), _BUDGET).faults
        except (UnsupportedError, ShaderError):
            return None
        return min(faults, key=lambda fault: fault.severity != "failure", default=None)

    def explained(result: Result) -> Result:
        size = devices[result.device].subgroup_size if uses_subgroups(trial.shader) else 1
        if result.status != "failed" or not (fault := fault_at(size)):
            return result
        place = f"{fault.line.file}:{fault.line.number}: " if fault.line else ""
        detail = f"{result.detail}\n    likely cause: {place}{fault.cause}\n    remedy: {fault.remedy}"
        return dataclasses.replace(result, detail=detail)

    return explained
