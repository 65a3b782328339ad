"""Finds, checks and compiles a congestion control, built in or a user's own."""

import dis
import functools
import importlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ttp_input.errors import InputError
from ttp_input.parameters import Spec, with_values
from ttp_native.cache import content_key
from ttp_native.jit import record_callback
from ttpoe import CONGESTION_CONTROLS, control_path
from ttpoe.congestion.record import FIELD_NAMES, MAX_STATE_FIELDS, control_record


class ControlError(ValueError):
    """A congestion control that can't be used."""


class Control(NamedTuple):
    """Compiled functions, each with an `address`."""

    on_start: Any
    on_ack: Any
    on_loss: Any


def load(spec: str) -> Control:
    """A built-in control's name or the path of a user's `.py` file, with `:KEY=VALUE,...` if wanted."""
    name, values = named = Spec.of(spec)
    if name.lower() in CONGESTION_CONTROLS:
        if not values:
            return _compile(importlib.import_module(f"ttpoe.congestion.{name.lower()}"))
        path = control_path(name.lower())
    elif named.is_file:
        path = Path(name).expanduser().resolve()
    else:
        raise ControlError(
            f"no congestion control is named {name!r}: use {', '.join(CONGESTION_CONTROLS)} or a .py file"
        )
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ControlError(f"{name}: {error.strerror}") from None
    return _compile(_run_file(path, source, tuple(sorted(values.items()))))


@functools.cache
def _run_file(path: Path, source: bytes, values: tuple[tuple[str, str], ...]) -> ModuleType:
    # Numba's cache finds a function's globals again by the name of its module.
    module = ModuleType(f"ttp_user_control_{content_key([bytes(path), source, repr(values).encode()])}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(with_values(source, str(path), dict(values)), path, "exec"), module.__dict__)
    except InputError as error:
        raise ControlError(f"{path}: {error}") from None
    except SyntaxError as error:
        raise ControlError(f"{path}:{error.lineno}: {error.msg}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{frame.lineno}" for frame in reversed(frames) if frame.filename == str(path)), "")
        raise ControlError(f"{path}{line}: {type(error).__name__}: {error}") from None
    return module


@functools.cache
def _compile(module: ModuleType) -> Control:
    dtype = control_record(_state_of(module))
    compiled = []
    for name in Control._fields:
        function = getattr(module, name, None)
        if not inspect.isfunction(function) or len(inspect.signature(function).parameters) != 1:
            raise ControlError(f"{module.__file__}: it must define {name}(link)")
        try:
            compiled.append(record_callback(function, dtype))
        except _compile_errors() as error:
            raise ControlError(_explain(error, function)) from None
    return Control(*compiled)


def _compile_errors() -> tuple[type[Exception], ...]:
    from numba.core.errors import NumbaError, UnsupportedBytecodeError  # a cached control needs no Numba

    return NumbaError, UnsupportedBytecodeError, KeyError


def _state_of(module: ModuleType) -> tuple[str, ...]:
    state = getattr(module, "STATE", ())
    if not isinstance(state, tuple | list) or not all(isinstance(n, str) and n.isidentifier() for n in state):
        raise ControlError(f"{module.__file__}: STATE must be a tuple of field names")
    if len(state) > MAX_STATE_FIELDS:
        raise ControlError(
            f"{module.__file__}: STATE has {len(state)} fields; the limit is {MAX_STATE_FIELDS}"
        )
    if taken := sorted(set(state) & set(FIELD_NAMES)):
        raise ControlError(f"{module.__file__}: STATE names {taken[0]!r}, which every link has already")
    return tuple(state)


def _explain(error: Exception, function: Any) -> str:
    """One line out of Numba's many."""
    code = function.__code__
    line = getattr(getattr(error, "loc", None), "line", None) or code.co_firstlineno
    rows = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines()
    cause = next(row for row in rows if row.strip() and not row.startswith("Failed in"))
    if isinstance(error, KeyError):  # all that Numba says of a field that a record lacks
        uses = (step.positions for step in dis.get_instructions(code) if step.argval == error.args[0])
        line = next((position.lineno for position in uses if position), line)
        cause = f"link has no field {cause}; name your own fields in STATE"
    return f"{code.co_filename}:{line}: {function.__name__} can't be compiled: {cause}"
