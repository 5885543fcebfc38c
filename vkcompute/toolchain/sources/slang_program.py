"""A stand-in for `slangc` where there is only Slang's library: `python slang_program.py LIBRARY ARGUMENTS...`.

It runs as a program of its own, so that a source on which the compiler crashes or never ends takes no caller with it.
It imports nothing of vkcompute, to start quickly.
"""

import ctypes
import os
import sys
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p

_GET_POINTER, _GET_SIZE = 3, 4  # in the table of an ISlangBlob's methods


class _SessionOptions(ctypes.Structure):
    """SlangGlobalSessionDesc."""

    _fields_ = (
        ("size", c_uint32),
        ("api_version", c_uint32),
        ("oldest_language", c_uint32),
        ("enable_glsl", c_bool),
        ("reserved", c_uint32 * 16),
    )


def main(library: str, *arguments: str) -> int:
    slang = ctypes.CDLL(library)
    slang.spCreateCompileRequest.restype = c_void_p
    slang.spGetDiagnosticOutput.restype = c_char_p
    slang.spProcessCommandLineArguments.argtypes = [c_void_p, POINTER(c_char_p), c_int]
    # With GLSL, as in slangc, so that a source can `import glsl`.
    options, session = _SessionOptions(ctypes.sizeof(_SessionOptions), 0, 2025, True), c_void_p()
    if slang.slang_createGlobalSession2(ctypes.byref(options), ctypes.byref(session)) < 0:
        print(f"{library} could not start a session", file=sys.stderr)
        return 1
    request = c_void_p(slang.spCreateCompileRequest(session))
    words, blob = (c_char_p * len(arguments))(*map(os.fsencode, arguments)), c_void_p()
    has_failed = slang.spProcessCommandLineArguments(request, words, len(words)) < 0 or slang.spCompile(request) < 0
    sys.stderr.buffer.write(slang.spGetDiagnosticOutput(request) or b"")
    if has_failed or slang.spGetTargetCodeBlob(request, 0, ctypes.byref(blob)) < 0:
        return 1
    with open(arguments[arguments.index("-o") + 1], "wb") as output:  # the library itself writes no file
        output.write(_bytes_of(blob))
    return 0


def _bytes_of(blob: c_void_p) -> bytes:
    methods = ctypes.cast(blob, POINTER(POINTER(c_void_p)))[0]
    start = ctypes.CFUNCTYPE(c_void_p, c_void_p)(methods[_GET_POINTER])(blob)
    size = ctypes.CFUNCTYPE(c_size_t, c_void_p)(methods[_GET_SIZE])(blob)
    return ctypes.string_at(start, size)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
