"""The parameters of a congestion control or a policy: the constants of its Python file.

`dcqcn:g=0.1` stands for dcqcn.py with its line `G = ...` changed, so constants made from that one follow.
"""

import ast
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from ttp_input.errors import InputError, shown, unknown
from ttp_input.table import assignments, flag


class Spec(NamedTuple):
    """A built-in name or a file's path, and the values given for it."""

    name: str
    values: Mapping[str, str]

    @staticmethod
    def of(text: str) -> "Spec":
        found = re.fullmatch(r"(.*\.py|[\w-]+)[:,]([^/]*=[^/]*)", text, re.I | re.S)
        return Spec(found[1], assignments(found[2].split(","))) if found else Spec(text, {})

    def __str__(self) -> str:
        return self.name + ":" * bool(self.values) + ",".join(map("=".join, self.values.items()))

    @property
    def is_file(self) -> bool:
        return self.name.lower().endswith(".py")


def with_values(source: bytes, path: str, values: Mapping[str, str]) -> ast.Module:
    """The program, with these values for its constants. A constant is a number, with a name in capitals."""
    program = ast.parse(source, path)
    constants = _constants(program)
    for key, text in values.items():
        if key not in constants:
            raise InputError(
                unknown("parameter", key, constants) if constants else f"it has no parameter {shown(key)}"
            )
        line = constants[key]
        assert line.value is not None
        line.value = ast.copy_location(ast.Constant(_value(key, text, line.value)), line.value)
    return program


def _constants(program: ast.Module) -> dict[str, ast.Assign | ast.AnnAssign]:
    found = {}
    for line in program.body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value and _is_number(line.value):
            target = line.targets[0] if isinstance(line, ast.Assign) else line.target
            if isinstance(target, ast.Name) and re.fullmatch(r"[A-Z][A-Z0-9_]*", target.id):
                found[target.id.lower()] = line
    return found


def _is_number(value: ast.expr) -> bool:
    if isinstance(value, ast.BinOp):
        return _is_number(value.left) and _is_number(value.right)
    if isinstance(value, ast.UnaryOp):
        return _is_number(value.operand)
    return isinstance(value, ast.Constant) and isinstance(value.value, int | float)


def _value(key: str, text: str, default: ast.expr) -> bool | int | float:
    if isinstance(default, ast.Constant) and isinstance(default.value, bool):
        return flag(text)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    least = -math.inf if isinstance(default, ast.UnaryOp) else 0
    if not math.isfinite(number) or number < least:
        raise InputError(f"{key} must be a number{' from 0 up' * (least == 0)}, not {shown(text)}")
    is_whole = isinstance(default, ast.Constant) and isinstance(default.value, int) and number.is_integer()
    return int(number) if is_whole and number < 2**62 else number
