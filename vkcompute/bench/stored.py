"""Reading a stored report. The page and the comparison work on these, so a run of any release can be shown."""

import dataclasses
import json
import math
import types
import typing
from typing import Any

from vkcompute.base import files
from vkcompute.bench.results import FORMAT, REFERENCE, NotRun, PeerResult, Result, Run, Trial
from vkcompute.errors import FormatError

_LARGEST = 64 << 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceRecord:
    id: str
    name: str
    driver: str = ""
    is_gpu: bool = True
    copy_gb_s: float | None = None
    fma_gflop_s: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Machine:
    system: str = ""
    processor: str = ""
    cores: int | None = None
    python: str = ""
    libraries: dict[str, str] = dataclasses.field(default_factory=dict)
    devices: list[DeviceRecord] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    results: list[Result]
    date: str = ""
    quick: bool = False
    machine: Machine = dataclasses.field(default_factory=Machine)
    scaling: list[Trial] = dataclasses.field(default_factory=list)
    shader: str = ""
    not_run: list[NotRun] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Report":
        report = _typed(cls, fields, "the report")
        for result in report.results:
            _complete(result)
        return report

    @classmethod
    def of_run(cls, run: Run) -> "Report":
        """One that has just ended, without what only its files say of the machine."""
        devices = [
            DeviceRecord(id=each.id, name=each.name, is_gpu=each.is_gpu, **dataclasses.asdict(run.ceilings[each.id]))
            for each in run.devices
        ]
        return cls(
            results=run.results,
            quick=run.quick,
            machine=Machine(devices=devices),
            scaling=run.scaling,
            shader=run.shader,
            not_run=run.not_run,
        )

    @classmethod
    def load(cls, path: files.PathLike) -> "Report":
        text = files.read_text(path, _LARGEST)
        try:
            fields = json.loads(text)
            version = fields.get("format") if isinstance(fields, dict) else None
            if version != FORMAT:
                raise ValueError(f"its format is {version!r:.40}, and this release reads {FORMAT}")
            if isinstance(kind := fields.get("report"), str):
                raise ValueError(f"it is one of {kind:.40}")
            return cls.of(fields)
        except (ValueError, RecursionError, OverflowError) as error:
            raise FormatError(f"{path}: not a report of the benchmark: {error}") from None

    @property
    def device_ids(self) -> list[str]:
        return list(dict.fromkeys(result.device for result in self.results))

    def is_small(self, device: str) -> bool:
        """Whether its cases ran at less than the sizes in their names."""
        if self.shader:
            return False
        return self.quick or device == REFERENCE or any(d.id == device and not d.is_gpu for d in self.machine.devices)

    def by_case(self) -> dict[str, dict[str, Result]]:
        """The results by case, and then by device."""
        cases: dict[str, dict[str, Result]] = {}
        for result in self.results:
            cases.setdefault(result.case, {})[result.device] = result
        return cases


def _complete(result: Result) -> None:
    """An older report has a shape for a size, and the time of a call only where that was the case's own."""
    result.size = result.size or "×".join(map(str, result.shape))
    if result.clock == "wall" and result.call_ms is None:
        result.call_ms, result.call_spread = result.total_ms, result.spread
        result.peers = [dataclasses.replace(peer, call_ms=peer.ms) for peer in result.peers]


def _typed(kind: Any, value: Any, where: str) -> Any:
    """JSON as the dataclasses' own annotations describe it. Fields of later releases are passed over."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _typed(parts[0], value, where)
    if origin in (list, tuple) and isinstance(value, list | tuple):
        return origin(_typed(parts[0], each, f"{where}[{at}]") for at, each in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {_typed(str, name, where): _typed(parts[1], each, f"{where}: {name}") for name, each in value.items()}
    if kind in (Report, Machine, DeviceRecord, Result, PeerResult, Trial, NotRun) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        fields = {name: _typed(hints[name], value[name], f"{where}: {name}") for name in hints.keys() & value.keys()}
        try:
            return kind(**fields)
        except TypeError:
            raise ValueError(f"{where} lacks some of {', '.join(sorted(hints.keys() - value.keys()))}") from None
    if kind is str and isinstance(value, str):
        return "".join(letter if letter.isprintable() else " " for letter in value)
    if type(value) is kind is bool or (type(value) in (int, kind) and kind in (int, float) and 0 <= value < math.inf):
        return value
    raise ValueError(f"{where} is {value!r:.40}")
