"""Raising KeyboardInterrupt at each point of a call in turn."""

import dis
import functools
import sys
from collections import Counter
from pathlib import Path

from support import SLOW

import vkcompute as vkc

MODES = LINES, SIGNALS = "at each line", "where a signal can land"
_PACKAGE = Path(vkc.__file__).parent
_LIBRARY = Path(functools.__file__).parent
# What keeps state: the runtime, the checker's allocator, and the standard modules with locks of their own.
_STATEFUL = "runtime", "scaling", "base/interrupts.py", "base/hostcopy.py", "check/_guards.py"
_TRACED = (*(str(_PACKAGE / part) for part in _STATEFUL), str(_LIBRARY / "concurrent"))
_CALLERS = 8 if SLOW else 1  # a point is tried anew for each chain of this many callers
_REPEATS = 2  # and at this many of its turns within a call
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


@functools.cache
def _signal_offsets(code):
    """Of a function's start, its jumps back, and each instruction that follows a call within one `try` or `with`."""
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)

    def handler(instruction):
        return [each.target for each in bytecode.exception_entries if each.start <= instruction.offset < each.end]

    pairs = zip(instructions, instructions[1:], strict=False)  # noqa: RUF007
    calls = {after.offset for call, after in pairs if call.opname in _CALLS and handler(call) == handler(after)}
    return calls | {each.offset for each in instructions if each.opname == "RESUME" or "JUMP_BACKWARD" in each.opname}


class Interrupter:
    """Each `run` is interrupted at the first point that no earlier one was.

    Python looks for signals on entering a function, on jumping back, and when a call returns, before its result is
    stored. A trace function, such as a debugger's, can also raise at the start of any line.
    """

    def __init__(self, mode, within=None):
        self.mode, self.tried, self.place = mode, set(), None
        self.traced = tuple(module.__file__ for module in within) if within else _TRACED

    def run(self, action):
        """Whether it was interrupted. If not, every point has been tried."""
        turns, self.place = Counter(), None

        def trace(frame, event, _):
            if not frame.f_code.co_filename.startswith(self.traced):
                return None
            frame.f_trace_opcodes = self.mode == SIGNALS
            if self.mode == LINES:
                is_point = event == "line"
            else:
                is_point = event in ("call", "opcode") and frame.f_lasti in _signal_offsets(frame.f_code)
            if is_point:
                turns[point := _point(frame)] += 1
                if turns[point] <= _REPEATS and (point, turns[point]) not in self.tried:
                    self.tried.add((point, turns[point]))
                    self.place = f"{frame.f_code.co_filename}:{frame.f_lineno}, turn {turns[point]}"
                    raise KeyboardInterrupt
            return trace

        sys._getframe().f_trace_opcodes = True  # Python 3.12 traces no opcodes until some frame has asked
        outer = sys.gettrace()
        try:
            sys.settrace(trace)
            action()
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(outer)
        assert not self.place, f"the interrupt at {self.place} was swallowed"
        return False


def _point(frame):
    chain = []
    while frame and len(chain) <= _CALLERS:
        chain.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(chain)
