"""Cross-checking: the library's cases against their references, any shader from device to device, and portability."""

from vkcompute.check._pixels import Pixels
from vkcompute.check._portability import PortabilityReport, check_portability
from vkcompute.check._project import ProjectReport, check_project
from vkcompute.check._shader import cross_check
from vkcompute.check.cases import check_cases
from vkcompute.check.report import Report, Result

__all__ = [
    "Pixels",
    "PortabilityReport",
    "ProjectReport",
    "Report",
    "Result",
    "check_cases",
    "check_portability",
    "check_project",
    "cross_check",
]
