"""What a check found."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

from vkcompute.base import wording
from vkcompute.base.display import Table, as_html
from vkcompute.runtime import Device

FORMAT = 1
Status = Literal["passed", "failed", "not run"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """One case, or one buffer of a shader, on one device."""

    name: str
    device: str
    status: Status
    error: float | None = None  # the worst, where values were compared
    tolerance: float | None = None
    detail: str = ""  # where the worst error is, or what went wrong


@dataclass(frozen=True)
class Report:
    """The results of a check. It is true if the check passed, and its text says what failed."""

    results: tuple[Result, ...]
    devices: tuple[Device, ...]
    has_reference: bool  # results were held against known answers, and not only against each other

    @property
    def ok(self) -> bool:
        """Whether something ran, and nothing failed."""
        return bool(self._ran) and all(result.status != "failed" for result in self.results)

    @property
    def cross_checked(self) -> bool:
        """Whether at least two devices ran."""
        return len(self._ran) > 1

    @property
    def _ran(self) -> set[str]:
        return {result.device for result in self.results if result.status != "not run"}

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines: dict[tuple[str, str, str], list[str]] = {}
        for result in self.results:
            if result.status != "passed":
                lines.setdefault((result.status, result.device, result.detail), []).append(result.name)
        told = [f"{state}: {', '.join(names)} on {device}: {why}" for (state, device, why), names in lines.items()]
        return "\n".join([*told, self._verdict()])

    def _repr_html_(self) -> str:
        rows = [
            (each.name, each.device, each.status, _figure(each.error), _figure(each.tolerance), each.detail)
            for each in self.results
        ]
        return as_html([Table(("", "device", "check", ">error", ">tolerance", "detail"), rows), self._verdict()])

    def _verdict(self) -> str:
        ran = len(self._ran)
        if not ran:
            return "FAILED: no device could run it."
        counted = [result for result in self.results if result.status != "not run"]
        failed = sum(result.status == "failed" for result in counted)
        verdict = (
            f"FAILED: {failed} of {len(counted)} results." if failed else f"Passed on {wording.counted(ran, 'device')}."
        )
        if ran > 1:
            return verdict
        checked = "the references" if self.has_reference else "overruns, unwritten elements and repeatability"
        return f"{verdict} With one device, nothing was cross-checked: only {checked} were tested."

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute check --json` stores it. An infinite error becomes None."""
        return {
            "format": FORMAT,
            "ok": self.ok,
            "cross_checked": self.cross_checked,
            "devices": list(map(describe, self.devices)),
            "results": list(map(describe_result, self.results)),
        }


def _figure(number: float | None) -> str:
    return "" if number is None else f"{number:.3g}"


def finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def describe_result(result: Result) -> dict[str, Any]:
    return dataclasses.asdict(result) | {"error": finite(result.error)}


def describe(device: Device) -> dict[str, Any]:
    """A device, for JSON."""
    return {
        **{key: getattr(device, key) for key in ("id", "name", "vendor", "driver", "is_gpu", "subgroup_size")},
        "limits": dataclasses.asdict(device.limits),
        "features": sorted(device.features),
    }
