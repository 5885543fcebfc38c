"""The products of cooperative matrices that hardware offers."""

from typing import NamedTuple

from vkcompute.toolchain.types import Scalar


class Shape(NamedTuple):
    """A product result = a · b + c, where `a` has m rows and k columns, and `b` has k rows and n columns."""

    m: int
    n: int
    k: int
    a: Scalar
    b: Scalar
    c: Scalar
    result: Scalar
    saturates: bool
    scope: int
