"""What the tuner's child process does: check one candidate after another, and time it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vkcompute.bench._judging import JudgedCall, Judging, in_words, is_identical
from vkcompute.bench._resident import ResidentCall
from vkcompute.bench._timing import Effort, Timing
from vkcompute.bench._tuning_reports import Status
from vkcompute.check.trials import Counts, Fault, Output
from vkcompute.errors import DeviceError, Error, OutOfMemoryError, ShaderError, UnsupportedError
from vkcompute.runtime import registry
from vkcompute.toolchain.shader import Shader

_OF_FAULTS: dict[str, Status] = {"unsupported": "unsupported", "driver-fault": "unsupported", "crash": "crashed"}


class Rejected(NamedTuple):
    status: Status
    reason: str

    @classmethod
    def by(cls, error: Error) -> "Rejected":
        kinds: dict[Any, Status] = {
            ShaderError: "does not compile",
            UnsupportedError | OutOfMemoryError: "unsupported",
            DeviceError: "crashed",
        }
        return cls(next((status for kind, status in kinds.items() if isinstance(error, kind)), "wrong"), str(error))


class Examiner:
    """`reference` has what the shader gave at its defaults, for the outputs that have no expected answer."""

    def __init__(
        self, device: str, arguments: Mapping[str, Any], judging: Judging, reference: Mapping[str, Output]
    ) -> None:
        self._device, self._arguments, self._judging = registry.device(device), arguments, judging
        self._device.synchronize()  # so that opening the driver is no part of a candidate's time limit
        self._reference = dict(reference)
        self._accepted: dict[str, Output] = {}  # the last of each output that passed: most candidates give the same

    def take_reference(self, shader: Shader, invocations: Counts) -> dict[str, Output] | Rejected:
        call = JudgedCall(shader, invocations, self._arguments, self._judging)
        if isinstance(outputs := self._guarded_outputs(call), Rejected):
            return outputs
        self._reference = {name: output for name, output in outputs.items() if name not in call.answers}
        return self._rejection(call, outputs) or self._reference

    def examine(self, shader: Shader, invocations: Counts, effort: Effort) -> Timing | Rejected:
        call = JudgedCall(shader, invocations, self._arguments, self._judging)
        if isinstance(outputs := self._guarded_outputs(call), Rejected):
            return outputs
        return self._rejection(call, outputs) or self._timed(call, effort)

    def time_again(self, shader: Shader, invocations: Counts, effort: Effort) -> Timing | Rejected:
        if not self._accepted:  # this is a new child
            return self.examine(shader, invocations, effort)
        return self._timed(JudgedCall(shader, invocations, self._arguments, self._judging), effort)

    def _guarded_outputs(self, call: JudgedCall) -> dict[str, Output] | Rejected:
        outcomes, outputs = call.run(self._device), {}
        for name in call.judged:
            if isinstance(outcome := outcomes[name], Fault):
                is_of_one_output = outcome.kind in ("unwritten", "unstable")
                reason = f"{name}: {outcome.result.detail}" if is_of_one_output else outcome.result.detail
                return Rejected(_OF_FAULTS.get(outcome.kind, "wrong"), reason)
            outputs[name] = outcome
        return outputs

    def _timed(self, call: JudgedCall, effort: Effort) -> Timing | Rejected:
        """The timed launches are judged too, since the check ran a guarded form of the shader."""
        with ResidentCall(call, self._device) as resident:
            timing, made = resident.replays(effort), resident.outputs()
        rejected = self._rejection(call, {name: self._with_leeway(name, made[name]) for name in call.judged})
        return Rejected("wrong", f"a timed launch: {rejected.reason}") if rejected else timing

    def _with_leeway(self, name: str, data: np.ndarray) -> Output:
        """Only a guarded run works out what the precision of filtering allows."""
        return Output(data, self._accepted[name].leeway if name in self._accepted else ())

    def _rejection(self, call: JudgedCall, outputs: Mapping[str, Output]) -> Rejected | None:
        if missing := self._reference.keys() - outputs.keys():
            return Rejected("wrong", f"does not write {min(missing)}, as the defaults do")
        for name, output in outputs.items():
            if name in self._accepted and is_identical(output.data, self._accepted[name].data):
                continue
            if (wanted := call.answers.get(name) or self._reference.get(name)) is None:
                return Rejected(
                    "wrong", f"writes {name}, which the defaults do not; if that is meant, name it as scratch"
                )
            if (found := call.difference(name, output, wanted)).excess > 1:
                return Rejected(
                    "wrong", in_words(name, found, "the answer" if name in call.answers else "that at the defaults")
                )
            self._accepted[name] = output
        return None
