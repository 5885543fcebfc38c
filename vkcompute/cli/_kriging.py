"""For `interpolate`: kriging's model, the doubts about it, and its errors."""

import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vkcompute.base import wording
from vkcompute.cli._places import by
from vkcompute.cli._survey import Survey
from vkcompute.errors import ArgumentError
from vkcompute.geo import CrossValidation, DataWarning, Samples, Variogram, fit_variogram
from vkcompute.geo.kriging import MOST_GLOBAL
from vkcompute.geo.variogram import semivariance

_PAIRS = 200_000
_FAR, _FAR_FOR_FEW, _FEW_SAMPLES = 5, 50, 30  # ratios of semivariances; that of few samples is rough
_ROUNDING = 1e-12  # of the values' range: residuals that are no more than that


def model_file(model: str) -> Path:
    if model.isalpha() and not os.path.exists(model):
        raise ArgumentError(f"--model: {model!r} is no file and no kind; {wording.choices(model, Variogram.KINDS)}")
    return Path(model)


def check_all_may_be_used(survey: Survey) -> None:
    """Spares the fit where kriging would refuse after it. Samples at one place count once, as they do there."""
    points = survey.samples.points
    if len(np.unique(points[: 10 * MOST_GLOBAL], axis=0)) > MOST_GLOBAL:
        raise ArgumentError(
            f"{survey.source}: kriging from all samples takes at most {MOST_GLOBAL:,}, got {len(points):,}; "
            "give --neighbors a number, such as 24, or --thin them"
        )


def fitted(survey: Survey, kind: str | None, subset: int | None, drift: str | None) -> Variogram:
    """With a drift, the model is that of the residuals."""
    values, residuals = survey.samples.values, _residuals(survey.samples, drift)
    if np.ptp(residuals) < _ROUNDING * np.ptp(values):
        raise survey.no_variogram("the drift fits the values exactly", "or leave the drift out")
    advice = "or make one for --model with `variogram --cutoff D --save FILE`"
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # kriging gives them, for all the samples
        (empirical,) = survey.variograms(residuals, subset, advice)
    return fit_variogram(empirical, kind)


def _residuals(samples: Samples, drift: str | None) -> np.ndarray:
    """The values less the least-squares fit of their drift, if they have one."""
    terms = list((samples.points - samples.points.mean(axis=0)).T) if drift else []
    if drift == "quadratic":
        terms += [first * second for first, second in itertools.combinations_with_replacement(terms, 2)]
    if samples.external is not None:
        terms.append(samples.external)
    values = samples.values
    if terms:
        design = np.column_stack([(term - term.mean()) / (term.std() or 1) for term in terms])
        values = values - design @ np.linalg.lstsq(design, values - values.mean(), rcond=None)[0]
    return values


def doubts_of_scale(model: Variogram, samples: Samples, drift: str | None) -> Iterator[str]:
    """Compares semivariances over the nearest tenth of random pairs. The model may be the values' or the residuals'."""
    count = len(samples.values)
    pairs = np.random.default_rng(0).integers(count, size=(2, _PAIRS))
    lags = samples.points[pairs[0]] - samples.points[pairs[1]]
    distances = np.linalg.norm(lags, axis=1)
    if not distances.any():
        return
    share = min(1, max(0.1, 200 / count**2))  # a hundred distinct pairs or more, where there are so many
    near = (distances > 0) & (distances <= np.quantile(distances[distances > 0], share))
    first, second = pairs[:, near]
    stated = float(semivariance(model, lags[near]).mean())
    candidates = samples.values, _residuals(samples, drift)
    found = [float(np.mean((values[first] - values[second]) ** 2)) / 2 for values in candidates]
    factor = _FAR if count >= _FEW_SAMPLES else _FAR_FOR_FEW
    if found[0] and not min(found) / factor <= stated <= max(found) * factor:
        yield (
            f"its semivariance between near samples is {stated:.3g}, and that of {samples.name} is {found[0]:.3g}, "
            "so the variances may be in the wrong unit; check that it was fitted with the same --value and --log"
        )


def doubts_of_mean(mean: float | None, samples: Samples, log: bool) -> Iterator[str]:
    low, high = samples.values.min(), samples.values.max()
    if mean is not None and not low <= mean <= high:
        hint = f"; with --log it is the mean of the logarithms, which is {samples.values.mean():g} for the samples"
        yield f"--mean: {mean:g} is outside the range of {samples.name}, {low:g} to {high:g}" + (hint if log else "")


def in_words(drift: str | None, external: str | None, mean: float | None, block: Sequence[float] | None) -> str:
    drifts = " and ".join(filter(None, (drift and f"a {drift} drift", external and f"the drift {external}")))
    words = f"universal kriging with {drifts}" if drifts else "ordinary kriging"
    words = words if mean is None else f"simple kriging with the mean {mean:g}"
    return words + (f", of blocks of {by(block)}" if block else "")


def report_errors(survey: Survey, found: CrossValidation) -> None:
    errors = found.residual[np.isfinite(found.residual)]
    rmse, bias = (float(found.rmse), float(errors.mean())) if len(errors) else (None, None)
    survey.fields["cross_validation"] = {"samples": len(errors), "rmse": rmse, "mean_residual": bias}
    words = f"RMSE {rmse:g}, mean residual {bias:g}, of {len(errors):,} samples" if len(errors) else "all are empty"
    survey.lines.append(f"cross-validation: {words}")
