"""What `variogram` and `interpolate` share: the samples and their options, warnings, and the report."""

import contextlib
import dataclasses
import inspect
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from vkcompute import geo
from vkcompute.cli._shared import Notes, progress, takes, write_json
from vkcompute.cli._team import CommandTeam
from vkcompute.errors import ArgumentError
from vkcompute.formats.gis.crs import is_geographic
from vkcompute.geo import EmpiricalVariogram, Samples, empirical_variogram, read_samples
from vkcompute.geo.types import DegreesWarning, NoPairsError

Source = Annotated[Path, typer.Argument(metavar="SAMPLES", help="CSV, XYZ, GSLIB, Shapefile or GeoJSON.")]
Value = Annotated[str | None, takes("COLUMN", "What was measured: a name or a number.", "--value")]
X = Annotated[str | None, takes("COLUMN", "Default: x, easting or the like.", "--x")]
Y = Annotated[str | None, takes("COLUMN", "Default: y, northing or the like.", "--y")]
Z = Annotated[str | None, takes("COLUMN", "The third axis. Default: the data is 2D.", "--z")]
Missing = Annotated[float | None, takes("CODE", "Marks no data, such as -999.", "--missing")]
Log = Annotated[bool, typer.Option("--log", help="Work on the natural logarithm of the values.")]
Crs = Annotated[str | None, takes("CODE", "Of the samples, such as EPSG:28992.", "--crs")]
Planar = Annotated[bool, typer.Option("--planar", help="Take the coordinates for lengths, even if they seem degrees.")]
Subset = Annotated[
    int | None, takes("N", "The most samples for a variogram. Default: by the device.", "--subset", min=2)
]

_SUBSET_ON_GPU, _SUBSET_ON_CPU = 150_000, 10_000
_FEWEST_BINS = 3  # that a model can be fitted to
_WIDER_CUTOFFS = (0.66666, 1.001)  # of the diagonal


class Survey:
    """One run on one file of samples."""

    samples: Samples

    def __init__(self, source: Path, team: CommandTeam, planar: bool) -> None:
        self.source, self.team, self.planar = source, team, planar
        self.notes: list[str] = []
        self.lines: list[str] = []
        self.fields: dict[str, Any] = {"format": 1, "input": str(source), "device": team.id}
        self._start = time.perf_counter()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Shows progress, and keeps warnings for the report."""
        with warnings.catch_warnings(record=True) as caught, progress() as self.step:
            warnings.simplefilter("always", geo.DataWarning)
            try:
                yield
            except ArgumentError as error:
                subject, _, cause = str(error).partition(": ")
                if inspect.isfunction(vars(geo).get(subject)):  # which the command's user never called
                    raise ArgumentError(f"{self.source}: {cause}") from None
                raise
        for each in caught:
            if not (each.category is DegreesWarning and (self.planar or self.samples.crs)):  # more is known here
                self.notes.append(" ".join(str(each.message).split()))

    def read(self, value: str | None, log: bool, crs: str | None = None, **columns: Any) -> Samples:
        """The samples that are whole. `crs` takes the place of the file's."""
        self.step(f"reading {self.source.name}", 0, 1)
        samples = read_samples(self.source, value, crs=crs, **columns)
        if samples.in_degrees and not self.planar:
            if samples.crs and not is_geographic(samples.crs, self.source):
                raise ArgumentError(
                    f"{self.source}: has longitude and latitude in degrees, and {samples.crs:.40} is in lengths. "
                    "Stating a CRS reprojects nothing: project the samples first, or give --planar if these "
                    "numbers really are lengths in that CRS"
                )
            raise ArgumentError(
                f"{self.source}: has longitude and latitude, which are not lengths; project the samples first "
                "(to UTM, say), or give --planar to go on in degrees"
            )
        self.samples, rows = samples, len(samples.values)
        self.notes += samples.notes
        whole = np.isfinite(samples.points).all(axis=1) & np.isfinite(samples.values)
        self.keep(whole if samples.external is None else whole & np.isfinite(samples.external))
        if not (count := len(self.samples.values)):
            raise ArgumentError(f"{self.source}: no row has both coordinates and a value of {samples.name}")
        if count < rows:
            self.notes.append(f"dropped {rows - count:,} of {rows:,} samples for a missing coordinate or value")
        if log:
            self._take_logarithm()
        name, values, axes = self.samples.name, self.samples.values, ", ".join(samples.axes)
        self.lines.append(f"{self.source}: {count:,} samples of {name} at {axes}, {values.min():g} to {values.max():g}")
        self.fields |= {"value": samples.name, "log": log, "samples": count, "dropped_samples": rows - count}
        return self.samples

    def keep(self, chosen: np.ndarray) -> None:
        old = self.samples
        external = None if old.external is None else old.external[chosen]
        self.samples = dataclasses.replace(old, points=old.points[chosen], values=old.values[chosen], external=external)

    def _take_logarithm(self) -> None:
        name, values = self.samples.name, self.samples.values
        if count := np.count_nonzero(values <= 0):
            raise ArgumentError(f"{self.source}: --log needs values above 0, and {count:,} of {name} are not")
        self.samples = dataclasses.replace(self.samples, values=np.log(values), name=f"ln_{name}")

    def variograms(
        self,
        values: np.ndarray,
        subset: int | None,
        advice: str,
        directions: Sequence[tuple[float, float]] = (),
        cutoff: float | None = None,
        **options: Any,
    ) -> list[EmpiricalVariogram]:
        """One of all directions that can be fitted, and one for each azimuth and dip, which may have no bins.

        They are of a seeded subset where all pairs would take too long. The default cutoff is widened as needed.
        `advice` ends the refusal where the pairs fill too few bins.
        """
        points, most = self.samples.points, subset or (_SUBSET_ON_GPU if self.team.is_gpu else _SUBSET_ON_CPU)
        if not np.ptp(points, axis=0).any():
            raise self.no_variogram("there are samples at only one place")
        if not np.ptp(self.samples.values):
            raise self.no_variogram(f"the values of {self.samples.name} are all the same")
        if len(values) > most:
            self.lines.append(f"variogram: of a random {most:,} of the samples; --subset sets how many")
            chosen = np.sort(np.random.default_rng(0).choice(len(values), most, replace=False))
            points, values = points[chosen], values[chosen]
        self.fields["variogram_samples"] = len(values)
        options["progress"] = self.step
        diagonal = math.hypot(*np.ptp(points, axis=0))
        for reach in [cutoff] if cutoff else [None, *(share * diagonal for share in _WIDER_CUTOFFS)]:
            whole = self.team.call(_measured, points, values, cutoff=reach, **options)
            if len(whole.pairs) >= _FEWEST_BINS and whole.gamma.any():
                break
        else:
            pairs = f"the {len(values):,} samples' pairs" + (f" within --cutoff {cutoff:g}" if cutoff else "")
            if len(whole.pairs) >= _FEWEST_BINS:
                raise self.no_variogram(f"{pairs} do not differ in value")
            raise self.no_variogram(f"a fit needs {_FEWEST_BINS} bins, and {pairs} fill {len(whole.pairs)}", advice)
        if reach != cutoff:
            self.lines.append(f"variogram: the cutoff is widened to {reach:.4g}, since the usual one gives no fit")
        along = [self.team.call(_measured, points, values, *each, cutoff=reach, **options) for each in directions]
        return [whole, *along]

    def no_variogram(self, why: str, advice: str = "") -> ArgumentError:
        ways = "; ".join(filter(None, ("`interpolate --method idw` needs none", advice)))
        return ArgumentError(f"{self.source}: has no variogram, since {why}. {ways}")

    def report(self, json: Path | None) -> None:
        notes, seconds = Notes(dict.fromkeys(self.notes)), time.perf_counter() - self._start
        write_json(json, self.fields | {"total_ms": 1000 * seconds, "warnings": notes})
        print(*self.lines, f"time: {seconds:.2f} s on {self.team.name}", sep="\n")
        self.team.print_shares()
        sys.stdout.flush()
        notes.print()


def _measured(
    points: np.ndarray, values: np.ndarray, azimuth: float | None = None, dip: float = 0, **options: Any
) -> EmpiricalVariogram:
    """Without bins where there are no pairs."""
    try:
        return empirical_variogram(points, values, azimuth=azimuth, dip=dip, **options)
    except NoPairsError:
        return EmpiricalVariogram(np.empty(0), np.empty(0), np.empty(0, np.int64), azimuth, dip)
