"""Testing that an access through a buffer reference stays within the array that the reference points into.

Arrays lie side by side, so it is not enough that the address is in some array. `reference_bounds.py` is the form for
`check`, whose arrays are known when it compiles, and have guards between them.
"""

from vkcompute.toolchain.addresses import Wide
from vkcompute.toolchain.debugging import layout
from vkcompute.toolchain.debugging.log_editor import LogEditor
from vkcompute.toolchain.debugging.strays import StrayNotes
from vkcompute.toolchain.opcodes import LoopControl, Op

_CASTS = (Op.ConvertPtrToU, Op.ConvertUToPtr, Op.Bitcast, Op.CopyObject)


class References:
    def __init__(self, editor: LogEditor, notes: StrayNotes) -> None:
        self._editor, self._notes = editor, notes
        self._origins: dict[int, int] = {}  # of a value that was worked out from a reference, as by `reference + 1`

    def follow(self, op: int, words: tuple[int, ...]) -> None:
        """Given each instruction in turn."""
        self._editor.note_if_chain(op, words)
        if op in _CASTS and self._editor.is_reference(words[2]):
            self._origins[words[1]] = self.origin_of(words[2])
        elif op in (*_CASTS, Op.IAdd, Op.ISub):
            origins = [self._origins[word] for word in words[2:] if word in self._origins]
            if len(origins) == 1 and (op != Op.ISub or words[2] in self._origins):
                self._origins[words[1]] = origins[0]

    def origin_of(self, pointer: int) -> int:
        root = self._editor.root_of(pointer)
        return self._origins.get(root, root)

    def is_outside(self, pointer: int, nbytes: int, site: int, index: Wide) -> int:
        """A bool. If it is true, the stray has been noted. `nbytes` is the id of how many the access takes."""
        editor = self._editor
        addresses = *self._address(self.origin_of(pointer)), *self._address(pointer)
        return editor.call(self._test, editor.bool_, *addresses, nbytes, site, *index)

    def diverted(self, pointer: int, is_outside: int) -> int:
        """The pointer or, if it is outside, one to zeros."""
        editor = self._editor
        zeros = self._load_address(layout.ZEROS_ADDRESS)
        root = editor.diverted_root(is_outside, self._address(editor.root_of(pointer)), self._address(pointer), zeros)
        return editor.on_another_root(pointer, root)

    def _address(self, pointer: int) -> Wide:
        return self._editor.words_of(self._editor.address_of(pointer))

    def _load_address(self, at: int, plus: int | None = None) -> Wide:
        return self._editor.load(at, plus), self._editor.load(at + 1, plus)

    def _test(self, *parameters: int) -> int:
        editor, zero = self._editor, self._editor.constant(0)
        origin_low, origin_high, low, high, nbytes, site, index_low, index_high = parameters
        origin, address = (origin_low, origin_high), (low, high)
        place = self._place_of_array(origin)
        start, end = self._load_address(layout.ARRAYS, place), self._load_address(layout.ARRAYS + 2, place)
        size, offset = editor.minus(end, start), editor.minus(address, start)  # which wraps round if it is negative
        has_array = editor.is_less(editor.minus(origin, start), size)
        has_room = editor.value(Op.LogicalNot, editor.bool_, editor.is_less(editor.minus(end, address), (nbytes, zero)))
        is_within = editor.value(Op.LogicalAnd, editor.bool_, editor.is_less(offset, size), has_room)
        is_right = editor.value(Op.LogicalAnd, editor.bool_, has_array, is_within)
        is_outside = editor.value(Op.LogicalNot, editor.bool_, is_right)

        def if_it_has_an_array(then: Wide, otherwise: Wide) -> Wide:
            pairs = zip(then, otherwise, strict=True)
            low, high = (editor.value(Op.Select, editor.uint, has_array, *pair) for pair in pairs)
            return low, high

        told = if_it_has_an_array(offset, address), if_it_has_an_array(size, (zero, zero))
        self._notes.note_if(is_outside, site, (index_low, index_high), *told)
        return is_outside

    def _place_of_array(self, address: Wide) -> int:
        """The word in the table of the last array that starts at or before an address, by bisection.

        for (first = 0; count > 1; count -= count / 2) if (start[first + count / 2] <= address) first += count / 2;
        """
        editor, uint = self._editor, self._editor.uint
        one, stride = editor.constant(1), editor.constant(layout.WORDS_AN_ARRAY)
        total, before = editor.load(layout.ARRAY_COUNT), editor.begin_block()
        test, again, after, next_first, next_count = (editor.new_id() for _ in range(5))
        head = editor.begin_block()
        first = editor.value(Op.Phi, uint, editor.constant(0), before, next_first, again)
        count = editor.value(Op.Phi, uint, total, before, next_count, again)
        editor.emit(Op.LoopMerge, after, again, LoopControl.DontUnroll)
        editor.emit(Op.Branch, test)
        editor.emit(Op.Label, test)
        editor.emit(Op.BranchConditional, editor.value(Op.ULessThan, editor.bool_, one, count), again, after)
        editor.emit(Op.Label, again)
        half = editor.value(Op.ShiftRightLogical, uint, count, one)
        middle = editor.value(Op.IAdd, uint, first, editor.value(Op.IMul, uint, half, stride))
        is_earlier = editor.is_less(address, self._load_address(layout.ARRAYS, middle))
        editor.emit(Op.Select, uint, next_first, is_earlier, first, middle)
        editor.emit(Op.ISub, uint, next_count, count, half)
        editor.emit(Op.Branch, head)
        editor.emit(Op.Label, after)
        return first
