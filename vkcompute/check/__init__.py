"""Cross-checking: the library's cases against their references, any shader from device to device, and portability."""

from vkcompute.check._cases import check_cases
from vkcompute.check._portability import PortabilityReport, check_portability
from vkcompute.check._report import Report, Result
from vkcompute.check._shader import cross_check

__all__ = ["PortabilityReport", "Report", "Result", "check_cases", "check_portability", "cross_check"]
