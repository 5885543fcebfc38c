"""NumPy arrays that own memory which NumPy did not allocate, so that they resize in place like any other.

NumPy frees and resizes an array's data through the allocation handler that the array names (NEP 49). Each array here
has a handler of its own, whose context is a reference to what keeps the memory.

- Its `free` is CPython's `Py_DecRef`, which drops that reference. So no Python code runs when an array dies, which
  may be in any thread, while an exception is raised, in a forked child or as the interpreter exits.
- Only `ndarray.resize` calls back into Python. If that fails at any step, the array is as it was.
- The handler is written into the one array. `PyDataMem_SetHandler` would also give it to any array that a finalizer
  or a signal handler made meanwhile. The fields are part of NumPy's binary interface, and are checked before use.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import _cffi_backend
import numpy as np

_KNOWN_ABIS = (0x1000009, 0x2000000)  # of NumPy 1 and NumPy 2
_OWNDATA = 0x4
_CAPSULE_NAME = b"mem_handler"


class _ArrayFields(ctypes.Structure):
    """NumPy's `PyArrayObject_fields`, after the header of every Python object."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("weak_references", ctypes.c_void_p),
        ("buffer_info", ctypes.c_void_p),
        ("handler", ctypes.c_void_p),  # a capsule
    )


class _Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", ctypes.c_void_p),
        ("malloc", ctypes.c_void_p),
        ("calloc", ctypes.c_void_p),
        ("realloc", ctypes.c_void_p),
        ("free", ctypes.c_void_p),
    )


class _Functions:
    """The C functions that all handlers share. They are cffi's, which return null after an exception, where those of
    ctypes return garbage. They use no globals, which the interpreter clears as it exits."""

    def __init__(self) -> None:
        ffi, pointer, py_object = _cffi_backend.FFI(), ctypes.c_void_p, ctypes.py_object

        def realloc(context: int, address: int, nbytes: int) -> int:
            base: Any = py_object.from_buffer_copy(pointer(context)).value  # see `array_over`
            return base.base.resized(address, nbytes)

        self._realloc = ffi.callback("uintptr_t(uintptr_t, uintptr_t, size_t)", realloc)
        self._malloc = ffi.callback("uintptr_t(uintptr_t, size_t)", lambda *_: 0)  # a handler serves one allocation
        self._calloc = ffi.callback("uintptr_t(uintptr_t, size_t, size_t)", lambda *_: 0)
        addresses = [int(ffi.cast("uintptr_t", each)) for each in (self._malloc, self._calloc, self._realloc)]
        free = ctypes.cast(ctypes.pythonapi.Py_DecRef, ctypes.c_void_p)  # it ignores the arguments after the context
        self.handler = _Handler(b"vkcompute", 1, None, *addresses, free)

        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        self.new_capsule = prototype(("PyCapsule_New", ctypes.pythonapi))  # gives a reference that Python never drops
        self.capsule_name = _CAPSULE_NAME
        self.new_bytes = functools.partial(np.empty, dtype=np.dtype(np.uint8))
        self._addressof, self._first_byte = ctypes.addressof, ctypes.c_char.from_buffer

    def address_of(self, memory: np.ndarray) -> int:
        return self._addressof(self._first_byte(memory.data))


class _Keeper:
    """Keeps one array's memory, and all that its handler points to."""

    __slots__ = ("__array_interface__", "_functions", "_memories", "handler")

    def __init__(self, memory: np.ndarray, functions: _Functions) -> None:
        address = functions.address_of(memory)
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": memory.shape, "typestr": "|u1"}
        self._functions, self._memories = functions, {address: memory}
        self.handler = _Handler.from_buffer_copy(functions.handler)

    def resized(self, address: int, nbytes: int) -> int:
        """As C's `realloc`. An interrupt may keep the result from NumPy, so the old memory stays until next time."""
        memory = self._memories[address]
        self._memories = {address: memory}
        if nbytes <= memory.size:
            return address
        roomy = memory.size * 3 // 2  # so that growing by a row at a time does not copy every time
        try:
            larger = self._functions.new_bytes(nbytes if nbytes > roomy else roomy)  # even `max` is cleared at exit
        except (MemoryError, ValueError):
            return 0
        larger[: memory.size] = memory
        moved = self._functions.address_of(larger)
        self._memories[moved] = larger
        return moved


def is_possible() -> bool:
    """False with an interpreter or a NumPy whose arrays are laid out in an unknown way."""
    return _functions() is not None


def array_over(memory: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that owns the flat, writable bytes of `memory`, and keeps that object alive in place of freeing them.

    It needs `is_possible()`. Growing past them moves the array to ordinary memory.
    """
    functions = _functions()
    assert functions
    keeper = _Keeper(memory, functions)
    base: Any = np.asarray(keeper)
    array = np.ndarray(shape, dtype, base)
    assert base.base is keeper and array.base is base

    # The array's reference to its base becomes the handler's. One write changes all, so no interrupt can split it.
    fields = _fields_of(array)
    keeper.handler.context, fields.base = fields.base, None
    fields.flags |= _OWNDATA
    fields.handler = functions.new_capsule(ctypes.addressof(keeper.handler), functions.capsule_name, None)
    ctypes.memmove(id(array) + object.__basicsize__, ctypes.addressof(fields), ctypes.sizeof(fields))
    return array


def _fields_of(array: np.ndarray) -> _ArrayFields:
    """A copy."""
    return _ArrayFields.from_buffer_copy(_ArrayFields.from_address(id(array) + object.__basicsize__))


@functools.cache
def _functions() -> _Functions | None:
    if not _has_known_layout():
        return None
    try:
        return _Functions()
    except MemoryError:  # cffi's, where the system forbids memory that is both writable and executable
        return None


def _has_known_layout() -> bool:
    """It only reads, and follows no pointer."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    abi = getattr(core, "_get_ndarray_c_version", lambda: None)()
    is_large_enough = np.ndarray.__basicsize__ >= object.__basicsize__ + ctypes.sizeof(_ArrayFields)
    if sys.implementation.name != "cpython" or abi not in _KNOWN_ABIS or not is_large_enough:
        return False

    def is_as_expected(array: np.ndarray) -> bool:
        fields = _fields_of(array)
        found = fields.data, fields.ndim, fields.base, fields.dtype, bool(fields.flags & _OWNDATA), bool(fields.handler)
        base, owns = None if array.base is None else id(array.base), array.flags.owndata
        return found == (array.ctypes.data, array.ndim, base, id(array.dtype), owns, owns)

    owner = np.empty((2, 3))
    return is_as_expected(owner) and is_as_expected(owner[1])
