"""Calls from Python to machine code, by Numba's calling convention but without Numba.

A compiled function takes the addresses for its result and its exception, and then each argument's words in
turn. It returns a status.
"""

import ctypes
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ttp_native.code import Source

_RETURNED, _RETURNED_NONE = 0, -2
_C_TYPES = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double, bytes: ctypes.c_char_p}
_Call = Callable[..., Any]


class EntryPoint:
    """There is one version for each combination of kinds of arguments."""

    def __init__(self, function: Any) -> None:
        self._function, self._source = function, Source(function)
        self._versions: dict[Hashable, _Call] = {}
        #: The same, by the arguments' classes, where those tell all.
        self._quick: dict[tuple[type, ...], _Call] = {}
        self._lock = threading.Lock()
        self.cache_hits = 0

    def __call__(self, *arguments: Any) -> Any:
        classes = tuple(map(type, arguments))
        if call := self._quick.get(classes):
            return call(*arguments)
        plain = [_plain(argument) for argument in arguments]
        kinds = tuple(map(_kind, plain))
        with self._lock:
            if kinds not in self._versions:
                self._versions[kinds] = self._version(plain, kinds)
        if kinds == classes:
            self._quick[classes] = self._versions[kinds]
        return self._versions[kinds](*plain)

    def _version(self, arguments: Sequence[Any], kinds: tuple[Hashable, ...]) -> _Call:
        code = self._source.code(kinds, lambda compiler: compiler.entry_point(self._function, arguments))
        self.cache_hits += code.was_cached
        words = _words(arguments)
        c_types: list[Any] = [ctypes.c_void_p] * 2 + [_C_TYPES[type(word)] for word in words]
        function = ctypes.CFUNCTYPE(ctypes.c_int32, *c_types)(code.address)
        layout, is_tuple = struct.Struct(code.result.strip("()")), code.result.startswith("(")
        space, are_words = ctypes.c_int64 * (layout.size // 8 + 1), set(kinds) <= {bool, int, float}

        def call(*given: Any, _kept: object = code.owner) -> Any:
            result = space()  # an exception's address goes there too, and is never read
            status = function(result, result, *(given if are_words else _words(given)))
            if status != _RETURNED and status != _RETURNED_NONE:
                raise RuntimeError(f"the compiled function {self._function.__qualname__} raised an exception")
            values = layout.unpack_from(result)
            return values if is_tuple else values[0] if values else None

        return call


def _plain(value: Any) -> Any:
    """All integers are compiled as 64 bits."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_plain, value))
    if isinstance(value, bytes | np.ndarray):
        return value
    raise TypeError(f"an entry point takes numbers, arrays, bytes and tuples, not {type(value).__name__}")


def _kind(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable, flags.aligned
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), *map(_kind, value)
    return type(value)


def _words(values: Sequence[Any]) -> list[Any]:
    """An array is two owners that nothing here has, its size, its item's, its data, shape and strides."""
    words: list[Any] = []
    for value in values:
        if isinstance(value, bytes):
            words += 0, 0, len(value), 1, value, len(value), 1
        elif isinstance(value, np.ndarray):
            words += 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        elif isinstance(value, tuple):
            words += _words(value)
        else:
            words.append(value)
    return words


class Callback:
    """A C function of integers and records. Keep it for as long as `address` is used."""

    def __init__(self, function: Any, dtypes: Sequence[np.dtype[Any]], gives_int: bool) -> None:
        self._code = Source(function).code(
            (dtypes, gives_int), lambda compiler: compiler.callback(function, dtypes, gives_int)
        )
        self.address, self.cache_hits = self._code.address, int(self._code.was_cached)
