"""Decorators for hot paths.

Compiled code here owns no memory: it works on records at addresses that Python allocated (see
`memory`). That lets it run without reference counts, and lets Python call it with plain integers.
"""

import functools
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from ttp_native import cache
from ttp_native.compiler import Kernel, KernelCompiler, ProgramCompiler

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^(?:from|import) (ttp[\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def kernel(function: F, is_inline: bool = False) -> F:
    """Compile a function that only other compiled functions call."""
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": is_inline, **_OPTIONS}
    return cast(F, Kernel(function, targetoptions=options, pipeline_class=KernelCompiler))


def inline(function: F) -> F:
    """A kernel that is always expanded in its callers."""
    return kernel(function, is_inline=True)


def entry_point(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=ProgramCompiler, **_OPTIONS)(function)
    dispatcher._cache = _CodeCache(function)
    return cast(F, dispatcher)


def callback(function: Callable[..., int]) -> Any:
    """Compile a function of integers now, for `memory.call` to reach through the result's `address`."""
    return _c_function(function, (numba.int64,) * function.__code__.co_argcount, numba.int64)


def record_callback(function: Callable[[Any], None], dtype: Any) -> Any:
    """Like `callback`, for a function of one record. `memory.call` passes it the record's address."""
    return _c_function(function, (numba.from_dtype(dtype),), numba.void)


def _c_function(function: Any, arguments: tuple[Any, ...], result: Any) -> Any:
    options = {"_nrt": False, "error_model": "numpy"}
    compiled: Any = CFunc(function, (arguments, result), {}, options, ProgramCompiler)
    compiled._cache = _CodeCache(function)
    compiled.compile()
    return compiled


class _CodeCache(NullCache):  # type: ignore[misc]
    """Takes the place of Numba's cache, which fails on a damaged file or a full disk.

    That one also checks only the function's own file for changes, so an edited callee or constant would
    leave stale code in use. Here the code is named after all its sources.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._sources = sorted(map(_read, _reachable_files(function.__code__.co_filename)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        stored = cache.load(self._name(signature, context.codegen()))
        return CompileResult._rebuild(context, *pickle.loads(stored)) if stored else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that only this process has
            cache.store(self._name(signature, compiled.codegen), dumps(compiled._reduce()))

    def _name(self, signature: Any, codegen: Any) -> str:
        function, code = self._function, self._function.__code__
        place = function.__module__, function.__qualname__, code.co_firstlineno
        compiler = sys.version, numba.__version__, llvmlite.__version__, codegen.magic_tuple()
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        facts = repr((place, compiler, signature)).encode()
        return f"functions/{cache.content_key([facts, code.co_code, closure, *self._sources])}"


def _reachable_files(start: str) -> set[str]:
    """A source file, and those of the project's modules that it imports, directly or not."""
    found, waiting = {start}, [start]
    while waiting:
        for name in _imported_names(waiting.pop()):
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and file not in found:
                found.add(file)
                waiting.append(file)
    return found


@functools.cache
def _imported_names(file: str) -> list[str]:
    names = []
    for module, members in _IMPORT.findall(_read(file).decode()):
        names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    return names


@functools.cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()
