"""Searching a shader's constants, macros and group sizes for the quickest combination that gives the right answer."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base import wording
from vkcompute.base.arguments import Progress, reporter
from vkcompute.base.files import PathLike
from vkcompute.bench import _parameters
from vkcompute.bench._candidates import Examiner, Rejected
from vkcompute.bench._judging import JudgedCall, Judging, amount, launch_size, names_in
from vkcompute.bench._lookup import fingerprint
from vkcompute.bench._recipe import Recipe
from vkcompute.bench._searching import ROUNDS, Limits, OutOfTimeError, combined, keep, telling_if_interrupted
from vkcompute.bench._space import Climb, Restriction, Space, Values, at
from vkcompute.bench._timing import BRISK, Timing
from vkcompute.bench._tuning_reports import Candidate, Tuning
from vkcompute.bench._worker import NoWorkerError, Worker
from vkcompute.bench.expressions import spelled
from vkcompute.check import Pixels
from vkcompute.check.trials import Counts, downloaded, specialized
from vkcompute.errors import ArgumentError, ArgumentTypeError, DeviceError, ShaderError, UnsupportedError
from vkcompute.runtime import Device, as_numpy, registry
from vkcompute.runtime.texture import SampledTexture, Texture
from vkcompute.toolchain import debugging
from vkcompute.toolchain.compilers import Defines
from vkcompute.toolchain.shader import Shader, check_runnable

ByCandidate = Counts | Callable[[dict[str, Any]], Counts] | None

_FINALISTS, _NEAR_ENOUGH = 4, 1.25  # the quickest are timed again, if they are within this factor of the very quickest
_LEAST_NOISE = 0.05
_NONE_COMPILES = (
    "No candidate compiles. A macro that is tuned needs #ifndef round its #define, and a `const` needs "
    "layout(constant_id = N)."
)


def tune(
    shader: Shader | PathLike,
    invocations: ByCandidate,
    arguments: Mapping[str, Any],
    candidates: Mapping[str, Iterable[bool | int | float | str]],
    expected: Mapping[str, Any] | None = None,
    device: Device | str | None = None,
    *,
    groups: ByCandidate = None,
    restrictions: Restriction | Iterable[Restriction] = (),
    budget: float | None = None,
    timeout: float | None = None,
    constants: Mapping[str, bool | int | float] | None = None,
    partial: Iterable[str] = (),
    scratch: Iterable[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    nbytes: float | None = None,
    operations: float | None = None,
    store: bool = True,
    tag: str | None = None,
    defines: Defines | None = None,
    include_dirs: Iterable[PathLike] = (),
    language: str | None = None,
    entry: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """Find the quickest combination of values with which a shader is right on one device, and keep it for `tuned`.

    Each candidate is checked as by `cross_check`, against `expected` or else against the shader at its defaults, and
    timed as by `time_shader`. One that fails is listed with the reason, and never wins. They run in a child process,
    so one that hangs or crashes the driver costs only itself.

    candidates: the values to try, by the name of a specialization constant, a macro, or `local_size_x`, `_y` or `_z`.
    invocations, groups: either may be a function of a candidate's dict, where that changes the size of the launch.
    restrictions: what a candidate must meet, as texts such as "X * Y <= 1024" or as functions of its dict.
    budget: seconds after which no further candidate starts. The search then climbs towards the quickest so far.
    timeout: seconds after which a candidate counts as hung. By default 30, or 20 times what the defaults took.
    store, tag: whether to keep the best, and under what name if one shader is tuned for several uses.
    The rest are as for `time_shader`.

        found = vkc.bench.tune("blur.comp", (width, height), arguments, {"TILE": [8, 16, 32]})
        print(found, found.best)
    """
    limits, step = Limits(budget, timeout), reporter(progress, "tune")
    space = Space(candidates, "candidates", restrictions)
    work = amount(nbytes, "nbytes"), amount(operations, "operations")
    answers = _on_host(wording.by_name(expected, "expected"), as_argument=False)
    judging = Judging(answers, names_in(partial, "partial"), names_in(scratch, "scratch"), rtol, atol)
    loading = {"language": language, "entry": entry, "target": target}
    recipe = Recipe(shader, constants, defines, include_dirs, **loading)
    given = _on_host(wording.by_name(arguments, "arguments"), as_argument=True)
    recipe.fix_constants_among(given)
    key, chosen = recipe.key(tag), registry.device(device)

    search = _Search(recipe, space, limits, _Launching(invocations, groups), given, judging, chosen, work)
    with telling_if_interrupted(search.report):
        search.run(step)
    found = search.report()
    if not store or (values := found.winner) is None:
        return found
    name, notes = f"{recipe.name} ({tag})" if tag else recipe.name, list(found.notes)
    path = keep(chosen, key, name, fingerprint(recipe.shader(values), values), values, notes)
    return dataclasses.replace(found, stored=path, notes=tuple(notes))


def _on_host(value: Any, as_argument: bool) -> Any:
    """Arguments or answers as they can be sent to the child. Of a texture, an answer needs only the pixels."""
    if isinstance(value, Mapping):
        return {name: _on_host(each, as_argument) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_on_host(each, as_argument) for each in value]
    if isinstance(value, Pixels):
        return dataclasses.replace(value, source=_on_host(value.source, as_argument=False))
    if as_argument and isinstance(value, Texture | SampledTexture):
        return downloaded(value)
    is_array = isinstance(value, memoryview) or hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return as_numpy(value, "arguments") if is_array and not np.isscalar(value) else value


class _Launching(NamedTuple):
    invocations: ByCandidate
    groups: ByCandidate

    def size(self, shader: Shader, values: Values) -> Counts:
        return launch_size(shader, at(self.invocations, values), at(self.groups, values))


@dataclasses.dataclass(eq=False)
class _Entrant:
    values: Values
    launch: tuple[Shader, Counts] | None
    outcome: Timing | Rejected
    repeats: list[Timing] = dataclasses.field(default_factory=list)  # from the finals

    @property
    def ms(self) -> float:
        return self.outcome.ms if isinstance(self.outcome, Timing) else math.inf

    def candidate(self) -> Candidate:
        if isinstance(self.outcome, Rejected):
            return Candidate(self.values, self.outcome.status, detail=self.outcome.reason)
        return Candidate(self.values, "ok", *self.outcome)


class _Search:
    """Making one refuses all bad input that can be told without a device."""

    def __init__(
        self,
        recipe: Recipe,
        space: Space,
        limits: Limits,
        launching: _Launching,
        arguments: dict[str, Any],
        judging: Judging,
        device: Device,
        work: tuple[float, float],
    ) -> None:
        self._recipe, self._space, self._limits, self._launching = recipe, space, limits, launching
        self._device, self._work = device, work
        self._tried: list[_Entrant] = []
        self._notes: list[str] = []
        first = _parameters.starting_values(recipe, space)
        _parameters.check_names(recipe, recipe.shader(first), space.choices)
        if first:
            self._notes.append(f"The shader cannot run as it is, so {spelled(first)} stands for its defaults.")
        shader, _ = specialized(recipe.shader(first), None, None)  # which refuses constants that are placeholders
        if debugging.silenced(shader) is not shader:  # the child's own word of this goes to its log
            self._notes.append("debugPrintfEXT prints nothing while a shader is tuned.")
        values = first or _parameters.defaults_of(recipe, shader, list(space.choices))
        launch = shader, self._size_at_defaults(shader, values)
        call = JudgedCall(*launch, arguments, judging)
        self._unanswered = [name for name in call.judged if name not in call.answers]
        self._defaults = _Entrant(values, launch, Rejected("hung", "it was interrupted"))
        self._examiner = functools.partial(Examiner, device.id, arguments, judging)

    def _size_at_defaults(self, shader: Shader, values: Values) -> Counts:
        try:
            return self._launching.size(shader, values)
        except KeyError as error:
            if (name := next(iter(error.args), None)) not in self._space.choices:
                raise
            raise ArgumentError(
                f"{shader.name}: the size of the launch depends on {name}, whose default is not plain from the source; "
                f"give that as a define too, as in -D {name}={self._space.choices[name][0]}"
            ) from None

    def run(self, progress: Progress) -> None:
        total = len(self._space.combinations)
        with Worker(functools.partial(self._examiner, {})) as worker:
            progress("the defaults", 0, total)
            self._examine_defaults(worker)
            try:
                self._examine_candidates(worker, progress)
                progress("timing the quickest again", len(self._tried), total)
                self._hold_finals(worker)
            except NoWorkerError as error:
                self._notes.append(f"The search ended early: {error}")

    def _examine_defaults(self, worker: Worker) -> None:
        defaults, limits = self._defaults, self._limits
        assert defaults.launch
        reference, seconds = limits.attempt(worker, "take_reference", *defaults.launch), worker.last_seconds
        if isinstance(reference, Rejected):
            defaults.outcome = reference
        else:
            worker.make = functools.partial(self._examiner, reference)
            defaults.outcome = limits.attempt(worker, "time_again", *defaults.launch, BRISK)
            seconds += worker.last_seconds
        if isinstance(defaults.outcome, Timing):
            limits.usual_seconds = seconds
            return
        failure = (
            f"at its defaults it fails on {self._device.id} ({defaults.outcome.status}): {defaults.outcome.reason}"
        )
        if self._unanswered:
            raise DeviceError(
                f"{self._recipe.name}: {failure}\nSo there is nothing to hold the candidates against. "
                f"Mend that, or give the expected answer for {', '.join(self._unanswered)}"
            )
        limits.usual_seconds = 0 if defaults.outcome.status == "hung" else seconds
        self._notes.append(f"Note that {failure}")

    def _examine_candidates(self, worker: Worker, progress: Progress) -> None:
        """The budget stops nothing until one has passed."""
        combinations, has_winner = self._space.combinations, False
        climb = Climb(self._space) if self._limits.has_budget else None
        for turn in range(len(combinations)):
            if has_winner and self._limits.is_spent:
                return
            number = climb.pick() if climb else turn
            progress(spelled(combinations[number]), turn, len(combinations))
            try:
                self._tried.append(entrant := self._examined(worker, combinations[number], has_winner))
            except OutOfTimeError:
                return
            if isinstance(entrant.outcome, Timing):
                has_winner = True
                if climb:
                    climb.note(number, entrant.outcome.ms)

    def _examined(self, worker: Worker, values: Values, within_budget: bool) -> _Entrant:
        try:
            shader = self._recipe.shader(values)
            if 0 in shader.group_size:
                check_runnable(shader)
        except (ShaderError, UnsupportedError, ArgumentError, ArgumentTypeError) as error:
            status: Any = "unsupported" if isinstance(error, UnsupportedError) else "does not compile"
            return _Entrant(values, None, Rejected(status, str(error)))
        try:
            launch = shader, self._launching.size(shader, values)
        except (ArgumentError, ArithmeticError) as error:
            return _Entrant(values, None, Rejected("unsupported", f"the size of its launch: {error}"))
        if self._are_the_defaults(values, *launch):  # two times for one kernel could only disagree by chance
            self._defaults.values = values
            return self._defaults
        return _Entrant(
            values, launch, self._limits.attempt(worker, "examine", *launch, BRISK, within_budget=within_budget)
        )

    def _are_the_defaults(self, values: Values, shader: Shader, size: Counts) -> bool:
        defaults = self._defaults
        assert defaults.launch
        is_alike = values == defaults.values and shader.spirv == defaults.launch[0].spirv
        return is_alike and np.array_equal(size, defaults.launch[1]) and defaults not in self._tried

    def _hold_finals(self, worker: Worker) -> None:
        """The least of many times is partly luck. So the quickest are timed again, until the leader is one that was."""
        while passed := [each for each in self._ranked() if isinstance(each.outcome, Timing)]:
            if passed[0].repeats:
                return
            finalists = [each for each in passed[:_FINALISTS] if each.ms <= _NEAR_ENOUGH * passed[0].ms]
            for _ in range(ROUNDS):
                for entrant in dict.fromkeys([*finalists, self._defaults]):
                    self._time_again(worker, entrant)
                if self._limits.is_spent:
                    return

    def _time_again(self, worker: Worker, entrant: _Entrant) -> None:
        if entrant.launch and isinstance(entrant.outcome, Timing):
            outcome = self._limits.attempt(worker, "time_again", *entrant.launch, BRISK)
            if isinstance(outcome, Timing):
                entrant.repeats.append(outcome)
                outcome = combined(entrant.repeats)
            entrant.outcome = outcome

    def _ranked(self) -> list[_Entrant]:
        return sorted(self._tried, key=lambda each: each.ms)

    def _values_of_defaults(self) -> Values:
        """Those that give the module which was checked. What the source seemed to state for a macro may not."""
        assert self._defaults.launch
        with contextlib.suppress(ShaderError):
            if self._recipe.shader(self._defaults.values).spirv == self._defaults.launch[0].spirv:
                return self._defaults.values
        return {}

    def report(self) -> Tuning:
        candidates = [each.candidate() for each in self._ranked()]
        defaults, notes = self._defaults.candidate(), list(self._notes)
        if candidates and all(each.status == "does not compile" for each in candidates):
            notes.append(_NONE_COMPILES)
        winner = candidates[0].constants if candidates and candidates[0].status == "ok" else None
        if winner and _is_clearly_quicker(defaults, candidates[0]):
            winner = self._values_of_defaults()
        return Tuning(
            shader=self._recipe.name,
            device=self._device,
            candidates=tuple(candidates),
            defaults=defaults,
            winner=None if winner is None else dict(winner),
            untried=len(self._space.combinations) - len(candidates),
            restricted=self._space.restricted,
            notes=tuple(notes),
            _nbytes=self._work[0],
            _operations=self._work[1],
        )


def _is_clearly_quicker(defaults: Candidate, best: Candidate) -> bool:
    if not (defaults.ms and best.ms):
        return False
    noise = (defaults.spread or 0) + (best.spread or 0)
    return defaults.ms * (1 + max(noise, _LEAST_NOISE)) < best.ms
