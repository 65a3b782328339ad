"""A P4 program as machine code, which is cached by content."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

from ttp_native import cache, machine
from ttp_switch.program.model import Program


class _Compiled(NamedTuple):
    functions: list[str]
    context_bytes: int
    object_file: bytes


class Pipeline:
    """p4c's BMv2 JSON for a v1model program, compiled. Any number of switches may run it.

    Raises `ProgramError` if the JSON is malformed or uses something that the switch lacks.
    """

    def __init__(self, text: bytes) -> None:
        self.program = Program(text)
        name = f"pipelines/{cache.content_key([text, machine.description(), _compiler_key()])}"
        compiled = _load(name) or _store(name, _compile(self.program))
        self.context_bytes = compiled.context_bytes
        self._library = machine.Library(compiled.object_file, compiled.functions)
        self.functions = self._library.addresses


def _compile(program: Program) -> _Compiled:
    from ttp_switch.codegen.machine import assemble  # most runs find their program in the cache
    from ttp_switch.codegen.module import generate

    text, functions, context_bytes = generate(program)
    return _Compiled(functions, context_bytes, assemble(text))


@functools.cache
def _compiler_key() -> bytes:
    package = Path(__file__).parent
    patterns = ("program/*.py", "codegen/*.py", "records.py", "frames.py", "pipeline.py")
    sources = [path for pattern in patterns for path in sorted(package.glob(pattern))]
    return cache.content_key(path.read_bytes() for path in sources).encode()


def _load(name: str) -> _Compiled | None:
    if (content := cache.load(name)) is None:
        return None
    summary, _, object_file = content.partition(b"\n")
    functions, context_bytes = json.loads(summary)
    return _Compiled(functions, context_bytes, object_file)


def _store(name: str, compiled: _Compiled) -> _Compiled:
    summary = json.dumps([compiled.functions, compiled.context_bytes]).encode()
    cache.store(name, summary + b"\n" + compiled.object_file)
    return compiled
