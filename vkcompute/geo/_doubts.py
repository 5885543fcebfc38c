"""The warnings about estimates, gathered over all their pieces."""

import dataclasses

import numpy as np

from vkcompute.geo._samples import warn

_DRIFT_ADVICE = (
    "a drift needs neighbours all round a target, and not on a line or plane as in one drill hole: "
    "take more of them, or a simpler drift"
)


@dataclasses.dataclass(frozen=True)
class Doubts:
    """What a user should hear of some estimates. Those of several pieces add up."""

    targets: int = 0
    doubted: int = 0
    singular: int = 0
    # A drift that its samples hardly determine is solved exactly, and still gives nonsense away from them.
    runaways: int = 0
    ends: tuple[float, ...] = ()  # the least and the greatest estimate
    sampled: tuple[float, ...] = ()  # those of the samples
    has_drift: bool = False

    def __add__(self, other: "Doubts") -> "Doubts":
        counts = np.add(dataclasses.astuple(self)[:4], dataclasses.astuple(other)[:4]).tolist()
        ends = self.ends + other.ends
        return Doubts(
            counts[0],
            counts[1],
            counts[2],
            counts[3],
            ends and (min(ends), max(ends)),
            self.sampled or other.sampled,
            self.has_drift or other.has_drift,
        )

    def warn(self) -> None:
        if self.doubted:
            again = self.doubted - self.singular
            notes = [f"{again:,} were solved again in float64"] if again else []
            notes += [f"{self.singular:,} are singular and were left empty"] if self.singular else []
            advice = _DRIFT_ADVICE if self.has_drift else "a larger nugget would avoid that"
            counted = f"{self.doubted:,} of {self.targets:,} kriging systems"
            warn(f"{counted} were ill-conditioned: {' and '.join(notes)}; {advice}")
        if self.runaways:
            warn(
                f"{self.runaways:,} of {self.targets:,} estimates lie far outside the samples' {self.sampled[0]:.6g} "
                f"to {self.sampled[1]:.6g}, between {self.ends[0]:.6g} and {self.ends[1]:.6g}; {_DRIFT_ADVICE}"
            )


def runaways_of(estimates: np.ndarray, values: np.ndarray) -> Doubts:
    low, high = float(values.min()), float(values.max())
    margin = max(high - low, 1e-3 * abs(high))
    ends = [float(end.reduce(estimates, axis=None, initial=np.nan)) for end in (np.fmin, np.fmax)]
    count = int(np.count_nonzero((estimates < low - margin) | (estimates > high + margin)))
    return Doubts(runaways=count, ends=() if np.isnan(ends[0]) else tuple(ends), sampled=(low, high), has_drift=True)
