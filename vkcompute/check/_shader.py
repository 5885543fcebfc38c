"""Running any shader on several devices, and comparing what it wrote."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from vkcompute.base import wording
from vkcompute.base.files import PathLike
from vkcompute.check._compare import Contents, Difference
from vkcompute.check._guards import GUARD_BYTES, POISONS, Guards, unwritten
from vkcompute.check.report import Report, Result, Status
from vkcompute.errors import ArgumentError, ArgumentTypeError, DeviceError, OutOfMemoryError, UnsupportedError
from vkcompute.runtime import Device, DeviceLike, as_numpy, registry
from vkcompute.runtime.fault_watch import DriverFaultError
from vkcompute.runtime.internals import watched_kernel
from vkcompute.runtime.parameters import Signature, check_fit
from vkcompute.toolchain.bounds import bounded
from vkcompute.toolchain.instrument import with_shared_cleared
from vkcompute.toolchain.shader import Shader, module_of, rewritten

Outputs = dict[str, np.ndarray]
FaultKind = Literal["unsupported", "driver-fault", "crash", "stray-access", "unwritten", "unstable"]


class Fault(NamedTuple):
    """Why a device gave no content for a buffer that is worth comparing."""

    kind: FaultKind
    result: Result


def cross_check(
    shader: Shader | PathLike,
    invocations: int | tuple[int, ...],
    arguments: Mapping[str, Any],
    *,
    constants: Mapping[str, bool | int | float] | None = None,
    expected: Mapping[str, Any] | None = None,
    partial: Iterable[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    devices: DeviceLike = None,
) -> Report:
    """Run a shader on every device, or on those given, and compare the buffers that it writes.

    `arguments` has a NumPy array for each buffer, which is left as it is, and a value for each constant.
    Specialization constants go there or in `constants`. A buffer in `expected` is held against that answer, and any
    other against the device that most others agree with. Floats may differ by `atol + rtol * abs(value)`, and integers
    by `atol`.

    A buffer that the shader writes and never reads is poisoned first and must be written whole, unless it is named in
    `partial`. A write past a buffer fails, as do a result that depends on what lies there and an index that is
    negative or outside an array of fixed length.
    """
    source = shader if isinstance(shader, Shader) else Shader.load(shader)
    source, given = specialized(source, arguments, constants)
    trial = Trial(source, invocations, given, expected, partial, rtol, atol)
    chosen = registry.several(devices)

    results: dict[tuple[str, str], Result] = {}
    sound: dict[str, dict[str, np.ndarray]] = {name: {} for name in trial.contents}  # by buffer, then by device
    for device in chosen:
        for name, outcome in trial.run(device).items():
            if isinstance(outcome, Fault):
                results[name, device.id] = outcome.result
            else:
                sound[name][device.id] = outcome
    for name, outputs in sound.items():
        results |= {(name, result.device): result for result in trial.compare(name, outputs)}
    ordered = tuple(results[name, device.id] for name in sound for device in chosen)
    return Report(ordered, tuple(chosen), has_reference=bool(trial.answers))


def specialized(
    shader: Shader, arguments: Mapping[str, Any] | None, constants: Mapping[str, Any] | None
) -> tuple[Shader, dict[str, Any]]:
    """The shader with the specialization constants from both, and the arguments that are left."""
    given = wording.by_name(arguments, "arguments")
    fixed = {each.name: given.pop(each.name) for each in shader.constants if each.name in given}
    if twice := fixed.keys() & (constants := wording.by_name(constants, "constants")):
        raise ArgumentTypeError(f"{shader.name}: got two values for {min(twice)!r}")
    return shader.specialized(**fixed, **constants), given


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
        self.shader, self.invocations, self._tolerances = shader, invocations, (rtol, atol)
        self.signature = Signature(shader)
        values = self.signature.bind((), arguments)
        self.constants = values[len(shader.buffers) :]
        self.hosts: Outputs = {}
        self.contents: dict[str, Contents] = {}  # of the buffers that it writes
        self._poisoned = set()
        for name, buffer, value in zip(self.signature.names, shader.buffers, values, strict=False):
            what = f"{shader.name}: {name}"
            if np.isscalar(value):
                raise ArgumentTypeError(f"{what}: is a buffer; expected an array, got {value!r:.80}")
            host = self.hosts[name] = np.ascontiguousarray(as_numpy(value, what))
            check_fit(buffer.views, host.shape, host.dtype, host.nbytes, what)
            if "write" in buffer.access:
                self.contents[name] = Contents(shader, buffer, host)
            if buffer.access == "write":
                self._poisoned.add(name)
        if not self.contents:
            raise ArgumentError(f"{shader.name}: writes no buffer, so there is nothing to compare")
        if not np.iterable(partial):
            raise ArgumentTypeError(f"partial: expected the names of buffers, got {partial!r:.80}")
        self._poisoned -= set(map(self._output, [partial] if isinstance(partial, str) else partial))
        if isinstance(invocations, int | np.integer | tuple | list) and 0 in np.ravel(np.array(invocations, object)):
            raise ArgumentError(f"{shader.name}: invocations: got {invocations}, so nothing would run")
        self._add_bounds_checks(shader)
        given = {self._output(name): value for name, value in wording.by_name(expected, "expected").items()}
        self.answers = {name: self._answer(name, value) for name, value in given.items()}

    def clear_shared_memory(self) -> None:
        """From now on, the shader starts by filling it with zeros."""
        self._add_bounds_checks(rewritten(self.shader, with_shared_cleared(module_of(self.shader))))

    def _add_bounds_checks(self, shader: Shader) -> None:
        sizes = {(b.set, b.binding): host.nbytes for b, host in zip(shader.buffers, self.hosts.values(), strict=True)}
        spirv, self._sites = bounded(module_of(shader), sizes, GUARD_BYTES)
        self._bounded = rewritten(shader, spirv)

    def _output(self, given: str) -> str:
        """The own name of a buffer that the shader writes."""
        name = self.signature.names[self.signature.position(given)]
        if name not in self.contents:
            raise ArgumentError(f"{self.shader.name}: does not write {given!r}, only {', '.join(self.contents)}")
        return name

    def _answer(self, name: str, value: Any) -> np.ndarray:
        what, host = f"{self.shader.name}: the answer for {name}", self.hosts[name]
        given = as_numpy(value, what)
        if given.size != host.size:
            raise ArgumentError(f"{what}: expected shape {host.shape}, got {given.shape}")
        if not np.can_cast(given.dtype, host.dtype, "same_kind") and {given.dtype.kind, host.dtype.kind} != {"i", "u"}:
            raise ArgumentTypeError(f"{what}: expected dtype {host.dtype}, got {given.dtype}")
        return np.ascontiguousarray(given, host.dtype)

    def run(self, device: Device) -> dict[str, np.ndarray | Fault]:
        """For each written buffer, its content or, where the device went wrong by itself, the finding."""

        def everywhere(kind: FaultKind, detail: str) -> dict[str, np.ndarray | Fault]:
            status: Status = "not run" if kind == "unsupported" else "failed"
            result = functools.partial(Result, device=device.id, status=status, detail=detail)
            return {name: Fault(kind, result(name=name)) for name in self.contents}

        runs = []
        try:
            kernel = watched_kernel(device, self._bounded, {}, on_fault="raise")
            for poison in POISONS:
                with Guards(device, poison) as guards:
                    arrays = {
                        name: device.empty(host.shape, host.dtype) if name in self._poisoned else device.array(host)
                        for name, host in self.hosts.items()
                    }
                    strays = device.zeros(len(self._sites), np.uint32)
                    kernel(self.invocations, *arrays.values(), strays, *self.constants)
                    if overrun := self._stray(strays.numpy()) or guards.overrun(arrays):
                        return everywhere("stray-access", overrun)
                    runs.append({name: arrays[name].numpy() for name in self.contents})
        except DriverFaultError as error:
            return everywhere("driver-fault", str(error))
        except (UnsupportedError, OutOfMemoryError) as error:
            return everywhere("unsupported", str(error))
        except DeviceError as error:
            return everywhere("crash", str(error))
        return {name: self._settled(name, device, [run[name] for run in runs]) for name in self.contents}

    def _stray(self, indices: np.ndarray) -> str | None:
        for (name, length), index in zip(self._sites, indices.view(np.int32), strict=True):
            if index:
                return f"{name} was indexed at {index}, outside its {length} elements"
        return None

    def _settled(self, name: str, device: Device, runs: list[np.ndarray]) -> np.ndarray | Fault:
        failed = functools.partial(Result, name=name, device=device.id, status="failed")
        if name in self._poisoned and (missed := self.contents[name].missed(unwritten(runs))):
            return Fault("unwritten", failed(detail=f"{missed}; if that is meant, name the buffer as partial"))
        moved = self.difference(name, runs[0], runs[1])
        if moved.excess > 1:
            cause = "it reads outside a buffer or from memory that nothing wrote, or has a race"
            detail = f"two runs differ at {moved.where}: {moved.got} and {moved.wanted}; {cause}"
            return Fault("unstable", failed(error=moved.error, tolerance=moved.tolerance, detail=detail))
        return runs[1]

    def difference(self, name: str, got: np.ndarray, wanted: np.ndarray) -> Difference:
        return self.contents[name].compare(got, wanted, *self._tolerances)

    def compare(self, name: str, outputs: Outputs) -> list[Result]:
        def against(wanted: np.ndarray) -> dict[str, Difference]:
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
