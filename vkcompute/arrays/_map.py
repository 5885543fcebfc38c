"""The launch of map.comp for a formula and the ways through its operands."""

import math
from collections.abc import Sequence

from vkcompute.arrays._formulas import Formula
from vkcompute.arrays._numbers import type_code
from vkcompute.arrays._strides import LARGE, Walk, inside_out, straight
from vkcompute.base.integers import ceil_div
from vkcompute.operations import ChosenForm, Form, Tunable, operation
from vkcompute.runtime.prepared import PreparedLaunch
from vkcompute.toolchain.shader import glsl_numbers

MOST_AXES, _OPERANDS = 4, 3
_SHADER = glsl_numbers("arrays/map.comp")
_RUN_BYTES = 16  # of the widest dtype
_MOST_RUNS = 4
_TIMED = ("arrays/add", "arrays/broadcast")


def buffer_sources(walks: Sequence[Walk | None]) -> list[int]:
    """What each buffer is bound to, as a place in the operands followed by the result.

    The buffer of a constant or of a missing operand is never read, so it gets the first array.
    """
    arrays = [at for at, walk in enumerate(walks) if walk] + [len(walks)]
    return [at if at < len(walks) and walks[at] else arrays[0] for at in range(_OPERANDS)] + [len(walks)]


@operation(
    "arrays/map",
    Form("specialized", accepts=lambda form, formula, shape, walks: math.prod(shape) >= LARGE),
    Form("general", constants={"GROUP": 128, "RUNS": 1}),
    GROUP=Tunable(128, on_cpu=64, choices=(64, 128, 256), timed_by=_TIMED),
    RUNS=Tunable(2, on_cpu=1, choices=(1, 2, 4), timed_by=_TIMED),
    LONGEST_RUN=4,  # elements; with 16, NVIDIA's Vulkan added bytes at a quarter of the speed of its CUDA
)
def mapping(form: ChosenForm, formula: Formula, shape: tuple[int, ...], walks: Sequence[Walk | None]) -> PreparedLaunch:
    """A walk is None for a constant. The shape has up to four axes, and the result starts where it can be bound."""
    count, itemsize = math.prod(shape), formula.result.itemsize
    spans = [walk and walk.span(form.device, shape) for walk in (*walks, straight(shape, itemsize))]
    starts, strides = [0] * _OPERANDS, [[0] * len(shape)] * _OPERANDS  # in elements
    for at, (walk, span) in enumerate(zip(walks, spans, strict=False)):
        if walk and span:
            starts[at] = (walk.start - span.first) // walk.itemsize
            strides[at] = [stride // walk.itemsize for stride in walk.strides]

    itemsizes = [itemsize, *(walk.itemsize for walk in walks if walk)]
    run = max(min(_RUN_BYTES // max(itemsizes), form["LONGEST_RUN"]), 4 // min(itemsizes))
    runs = min(form["RUNS"] * max(_RUN_BYTES // (run * max(itemsizes)), 1), _MOST_RUNS)
    missing = _OPERANDS - len(walks)
    types = [*formula.operands, *[formula.working] * missing, formula.working, formula.result]
    accesses = [
        _access(shape, starts[at], strides[at], run) if walk else _SHADER.CONSTANT for at, walk in enumerate(walks)
    ]
    codes = sum(code << 4 * at for at, code in enumerate([*map(type_code, types), *accesses]))

    if form.name == "specialized":
        fixed = {"OPERATION": formula.operation, "CODES": codes, "RANK": len(shape), "RUN": run, "RUNS": runs}
        kernel = form.kernel(formula.shader, IS_SPECIALIZED=True, **fixed)
        tiles, left = divmod(count, form["GROUP"] * runs * run)
    else:
        kernel, tiles, left = form.kernel(formula.shader), 0, count
    sizes = inside_out(shape, MOST_AXES, 1)[:-1]
    return PreparedLaunch(
        kernel,
        tiles + ceil_div(left, form["GROUP"] * max(4 // itemsize, 1)),
        [span for at in buffer_sources(walks) if (span := spans[at])],
        **{f"{name}_constant": (0, 0) for name in "abc"},
        **{f"{name}_strides": inside_out(own, MOST_AXES, 0) for name, own in zip("abc", strides, strict=True)},
        starts=starts,
        sizes=sizes,
        reciprocals=[ceil_div(1 << 31 + (size - 1).bit_length(), size) for size in sizes],
        count=count,
        tiles=tiles,
        given_operation=formula.operation,
        given_codes=codes,
    )


def _access(shape: tuple[int, ...], start: int, strides: Sequence[int], run: int) -> int:
    """How an operand's elements lie for each run of the result's."""
    stays_in_a_row = shape[-1] % run == 0
    if not any(strides) or (stays_in_a_row and strides[-1] == 0):
        return _SHADER.REPEATED
    is_in_order = tuple(strides) == straight(shape, 1).strides
    has_aligned_rows = stays_in_a_row and strides[-1] == 1 and not any(stride % run for stride in strides[:-1])
    return _SHADER.ADJACENT if start % run == 0 and (is_in_order or has_aligned_rows) else _SHADER.SCATTERED
