"""Timing and tuning shaders. The library's own benchmark is `python -m vkcompute.bench`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vkcompute.bench._lookup import Tuned, tuned
    from vkcompute.bench._shader_times import ShaderTimes
    from vkcompute.bench._time_shader import time_shader
    from vkcompute.bench._tune import tune
    from vkcompute.bench._tune_library import tune_library
    from vkcompute.bench._tuning_reports import Candidate, LibraryTuning, Tuning

__all__ = [
    "Candidate",
    "LibraryTuning",
    "ShaderTimes",
    "Tuned",
    "Tuning",
    "time_shader",
    "tune",
    "tune_library",
    "tuned",
]
_HOMES = {  # each is imported at its first use, so that a program which asks for its tuned kernel loads no checker
    "Candidate": "_tuning_reports",
    "LibraryTuning": "_tuning_reports",
    "ShaderTimes": "_shader_times",
    "Tuned": "_lookup",
    "Tuning": "_tuning_reports",
    "time_shader": "_time_shader",
    "tune": "_tune",
    "tune_library": "_tune_library",
    "tuned": "_lookup",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
