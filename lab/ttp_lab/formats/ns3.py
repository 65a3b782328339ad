"""The flow files of the HPCC and ConWeave simulators: a count, then a row for each flow."""

from array import array
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from ttp_lab.flows import MAX_FLOW_BYTES, MAX_FLOWS, Flows
from ttp_lab.formats.flow_file import FlowFile
from ttp_topologies import units
from ttp_topologies.errors import InputError, located
from ttp_topologies.graph import MAX_HOSTS, MAX_SWITCHES
from ttp_topologies.ns3 import past_the_count
from ttp_topologies.text import rows

_MOST_NODES = MAX_HOSTS + MAX_SWITCHES
# The same few words fill these columns.
_node = lru_cache(_MOST_NODES)(partial(units.whole, what="a node's id", most=_MOST_NODES))
_priority_or_port = lru_cache(_MOST_NODES)(partial(units.whole, what="a priority or port"))


def read_flows(path: Path, text: str) -> FlowFile:
    lines = rows(text)
    count_line, words = next(lines)
    with located(path, count_line):
        count = units.whole(words[0], "the count of flows", 1, MAX_FLOWS)
    table, starts = array("q"), array("d")
    for line, words in islice(lines, count):
        try:
            table.extend(_flow(line, words))
            starts.append(units.number(words[-1], "the start"))
        except InputError as error:
            raise InputError(error.cause, path, line) from None
    if len(starts) < count:
        raise InputError(f"{count} flows are announced, but the file has {len(starts)}", path, count_line)

    notes = [
        "priorities and ports are not modelled; all flows use VC 2",
        *past_the_count(lines, count, "flows"),
    ]
    if first_s := min(starts):
        notes.append(f"times run from the first flow's start, which is {first_s:g} s in the file")
    numbers, src, dst, size = np.asarray(table).reshape(count, -1).T
    flows = replace(Flows.of(src, dst, size, job=path.stem), notes=tuple(notes))
    return FlowFile(
        path, flows, numbers, np.array(starts) - first_s, "s", max(src.max(), dst.max()) + 1, True
    )


def _flow(line: int, words: list[str]) -> tuple[int, int, int, int]:
    if len(words) not in (5, 6):
        raise InputError("a flow is: source, destination, priority, port (optional), bytes, start in seconds")
    src, dst = _node(words[0]), _node(words[1])
    for word in words[2:-2]:
        _priority_or_port(word)
    if src == dst:
        raise InputError(f"node {src} sends to itself")
    return line, src, dst, units.whole(words[-2], "the size", 1, MAX_FLOW_BYTES)
