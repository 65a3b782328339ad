"""The line on which a TOML file gives a key. tomllib keeps no positions."""

import functools
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

#: The way to a value: a name for each table, and an index for each array.
Keys = tuple[str | int, ...]

_LONG_STRING = r'"""(?:\\.|[^\\])*?"{3,5}' + r"|'''.*?'{3,5}"
_SHORT_STRING = r'"(?:\\.|[^"\\])*"' + r"|'[^']*'"
#: The punctuation outside strings and comments.
_MARK = re.compile(rf"{_LONG_STRING}|{_SHORT_STRING}|#[^\n]*|([][{{}}=,\n])", re.DOTALL)


@dataclass(slots=True)
class _Open:
    """An array or an inline table whose end is still to come."""

    keys: Keys
    commas: int = 0


def line_of(text: str, keys: Keys) -> int | None:
    """The first line that gives these keys, or a key below them. The text must be valid TOML."""
    for found, offset in _places(text) if keys else ():
        if found[: len(keys)] == keys:
            return text.count("\n", 0, offset) + 1
    return None


def _places(text: str) -> Iterator[tuple[Keys, int]]:
    """The keys and the offset of each header, assignment, array and inline table."""
    table: Keys = ()
    assigned: Keys = ()
    inside: list[_Open] = []
    lengths: Counter[Keys] = Counter()
    last_end = 0
    for match in _MARK.finditer(text):
        if not (mark := match[1]):
            continue
        before, offset, last_end = text[last_end : match.start()], match.start(), match.end()
        if mark == "=":
            assigned = (inside[-1].keys if inside else table) + _names(before)
            yield assigned, offset
            continue
        if mark in "[{" and (assigned or inside):
            inside.append(_Open(assigned or (*inside[-1].keys, inside[-1].commas)))
            yield inside[-1].keys, offset
        elif mark == ",":
            inside[-1].commas += 1
        elif mark in "]}" and inside:
            inside.pop()
        elif mark == "]" and before:
            table = _header(_names(before), text.startswith("]]", offset), lengths)
            yield table, offset
        assigned = ()


def _header(names: Keys, is_array: bool, lengths: Counter[Keys]) -> Keys:
    """In a header, the name of an array of tables stands for its latest table."""
    keys: Keys = ()
    for depth, name in enumerate(names, 1):
        keys += (name,)
        lengths[keys] += is_array and depth == len(names)
        if lengths[keys]:
            keys += (lengths[keys] - 1,)
    return keys


@functools.lru_cache
def _names(dotted_key: str) -> Keys:
    names, value = [], tomllib.loads(f"{dotted_key}=0")
    while value:
        ((name, value),) = value.items()
        names.append(name)
    return tuple(names)
