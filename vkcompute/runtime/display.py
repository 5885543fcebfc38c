"""Devices as a notebook shows them."""

import dataclasses
from collections.abc import Iterable

from vkcompute.base import wording
from vkcompute.base.display import Table, as_html
from vkcompute.runtime.info import DeviceInfo


def html_of_one(info: DeviceInfo) -> str:
    """With its limits and features."""
    limits = {"subgroup_size": info.subgroup_size, **dataclasses.asdict(info.limits)}
    rows = [(name, wording.size(value) if name.endswith("_bytes") else value) for name, value in limits.items()]
    features = ", ".join(sorted(info.features)) or "none"
    return as_html([_summary([info]), Table(("limit", ">value"), rows), f"Optional features: {features}"])


def html_of_several(infos: Iterable[DeviceInfo]) -> str:
    summary = _summary(infos)
    return as_html([summary if summary.rows else "No device was found."])


def _summary(infos: Iterable[DeviceInfo]) -> Table:
    rows = [
        (info.id, info.name, info.vendor, info.kind, wording.size(info.limits.memory_bytes), info.driver)
        for info in infos
    ]
    return Table(("id", "name", "vendor", "kind", ">memory", "driver"), rows)
