"""The files that a check reads, which a command must not overwrite with its reports."""

from pathlib import Path

from vkcompute.check._portability import PortabilityReport
from vkcompute.check._project import ProjectReport, files_listed
from vkcompute.check._source_text import SOURCE_ENDINGS

__all__ = ["files_listed", "is_source", "sources_of"]


def sources_of(report: PortabilityReport | ProjectReport) -> frozenset[Path]:
    """The files that its shaders were compiled from, which only the compiler could tell."""
    return report._inputs


def is_source(path: Path) -> bool:
    """Whether it may be an include of a shader that did not compile, or one that left no trace in the module."""
    return path.suffix.lower() in SOURCE_ENDINGS and path.is_file()
