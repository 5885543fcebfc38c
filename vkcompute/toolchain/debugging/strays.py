"""Noting the first access that is out of range in the log, and telling of it."""

import struct
from typing import NamedTuple

from vkcompute.base import wording
from vkcompute.toolchain.addresses import Wide
from vkcompute.toolchain.debugging import layout
from vkcompute.toolchain.debugging.log_editor import LogEditor
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.opcodes import BuiltIn, Op

_NEAR_NULL = 1 << 20
_ABOUT_OTHER_LIBRARIES = (
    ". If that memory is another library's, give the kernel `device.array(tensor)`, or that array's `address`, "
    "so that its bounds are known"
)


class Stray(NamedTuple):
    """As it lies in the log."""

    tag: int
    site: int
    x: int
    y: int
    z: int
    position: int  # the index
    offset: int  # of a reference: the byte of its array, or the address if it has no array
    size: int  # the array's length or, for a reference, its bytes

    @staticmethod
    def read(header: bytes) -> "Stray":
        return Stray(*struct.unpack_from("<5IqqQ", header, 4 * layout.STRAY))


class Access(NamedTuple):
    """A site at which the code uses an array."""

    name: str  # as far as the index, such as "tile[]" for the second of tile[y][x]
    memory: str  # such as "buffer" or "shared array"; empty behind a reference
    verb: str  # such as "wrote"
    line: Line | None
    is_unsigned: bool = False  # its index
    has_index: bool = True

    def message(self, stray: Stray, shader: str, device: str) -> str:
        where = f"{self.line.file}:{self.line.number}" if self.line and self.line.file else shader
        who = f"invocation ({stray.x}, {stray.y}, {stray.z}) on {device}"
        if self.memory:
            name = f" {self.name!r}" if self.name else ""
            what = f"{self.memory}{name}, which has {wording.counted(stray.size, 'element')}"
            return f"{where}: index {self._index(stray)} is out of range for {what}; {who} {self.verb} there"
        reference = f"the reference {self.name!r}" if self.name else "a reference"
        what = f"index {self._index(stray)} of {reference}" if self.has_index else reference
        hint = ""
        if stray.size:
            cause = f"is out of range: it leads to byte {stray.offset:,} of an array of {stray.size:,} bytes"
        elif abs(stray.offset) < _NEAR_NULL:
            cause = "is out of range: the reference is null"
        else:
            address, hint = stray.offset % (1 << 64), _ABOUT_OTHER_LIBRARIES
            cause = f"is out of range: it leads to the address {address:#x}, and the reference points into no array"
        return f"{where}: {what} {cause}; {who} {self.verb} there{hint}"

    def _index(self, stray: Stray) -> str:
        if self.is_unsigned and stray.position < 0:
            return f"{stray.position % (1 << 64)} ({stray.position} as an int)"
        if self.is_unsigned and stray.position >> 31 == 1:
            return f"{stray.position} ({stray.position - (1 << 32)} as an int)"
        return str(stray.position)


class StrayNotes:
    def __init__(self, editor: LogEditor) -> None:
        self._editor = editor

    def note_if(self, is_outside: int, site: int, index: Wide, offset: Wide, size: Wide) -> None:
        editor = self._editor
        flag = editor.value(Op.Select, editor.uint, is_outside, editor.constant(1), editor.constant(0))
        editor.call(self._note, editor.void, flag, site, *index, *offset, *size)

    def _note(self, flag: int, site: int, *numbers: int) -> None:
        """Only the first writes, so that all the words are of one access."""
        editor, one = self._editor, self._editor.constant(1)
        with editor.if_(editor.value(Op.IEqual, editor.bool_, flag, one)):
            before = editor.atomic(Op.AtomicExchange, layout.HAS_STRAYED, one)
            with editor.if_(editor.value(Op.INotEqual, editor.bool_, before, one)):
                invocation = editor.load_builtin_triple(BuiltIn.GlobalInvocationId)
                for at, word in enumerate((editor.constant(editor.tag), site, *invocation, *numbers)):
                    editor.emit(Op.Store, editor.word(layout.STRAY + at), word)
