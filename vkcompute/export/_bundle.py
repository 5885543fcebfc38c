"""Exporting a recorded sequence: its shaders, its buffers with their data, and its steps."""

from collections.abc import Iterable, Mapping
from typing import Any

from vkcompute.base import wording
from vkcompute.base.files import PathLike
from vkcompute.errors import ArgumentError, ArgumentTypeError, StateError
from vkcompute.export import _targets, describe, portable
from vkcompute.export._folder import Folder
from vkcompute.export._memory import Buffers
from vkcompute.export._steps import Steps, actions, uses
from vkcompute.export.describe import Json
from vkcompute.runtime import Array, Sequence
from vkcompute.runtime.backend import Backend, Launch, Region
from vkcompute.runtime.internals import check_alive, recording_of, region_of, stream_of
from vkcompute.toolchain.shader import Shader


def bundle(
    sequence: Sequence,
    folder: PathLike,
    *,
    inputs: Mapping[str, Array] | None = None,
    outputs: Mapping[str, Array],
    targets: Iterable[str] | None = None,
) -> dict[str, Any]:
    """Write a recorded sequence into a folder of its own, and return the manifest that is written with it.

    A host writes the `inputs`, takes the steps, and reads the `outputs`. Whatever else the steps depend on is stored
    as the device holds it now. `targets` is as for `shader`.
    """
    if not isinstance(sequence, Sequence):
        raise ArgumentTypeError(f"bundle: expected a Sequence, from device.record(), got {type(sequence).__name__}")
    if (recording := recording_of(sequence)) is None:
        raise StateError("bundle: the sequence's `with` block has not ended, or ended with an error")
    wanted = _targets.chosen(targets, "bundle: targets")
    given, taken = _arrays(inputs, sequence, "inputs"), _arrays(outputs, sequence, "outputs")
    if not taken:
        raise ArgumentError("bundle: outputs: expected at least one array, such as outputs={'y': y}")
    heading = describe.heading("bundle")
    place = Folder(folder, heading)

    todo = list(actions(recording))
    used = [use for action in todo for use in uses(action)]
    regions = [*map(region_of, given.values()), *(region for region, _ in used), *map(region_of, taken.values())]
    bound = {region for action in todo if isinstance(action, Launch) for region in action.bindings.by_slot()}
    stream_of(sequence).refuse_if_recording("export a bundle")

    def fetch(backend: Backend) -> Buffers:
        buffers = Buffers(backend, recording, regions, bound)
        _check_reached(given, {region for region, _ in used}, buffers, "inputs", "uses")
        _check_reached(taken, {r for r, use in used if use not in ("none", "read")}, buffers, "outputs", "writes")
        for region, use in [*((region_of(array), "define") for array in given.values()), *used]:
            if use != "none":
                (buffers.define if use == "define" else buffers.keep)(region)
        for array in taken.values():
            buffers.keep(region_of(array))
        return buffers

    buffers = stream_of(sequence).use(fetch)
    steps = Steps(buffers)
    for action in todo:
        steps.add(action)

    shaders, files = _shaders(steps.shaders, wanted)
    named = {"inputs": _places(given, buffers), "outputs": _places(taken, buffers)}
    stored = {number: f"data/{number}.bin" for number, data in sorted(buffers.data.items()) if data.any()}
    refused = {name: f"{each['name']}: {why}" for each in shaders[::-1] for name, why in each["refused"].items()}
    manifest = heading | {
        "needs": _needs(steps, buffers),
        "targets": [name for name in wanted or _targets.TARGETS if name not in refused],
        "refused": refused,
        **named,
        "buffers": [{"bytes": size, "data": stored.get(number)} for number, size in enumerate(buffers.sizes)],
        "shaders": shaders,
        "steps": steps.steps,
    }
    manifest = place.write(manifest, files | {path: buffers.data[number].tobytes() for number, path in stored.items()})
    portable.warn_of_cpu_forms(steps.shaders)
    portable.warn("the bundle", manifest["needs"])
    return manifest


def _arrays(given: Mapping[str, Array] | None, sequence: Sequence, what: str) -> dict[str, Array]:
    arrays = wording.by_name(given, f"bundle: {what}")
    for name, array in arrays.items():
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ArgumentError(f"bundle: {what}: expected names of printable characters, got {name!r:.80}")
        if not isinstance(array, Array):
            raise ArgumentTypeError(
                f"bundle: {what}: {name}: expected an array on a device, got {type(array).__name__}"
            )
        check_alive(array)
        if stream_of(array.device) is not stream_of(sequence):
            raise ArgumentError(f"bundle: {what}: {name}: is on {array.device.id}, where the sequence was not recorded")
    return arrays


def _check_reached(arrays: dict[str, Array], regions: set[Region], buffers: Buffers, what: str, verb: str) -> None:
    spans = [buffers.span(region) for region in regions if region.size]
    for name, array in arrays.items():
        if array.nbytes and not any(map(buffers.span(region_of(array)).overlaps, spans)):
            raise ArgumentError(f"bundle: {what}: {name}: no step of the sequence {verb} this array")


def _places(arrays: dict[str, Array], buffers: Buffers) -> Json:
    return {
        name: buffers.span(region_of(array))._asdict() | describe.typed(array.dtype) | {"shape": list(array.shape)}
        for name, array in arrays.items()
    }


def _shaders(shaders: list[Shader], targets: list[str] | None) -> tuple[list[Json], _targets.Files]:
    described = []
    files: _targets.Files = {}
    for number, shader in enumerate(shaders):
        description, own = _targets.write(shader, f"shaders/{_targets.file_stem(shader)}_{number}", targets)
        described.append(description)
        files |= own
    return described, files


def _needs(steps: Steps, buffers: Buffers) -> Json:
    dispatches = [step for step in steps.steps if step["op"] == "dispatch"]
    return describe.needs(*steps.shaders) | {
        "group_count": [max(axis) for axis in zip((1, 1, 1), *(step["groups"] for step in dispatches), strict=True)],
        "binding_bytes": max((span["bytes"] for step in dispatches for span in step["bindings"]), default=0),
        "allocation_bytes": max(buffers.sizes),
        "memory_bytes": sum(buffers.sizes),
    }
