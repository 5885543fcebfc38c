"""The devices that an algorithm's `device=` names."""

from collections import Counter
from collections.abc import Sequence
from typing import overload

from vkcompute.errors import ArgumentError, UnavailableError
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import info_of


class Team(Sequence[Device]):
    """Devices that share work: given as a list, as ids with commas between, or as "all". The best kind comes first.

    Any of those forms serves as `device=`. A Team does too, and then tells each device's share of the work.
    """

    def __init__(self, devices: registry.DeviceLike = "all") -> None:
        found: list[Device] = []
        for name in as_list(devices):
            if isinstance(name, str) and name.strip().lower() == "all":
                found += each_card()
            else:
                found.append(registry.quickest() if name is None else registry.device(name))
        if not found:
            raise ArgumentError("device: expected at least one, got an empty list")
        self._devices = sorted(dict.fromkeys(found), key=registry.rank)
        self._done: Counter[str] = Counter()

    @overload
    def __getitem__(self, index: int) -> Device: ...
    @overload
    def __getitem__(self, index: slice) -> list[Device]: ...
    def __getitem__(self, index: int | slice) -> Device | list[Device]:
        return self._devices[index]

    def __len__(self) -> int:
        return len(self._devices)

    def __repr__(self) -> str:
        return f"<Team {', '.join(device.id for device in self)}>"

    @property
    def shares(self) -> dict[str, float]:
        """By id, the part that each device did of the rows, planes or targets that the team was given so far."""
        return {device.id: self._done[device.id] / (self._done.total() or 1) for device in self}


def as_list(devices: registry.DeviceLike) -> Sequence[Device | str | None]:
    if isinstance(devices, str):
        return devices.split(",")
    return devices if isinstance(devices, Sequence) else [devices]


def team_of(given: registry.DeviceLike) -> Team:
    return given if isinstance(given, Team) else Team(given)


def subteam(team: Team, devices: Sequence[Device]) -> Team:
    """Some of a team's devices, whose work still counts in its shares."""
    chosen = Team(devices)
    chosen._done = team._done
    return chosen


def leaders(team: Team) -> Team:
    """The devices of a team's best kind."""
    return subteam(team, [device for device in team if registry.rank(device) == registry.rank(team[0])])


def each_card() -> list[Device]:
    """Each processor once. APIs name a card differently, so a vendor's GPUs all come from the one API that lists the
    most of them. All drivers on the CPU share its cores, and count as one."""
    by_vendor: dict[str, dict[str, list[Device]]] = {}  # and then by API
    for found in registry.devices():
        is_cpu = info_of(found).kind == "cpu"
        listed = by_vendor.setdefault("" if is_cpu else found.vendor, {}).setdefault(found.api, [])
        if not (is_cpu and listed):
            listed.append(found)
    if not by_vendor:
        raise UnavailableError(registry.no_device_message())
    return [found for by_api in by_vendor.values() for found in max(by_api.values(), key=len)]
