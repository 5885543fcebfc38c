"""Reading textures through a GPU's texture hardware, for the backends that keep them in plain memory.

The hardware reads a texture either in place or from a *mirror*: a copy in the driver's own layout. Writing the texture
makes its mirrors stale, and each is refreshed on the device before the next launch that reads it. Whatever the
hardware cannot do, or the driver refuses, is done by the translator's own code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vkcompute.runtime.backend import Command, Launch, Memory, Region, TextureCopy
from vkcompute.runtime.info import DeviceInfo
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate import HardwareUnit, TextureState
from vkcompute.toolchain.translate.texture_calls import inlined_size
from vkcompute.toolchain.translate.texture_state import PITCHED_KINDS

FETCHING = Sampler(filter="nearest", address="border")  # how the hardware fetches: with zeros outside

_MOST_UNITS = 16  # of a kernel. Each is a parameter, and a branch wherever an array of textures is indexed.
_MOST_INLINED, _MOST_INLINED_ON_CPU = 110, 12  # as `inlined_size` counts; a CPU gains little, and compiles slowly
_WIDEST_TEXEL = 8  # bytes. Plain loads are faster for a wider one, and for fetching floats as wide.


@dataclass(eq=False)
class View:
    """Mip levels of one texture, as the hardware reads them."""

    region: Region
    layout: TextureLayout
    mirror: Any = None  # the backend's handle, unless they are read in place
    is_stale: bool = True
    units: dict[Sampler | None, Any] = field(default_factory=dict)  # as for `HardwareUnit`; None for one refused


class TextureLaunch(NamedTuple):
    """A launch of a shader with textures, and how it reads them."""

    launch: Launch
    state: TextureState
    units: tuple[Any, ...]  # the kernel's argument for each of the state's units


class Refresh(NamedTuple):
    """Copy a view's texels into its mirror."""

    view: View


Step = Command | TextureLaunch | Refresh


class Upkeep(NamedTuple):
    """What a replay needs of the mirrors, and how it leaves them."""

    read_first: list[View]  # before the replay writes their textures, if it does so at all
    written: set[Region]
    left_fresh: list[View]


class TextureUnits(ABC):
    """One device's views. A backend puts each command through `admit`, or a replay's through `schedule`."""

    is_pitched = False  # as in `TextureState`

    def __init__(self, info: DeviceInfo, enqueue: Callable[[Step], None]) -> None:
        self._room = info.limits.memory_bytes // 4  # for mirrors, which must stay while a replay may read them
        self._most_inlined = _MOST_INLINED_ON_CPU if info.kind == "cpu" else _MOST_INLINED
        self._enqueue = enqueue
        self._views: dict[Memory, dict[Region, View]] = {}

    @abstractmethod
    def reads_in_place(self, layout: TextureLayout) -> bool: ...

    @abstractmethod
    def can_mirror(self, layout: TextureLayout, sampler: Sampler) -> bool:
        """Whether reading a mirror gives Vulkan's answers."""

    @abstractmethod
    def make_mirror(self, layout: TextureLayout) -> Any:
        """None if the driver has no room for it, or no such size or format."""

    @abstractmethod
    def make_unit(self, view: View, sampler: Sampler | None) -> Any:
        """A kernel's argument, or None if the driver refuses."""

    @abstractmethod
    def destroy(self, view: View) -> None:
        """Free its units and its mirror."""

    def admit(self, command: Command) -> Step:
        """Queue the refreshes that a command needs, and give what to queue for it."""
        if type(command) is TextureCopy and command.is_upload:
            self._make_stale([command.target])
        if type(command) is not Launch or not command.program.has_textures:
            return command
        step, mirrored, written = self._choose_units(command)
        self._refresh(mirrored)
        self._make_stale(written)
        return step

    def schedule(self, commands: Sequence[Command]) -> tuple[list[Step], Upkeep]:
        """The steps of a replay, with the refreshes that its own writes call for. Nothing is queued."""
        steps: list[Step] = []
        read_first: list[View] = []
        fresh: list[View] = []
        all_written: set[Region] = set()
        for command in commands:
            step: Step = command
            mirrored: list[View] = []
            written = [command.target] if type(command) is TextureCopy and command.is_upload else []
            if type(command) is Launch and command.program.has_textures:
                step, mirrored, written = self._choose_units(command)
            for view in (view for view in mirrored if view not in fresh):
                if any(map(view.region.overlaps, all_written)):
                    steps.append(Refresh(view))
                else:
                    read_first.append(view)
                fresh.append(view)
            steps.append(step)
            all_written.update(written)
            fresh = [view for view in fresh if not any(map(view.region.overlaps, written))]
        return steps, Upkeep(read_first, all_written, fresh)

    def before_replay(self, upkeep: Upkeep) -> None:
        self._refresh(upkeep.read_first)
        self._make_stale(upkeep.written)

    def after_replay(self, upkeep: Upkeep) -> None:
        """If an interrupt keeps this from running, some mirrors are only refreshed once too often."""
        for view in upkeep.left_fresh:
            view.is_stale = False

    def forget(self, memory: Memory) -> None:
        """Free the views of a texture that no pending command uses."""
        views = self._views.get(memory, {})
        while views:
            view = views.popitem()[1]
            self._room += view.layout.nbytes if view.mirror else 0
            self.destroy(view)
        self._views.pop(memory, None)

    def _refresh(self, views: list[View]) -> None:
        for view in views:
            if view.is_stale:
                self._enqueue(Refresh(view))
                view.is_stale = False

    def _make_stale(self, regions: Iterable[Region]) -> None:
        for region in regions:
            for view in self._views.get(region.memory, {}).values():
                view.is_stale |= view.region.overlaps(region)

    def _choose_units(self, launch: Launch) -> tuple[TextureLaunch, list[View], list[Region]]:
        """Also the views whose mirrors it reads, and the textures that it writes."""
        bindings, uses = launch.bindings, launch.program.texture_uses
        written = [bindings.textures[at] for at in uses.written]
        chosen: dict[HardwareUnit, Any] = {}
        mirrored = []
        for texture, sampler_at in uses.reads:
            region, layout = bindings.textures[texture], bindings.layouts[texture]
            sampler = None if sampler_at is None else bindings.samplers[sampler_at]
            if len(chosen) == _MOST_UNITS or any(map(region.overlaps, written)):
                continue
            if not self._suits(layout, sampler, uses.reads_often):
                continue
            view = self._view(region, layout)
            if sampler not in view.units:
                is_readable = view.mirror or self.reads_in_place(layout)
                view.units[sampler] = self.make_unit(view, sampler) if is_readable else None
            if (unit := view.units[sampler]) is not None:
                chosen[HardwareUnit(texture, sampler)] = unit
                mirrored += [view] if view.mirror else []
        formats = tuple([layout.format for layout in bindings.layouts])
        have_mips = tuple([layout.levels > 1 for layout in bindings.layouts])
        sizes = [inlined_size(bindings.layouts[texture], bindings.samplers[at]) for texture, at in uses.pairs]
        is_inlined = uses.samplings * max(sizes, default=0) <= self._most_inlined
        state = TextureState(formats, have_mips, bindings.samplers, tuple(chosen), self.is_pitched, is_inlined)
        return TextureLaunch(launch, state, tuple(chosen.values())), mirrored, written

    def _suits(self, layout: TextureLayout, sampler: Sampler | None, reads_often: bool) -> bool:
        """Whether the hardware is right and faster, as measured on NVIDIA's."""
        format_ = FORMATS[layout.format]
        if format_.reads_as != "float" or format_.is_packed or format_.nbytes > _WIDEST_TEXEL:
            return False
        if sampler is None:
            is_quick_without = format_.encoding == "float" and format_.nbytes == _WIDEST_TEXEL
            if is_quick_without or layout.kind not in PITCHED_KINDS or layout.levels > 1:
                return False
        if self.reads_in_place(layout):
            return True
        # A mirror is worth its memory and its copies where texels are blended, or where many bytes become floats.
        is_worth_it = (sampler is not None and sampler.filter == "linear") or (reads_often and format_.bits[0] == 8)
        return is_worth_it and self.can_mirror(layout, sampler or FETCHING)

    def _view(self, region: Region, layout: TextureLayout) -> View:
        views = self._views.setdefault(region.memory, {})
        if region not in views:
            view = views[region] = View(region, layout)
            if not self.reads_in_place(layout) and layout.nbytes <= self._room:
                view.mirror = self.make_mirror(layout)
                self._room -= layout.nbytes if view.mirror else 0
        return views[region]
