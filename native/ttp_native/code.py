"""A function's machine code: from the cache, or else from the compiler.

Numba's own cache needs all of Numba, and fails on a damaged file or a full disk. It also checks only the
function's own file for changes, so an edited callee or constant would leave stale code in use.
"""

import functools
import hashlib
import importlib.util
import json
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ttp_native import cache

_IMPORT = re.compile(r"\n(?:from|import) (ttp[\w.]+)(?: import (\([^)]*\)|.*))?")


class Code(NamedTuple):
    address: int
    #: The format of its result, as `struct` reads it. A tuple's is in brackets.
    result: str
    #: The address is valid for as long as this is kept.
    owner: object
    was_cached: bool = False


class Compiled(NamedTuple):
    code: Code
    symbol: str
    #: None if the code needs Numba in order to run.
    object_file: bytes | None


class Source:
    """A function, with the state of all its files at the time when it was defined."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._digests = sorted(map(_digest, _reachable_files(function.__code__.co_filename)))

    def code(self, signature: object, build: Callable[[Any], Compiled]) -> Code:
        """`build` is given the module `compiler`. The `repr` of the signature tells versions apart."""
        from ttp_native.machine import Library

        name = self._name(signature)
        if stored := cache.load(name):
            summary, _, object_file = stored.partition(b"\n")
            symbol, result = json.loads(summary)
            library = Library(object_file, [symbol])
            return Code(library.addresses[symbol], result, library, was_cached=True)
        compiled = build(importlib.import_module("ttp_native.compiler"))
        if compiled.object_file:
            summary = json.dumps([compiled.symbol, compiled.code.result]).encode()
            cache.store(name, summary + b"\n" + compiled.object_file)
        return compiled.code

    def _name(self, signature: object) -> str:
        function, code = self._function, self._function.__code__
        facts = repr((function.__module__, function.__qualname__, code.co_firstlineno, signature)).encode()
        closure = pickle.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        return f"functions/{cache.content_key([_compiler(), facts, code.co_code, closure, *self._digests])}"


@functools.cache
def _compiler() -> bytes:
    from ttp_native.machine import description

    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    files = [Path(numba.origin).with_name("_version.py"), *sorted(Path(__file__).parent.glob("*.py"))]
    options = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return b"".join([repr((sys.version, options)).encode(), description(), *map(_digest, map(str, files))])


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
    for module, members in _IMPORT.findall("\n" + _read(file).decode()):
        names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    return names


@functools.cache
def _digest(file: str) -> bytes:
    return hashlib.sha256(_read(file)).digest()


@functools.cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()
