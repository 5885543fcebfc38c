"""The reports of `tune` and `tune_library`."""

import dataclasses
import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vkcompute._version import __version__
from vkcompute.base.display import Table, as_html, as_text
from vkcompute.base.wording import counted
from vkcompute.bench.expressions import spelled, value_spelled
from vkcompute.bench.summary import rate
from vkcompute.bench.tables import milliseconds, percent, speed_up
from vkcompute.check.report import describe
from vkcompute.operations.tuned import Value
from vkcompute.runtime import Device

FORMAT = 1
Status = Literal["ok", "wrong", "unsupported", "does not compile", "crashed", "hung"]

_MOST_TIMES_SHOWN = 20


@dataclass(frozen=True)
class Candidate:
    """One combination of values. Only one whose status is "ok" has a time, and any other has its reason in `detail`."""

    constants: dict[str, Value]
    status: Status
    ms: float | None = None
    spread: float | None = None
    detail: str = ""


class _Report:
    def _parts(self) -> Iterator[Table | str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())


def _header(report: str, device: Device) -> dict[str, Any]:
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "report": report, "date": date, "vkcompute": __version__, "device": describe(device)}


def _title(subject: str, device: Device) -> str:
    return f"{subject} on {device.id}: {device.name}, {device.driver}{'' if device.is_gpu else ', not a GPU'}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning(_Report):
    """The search of one shader on one device. It is true if a candidate passed, and its text is a table."""

    shader: str
    device: Device
    candidates: tuple[Candidate, ...]  # that were tried: those that passed by their times, then the rest
    defaults: Candidate  # the shader as it is, which is timed beside them
    winner: dict[str, Value] | None  # what `tuned` is to use: `best`, or the defaults if they are clearly quicker
    untried: int  # for want of time
    restricted: int  # combinations that the restrictions left out
    stored: Path | None = None  # the file from which `tuned` reads the result
    notes: tuple[str, ...] = ()
    _nbytes: float = 0
    _operations: float = 0

    @property
    def best(self) -> dict[str, Value] | None:
        """The values of the quickest candidate that passed, if any did."""
        return dict(self.candidates[0].constants) if self.ok else None

    @property
    def best_ms(self) -> float | None:
        return self.candidates[0].ms if self.ok else None

    @property
    def ok(self) -> bool:
        return bool(self.candidates) and self.candidates[0].status == "ok"

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute tune --json` stores it."""
        return _header("tuning", self.device) | {
            "shader": self.shader,
            "ok": self.ok,
            "best": self.best,
            "best_ms": self.best_ms,
            "winner": self.winner,
            "defaults": dataclasses.asdict(self.defaults),
            "candidates": list(map(dataclasses.asdict, self.candidates)),
            "untried": self.untried,
            "restricted": self.restricted,
            "stored": self.stored and str(self.stored),
            "notes": list(self.notes),
        }

    def _parts(self) -> Iterator[Table | str]:
        yield from (_title(self.shader, self.device), "")
        names = list(self.candidates[0].constants) if self.candidates else []
        passed = [each for each in self.candidates if each.status == "ok"]
        shown = [*passed[:_MOST_TIMES_SHOWN], *self.candidates[len(passed) :]]
        headings = [
            *(f">{name}" for name in names),
            "check",
            ">ms",
            ">spread",
            ">speed-up",
            ">GB/s",
            ">GFLOP/s",
            "reason",
        ]
        yield from (Table(headings, list(map(self._row, shown))), "") if shown else ()
        if (hidden := len(passed) - _MOST_TIMES_SHOWN) > 0:
            yield f"Not shown: {counted(hidden, 'slower candidate')}."
        tally = Counter[str](each.status for each in self.candidates)
        tally.update({"not tried for want of time": self.untried, "left out by restrictions": self.restricted})
        counts = ", ".join(f"{count:,} {what}" for what, count in tally.items() if count)
        yield f"Candidates: {counts.replace('does not compile', 'not compiled')}."
        yield from self.notes
        yield self._verdict()

    def _row(self, candidate: Candidate) -> Sequence[str]:
        ms = candidate.ms
        rates = (rate(amount / ms / 1e6 if ms else None) for amount in (self._nbytes, self._operations))
        figures = milliseconds(ms), percent(candidate.spread), speed_up(self.defaults.ms, ms), *rates
        reason = candidate.detail.partition("\n")[0]  # a compiler's further errors follow from its first
        return *map(value_spelled, candidate.constants.values()), candidate.status, *figures, reason

    def _verdict(self) -> str:
        if not (self.best and self.best_ms):
            return "FAILED: no candidate passed."
        best = f"{spelled(self.best)}, at {milliseconds(self.best_ms)} ms"
        if self.winner != self.best:
            verdict = (
                f"Best: the defaults, at {milliseconds(self.defaults.ms)} ms replayed. "
                f"They are clearly quicker than the best candidate, {best}"
            )
        elif self.defaults.ms:
            verdict = f"Best: {best} replayed, against {milliseconds(self.defaults.ms)} ms at the defaults"
        else:
            verdict = f"Best: {best} replayed"
        return f"{verdict}." + (f"\nThe result is kept in {self.stored}" if self.stored else "")


@dataclass(frozen=True, kw_only=True)
class ConstantSearch:
    """The search of one of an operation's constants. A candidate's time is the geometric mean of its cases' times."""

    operation: str
    constant: str
    default: int
    best: int | None = None  # None if it was not searched, for the reason in `detail`
    candidates: tuple[Candidate, ...] = ()
    detail: str = ""

    def ms_at(self, value: int | None) -> float | None:
        return next((each.ms for each in self.candidates if each.constants[self.constant] == value), None)


@dataclass(frozen=True, kw_only=True, repr=False)
class LibraryTuning(_Report):
    """The search of the library's constants on one device. It is true unless one failed at its default."""

    device: Device
    stored: Path | None  # the folder from which the operations read their values
    notes: tuple[str, ...] = ()
    _searches: tuple[ConstantSearch, ...]

    @property
    def best(self) -> dict[str, dict[str, int]]:
        """By operation, the value of each constant that was searched."""
        found: dict[str, dict[str, int]] = {}
        for search in self._searches:
            if search.best is not None:
                found.setdefault(search.operation, {})[search.constant] = search.best
        return found

    @property
    def ok(self) -> bool:
        return not any(search.candidates and search.best is None for search in self._searches)

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute tune --json` stores it."""
        return _header("library tuning", self.device) | {
            "ok": self.ok,
            "best": self.best,
            "searches": list(map(dataclasses.asdict, self._searches)),
            "stored": self.stored and str(self.stored),
            "notes": list(self.notes),
        }

    def _parts(self) -> Iterator[Table | str]:
        yield from (_title("The library", self.device), "")
        rows = []
        for search in self._searches:
            before, after = search.ms_at(search.default), search.ms_at(search.best)
            values = value_spelled(search.default), "" if search.best is None else value_spelled(search.best)
            figures = milliseconds(before), milliseconds(after), speed_up(before, after)
            rows.append((search.operation, search.constant, *values, *figures, search.detail))
        headings = "operation", "constant", ">default", ">best", ">default ms", ">best ms", ">speed-up", ""
        yield from (Table(headings, rows), "") if rows else ()
        for search in self._searches:
            for each in search.candidates:
                if each.status != "ok":
                    yield f"{each.status}: {search.operation} with {spelled(each.constants)}: {each.detail}"
        yield from self.notes
        searched = [search for search in self._searches if search.best is not None]
        changed = sum(search.best != search.default for search in searched)
        verdict = (
            f"Searched {counted(len(searched), 'constant')}; a clearly quicker value was found for {changed or 'none'}."
        )
        yield verdict if self.ok else f"FAILED: a case fails at the library's own values. {verdict}"
        if self.stored:
            yield f"Operations on this device and driver now read their values from {self.stored}"
