"""Launches under Oclgrind, which finds races, stray accesses and uninitialised reads, and only logs them."""

import functools
import importlib.util
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from vkcompute.base import wording
from vkcompute.base.arguments import Progress
from vkcompute.base.wording import counted
from vkcompute.check._portability import _simulator
from vkcompute.check._portability._capture import Captured
from vkcompute.check._portability._children import Batch, Started, Stopped, run_batches
from vkcompute.check._portability._report import RAN, Evidence, Finding, Severity, Step
from vkcompute.errors import DeviceError, UnsupportedError
from vkcompute.toolchain.interface import TextureBinding
from vkcompute.toolchain.lines import located
from vkcompute.toolchain.opcodes import Decoration, Op
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.translate import Row

MOST_BYTES = 32 << 20  # of a launch's buffers: the race detector keeps tens of bytes for each
RACES = "Oclgrind, for races and stray accesses"
# Apart, since the second gives up on more shaders than the first, and can fill the log.
PASSES = {
    RACES: "--data-races",
    "Oclgrind, for uninitialised reads": "--uninitialized",
}
STRAY_REMEDY = "test the index against the length first: a launch rounds up to whole groups"

_OPTIONS = ["--num-threads", "1", "--max-errors", "100000", "--local-mem-size", str(1 << 22), "--max-wgsize", "4096"]
_LAUNCHES_A_CHILD = 6
_GROUPS_WITH_MATRICES, _SECONDS_WITH_MATRICES = 2, 60  # since it takes seconds for each product that it emulates
_MEMORIES = {"global": "a buffer", "local": "shared memory", "private": "a local array", "constant": "a constant array"}


def skip(reason: str, evidence: Evidence) -> None:
    evidence.steps += [Step(claim=RAN, name=name, status="not run", detail=reason) for name in PASSES]


def missing() -> str | None:
    if not shutil.which("oclgrind"):
        return "needs Oclgrind: `sudo apt-get install oclgrind` (not in Debian 13: build github.com/jrprice/Oclgrind)"
    return None if importlib.util.find_spec("pyopencl") else "needs pyopencl: `pip install pyopencl`"


def simulate(
    launches: Sequence[Captured], most_groups: tuple[int, int], evidence: Evidence, progress: Progress
) -> None:
    """Run at most so many groups of each launch, in each of the two passes."""
    if reason := missing():
        return skip(reason, evidence)
    seconds = None
    if all("cooperative_matrix" in launch.shader.features for launch in launches):
        most_groups, seconds = (_GROUPS_WITH_MATRICES,) * 2, _SECONDS_WITH_MATRICES
    chunks = [launches[at : at + _LAUNCHES_A_CHILD] for at in range(0, len(launches), _LAUNCHES_A_CHILD)]
    titles = [Step(claim=RAN, name=name)._title for name in PASSES]
    batches = [
        Batch(
            functools.partial(_start, title, option, most),
            chunk,
            launcher=["oclgrind", option, *_OPTIONS],
            seconds=seconds,
        )
        for title, option, most in zip(titles, PASSES.values(), most_groups, strict=True)
        for chunk in chunks
    ]
    done = run_batches(batches, "simulating", progress)
    groups = [math.prod(launch.groups) for launch in launches]
    for index, name in enumerate(PASSES):
        share = f"{sum(min(count, most_groups[index]) for count in groups):,} of {counted(sum(groups), 'group')}"
        share += f", in {len(launches)} launches" * (len(launches) > 1)
        own, missed = done[index * len(chunks) : (index + 1) * len(chunks)], []
        for launch, outcome in zip(launches, (outcome for each in own for outcome in each.outcomes), strict=True):
            if isinstance(outcome, Stopped):
                missed.append(f"{launch.shader.name}: {outcome.cause}")
            else:
                evidence.findings += outcome
        step = Step(claim=RAN, name=name, detail=f"{own[0].facts}, a simulator; {share}")
        evidence.steps.append(step._lacking(missed, len(launches)))


def _start(title: str, option: str, most_groups: int) -> Started:
    path = Path(tempfile.gettempdir(), "oclgrind.log")  # the parent removes the folder
    os.environ["OCLGRIND_LOG"] = str(path)
    simulator = _simulator.Simulator()
    log, is_full = path.open(encoding="utf-8", errors="replace"), False

    def work(launch: Captured) -> list[Finding]:
        nonlocal is_full
        if (nbytes := sum(map(len, launch.memories))) > MOST_BYTES:
            raise UnsupportedError(
                f"its buffers and textures take {wording.size(nbytes)}; give at most {wording.size(MOST_BYTES)}"
            )
        simulated = simulator.run(launch, most_groups)
        text = log.read()
        is_full |= "suppressing further errors" in text
        findings = list(read_log(text, simulated, launch.shader, title))
        if option == "--uninitialized":  # the other pass tells the rest
            if any(finding.kind == "stray-access" for finding in findings):
                raise UnsupportedError("the stray access hides them, since what it reads counts as uninitialised")
            findings = [finding for finding in findings if finding.kind == "uninitialised"]
        if not findings and (fatal := re.search(r"FATAL ERROR.*\n\s*(.*)", text)):
            raise DeviceError(f"Oclgrind gave up: {fatal[1]}")
        if not findings and is_full:
            raise DeviceError("Oclgrind's log filled up with harmless copies of uninitialised values")
        return findings

    return simulator.version, work


def read_log(text: str, simulated: _simulator.Simulated, shader: Shader, title: str) -> Iterator[Finding]:
    """One finding for each kind of message and place."""
    seen, rows = set(), simulated.rows
    for message in re.split(r"\n(?=\S)", text):
        head = re.sub(r" (of size \d+ at|address|\(|at index).*", "", message.strip().partition("\n")[0])
        places = [rows[int(number) - 1] for number in re.findall(r"At line (\d+) \(column \d+\) of input", message)]
        if image := _image_in(message, simulated.images):
            places = [_as_image_access(place, shader, image) for place in places]
        if (key := (head, image, *places)) not in seen and (said := _meaning(message.strip(), places, image)):
            seen.add(key)
            severity, kind, cause, remedy = said
            line = max((place.line for place in places if place.line), default=None)
            if places and not line and not image:
                cause += f", in what translates to `{places[0].text.strip():.100}`"
            yield Finding(severity, kind, shader.name, cause, remedy, steps=(title,))._at(line)


def _image_in(message: str, images: Sequence[_simulator.Image]) -> TextureBinding | None:
    found = re.search(r"global memory address 0x([0-9a-f]+)", message)
    address = int(found[1], 16) if found else -1
    return next((each.binding for each in images if 0 <= address - each.address < each.nbytes), None)


def _as_image_access(place: Row, shader: Shader, image: TextureBinding) -> Row:
    """All stores to images go through one C function, so their line is known only in a shader that has one."""
    if place.line or place.access != "plain":
        return place
    module = module_of(shader)
    stores = {line for (op, _), line in located(module) if op == Op.ImageWrite}
    is_coherent = bool(module.decorations[image.variables[0]].keys() & {Decoration.Coherent, Decoration.Volatile})
    return Row(place.text, stores.pop() if len(stores) == 1 else None, "volatile" if is_coherent else "plain")


def _meaning(
    message: str, places: Sequence[Row], image: TextureBinding | None
) -> tuple[Severity, str, str, str] | None:
    """The severity, kind, cause and remedy of a message, or None for one that does not concern the shader."""
    head = message.partition("\n")[0]
    memory = next((name for space, name in _MEMORIES.items() if f" {space} memory" in head), "an array")
    memory = f"the image {image.name}".rstrip() if image else memory
    if "data race" in head:
        return _race(message, memory, places)
    if access := re.match(r"Invalid (read|write)", head):
        return "failure", "stray-access", f"{access[1]}s outside {memory}", STRAY_REMEDY
    if index := re.match(r"Index \((-?\d+)\) exceeds static array size \((\d+)\)", head):
        return "failure", "stray-access", f"uses index {index[1]} of an array of {index[2]}", STRAY_REMEDY
    if "divergence" in head:
        remedy = "let every invocation reach each barrier(): put the test round the work, and do not return early"
        return "failure", "barrier", "only some of a group's invocations reach a barrier", remedy
    # Copying such a value, or computing with it, does no harm until the result is kept, followed or branched on.
    if re.match(r"Uninitialized value written to global", head):
        use = f"stores in {memory}"
    elif re.match(r"Uninitialized address|Instruction depends on an uninitialized index", head):
        use = "uses as an index"
    elif head.startswith("Controlflow") and re.search(r"\n\s+(br|switch) ", message):
        use = "branches on"
    else:
        return None
    cause = f"{use} a value from shared memory or a variable that nothing has written"
    remedy = "write it first, and call barrier() after writing shared memory: it starts as whatever was there before"
    return "warning", "uninitialised", cause, remedy


def _race(message: str, memory: str, places: Sequence[Row]) -> tuple[Severity, str, str, str]:
    what = "both write" if message.startswith("Write-write") else "read and write"
    numbers = sorted({place.line.number for place in places if place.line})
    cause = f"two invocations {what} the same place in {memory}, and nothing orders them"
    cause += f" (lines {numbers[0]} and {numbers[1]})" if len(numbers) > 1 else ""
    is_in_group = len(set(re.findall(r"Group\([\d,]+\)", message))) < 2
    accesses = {place.access for place in places}
    is_global = " global memory" in message.partition("\n")[0]
    if places and "plain" not in accesses and is_global and ("atomic" in accesses or not is_in_group):
        remedy = (
            "the memory is coherent, so this may be meant; if either order is right, use atomicLoad and atomicStore"
        )
        return "warning", "race", cause, remedy
    if is_in_group:
        remedy = "call barrier() between the two accesses, even within a subgroup, or use an atomic"
    else:
        remedy = "they are in different groups, so use an atomic, a second buffer or a second launch"
    return "failure", "race", cause, remedy
