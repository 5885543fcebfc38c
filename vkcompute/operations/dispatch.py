"""Operations: the one place where a form is chosen, and where its plan is made and run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from vkcompute.errors import ArgumentError, UnsupportedError
from vkcompute.operations import tuned
from vkcompute.operations.forms import ChosenForm, Form, Tunable, traits_of
from vkcompute.runtime import Device
from vkcompute.runtime.internals import forget_plans, memo_of
from vkcompute.runtime.plan import run_planned

P = ParamSpec("P")
R = TypeVar("R")
Planning = Callable[Concatenate[ChosenForm, P], R]

OPERATIONS: dict[str, "Operation[..., Any]"] = {}  # by name, of the families that have been imported


class Operation(Generic[P, R]):
    """Called like its function, without the form. The function runs once for each device, shapes, dtypes and options.

    So it must depend on nothing else, read nothing back, and keep none of its arrays. Those come as arguments, alone or
    in containers. Constants and tables that change between calls come as `Varying`. It may call other operations.
    """

    def __init__(
        self, name: str, function: Planning[P, R], forms: tuple[Form, ...], constants: dict[str, int | Tunable]
    ) -> None:
        self.name, self.forms, self.constants, self._function = name, forms, constants, function
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> R:
        return run_planned(self, self._plan, (arguments, options))

    def unplanned(self, device: Device, /, *arguments: P.args, **options: P.kwargs) -> R:
        """As a call, but with no plan: for a few launches on arrays whose sizes seldom recur."""
        return self._plan(device, arguments, options)

    def form_on(self, device: Device, *arguments: Any, **options: Any) -> ChosenForm:
        """The form that a call would take, for code that must know its constants before it calls."""
        return self._on(device, self._choose(device, arguments, options))

    @property
    def tunables(self) -> dict[str, Tunable]:
        """Those of its constants, in any of its forms, that have choices to search."""
        declared = (
            each
            for constants in (self.constants, *(form.constants for form in self.forms))
            for each in constants.items()
        )
        return {name: value for name, value in declared if isinstance(value, Tunable) and value.choices}

    def tuned_on(self, device: Device) -> Mapping[str, int]:
        """The values that `vkcompute tune` has stored for the device. One that is not among its choices is ignored."""
        known = memo_of(device)
        if (values := known.get((self, "tuned"))) is None:
            tunables = self.tunables
            stored = tuned.of_operation(device, self.name) if tunables else {}
            values = known[self, "tuned"] = {
                name: choice for name, each in tunables.items() for choice in each.choices if choice == stored.get(name)
            }
        return values

    def try_values(self, device: Device, values: Mapping[str, int]) -> None:
        """Use these in the place of the stored ones, until the device's plans are next forgotten."""
        forget_plans(device)
        memo_of(device)[self, "tuned"] = dict(values)

    def constants_read(self, device: Device) -> set[str]:
        """Those that calls have used since the device's plans were last forgotten."""
        chosen = (memo_of(device).get((self, form)) for form in self.forms)
        return {name for form in chosen if form for name in form.constants_read}

    def _plan(self, device: Device, arguments: tuple[Any, ...], options: dict[str, Any]) -> R:
        form = self._choose(device, arguments, options)
        return self._function(self._on(device, form), *arguments, **options)

    def _on(self, device: Device, form: Form) -> ChosenForm:
        known = memo_of(device)
        if (chosen := known.get((self, form))) is None:
            chosen = known[self, form] = ChosenForm(form, device, self.name, self.constants, self.tuned_on(device))
        return chosen

    def _choose(self, device: Device, arguments: tuple[Any, ...], options: dict[str, Any]) -> Form:
        possible = self._possible(device, arguments, options)
        survey = _surveys.get(device)
        form = survey.choose(self, list(possible)) if survey else next(possible, None)
        if form is None:
            raise UnsupportedError(f"{self.name}: none of its forms can do this call on {device.id}")
        return form

    def _possible(self, device: Device, arguments: tuple[Any, ...], options: dict[str, Any]) -> Iterator[Form]:
        """The forms that can do the call on the device, the quickest first."""
        known = memo_of(device)
        if (runnable := known.get(self)) is None:
            traits = traits_of(device)
            by_speed = sorted(self.forms, key=lambda form: bool(form.slow_on & traits))
            runnable = known[self] = [form for form in by_speed if form.can_run_on(device)]
        for form in runnable:
            if form.accepts is None or form.accepts(self._on(device, form), *arguments, **options):
                yield form


def operation(name: str, *forms: Form, **constants: int | Tunable) -> Callable[[Planning[P, R]], Operation[P, R]]:
    """Make an operation of a function that takes a `ChosenForm`, allocates arrays on its device, and launches kernels.

    A call takes the first of `forms` that can do it; without any there is one, "portable". The `constants` are those of
    all its forms. Its shader has its name, unless a form or a launch names another.
    """
    if len({form.name for form in forms}) < len(forms):  # the checks tell forms apart by name
        raise ArgumentError(f"{name}: two of its forms have the same name")

    def declare(function: Planning[P, R]) -> Operation[P, R]:
        OPERATIONS[name] = made = Operation(name, function, forms or (Form("portable"),), constants)
        return made

    return declare


def tuned_constants(device: Device) -> dict[str, dict[str, int]]:
    """By operation, the stored values that are in use on the device."""
    return {name: dict(values) for name, each in OPERATIONS.items() if (values := each.tuned_on(device))}


@dataclass
class _Survey:
    """Which forms the calls on a device could take, and which they took in earlier rounds and in this one."""

    possible: set[str] = field(default_factory=set)
    earlier: set[str] = field(default_factory=set)
    taken: set[str] = field(default_factory=set)

    def choose(self, operation: Operation[..., Any], forms: list[Form]) -> Form | None:
        labelled = {f"{operation.name} ({form.name})": form for form in forms}
        label = min(labelled, key=lambda label: label in self.earlier, default=None)
        if label is None:
            return None
        self.possible.update(labelled)
        self.taken.add(label)
        return labelled[label]


_surveys: dict[Device, _Survey] = {}


def in_every_form(device: Device, work: Callable[[], R]) -> list[tuple[list[str], R]]:
    """Repeat work until its operations have taken every form that they can take on the device.

    Gives each round's result, with the forms that were new in it. The first round takes the usual ones.
    """
    rounds: list[tuple[list[str], R]] = []
    try:
        survey = _surveys[device] = _Survey()
        while True:
            forget_plans(device)
            result = work()
            rounds.append((new := sorted(survey.taken - survey.earlier), result))
            survey.earlier |= survey.taken
            if not new or survey.possible <= survey.earlier:
                return rounds
    finally:
        _surveys.pop(device, None)
        forget_plans(device)
