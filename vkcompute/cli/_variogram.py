"""`vkcompute variogram`."""

from pathlib import Path
from typing import Annotated, Any

from vkcompute import geo
from vkcompute.base.arguments import option, positive_number, real_numbers
from vkcompute.cli._shared import Decimal, Delimiter, Json, Names, OneDevice, SkipRows, check_outputs, takes
from vkcompute.cli._survey import Crs, Log, Missing, Planar, Source, Subset, Survey, Value, X, Y, Z
from vkcompute.cli._team import CommandTeam
from vkcompute.errors import ArgumentError
from vkcompute.formats.gis import plots
from vkcompute.formats.gis.crs import parse
from vkcompute.geo import EmpiricalVariogram
from vkcompute.scaling.team import Team

_TOLERANCE = 22.5


def command(
    source: Source,
    value: Value = None,
    x: X = None,
    y: Y = None,
    z: Z = None,
    missing: Missing = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = 0,
    names: Names = None,
    log: Log = False,
    planar: Planar = False,
    crs: Crs = None,
    model: Annotated[
        str | None,
        takes(
            "KIND",
            "spherical, exponential, gaussian, power, linear or hole. Default: the best of the first three.",
            "--model",
        ),
    ] = None,
    nugget: Annotated[float | None, takes("N", "Hold the nugget. Default: fit it.", min=0)] = None,
    bins: Annotated[int, takes("N", "Classes of distance.", min=3)] = 15,
    cutoff: Annotated[float | None, takes("D", "The longest distance. Default: a third of the diagonal.")] = None,
    azimuth: Annotated[list[float] | None, takes("A", "Also this direction, clockwise from north. Repeatable.")] = None,
    dip: Annotated[
        list[float] | None, takes("D", "Of the directions, in 3D: -90 is straight down. One, or one for each azimuth.")
    ] = None,
    tolerance: Annotated[float | None, takes("T", "Degrees to each side of a direction. Default: 22.5.")] = None,
    subset: Subset = None,
    save: Annotated[Path | None, takes("FILE", "Save the model, for interpolate --model.")] = None,
    plot: Annotated[Path | None, takes("FILE", "Draw it, in .png, .svg or .pdf.")] = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Measure how samples differ with distance, and fit a model.

    \b
    Examples:
      vkcompute variogram meuse.csv --value zinc --log --save zinc.json --plot zinc.png
      vkcompute variogram walker.dat --value V --azimuth 0 --azimuth 90
      vkcompute variogram holes.csv --value au --z elev --dip -90 --cutoff 30
    """
    if model is not None:
        option(model, geo.Variogram.KINDS, "--model")
    if cutoff is not None:
        positive_number(cutoff, "--cutoff")
    directions = _directions(azimuth or [], dip or [], in_3d=z is not None)
    if tolerance is not None and not directions:
        raise ArgumentError("--tolerance: goes with --azimuth or --dip")
    tolerance = _TOLERANCE if tolerance is None else positive_number(tolerance, "--tolerance")
    if plot:
        plots.kind_of(plot)
    check_outputs(save, plot, json, inputs=[source])
    if crs is not None:
        crs = parse(crs, "--crs").to_string()
    survey = Survey(source, CommandTeam(Team(device)[0]), planar)
    with survey.running():
        table: dict[str, Any] = {"delimiter": delimiter, "decimal": decimal, "skip_rows": skip_rows, "names": names}
        samples = survey.read(value, log, crs, x=x, y=y, z=z, missing=missing, **table)
        advice = "another --cutoff or more --bins may give one"
        found = survey.variograms(samples.values, subset, advice, directions, cutoff, bins=bins, tolerance=tolerance)
        fitted = geo.fit_variogram(found[0], model, nugget=nugget)
        if plot:
            plots.write_variogram(plot, found, fitted, samples.name)
        if save:
            fitted.save(save)
    for each in found:
        name = plots.direction_of(each) + ("" if each.azimuth is None else f", within {tolerance:g} degrees")
        survey.lines += ["", name, *_table(each)]
        if not len(each.pairs):
            survey.notes.append(f"no pair of samples lies along {name}; try a larger --tolerance or --cutoff")
    survey.lines += ["", f"model: {fitted}"]
    along = [{"azimuth": each.azimuth, "dip": each.dip, "bins": _bins(each)} for each in found[1:]]
    survey.fields |= {"model": fitted.to_dict(), "bins": _bins(found[0]), "directions": along}
    survey.report(json)


def _directions(azimuths: list[float], dips: list[float], in_3d: bool) -> list[tuple[float, float]]:
    """A single azimuth or dip goes with each of the others."""
    if dips and not in_3d:
        raise ArgumentError("--dip: needs --z, the column of the third axis")
    for azimuth in azimuths:
        real_numbers(azimuth, (), "--azimuth")
    for dip in dips:
        if not -90 <= dip <= 90:
            raise ArgumentError(f"--dip: expected -90 to 90 degrees, got {dip:g}")
        if not azimuths and abs(dip) != 90:
            raise ArgumentError("--dip: needs --azimuth too, unless it is vertical")
    if not (count := max(len(azimuths), len(dips))):
        return []
    azimuths, dips = (each if len(each) > 1 else (each or [0.0]) * count for each in (azimuths, dips))
    if len(azimuths) != len(dips):
        raise ArgumentError(f"--dip: expected one, or one for each of the {len(azimuths)} azimuths, got {len(dips)}")
    return list(zip(azimuths, dips, strict=True))


def _bins(found: EmpiricalVariogram) -> list[dict[str, Any]]:
    return [
        {"distance": float(distance), "gamma": float(gamma), "pairs": int(pairs)}
        for distance, gamma, pairs in zip(found.distance, found.gamma, found.pairs, strict=True)
    ]


def _table(found: EmpiricalVariogram) -> list[str]:
    if not len(found.pairs):
        return ["no pairs"]
    return [
        f"{'distance':>12} {'gamma':>12} {'pairs':>14}",
        *("{distance:12.6g} {gamma:12.6g} {pairs:14,}".format(**each) for each in _bins(found)),
    ]
