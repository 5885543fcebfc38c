"""`vkcompute interpolate`."""

import itertools
import math
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from vkcompute import _text
from vkcompute._arguments import option, positive_number
from vkcompute.cli._shared import Json, OneDevice, check_distinct, check_outputs
from vkcompute.cli._survey import Log, Missing, Planar, Source, Subset, Survey, Value, X, Y, Z
from vkcompute.errors import ArgumentError

if TYPE_CHECKING:
    from vkcompute.geo import Grid, Samples, Variogram

_METHODS = ("kriging", "idw", "adaptive-idw")
_MOST_GLOBAL = 200
_NEIGHBORS, _MOST_NEIGHBORS = 24, 64
_PAIRS = 200_000
_FAR, _FAR_FOR_FEW, _FEW_SAMPLES = 5, 50, 30  # ratios of semivariances; that of few samples is rough
_ROUNDING = 1e-12  # of the values' range: residuals that are no more than that
_BYTES_A_CELL = 64  # its centre, its results, and their copies on the way to a file


def command(
    source: Source,
    target: Annotated[Path, typer.Argument(metavar="OUT", help="Ends in .tif, .csv, .gslib, .vtk or .png.")],
    value: Value = None,
    x: X = None,
    y: Y = None,
    z: Z = None,
    missing: Missing = None,
    log: Log = False,
    planar: Planar = False,
    crs: Annotated[str | None, typer.Option(metavar="CODE", help="Of the samples, such as EPSG:28992.")] = None,
    thin: Annotated[float | None, typer.Option(metavar="SIZE", help="Keep the lowest sample of each square.")] = None,
    cell: Annotated[str | None, typer.Option(metavar="SIZE", help="As 40 or 10,10,2. Default: by the data.")] = None,
    bounds: Annotated[
        str | None,
        typer.Option(metavar="BOX", help="XMIN,YMIN,XMAX,YMAX, or six numbers in 3D. Default: the samples'."),
    ] = None,
    targets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Points to estimate, in place of a grid.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="M", help="kriging, idw or adaptive-idw.")] = "kriging",
    neighbors: Annotated[
        str | None, typer.Option(metavar="N", help="1 to 64, or all. Default: all of up to 200 samples, else 24.")
    ] = None,
    radius: Annotated[float | None, typer.Option(metavar="R", help="Use no sample that is further away.")] = None,
    min_neighbors: Annotated[
        int, typer.Option(metavar="N", min=1, max=_MOST_NEIGHBORS, help="Leave empty what has fewer.")
    ] = 1,
    model: Annotated[
        str | None, typer.Option(metavar="KIND|FILE", help="A kind to fit, or a saved model. Default: the best fit.")
    ] = None,
    subset: Subset = None,
    drift: Annotated[str | None, typer.Option(metavar="D", help="linear or quadratic: universal kriging.")] = None,
    external: Annotated[str | None, typer.Option(metavar="COLUMN", help="A drift, in SAMPLES and --targets.")] = None,
    mean: Annotated[float | None, typer.Option(metavar="M", help="The known mean: simple kriging.")] = None,
    block: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Estimate the means of blocks: as for --cell, or 'cell'.")
    ] = None,
    cross_validate: Annotated[bool, typer.Option("--cross-validate", help="Also report leave-one-out errors.")] = False,
    power: Annotated[float | None, typer.Option(metavar="P", help="Of the distance, for idw. Default: 2.")] = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Estimate values between samples, on a grid or at given points.

    Kriging fits a variogram unless it is given one, and writes the variance too.

    \b
    Examples:
      vkcompute interpolate meuse.csv zinc.tif --value zinc --cell 40
      vkcompute interpolate holes.csv blocks.vtk --value au --z elev --cell 10,10,5 --block cell
      vkcompute interpolate scan.xyz ground.tif --thin 1 --method idw
    """
    from vkcompute import geo
    from vkcompute.geo import _formats

    option(method, _METHODS, "--method")
    if drift is not None:
        option(drift, ("linear", "quadratic"), "--drift")
    if method != "kriging":
        of_kriging = {"model": model, "subset": subset, "drift": drift, "external": external, "mean": mean}
        _refuse("goes with --method kriging", **of_kriging, block=block, cross_validate=cross_validate or None)
    if method != "idw":
        _refuse("goes with --method idw", power=power)
    if mean is not None:
        _refuse("cannot go with --mean, which states that there is no drift", drift=drift, external=external)
    if targets:
        _refuse("is for a grid, and --targets takes its place", cell=cell, bounds=bounds)
        _refuse("needs a size, since --targets have no cell", block=block if block == "cell" else None)
    else:
        _refuse("needs --targets, a file that gives the drift where to estimate", external=external)
    for name, number in (("--radius", radius), ("--thin", thin), ("--power", power)):
        if number is not None:
            positive_number(number, name)
    axes = 2 if z is None else 3
    sizes, box = _sizes(cell, axes, "--cell"), _box(bounds, axes)
    blocks = None if block == "cell" else _sizes(block, axes, "--block")
    _count(neighbors, 0, radius, min_neighbors)
    _formats.writer_of(target, axes, on_grid=not targets)
    check_outputs(json)
    saved = None if model is None or model in geo.Variogram.KINDS else _model_file(model)
    if saved:
        _refuse("is for fitting a variogram, and a saved --model takes its place", subset=subset)
    for each in (source, targets, saved):
        check_distinct(each, target, json)
    known = geo.Variogram.load(saved) if saved else None
    if crs is not None:
        crs = _formats.crs.parse(crs, "--crs").to_string()

    survey = Survey(source, device, planar)
    with survey.running():
        samples = survey.read(value, log, crs, x=x, y=y, z=z, missing=missing, external=external)
        if thin:
            samples = _thinned(survey, thin)
        places = _formats.read_targets(targets, samples, external, missing) if targets else None
        if targets and places:
            _check_units(targets, places, survey)
        where = places.points if places else _grid(samples.points, sizes, box)
        survey.notes += _doubts_of_place(where, samples.points, f"--targets {targets}" if targets else "--bounds")
        count = _count(neighbors, len(samples.values), radius, min_neighbors)
        search = {"neighbors": count, "radius": radius, "min_neighbors": min_neighbors}
        data = samples.points, samples.values
        shared: dict[str, Any] = {**search, "device": survey.device}
        if method == "kriging":
            variogram = known or _fitted(survey, model, subset, drift)
            if known:
                survey.notes += [f"{saved}: {doubt}" for doubt in _doubts_of_scale(known, samples, drift)]
            survey.notes += _doubts_of_mean(mean, samples, log)
            shared |= {"drift": drift, "mean": mean}
            blocks = where.cell if block == "cell" and isinstance(where, geo.Grid) else blocks
            drifts = (samples.external, places.external) if places and external else None
            made = geo.krige(*data, where, variogram, external=drifts, block=blocks, progress=survey.step, **shared)
            arrays = {samples.name: made.estimate, f"{samples.name}_variance": made.variance}
            words = _kriging_in_words(drift, external, mean, blocks)
            survey.lines.append(f"model: {variogram}")
            survey.fields |= {"model": variogram.to_dict(), "drift": drift, "external": external, "mean": mean}
            survey.fields["block"] = blocks
        elif method == "idw":
            arrays = {samples.name: geo.idw(*data, where, power or 2, progress=survey.step, **shared)}
            words, survey.fields["power"] = f"inverse distance to the power {power or 2:g}", power or 2
        else:
            arrays = {samples.name: geo.adaptive_idw(*data, where, progress=survey.step, **shared)}
            words = "adaptive inverse distance"
        survey.lines += [f"method: {words}", f"neighbourhood: {_search_in_words(count, radius, min_neighbors)}"]
        if np.isnan(arrays[samples.name]).all():
            cause = _why_empty(survey, where, places, drift, radius, min_neighbors)
            survey.notes.append(f"every estimate is empty, since {cause}")
        if cross_validate:
            survey.step("cross-validating", 0, 1)
            _report_errors(survey, geo.cross_validate(*data, variogram, external=samples.external, **shared))
        survey.step(f"writing {target.name}", 0, 1)
        title = f"{samples.name} by {words}"
        _formats.write_layers(target, _formats.Layers(where, arrays, samples.crs, title, samples.points))
    survey.notes += places.notes if places else ()
    survey.fields |= {"output": str(target), "crs": samples.crs, "method": method, **search}
    _report_output(survey, target, where, arrays[samples.name])
    survey.report(json)


def _refuse(why: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ArgumentError(f"--{name.replace('_', '-')}: {why}")


def _numbers(text: str) -> list[float]:
    """Empty if one is not a finite number."""
    try:
        numbers = [float(part) for part in re.split("[,x×]", text)]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _sizes(text: str | None, axes: int, what: str) -> tuple[float, ...] | None:
    if text is None:
        return None
    sizes = _numbers(text)
    if len(sizes) not in (1, axes) or min(sizes) <= 0:
        raise ArgumentError(f"{what}: expected a size above 0, or one for each of the {axes} axes, got {text!r}")
    return tuple(sizes * (axes // len(sizes)))


def _box(text: str | None, axes: int) -> np.ndarray | None:
    """The lowest and the highest corner."""
    if text is None:
        return None
    numbers = _numbers(text)
    if len(numbers) != 2 * axes or any(low >= high for low, high in zip(numbers, numbers[axes:], strict=False)):
        form = ",".join(f"{axis}{end}" for end in ("MIN", "MAX") for axis in "XYZ"[:axes])
        raise ArgumentError(f"--bounds: expected {form}, each minimum below its maximum, got {text!r}")
    return np.reshape(numbers, (2, axes))


def _count(neighbors: str | None, samples: int, radius: float | None, least: int) -> int | None:
    """How many neighbours to use, or None for all."""
    if neighbors is None:
        return None if samples <= _MOST_GLOBAL and radius is None and least == 1 else max(_NEIGHBORS, least)
    if neighbors == "all":
        return None
    if neighbors not in map(str, range(least, _MOST_NEIGHBORS + 1)):
        raise ArgumentError(f"--neighbors: expected {least} to {_MOST_NEIGHBORS}, or all, got {neighbors!r}")
    return int(neighbors)


def _model_file(model: str) -> Path:
    from vkcompute.geo import Variogram

    if model.isalpha() and not os.path.exists(model):
        raise ArgumentError(f"--model: {model!r} is no file and no kind; {_text.choices(model, Variogram.KINDS)}")
    return Path(model)


def _thinned(survey: Survey, size: float) -> "Samples":
    """In 2D the value is the height."""
    from vkcompute.geo import thin

    samples = survey.samples
    survey.keep(thin(np.column_stack([samples.points, samples.values])[:, :3], size, device=survey.device))
    count = survey.fields["thinned_samples"] = len(survey.samples.values)
    survey.lines.append(f"thinned: to {count:,} samples, the lowest in each square of {size:g}")
    return survey.samples


def _grid(points: np.ndarray, sizes: tuple[float, ...] | None, box: np.ndarray | None) -> "Grid":
    from vkcompute.geo import Grid

    low, high = (points.min(axis=0), points.max(axis=0)) if box is None else box
    cell = np.array(sizes or (_round_cell(high - low, len(points)),) * len(low))
    with np.errstate(over="ignore"):
        counts = np.maximum(1, np.ceil((high - low) / cell - 1e-9))
        cells = counts.prod()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 16 << 30
    if cells > (most := min(memory // _BYTES_A_CELL, 2**31 - 1)):
        raise ArgumentError(
            f"--cell: {_by(cell)} makes {_by(counts)} cells, and this machine has room for {most:,}; "
            "give a larger --cell or smaller --bounds"
        )
    if box is None:
        return Grid.covering(points, tuple(cell.tolist()))
    return Grid(tuple((low + cell / 2).tolist()), tuple(cell.tolist()), tuple(map(int, counts)))


def _check_units(path: Path, places: "Samples", survey: Survey) -> None:
    """With --planar, samples that could be degrees are taken to match targets that are."""
    from vkcompute.geo._formats.crs import could_be_degrees

    samples = survey.samples
    if places.in_degrees and not samples.in_degrees:
        could_match = could_be_degrees(samples.points)
        if not (could_match and survey.planar):
            raise ArgumentError(
                f"{path}: has longitude and latitude, and {survey.source} does not; project the targets as the "
                "samples are" + (", or give --planar if both are in one unit" if could_match else "")
            )
    if samples.in_degrees and not could_be_degrees(places.points):
        raise ArgumentError(
            f"{path}: is not in degrees, and {survey.source} is; project the samples as the targets are"
        )


def _doubts_of_place(where: "Grid | np.ndarray", points: np.ndarray, what: str) -> Iterator[str]:
    """Of targets that are all further from the samples' bounding box than its diagonal."""
    if isinstance(where, np.ndarray):
        starts = ends = where[np.isfinite(where).all(axis=1)]
    else:
        starts = np.array([where.origin]) - np.divide(where.cell, 2)
        ends = starts + np.multiply(where.shape, where.cell)
    low, high = points.min(axis=0), points.max(axis=0)
    gaps = np.linalg.norm(np.maximum(0, np.maximum(low - ends, starts - high)), axis=1)
    if len(gaps) and gaps.min() > np.linalg.norm(high - low) > 0:
        box = ",".join(f"{number:.10g}" for number in (*low, *high))
        yield (
            f"{what}: every target is {gaps.min():.6g} or more from the samples, whose bounds are {box}, "
            "so the estimates say little; check the CRS, the unit and the order of the axes"
        )


def _doubts_of_mean(mean: float | None, samples: "Samples", log: bool) -> Iterator[str]:
    low, high = samples.values.min(), samples.values.max()
    if mean is not None and not low <= mean <= high:
        hint = f"; with --log it is the mean of the logarithms, which is {samples.values.mean():g} for the samples"
        yield f"--mean: {mean:g} is outside the range of {samples.name}, {low:g} to {high:g}" + (hint if log else "")


def _why_empty(
    survey: Survey,
    where: "Grid | np.ndarray",
    places: "Samples | None",
    drift: str | None,
    radius: float | None,
    least: int,
) -> str:
    """The cause where no target has an estimate, and the options that bear on it."""
    from vkcompute.geo import idw

    samples = survey.samples
    if places and not np.isfinite(places.points).all(axis=1).any():
        return "no target has all its coordinates"
    if places and places.external is not None and np.isnan(places.external).all():
        return "no target has a value of the --external drift"
    if radius or least > 1:
        search: dict[str, Any] = {"neighbors": least, "radius": radius, "min_neighbors": least}
        if np.isnan(idw(samples.points, samples.values, where, **search, device=survey.device)).all():
            flags = " and ".join(["--radius"] * bool(radius) + ["--min-neighbors"] * (least > 1))
            return f"no target has enough samples in reach; check {flags}"
    if drift or samples.external is not None:
        more = "more --neighbors within a larger --radius" if radius else "more --neighbors, or all"
        flag = "--drift" if drift else "--external"
        return f"the neighbours do not determine the drift; take {more}, or leave out {flag}"
    return "the kriging systems are singular; give a --model with a nugget"


def _round_cell(spans: np.ndarray, samples: int) -> float:
    """1, 2 or 5 times a power of ten: fine enough for a picture, and for dense samples near their spacing."""
    longest = float(spans.max())
    if not longest:
        raise ArgumentError("--cell: is needed, since all the samples lie at one place")
    spacing = math.sqrt(spans[0] * spans[1] / samples) or longest
    size = longest / 50 if len(spans) == 3 else min(longest / 200, max(spacing, longest / 2000))
    digits, _, exponent = f"{size:e}".partition("e")
    return float(f"{max(step for step in (1, 2, 5) if step <= float(digits))}e{exponent}")


def _fitted(survey: Survey, kind: str | None, subset: int | None, drift: str | None) -> "Variogram":
    """With a drift, the model is that of the residuals."""
    from vkcompute.geo import DataWarning, fit_variogram

    values, residuals = survey.samples.values, _residuals(survey.samples, drift)
    if np.ptp(residuals) < _ROUNDING * np.ptp(values):
        raise survey.no_variogram("the drift fits the values exactly", "or leave the drift out")
    advice = "or make one for --model with `variogram --cutoff D --save FILE`"
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # kriging gives them, for all the samples
        (empirical,) = survey.variograms(residuals, subset, advice)
    return fit_variogram(empirical, kind)


def _residuals(samples: "Samples", drift: str | None) -> np.ndarray:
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


def _doubts_of_scale(model: "Variogram", samples: "Samples", drift: str | None) -> Iterator[str]:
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
    stated = float(model._gamma(lags[near]).mean())
    found = [
        float(np.mean((each[first] - each[second]) ** 2)) / 2 for each in (samples.values, _residuals(samples, drift))
    ]
    factor = _FAR if count >= _FEW_SAMPLES else _FAR_FOR_FEW
    if found[0] and not min(found) / factor <= stated <= max(found) * factor:
        yield (
            f"its semivariance between near samples is {stated:.3g}, and that of {samples.name} is {found[0]:.3g}, "
            "so the variances may be in the wrong unit; check that it was fitted with the same --value and --log"
        )


def _by(numbers: Any) -> str:
    return " x ".join(f"{number:.10g}" for number in numbers)


def _kriging_in_words(drift: str | None, external: str | None, mean: float | None, block: Any) -> str:
    drifts = " and ".join(filter(None, (drift and f"a {drift} drift", external and f"the drift {external}")))
    words = f"universal kriging with {drifts}" if drifts else "ordinary kriging"
    words = words if mean is None else f"simple kriging with the mean {mean:g}"
    return words + (f", of blocks of {_by(block)}" if block else "")


def _search_in_words(count: int | None, radius: float | None, least: int) -> str:
    words = "all samples" if count is None else f"the nearest {count}"
    return words + (f" within {radius:g}" if radius else "") + (f", at least {least}" if least > 1 else "")


def _report_errors(survey: Survey, found: Any) -> None:
    errors = found.residual[np.isfinite(found.residual)]
    rmse, bias = (float(found.rmse), float(errors.mean())) if len(errors) else (None, None)
    survey.fields["cross_validation"] = {"samples": len(errors), "rmse": rmse, "mean_residual": bias}
    words = f"RMSE {rmse:g}, mean residual {bias:g}, of {len(errors):,} samples" if len(errors) else "all are empty"
    survey.lines.append(f"cross-validation: {words}")


def _report_output(survey: Survey, target: Path, where: "Grid | np.ndarray", estimate: np.ndarray) -> None:
    empty = int(np.isnan(estimate).sum())
    if isinstance(where, np.ndarray):
        words, grid = f"{len(where):,} points", None
    else:
        words = f"{_by(where.shape)} cells of {_by(where.cell)}"
        grid = {name: np.asarray(getattr(where, name)).tolist() for name in ("origin", "cell", "shape")}
    if empty < estimate.size:
        words += f", {np.nanmin(estimate):g} to {np.nanmax(estimate):g}"
    survey.lines.append(f"{target}: {words}" + (f", {empty:,} empty" if empty else ""))
    survey.fields |= {"grid": grid, "targets": estimate.size, "empty": empty}
