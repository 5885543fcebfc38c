"""`vkcompute variogram`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vkcompute._arguments import option, positive_number
from vkcompute.cli._shared import Json, OneDevice, check_distinct, check_outputs
from vkcompute.cli._survey import Log, Missing, Planar, Source, Subset, Survey, Value, X, Y, Z

if TYPE_CHECKING:
    from vkcompute.geo import EmpiricalVariogram


def command(
    source: Source,
    value: Value = None,
    x: X = None,
    y: Y = None,
    z: Z = None,
    missing: Missing = None,
    log: Log = False,
    planar: Planar = False,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="KIND",
            help="spherical, exponential, gaussian, power, linear or hole. Default: the best of the first three.",
        ),
    ] = None,
    nugget: Annotated[float | None, typer.Option(metavar="N", min=0, help="Hold the nugget. Default: fit it.")] = None,
    bins: Annotated[int, typer.Option(metavar="N", min=1, help="Classes of distance.")] = 15,
    cutoff: Annotated[
        float | None, typer.Option(metavar="D", help="The longest distance. Default: a third of the diagonal.")
    ] = None,
    azimuth: Annotated[
        list[float] | None, typer.Option(metavar="A", help="Also this direction, clockwise from north. Repeatable.")
    ] = None,
    tolerance: Annotated[float, typer.Option(metavar="T", help="Degrees to each side of an azimuth.")] = 22.5,
    subset: Subset = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the model, for interpolate --model.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it, in .png, .svg or .pdf.")] = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Measure how samples differ with distance, and fit a model.

    \b
    Examples:
      vkcompute variogram meuse.csv --value zinc --log --save zinc.json --plot zinc.png
      vkcompute variogram walker.dat --value V --azimuth 0 --azimuth 90
    """
    from vkcompute import geo
    from vkcompute.geo._formats import plots

    if model is not None:
        option(model, geo.Variogram.KINDS, "--model")
    if cutoff is not None:
        positive_number(cutoff, "--cutoff")
    if plot:
        plots.kind_of(plot)
    check_outputs(save, plot, json)
    check_distinct(source, save, plot, json)
    survey = Survey(source, device, planar)
    with survey.running():
        samples = survey.read(value, log, x=x, y=y, z=z, missing=missing)
        azimuths = [None, *(azimuth or ())]
        found = survey.variograms(samples.values, subset, azimuths, bins=bins, cutoff=cutoff, tolerance=tolerance)
        fitted = geo.fit_variogram(found[0], model, nugget=nugget)
        if plot:
            plots.write_variogram(plot, found, fitted, samples.name)
        if save:
            fitted.save(save)
    for each in found:
        survey.lines += _table(each, tolerance)
    survey.lines += ["", f"model: {fitted}"]
    directions = [{"azimuth": each.azimuth, "bins": _bins(each)} for each in found[1:]]
    survey.fields |= {"model": fitted.to_dict(), "bins": _bins(found[0]), "directions": directions}
    survey.report(json)


def _bins(found: "EmpiricalVariogram") -> list[dict[str, Any]]:
    return [
        {"distance": float(distance), "gamma": float(gamma), "pairs": int(pairs)}
        for distance, gamma, pairs in zip(found.distance, found.gamma, found.pairs, strict=True)
    ]


def _table(found: "EmpiricalVariogram", tolerance: float) -> list[str]:
    return [
        "",
        "all directions" if found.azimuth is None else f"azimuth {found.azimuth:g}, within {tolerance:g} degrees",
        f"{'distance':>12} {'gamma':>12} {'pairs':>14}",
        *("{distance:12.6g} {gamma:12.6g} {pairs:14,}".format(**each) for each in _bins(found)),
    ]
