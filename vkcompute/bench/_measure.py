"""Timing one problem on one device: its plain call, its replay, and the stages round them."""

from collections.abc import Callable

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.bench._timing import LEAST, ROTATION, WARM_UPS, Calls, Effort, Timing, batch_size, on_wall, sample
from vkcompute.bench.results import Result
from vkcompute.operations.case import Case, Problem, Step
from vkcompute.runtime import Array, Device
from vkcompute.runtime.internals import barrier


class WrongResultError(Exception):
    """A timed call's result is further from the reference than its case allows."""


def measure(case: Case, problem: Problem, device: Device, effort: Effort, result: Result) -> None:
    """Fill in the result's times: all of them, or none if the device fails or a timed call is wrong."""
    wait, is_replayed = device.synchronize, case.clock == "device"

    def upload() -> list[Array]:
        return [device.array(host) for host in problem.inputs]

    def allocate() -> float:
        device.trim()
        return Calls([lambda: [device.empty(*like) for like in layouts]], wait).next_ms()

    sets = [upload() for _ in range(ROTATION if device.is_gpu and is_replayed else 1)]
    steps = [(problem.bind_call if is_replayed else problem.bind)(device, *arrays) for arrays in sets]
    warming_ms = _warm(problem, device, steps)
    call, outputs = _judged_calls(case, problem, device, steps, sets[0], effort, result)
    if is_replayed:
        kernel = replayed(device, [problem.bind(device, *arrays) for arrays in sets], effort)
        whole = Calls([lambda: problem.fetch(problem.bind(device, *upload())())], wait)
        total = sample(whole.next_ms, effort.for_stages)
    else:
        kernel, total = Timing(warming_ms, 0), call
    uploading = on_wall(upload, wait, effort.for_stages)
    downloading = on_wall(lambda: [output.numpy() for output in outputs], wait, effort.for_stages)
    layouts = [(each.shape, each.dtype) for each in (*sets[0], *outputs)]
    for arrays in (steps, sets, outputs):
        arrays.clear()  # or the pool would have room left between them
    result.allocate_ms, result.upload_ms, result.download_ms = sample(allocate, LEAST).ms, uploading.ms, downloading.ms
    result.call_ms, result.call_spread = call.each(problem.calls)
    result.device_ms, result.total_ms = kernel.ms / problem.calls, total.ms / problem.calls
    result.spread = (kernel if is_replayed else call).spread


def measure_briefly(case: Case, problem: Problem, device: Device, effort: Effort) -> list[Timing]:
    """Only the call, which is judged, and the replay if the case has one."""
    is_replayed = case.clock == "device"
    count = ROTATION if device.is_gpu and is_replayed else 1
    sets = [[device.array(host) for host in problem.inputs] for _ in range(count)]
    steps = [(problem.bind_call if is_replayed else problem.bind)(device, *arrays) for arrays in sets]
    _warm(problem, device, steps)
    unreported = Result(case=case.name, device=device.id, ok=True, shape=(), clock=case.clock)
    call, _ = _judged_calls(case, problem, device, steps, sets[0], effort, unreported)
    if not is_replayed:
        return [call]
    return [call, replayed(device, [problem.bind(device, *arrays) for arrays in sets], effort)]


def measure_process(case: Case, problem: Problem, device: Device, effort: Effort, result: Result) -> None:
    """A process keeps no plans, so one run warms all that can be: the caches of files and of compiled shaders."""
    (calls := Calls([problem.bind(device)])).next_ms()
    timing = sample(calls.next_ms, effort)
    _judge(case, problem, calls.made, result)
    result.call_ms, result.call_spread = result.total_ms, result.spread = timing


def _warm(problem: Problem, device: Device, steps: list[Step]) -> float:
    """Gives the last step's time on the device's clock, Python's pauses included."""
    made = None
    for step in steps * max(ceil_div(WARM_UPS, problem.calls), 2):
        del made
        with device.timer() as timer:
            made = step()
        ms = timer.ms
    # Later calls get the same memory, and one that wrote nothing must not pass on what is left there.
    for output in problem.outputs(made):
        if isinstance(output, Array):
            output.words().fill(0)
        elif output.flags.writeable:
            output.fill(0)
    return ms


def _judged_calls(
    case: Case, problem: Problem, device: Device, steps: list[Step], inputs: list[Array], effort: Effort, result: Result
) -> tuple[Timing, list[Array]]:
    """Their time, and the last one's outputs on the device.

    That is judged, since the check before ran in guarded memory, where no plan is replayed.
    """
    calls = Calls(steps, device.synchronize)
    timing = sample(calls.next_ms, effort.for_calls)
    if problem.is_in_place:
        for array, host in zip(inputs, problem.inputs, strict=True):
            array[...] = host
        calls.made = steps[0]()
    return timing, [device.array(host) for host in _judge(case, problem, calls.made, result)]


def _judge(case: Case, problem: Problem, made: object, result: Result) -> tuple[np.ndarray, ...]:
    outputs = tuple(map(np.asarray, problem.outputs(made)))
    worst = problem.verdict(outputs)
    result.error = max(result.error or 0.0, worst.error)
    if worst.error > case.tolerance:
        raise WrongResultError(f"a timed call: in {outputs[0].shape} at {worst.where}")
    return outputs


def replayed(device: Device, steps: list[Step], effort: Effort) -> Timing:
    """The steps are recorded, and a GPU is kept busy when the clock starts, so that Python's time is no part of it."""
    with device.record() as once:
        for step in steps:
            step()
            barrier(device)  # or calls on different arrays would overlap

    def run_ms(replay: Callable[[], None]) -> float:
        if device.is_gpu:
            replay()
        with device.timer() as timer:
            replay()
        return timer.ms

    count = batch_size(first := run_ms(once.run))
    with device.record() as batch:
        for _ in range(count):
            once.run()
    return sample(lambda: run_ms(batch.run), effort, [first] if count == 1 else []).each(count * len(steps))
