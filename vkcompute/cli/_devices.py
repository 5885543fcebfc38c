"""`vkcompute devices`."""

import dataclasses

from rich.table import Table

from vkcompute.base import wording
from vkcompute.check.report import describe
from vkcompute.cli._shared import Devices, Json, check_outputs, show, write_json
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import info_of


def command(device: Devices = None, json: Json = None) -> None:
    """List the devices, and how to get each API that has none.

    With --device, also show limits and features. A profile after the name, as in vulkan@apple, restricts them to those
    of nvidia, amd, intel, apple, minimum or portable.

    \b
    Examples:
      vkcompute devices
      vkcompute devices --device vulkan:0
    """
    check_outputs(json)
    found, missing = (registry.several(device), {}) if device else (registry.devices(), registry.missing_apis())
    table = Table("id", "name", "vendor", "kind", "memory", "driver", box=None, pad_edge=False)
    for each in found:
        memory = wording.size(each.limits.memory_bytes)
        table.add_row(each.id, each.name, each.vendor, info_of(each).kind, memory, each.driver)
    show(table if found else "No device was found.")
    show(*(f"\n{api}: {reason}" for api, reason in missing.items()), *map(_details, found if device else []))
    write_json(json, {"format": 1, "devices": list(map(describe, found)), "missing": missing})


def _details(device: Device) -> str:
    facts = {"subgroup_size": device.subgroup_size, **dataclasses.asdict(device.limits)}
    facts["features"] = ", ".join(sorted(device.features))
    return f"\n{device.id}\n" + "\n".join(f"  {name:20} {value}" for name, value in facts.items())
