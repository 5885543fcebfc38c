"""`Device.profile`: where a program's time goes, as a table and as a trace."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any, NamedTuple

from vkcompute.base import display, files, wording
from vkcompute.base.files import PathLike
from vkcompute.base.interrupts import WithBlock
from vkcompute.errors import StateError
from vkcompute.runtime.backend import Backend
from vkcompute.runtime.stream import Stream
from vkcompute.runtime.tracer import Kind, ProfileEvent, Tracer, host_ms

_ON_HOST = ("wait", "compile")
_HEADINGS = ("name", "kind", ">calls", ">total ms", ">mean ms", ">min ms", ">max ms", ">share", ">bytes", ">GB/s")


class ProfileRow(NamedTuple):
    """The events of one name and kind, summed."""

    name: str
    kind: Kind
    calls: int
    total_ms: float
    mean_ms: float
    min_ms: float
    max_ms: float
    nbytes: int


class Profile(WithBlock):
    """What all threads did on a device within `with device.profile() as profile:`. The block ends with a wait."""

    def __init__(self, stream: Stream, device_id: str, device_name: str) -> None:
        self._stream, self._id, self._name = stream, device_id, device_name
        self._tracer: Tracer | None = None
        self._numbers: range | None = None  # of its events among the tracer's, once the block has ended
        self._events: tuple[ProfileEvent, ...] | None = None
        self._first, self._start_ms, self._end_ms = 0, 0.0, 0.0

    def __enter__(self) -> Profile:
        if self._start_ms:
            raise StateError("a profile is taken once; start another with device.profile()")
        self._stream.refuse_if_recording("start a profile")
        self._is_open = self._watch_block()
        self._stream.use(self._begin)
        return self

    def _begin(self, _: Backend) -> None:
        self._tracer = self._stream.start_tracing(self._is_open)
        self._first, self._start_ms = self._tracer.count, host_ms()

    def _leave(self, error: BaseException | None) -> None:
        """After an error, the wait is left until the profile is read."""
        assert self._tracer
        self._end_ms = host_ms()
        self._numbers = range(self._first, self._tracer.count)
        self._stream.end_tracing(self._tracer, self._is_open)
        if error is None:
            self._stream.use(self._collect)

    def _collect(self, _: Backend) -> None:
        if self._tracer and self._numbers is not None:
            self._tracer.read_marks()
            found = filter(None, map(self._tracer.events.get, self._numbers))
            events = (event._replace(start_ms=max(event.start_ms - self._start_ms, 0.0)) for event in found)
            self._events = tuple(sorted(events, key=lambda event: event.start_ms))
            self._tracer = None
        self._stream.report_faults()

    @property
    def events(self) -> tuple[ProfileEvent, ...]:
        """Each kernel, copy, transfer, wait and compilation, in the order in which they began."""
        if self._numbers is None:
            raise StateError("the profile has no figures: its `with` block has not ended")
        if self._events is None:
            self._stream.use(self._collect)
        assert self._events is not None
        return self._events

    @property
    def rows(self) -> list[ProfileRow]:
        """The device's work and then the host's, each with the longest first."""
        alike: dict[tuple[str, Kind], list[ProfileEvent]] = defaultdict(list)
        for event in self.events:
            alike[event.name, event.kind].append(event)
        rows = []
        for (name, kind), events in alike.items():
            times, nbytes = [event.ms for event in events], sum(event.nbytes for event in events)
            total = sum(times)
            rows.append(ProfileRow(name, kind, len(times), total, total / len(times), min(times), max(times), nbytes))
        return sorted(rows, key=lambda row: (row.kind in _ON_HOST, -row.total_ms))

    @property
    def device_ms(self) -> float:
        """The time of all the kernels, copies and transfers."""
        return sum(event.ms for event in self.events if event.kind not in _ON_HOST)

    @property
    def wall_ms(self) -> float:
        """From the start of the block to its end, or to the end of its work if that came later."""
        return max([self._end_ms - self._start_ms, *(event.start_ms + event.ms for event in self.events)])

    def _report(self) -> list[display.Table | str]:
        cells, device_ms = [], self.device_ms
        for row in self.rows:
            times = [f"{ms:,.3f}" for ms in (row.total_ms, row.mean_ms, row.min_ms, row.max_ms)]
            share = f"{row.total_ms / device_ms:.1%}" if row.kind not in _ON_HOST and device_ms else ""
            size = wording.size(row.nbytes) if row.nbytes else ""
            speed = f"{row.nbytes / row.total_ms / 1e6:,.1f}" if row.nbytes and row.total_ms else ""
            cells.append([row.name, row.kind, f"{row.calls:,}", *times, share, size, speed])
        title = f"{self._id} ({self._name}): busy for {device_ms:,.3f} of {self.wall_ms:,.3f} ms"
        return [title, display.Table(_HEADINGS, cells)] if cells else [title]

    def __str__(self) -> str:
        return display.as_text(self._report())

    def __repr__(self) -> str:
        return str(self) if self._events is not None else f"<Profile of {self._id}, unfinished>"

    def _repr_html_(self) -> str | None:
        return None if self._numbers is None else display.as_html(self._report())

    def save(self, path: PathLike) -> None:
        """Write the events as JSON in Chrome's trace format, which Perfetto and chrome://tracing open."""
        text = json.dumps({"traceEvents": self._trace_events(), "displayTimeUnit": "ms"})
        with files.replacing(path) as scratch:
            scratch.write_text(text, "utf-8")

    def _trace_events(self) -> list[dict[str, Any]]:
        """One track for the device, and one for each thread of the host. Times are in microseconds."""
        threads = dict.fromkeys([None, *(event.thread for event in self.events)])
        tracks = {thread: number for number, thread in enumerate(threads, 1)}
        trace: list[dict[str, Any]] = []
        ends_ns: dict[str | None, int] = defaultdict(int)
        for event in self.events:
            # Perfetto drops a slice that overlaps the one before, as the rounding of a driver's clock can make it.
            start_ns = max(round(event.start_ms * 1e6), ends_ns[event.thread])
            ends_ns[event.thread] = start_ns + (length_ns := round(event.ms * 1e6)) + 1
            details = {"bytes": event.nbytes} if event.nbytes else {"groups": event.groups} if event.groups else {}
            where = {"pid": 1, "tid": tracks[event.thread], "ts": start_ns / 1e3, "dur": length_ns / 1e3}
            trace.append({"name": event.name, "cat": event.kind, "ph": "X", **where, "args": details})
        names = [("process_name", 1, f"{self._id} ({self._name})")]
        names += [("thread_name", tid, "device" if each is None else f"host: {each}") for each, tid in tracks.items()]
        return trace + [
            {"name": what, "ph": "M", "pid": 1, "tid": tid, "ts": 0, "args": {"name": name}}
            for what, tid, name in names
        ]
