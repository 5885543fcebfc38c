"""Spatial interpolation: variograms, kriging and inverse distance weighting."""

from vkcompute.formats.gis.samples import Samples
from vkcompute.geo._empirical import empirical_variogram
from vkcompute.geo._fit import fit_variogram
from vkcompute.geo._thin import thin
from vkcompute.geo.inverse_distance import adaptive_idw, idw
from vkcompute.geo.io import read_samples
from vkcompute.geo.kriging import cross_validate, krige
from vkcompute.geo.types import CrossValidation, DataWarning, EmpiricalVariogram, Estimates, Grid
from vkcompute.geo.variogram import Structure, Variogram

__all__ = [
    "CrossValidation",
    "DataWarning",
    "EmpiricalVariogram",
    "Estimates",
    "Grid",
    "Samples",
    "Structure",
    "Variogram",
    "adaptive_idw",
    "cross_validate",
    "empirical_variogram",
    "fit_variogram",
    "idw",
    "krige",
    "read_samples",
    "thin",
]
