"""One call of a shader: running it on a device, and judging what it wrote."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from vkcompute.base import wording
from vkcompute.check import _leeway, _pixels
from vkcompute.check._arguments import Arguments, Host, HostArray, HostTexture
from vkcompute.check._compare import BufferContents, Contents, Difference, ImageContents, Output
from vkcompute.check._guards import POISONS, unwritten
from vkcompute.check._launch import GuardedLaunch, StrayAccessError
from vkcompute.check.report import Result, Status
from vkcompute.errors import ArgumentError, ArgumentTypeError, DeviceError, OutOfMemoryError, UnsupportedError
from vkcompute.runtime import Device, as_numpy
from vkcompute.runtime.fault_watch import DriverFaultError
from vkcompute.toolchain.shader import Shader

FaultKind = Literal["unsupported", "driver-fault", "crash", "stray-access", "unwritten", "unstable"]
REMEDIES = {
    "crash": "look for a stray access or an endless loop; if there is none, the driver is at fault",
    "stray-access": "test the index against the length first, remembering that a launch rounds up to whole groups",
    "unwritten": "write every element, or name the output with --partial",
    "unstable": "look for a race, a stray or uninitialised read, or a result that depends on the order of atomics",
    "mismatch": "look for undefined behaviour; for rounding alone, use `precise` or state the tolerance with --rtol",
}


class Fault(NamedTuple):
    """Why a device gave no content for an output that is worth comparing."""

    kind: FaultKind
    result: Result


class Trial:
    """One call of a shader, with its arguments checked."""

    def __init__(
        self,
        shader: Shader,
        invocations: int | tuple[int, ...],
        arguments: Mapping[str, Any],
        expected: Mapping[str, Any] | None = None,
        partial: Iterable[str] = (),
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
                raise ArgumentError(f"{name}: expected a finite number from 0 up, got {value!r}")
        self.arguments = Arguments(shader, arguments)
        self.shader, self.invocations, self.tolerances = self.arguments.shader, invocations, (rtol, atol)
        self._outputs = {host.name: host for host in self.arguments.hosts if "write" in host.access}
        self.contents = {name: self._contents_of(host) for name, host in self._outputs.items()}
        if not self.contents:
            raise ArgumentError(f"{shader.name}: writes no buffer or image, so there is nothing to compare")
        if not np.iterable(partial):
            raise ArgumentTypeError(f"partial: expected the names of buffers, got {partial!r:.80}")
        self.poisoned = {name for name, host in self._outputs.items() if host.access == "write"}
        for given in [partial] if isinstance(partial, str) else partial:
            self.poisoned -= set(self._outputs_called(given))
        if isinstance(invocations, int | np.integer | tuple | list) and 0 in np.ravel(np.array(invocations, object)):
            raise ArgumentError(f"{shader.name}: invocations: got {invocations}, so nothing would run")
        self._launch = GuardedLaunch(self.shader, invocations, self.arguments, self.poisoned)
        self.answers: dict[str, Output] = {}
        for given, value in wording.by_name(expected, "expected").items():
            self._add_answers(given, value)

    def _contents_of(self, host: Host) -> Contents:
        if isinstance(host, HostArray):
            return BufferContents(host.data, host.block)
        return ImageContents(host.layout, computes_in_halves="float16" in self.shader.features)

    def _outputs_called(self, given: str) -> list[str]:
        """The own name of an output, or that of each element of an array of them."""
        signature = self.arguments.signature
        if given in self._outputs:
            return [given]
        head, bracket, index = str(given).partition("[")
        is_a_piece = any(host.name == given for host in self.arguments.hosts)
        name = given if is_a_piece else signature.names[signature.position(head)] + bracket + index
        found = [each for each in self._outputs if each == name or each.startswith((f"{name}[", f"{name}."))]
        if not found:
            raise ArgumentError(f"{self.shader.name}: does not write {given!r}, only {', '.join(self.contents)}")
        return found

    def _add_answers(self, given: str, value: Any) -> None:
        names, values = self._outputs_called(given), [value]
        if len(names) > 1 or (names[0].endswith("]") and not given.endswith("]")):
            if not isinstance(value, list | tuple) or len(value) != len(names):
                raise ArgumentTypeError(
                    f"{self.shader.name}: the answer for {given}: expected a list of {len(names)}, "
                    f"or an answer for one element, such as {names[0]}"
                )
            values = list(value)
        for name, each in zip(names, values, strict=True):
            self.answers[name] = self._answer(self._outputs[name], each)

    def _answer(self, output: Host, value: Any) -> Output:
        what = f"{self.shader.name}: the answer for {output.name}"
        if isinstance(output, HostTexture):
            texels, rounding = _pixels.answer_for(output.layout, value, what)
            return Output(texels, [rounding])
        if isinstance(value, os.PathLike):
            raise ArgumentTypeError(f"{what}: {output.name} is a buffer; expected an array, got an image file")
        given, host = as_numpy(value, what), output.data
        if given.size != host.size:
            raise ArgumentError(f"{what}: expected shape {host.shape}, got {given.shape}")
        if not np.can_cast(given.dtype, host.dtype, "same_kind") and {given.dtype.kind, host.dtype.kind} != {"i", "u"}:
            raise ArgumentTypeError(f"{what}: expected dtype {host.dtype}, got {given.dtype}")
        return Output(np.ascontiguousarray(given, host.dtype))

    def run(self, device: Device) -> dict[str, Output | Fault]:
        """For each output, its content or, where the device went wrong by itself, the finding."""

        def everywhere(kind: FaultKind, error: Exception) -> dict[str, Output | Fault]:
            status: Status = "not run" if kind == "unsupported" else "failed"
            result = functools.partial(Result, device=device.id, status=status, detail=str(error))
            return {name: Fault(kind, result(name=name)) for name in self.contents}

        try:
            runs = [self._launch.run(device, poison) for poison in POISONS]
            leeways = self._leeways(device, runs[-1])
        except StrayAccessError as error:
            return everywhere("stray-access", error)
        except DriverFaultError as error:
            return everywhere("driver-fault", error)
        except (UnsupportedError, OutOfMemoryError) as error:
            return everywhere("unsupported", error)
        except DeviceError as error:
            return everywhere("crash", error)
        return {
            name: self._fault(name, device, [run[name] for run in runs])
            or Output(runs[-1][name], leeways.get(name, ()))
            for name in self.contents
        }

    def _leeways(self, device: Device, plain: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
        """For each part of each output, what the precision of filtering may do to it."""
        inexact = [each for each in self.arguments.textures if _leeway.is_inexact(each)]
        if not inexact or self.tolerances[1] is not None:
            return {}
        found = {name: list(map(_leeway.Leeway, each.parts(plain[name]))) for name, each in self.contents.items()}
        for nudged in _leeway.nudged(inexact):
            try:
                outputs = self._launch.run(device, POISONS[-1], nudged)
            except StrayAccessError:  # the shader was not written for these texels, so they show nothing
                outputs = dict(plain)
            for name, leeways in found.items():
                for leeway, part in zip(leeways, self.contents[name].parts(outputs[name]), strict=True):
                    leeway.add(part)
        least = _leeway.of_comparisons(inexact)
        return {name: [leeway.total() + least for leeway in leeways] for name, leeways in found.items()}

    def _fault(self, name: str, device: Device, runs: list[np.ndarray]) -> Fault | None:
        failed = functools.partial(Result, name=name, device=device.id, status="failed")
        if name in self.poisoned and (missed := self.contents[name].missed(unwritten(runs))):
            noun = "image" if isinstance(self._outputs[name], HostTexture) else "buffer"
            return Fault("unwritten", failed(detail=f"{missed}; if that is meant, name the {noun} as partial"))
        moved = self.difference(name, Output(runs[0]), Output(runs[1]))
        if moved.excess > 1:
            cause = "it reads outside a buffer or from memory that nothing wrote, or has a race"
            detail = f"two runs differ at {moved.where}: {moved.got} and {moved.wanted}; {cause}"
            return Fault("unstable", failed(error=moved.error, tolerance=moved.tolerance, detail=detail))
        return None

    def difference(self, name: str, got: Output, wanted: Output) -> Difference:
        return self.contents[name].compare(got, wanted, *self.tolerances)

    def compare(self, name: str, outputs: Mapping[str, Output]) -> list[Result]:
        def against(wanted: Output) -> dict[str, Difference]:
            return {id_: self.difference(name, got, wanted) for id_, got in outputs.items()}

        def result(id_: str, found: Difference, detail: str) -> Result:
            status: Status = "passed" if found.excess <= 1 else "failed"
            tolerance = found.tolerance if found.where else None
            return Result(name=name, device=id_, status=status, error=found.error, tolerance=tolerance, detail=detail)

        def held(id_: str, found: Difference, basis: str) -> Result:
            differs = f"against {basis} at {found.where}: got {found.got}, expected {found.wanted}"
            return result(id_, found, differs if found.where else f"the same as {basis}")

        def disputed(id_: str) -> Result:
            other = max(outputs, key=lambda other: table[other][id_].excess)
            found = table[other][id_]
            detail = f"has {found.got} at {found.where} where {other} has {found.wanted}, and there is no majority"
            return result(id_, found, detail)

        if name in self.answers:
            return [held(id_, found, "the answer") for id_, found in against(self.answers[name]).items()]
        if len(outputs) < 2:
            return [Result(name=name, device=id_, status="passed", detail="compared with nothing") for id_ in outputs]
        table = {id_: against(wanted) for id_, wanted in outputs.items()}
        votes = {id_: sum(found.excess <= 1 for found in row.values()) for id_, row in table.items()}
        basis = max(votes, key=votes.__getitem__)
        if 2 * votes[basis] <= len(outputs):
            return list(map(disputed, outputs))
        chosen = Result(name=name, device=basis, status="passed", detail="the others are compared with it")
        return [chosen if id_ == basis else held(id_, found, basis) for id_, found in table[basis].items()]
