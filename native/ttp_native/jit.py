"""Decorators for hot paths.

Compiled code here owns no memory: it works on records at addresses that Python allocated (see
`memory`). That lets it run without reference counts, and lets Python call it with plain integers.

Numba takes half a second to start, so it is imported only when something is not in the cache.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ttp_native.calls import Callback, EntryPoint

F = TypeVar("F", bound=Callable[..., Any])


class Deferred:
    """Stands for a function that only compiled code can call, and makes it when Numba first meets it."""

    def __init__(self, module: str, make: Callable[[Any], Any]) -> None:
        """`make` is given that module of this package."""
        self._module, self._make = module, make

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from ttp_native.compiler import type_of

        self._made = self._make(importlib.import_module(f"ttp_native.{self._module}"))
        return type_of(self._made)

    def __call__(self, *_arguments: Any) -> Any:
        raise TypeError("only compiled code can call this; Python needs an entry point")


def kernel(function: F, is_inline: bool = False) -> F:
    """Compile a function that only other compiled functions call."""
    return cast(F, Deferred("compiler", lambda compiler: compiler.kernel(function, is_inline)))


def inline(function: F) -> F:
    """A kernel that is always expanded in its callers."""
    return kernel(function, is_inline=True)


def intrinsic(declaration: F) -> F:
    """Declare the function of this name in `intrinsics`."""
    return cast(F, Deferred("intrinsics", lambda intrinsics: getattr(intrinsics, declaration.__name__)))


def entry_point(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    It takes numbers, arrays, bytes and tuples of these, and gives a number, a tuple of numbers or nothing.
    """
    return cast(F, EntryPoint(function))


def callback(function: Callable[..., int]) -> Callback:
    """Compile a function of integers now, for `memory.call` to reach through the result's `address`."""
    return Callback(function, [np.dtype(np.int64)] * function.__code__.co_argcount, gives_int=True)


def record_callback(function: Callable[[Any], None], dtype: np.dtype[np.void]) -> Callback:
    """Like `callback`, for a function of one record. `memory.call` passes it the record's address."""
    return Callback(function, [dtype], gives_int=False)
