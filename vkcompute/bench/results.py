"""What the benchmark found, and the JSON and CSV that hold it. docs/benchmark.md describes each field."""

import csv
import dataclasses
import datetime
import io
import os
import platform
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vkcompute._version import __version__
from vkcompute.bench.expressions import spelled
from vkcompute.check.report import describe, finite
from vkcompute.operations.dispatch import tuned_constants
from vkcompute.runtime import Device

FORMAT = 1
REFERENCE = "reference"  # in the place of a device's id, where there is none
_COLUMNS = (  # of the CSV. New ones go last, so that the others keep their places.
    "case device ok shape clock device_ms total_ms allocate_ms upload_ms download_ms spread ceiling ceiling_share "
    "error tolerance detail peer peer_ms device_name format "
    "size data replayed call_ms call_spread call_peer peer_call_ms compile_ms gb_s gflop_s sweep"
)


@dataclass(frozen=True)
class PeerResult:
    name: str
    ms: float | None  # on the case's clock; None if it failed, or gave another answer
    detail: str = ""
    call_ms: float | None = None


@dataclass(kw_only=True)
class Result:
    case: str
    device: str
    ok: bool
    shape: tuple[int, ...]
    clock: str
    size: str = ""  # in words
    data: str = ""  # what the call takes its inputs from, as in `Case`
    call_ms: float | None = None  # on the wall: the public function and the wait
    call_spread: float | None = None
    device_ms: float | None = None  # on the device's clock; for a case of that clock, of a replayed recording
    total_ms: float | None = None  # on the wall: a warm call from NumPy to NumPy or, for a case of that clock, its step
    allocate_ms: float | None = None  # from the driver, as a first call does; later ones are served by the pool
    upload_ms: float | None = None
    download_ms: float | None = None
    spread: float | None = None
    ceiling: str | None = None
    ceiling_share: float | None = None
    error: float | None = None
    tolerance: float | None = None
    detail: str = ""
    peers: list[PeerResult] = field(default_factory=list)
    # Only a user's shader has these, but that a peak has its rate.
    compile_ms: float | None = None
    gb_s: float | None = None
    gflop_s: float | None = None
    sweep: dict[str, float] = field(default_factory=dict)  # the sizes, by name

    @property
    def ms(self) -> float | None:
        """The time on the case's own clock."""
        return self.device_ms if self.clock == "device" else self.total_ms

    @property
    def replayed_ms(self) -> float | None:
        return self.device_ms if self.clock == "device" else None

    @property
    def best_call_peer(self) -> PeerResult | None:
        return min((peer for peer in self.peers if peer.call_ms), key=lambda peer: peer.call_ms or 0, default=None)

    @property
    def best_peer(self) -> PeerResult | None:
        return min((peer for peer in self.peers if peer.ms), key=lambda peer: peer.ms or 0, default=None)

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self) | {"error": finite(self.error), "replayed": self.clock == "device"}
        if best := self.best_peer:
            fields |= {"peer": best.name, "peer_ms": best.ms}
        if best := self.best_call_peer:
            fields |= {"call_peer": best.name, "peer_call_ms": best.call_ms}
        return fields


@dataclass(kw_only=True)
class Trial:
    """One measurement of `--scaling`."""

    name: str
    device: str
    ok: bool | None = True  # None if it could not run here
    base_ms: float | None = None  # of a tenth of the input, of the GPU alone, or of one worker
    ms: float | None = None
    host_bytes: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class NotRun:
    """A user's shader, or a peak, on a device that lacks what it needs."""

    case: str
    device: str
    detail: str


@dataclass
class Ceilings:
    copy_gb_s: float | None = None  # bytes read plus bytes written
    fma_gflop_s: float | None = None


@dataclass
class Run:
    devices: list[Device]
    quick: bool
    ceilings: dict[str, Ceilings] = field(default_factory=lambda: defaultdict(Ceilings))  # by device
    peer_versions: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    scaling: list[Trial] = field(default_factory=list)
    shader: str = ""  # a user's, if the results are of that
    not_run: list[NotRun] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results) and all(trial.ok is not False for trial in self.scaling)

    def to_dict(self) -> dict[str, Any]:
        machine = {
            "system": f"{platform.system()} {platform.release()}",
            "processor": platform.machine(),
            "cores": os.cpu_count(),
            "python": platform.python_version(),
            "libraries": {"vkcompute": __version__, "numpy": np.__version__, **self.peer_versions},
            "devices": list(map(self._described, self.devices)),
        }
        date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        results = [result.to_dict() for result in self.results]
        more: dict[str, Any] = {"scaling": list(map(dataclasses.asdict, self.scaling))} if self.scaling else {}
        if self.shader:
            more["shader"] = self.shader
        if self.shader or self.not_run:
            more["not_run"] = list(map(dataclasses.asdict, self.not_run))
        return {"format": FORMAT, "date": date, "quick": self.quick, "machine": machine, "results": results, **more}

    def _described(self, device: Device) -> dict[str, Any]:
        fields = describe(device) | dataclasses.asdict(self.ceilings[device.id])
        return fields if self.shader else fields | {"tuned": tuned_constants(device)}

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, _COLUMNS.split(), extrasaction="ignore")
        writer.writeheader()
        names = {device.id: device.name for device in self.devices}
        for result in self.results:
            shape = "x".join(map(str, result.shape))
            row = result.to_dict() | {"shape": shape, "device_name": names.get(result.device), "format": FORMAT}
            row["sweep"] = spelled(result.sweep)
            writer.writerow({key: _escape_formula(value) for key, value in row.items()})
        return text.getvalue()


def _escape_formula(value: object) -> object:
    """A driver's text, such that no spreadsheet takes it for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
