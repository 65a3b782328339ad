"""Which format a text file has. Several share the suffix .txt, so its rows decide."""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ttp_input.errors import InputError
from ttp_input.text import Row, rows
from ttp_topologies.graph import MAX_SWITCHES

_MOST_TITLE_ROWS = 8
#: An ns-3 topology may give each switch's id a line before its first link.
_HEAD_ROWS = MAX_SWITCHES + 16
_NUMBER = re.compile(r"[-+.]?\d[-+.,\de]*%?", re.I)
_HTSIM_COUNTS = ("nodes", "connections", "triggers", "failures", "tiers", "podsize")


class Format(Enum):
    HTSIM_TOPOLOGY = "an htsim .topo"
    NS3_TOPOLOGY = "an ns-3 topology (a line of counts, the switches' ids, then the links)"
    HTSIM_MATRIX = "an htsim .cm"
    NS3_FLOWS = "an ns-3 flow file (a count, then a row for each flow)"
    SIZES = "a size distribution (rows of bytes and cumulative share)"
    TRACE = "a GOAL schedule, a SimAI workload or a folder of Chakra traces"


TOPOLOGIES = (Format.HTSIM_TOPOLOGY, Format.NS3_TOPOLOGY)
WORKLOADS = (Format.HTSIM_MATRIX, Format.NS3_FLOWS, Format.SIZES, Format.TRACE)
_OF_SUFFIX = {".topo": Format.HTSIM_TOPOLOGY, ".cm": Format.HTSIM_MATRIX}


class Recognised(NamedTuple):
    format: Format
    #: With the lines of a title left blank.
    text: str
    notes: tuple[str, ...]


def recognise(path: Path, text: str, wanted: Sequence[Format]) -> Recognised:
    """`wanted` is TOPOLOGIES or WORKLOADS."""
    if not (head := list(islice(rows(text), _HEAD_ROWS))):
        raise InputError("the file is empty", path)
    first = next((n for n, row in enumerate(head[: _MOST_TITLE_ROWS + 1]) if _begins_data(row.words)), 0)
    found, line = _format_of(head[first:]) or _OF_SUFFIX.get(path.suffix.lower()), head[first].line
    if found is None:
        own = "topology" if wanted == TOPOLOGIES else "scenario"
        known = "; ".join([f"a {own} in TOML, named *.toml", *(each.value for each in wanted)])
        raise InputError(f"this is in none of the formats that can be read here: {known}", path, line)
    if found in TOPOLOGIES and found not in wanted:
        raise InputError("this is a topology, not a workload: pass it to --topology", path, line)
    if found not in wanted:
        raise InputError("this is a workload, not a topology", path, line)
    while found == Format.SIZES and first and _is_damaged(head[first - 1].words, len(head[first].words)):
        first, line = first - 1, head[first - 1].line
    if first == 0:
        return Recognised(found, text, ())
    note = f"{path.name}: the text before line {line} is taken for a title"
    return Recognised(found, "\n" * (line - 1) + text.split("\n", line - 1)[-1], (note,))


def _begins_data(words: list[str]) -> bool:
    is_count = words[0].lower() in _HTSIM_COUNTS and len(words) == 2 and _are_numbers(words[1:])
    return is_count or _are_numbers(words[:2]) or "->" in words[0]


def _is_damaged(words: list[str], columns: int) -> bool:
    """A row of a table that has a bad cell must be refused, not skipped with the title."""
    return len(words) <= columns + 1 and any(map(_NUMBER.fullmatch, words))


def _are_numbers(words: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, words))


def _format_of(head: Sequence[Row]) -> Format | None:
    first, *rest = (row.words for row in head)
    if first[0].lower() in _HTSIM_COUNTS:
        keys = {row.words[0].lower() for row in head}
        if keys & {"tiers", "podsize", "tier"}:
            return Format.HTSIM_TOPOLOGY
        return Format.HTSIM_MATRIX if "connections" in keys or any("->" in key for key in keys) else None
    if not _are_numbers(first[:5]):
        return None
    if len(first) == 1:
        is_flows = any(len(words) in (5, 6) and _are_numbers(words[:3]) for words in rest)
        return Format.NS3_FLOWS if is_flows else None
    if len(first) >= 3 and any(map(_is_link, rest)):
        return Format.NS3_TOPOLOGY
    if len(first) <= 3 and all(len(words) == len(first) for words in rest[:1]):
        return Format.SIZES
    has_switch_ids = len(first) >= 3 and bool(rest) and str(len(rest[0])) == first[1]
    return Format.NS3_TOPOLOGY if has_switch_ids else None


def _is_link(words: list[str]) -> bool:
    """Two nodes, a rate, a delay with its unit, and a loss."""
    return len(words) >= 4 and _are_numbers(words[:2]) and words[3].lower().endswith("s")
