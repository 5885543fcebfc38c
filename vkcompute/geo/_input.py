"""Tables of numbers as users hold them, and what in them is missing."""

from typing import Any

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations import adopted, place
from vkcompute.runtime import Array, DeviceLike

NO_DATA = 1e30  # GSLIB writes 1E31 for a missing value


def numbers(data: Any, what: str) -> np.ndarray:
    """Float32 or float64 on the host, with NaN for what is masked or None."""
    try:
        host = np.asarray(np.ma.filled(data.astype(np.float64), np.nan) if np.ma.isMaskedArray(data) else data)
        if host.dtype.kind not in "biufO":
            raise TypeError(f"dtype {host.dtype}")
        return host if host.dtype == np.float32 else host.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{what}: expected real numbers, got {error}") from None


def placed(data: Any, device: DeviceLike, what: str) -> tuple[np.ndarray | Array, Any]:
    data = adopted(data)
    return place(data if isinstance(data, Array) else numbers(data, what), device, what)


def check_columns(data: Any, shape: tuple[int, ...], what: str) -> None:
    if data.shape[: len(shape)] != shape or data.ndim > len(shape) + 1:
        raise ArgumentError(f"{what}: expected shape {shape}, or that with an axis of variables, got {data.shape}")


def columns_of(data: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """One variable or several for each place of a shape, as a row for each."""
    host = numbers(data, what)
    check_columns(host, shape, what)
    return host.reshape(-1, host.shape[-1] if host.ndim > len(shape) else 1)


def is_missing(values: np.ndarray, codes: Any, what: str) -> np.ndarray:
    """A code also matches what float32 makes of it, since the values may once have been that."""
    listed = numbers([] if codes is None else codes, f"{what}: missing").ravel()
    with np.errstate(over="ignore"):
        return ~(np.abs(values) < NO_DATA) | np.isin(values, [*listed, *listed.astype(np.float32)])
