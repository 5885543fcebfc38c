"""A recording's memory as a bundle's buffers. Nothing is left of the pool, or of where the device put things."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.export.portable import ALIGNMENT
from vkcompute.runtime.backend import Backend, Region
from vkcompute.runtime.pool import Lease
from vkcompute.toolchain.texture_layout import LEVEL_ALIGNMENT

GRAIN = 16  # of a buffer's size, since OpenGL rounds a uniform block up to it


class Span(NamedTuple):
    buffer: int
    offset: int
    bytes: int

    def overlaps(self, other: "Span") -> bool:
        apart = self.offset >= other.offset + other.bytes or other.offset >= self.offset + self.bytes
        return self.buffer == other.buffer and not apart


class Roles(NamedTuple):
    """The regions for which it matters where they lie in a buffer."""

    bound: set[Region]
    packed: set[Region]  # texels on their way to or from a texture
    reachable: set[Region]  # by buffer references
    ended: set[Region]  # those of them whose end is pointed to


class Buffers:
    """Regions that overlap share a buffer, and all others have one each, numbered in the order of first use.

    A buffer starts where most of the `bound` regions in it then lie at a multiple of 256 bytes. Those that addresses
    may lead to stay aligned as they are on the device. One whose end is pointed to shares a buffer with any that starts
    there, since that address may mean either.
    """

    def __init__(
        self, backend: Backend, owners: Iterable[object], token: object, regions: Iterable[Region], roles: Roles
    ) -> None:
        self._backend, self._token, self._roles = backend, token, roles
        self.sizes: list[int] = []
        self.data: dict[int, np.ndarray] = {}
        self._settled: dict[int, np.ndarray] = {}  # which bytes of a buffer need no more thought
        self._defined: defaultdict[int, set[Span]] = defaultdict(set)  # and those not yet marked there
        self._kept: set[Region] = set()
        self._spans: dict[Region, Span] = {}
        self._spare: int | None = None
        self._leases = sorted((owner for owner in owners if isinstance(owner, Lease)), key=_lease_start)
        for group in self._groups(dict.fromkeys(region for region in regions if region.size)):
            starts = {region: self._place(region)[1] for region in group}
            first, end = min(starts.values()), max(start + region.size for region, start in starts.items())
            first -= self._padding(starts, first)
            number = self.add(end - first)
            self._spans |= {region: Span(number, start - first, region.size) for region, start in starts.items()}

    def _padding(self, starts: dict[Region, int], first: int) -> int:
        """The bytes of a buffer before the first of its regions."""
        if not self._roles.reachable.isdisjoint(starts):
            return first % ALIGNMENT
        if residues := Counter(start % ALIGNMENT for region, start in starts.items() if region in self._roles.bound):
            return (first - residues.most_common(1)[0][0]) % ALIGNMENT
        return first % (4 if self._roles.packed.isdisjoint(starts) else LEVEL_ALIGNMENT)

    def add(self, nbytes: int, data: bytes = b"") -> int:
        self.sizes.append(round_up(nbytes, GRAIN))
        if data:
            self.data[len(self.sizes) - 1] = np.frombuffer(data.ljust(self.sizes[-1], b"\0"), np.uint8)
        return len(self.sizes) - 1

    def span(self, region: Region) -> Span:
        if region.size:
            return self._spans[region]
        self._spare = self.add(GRAIN) if self._spare is None else self._spare
        return Span(self._spare, 0, 0)

    def define(self, region: Region) -> None:
        """Note that all of a region is written here, so that what it held before no longer matters."""
        span = self.span(region)
        self._defined[span.buffer].add(span)

    def keep(self, region: Region) -> None:
        """Fetch what the device holds in a region, but for bytes that were defined, or that nothing ever wrote."""
        if region in self._kept:
            return
        self._kept.add(region)
        (number, offset, _), size = self.span(region), self.content_bytes(region)
        if size <= 0 or any(s.offset <= offset and offset + size <= s.offset + s.bytes for s in self._defined[number]):
            return
        if number not in self.data:
            self.data[number], self._settled[number] = (np.zeros(self.sizes[number], kind) for kind in (np.uint8, bool))
        settled, content = self._settled[number], np.empty(size, np.uint8)
        for span in self._defined.pop(number):
            settled[span.offset : span.offset + span.bytes] = True
        self._backend.read(region._replace(size=size), content)
        np.copyto(self.data[number][offset : offset + size], content, where=~settled[offset : offset + size])
        settled[offset : offset + size] = True

    def content_bytes(self, region: Region) -> int:
        """How many of a region's bytes matter. It may run a few past its array, to the end of a word."""
        memory, offset, size = region
        at = bisect.bisect_right(self._leases, (id(memory), offset), key=_lease_start) - 1
        if at < 0 or (lease := self._leases[at]).region.memory is not memory:
            return size  # another library's
        _, start, nbytes = lease.region
        return 0 if lease.user in (None, self._token) else min(size, start + nbytes - offset)

    def _place(self, region: Region) -> tuple[int, int]:
        """On CUDA, arrays that came from another library may overlap, and have handles that do not show it."""
        return (
            (0, self._backend.address(region))
            if self._backend.info.api == "cuda"
            else (id(region.memory), region.offset)
        )

    def _groups(self, regions: dict[Region, None]) -> list[list[Region]]:
        groups: list[list[Region]] = []
        reach: tuple[int, int] = (-1, 0)
        for region in sorted(regions, key=self._place):
            space, start = self._place(region)
            if space != reach[0] or start >= reach[1]:
                groups.append([])
                reach = (space, start)
            groups[-1].append(region)
            reach = (space, max(reach[1], start + region.size + (region in self._roles.ended)))
        order = {region: at for at, region in enumerate(regions)}
        return sorted(groups, key=lambda group: min(map(order.__getitem__, group)))


def _lease_start(lease: Lease) -> tuple[int, int]:
    return id(lease.region.memory), lease.region.offset
