"""Guessing the room for results whose sizes only the device knows, so that it need not wait for the host to read them.

A wrong guess costs a second run, and never changes an answer.
"""

from vkcompute.base.integers import round_up
from vkcompute.runtime import Device
from vkcompute.runtime.internals import memo_of

LEAST_ROWS = 1024
_REMEMBERED = 8  # calls

Room = tuple[int, ...]  # rows, for each result


def room_for(rows: int) -> int:
    """A power of two, or one and a half times one, so that few plans serve all sizes."""
    return round_up(rows, 1 << rows.bit_length() - 2) if rows > LEAST_ROWS else LEAST_ROWS


class Guesser:
    """`guesses` has, for each shape of input, the most room that an operation's recent calls needed."""

    @staticmethod
    def of(device: Device, operation: object) -> "Guesser":
        known, key = memo_of(device), (Guesser, operation)
        return known.get(key) or known.setdefault(key, Guesser())

    def __init__(self) -> None:
        self.guesses: dict[tuple[int, ...], Room] = {}
        self._recent: list[tuple[tuple[int, ...], Room]] = []

    def note(self, shape: tuple[int, ...], needed: Room) -> None:
        recent = [(shape, needed), *self._recent[: _REMEMBERED - 1]]
        if recent != self._recent:
            guesses: dict[tuple[int, ...], Room] = {}
            for other, room in recent:
                guesses[other] = tuple(map(max, room, guesses.get(other, room)))
            self.guesses, self._recent = guesses, recent
