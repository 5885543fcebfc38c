"""The warnings about estimates, gathered over all their pieces."""

from dataclasses import dataclass

import numpy as np

from vkcompute.base.wording import warn
from vkcompute.geo.types import DataWarning

_DRIFT_ADVICE = (
    "a drift needs neighbours all round a target, and not on a line or plane as in one drill hole: "
    "take more of them, or a simpler drift"
)


@dataclass(frozen=True)
class Diagnostics:
    """What a user should be told of some estimates. Those of several pieces add up."""

    target_count: int = 0
    resolved_count: int = 0  # solved again on the host
    singular_count: int = 0
    # A drift that its samples hardly determine is solved exactly, and still gives nonsense away from them.
    out_of_range_count: int = 0
    estimate_range: tuple[float, ...] = ()  # of those that the host has looked at
    sample_range: tuple[float, ...] = ()

    def __add__(self, other: "Diagnostics") -> "Diagnostics":
        ends = self.estimate_range + other.estimate_range
        return Diagnostics(
            self.target_count + other.target_count,
            self.resolved_count + other.resolved_count,
            self.singular_count + other.singular_count,
            self.out_of_range_count + other.out_of_range_count,
            (min(ends), max(ends)) if ends else (),
            self.sample_range or other.sample_range,
        )

    def warn(self, has_drift: bool) -> None:
        if ill_conditioned := self.resolved_count + self.singular_count:
            notes = [f"{self.resolved_count:,} were solved again in float64"] if self.resolved_count else []
            notes += [f"{self.singular_count:,} are singular and were left empty"] if self.singular_count else []
            advice = _DRIFT_ADVICE if has_drift else "a larger nugget would avoid that"
            counted = f"{ill_conditioned:,} of {self.target_count:,} kriging systems"
            warn(f"{counted} were ill-conditioned: {' and '.join(notes)}; {advice}", DataWarning)
        if self.out_of_range_count:
            counted = f"{self.out_of_range_count:,} of {self.target_count:,} estimates"
            ranges = "{:.6g} to {:.6g}, between {:.6g} and {:.6g}".format(*self.sample_range, *self.estimate_range)
            warn(f"{counted} lie far outside the samples' {ranges}; {_DRIFT_ADVICE}", DataWarning)


def out_of_range(estimates: np.ndarray, values: np.ndarray) -> Diagnostics:
    low, high = float(values.min()), float(values.max())
    margin = max(high - low, 1e-3 * abs(high))
    ends = tuple(float(end.reduce(estimates, axis=None, initial=np.nan)) for end in (np.fmin, np.fmax))
    count = int(np.count_nonzero((estimates < low - margin) | (estimates > high + margin)))
    estimate_range = () if np.isnan(ends[0]) else ends
    return Diagnostics(out_of_range_count=count, estimate_range=estimate_range, sample_range=(low, high))
