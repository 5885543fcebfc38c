"""Cross-checking: the library's cases against their references, and any shader from device to device."""

from vkcompute.check._cases import check_cases
from vkcompute.check._report import Report, Result
from vkcompute.check._shader import cross_check

__all__ = ["Report", "Result", "check_cases", "cross_check"]
