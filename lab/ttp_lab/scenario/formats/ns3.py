"""The flow files of ns-3's RDMA simulators: a count, then a row for each flow.

A row starts with the source, the destination and a priority. HPCC's goes on with a port, the bytes and the
start; ConWeave's leaves out the port; DCQCN's has a count of packets, the start and a stop time.
"""

from array import array
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError, located
from ttp_input.text import Row, rows
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_FLOWS, Flows
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_topologies.graph import MAX_HOSTS, MAX_SWITCHES
from ttp_topologies.ns3 import past_the_count

#: The file doesn't say. This is what DCQCN's simulator is usually set to.
PACKET_BYTES = 1000
_MOST_NODES = MAX_HOSTS + MAX_SWITCHES
# The same few words fill these columns.
_node = lru_cache(_MOST_NODES)(partial(units.whole, what="a node's id", most=_MOST_NODES))
_priority_or_port = lru_cache(_MOST_NODES)(partial(units.whole, what="a priority or port"))

#: From a row's words after the priority, to the flow's bytes and its start.
_Layout = Callable[[list[str]], tuple[int, float]]


def read_flows(path: Path, text: str) -> FlowFile:
    lines = rows(text)
    count_line, words = next(lines)
    with located(path, count_line):
        count = units.whole(words[0], "the count of flows", 1, MAX_FLOWS)
    read = cache(partial(_read, path, text, count))
    if not _may_count_packets(islice(lines, count)):
        return read("bytes")
    flow_rows = list(islice(rows(text), 1, count + 1))
    if not all(row.words[4].isdigit() for row in flow_rows):
        return replace(read("packets"), with_size_unit=read)
    line, (*_, packets, start, stop) = flow_rows[0]
    doubt = InputError(
        f"this may be {packets} packets from {start} s until {stop} s, as DCQCN's simulator writes a flow, "
        f"or {start} bytes to port {packets} at {stop} s, as HPCC's does; pass --set size_unit=packets or "
        "--set size_unit=bytes",
        path,
        line,
    )
    return replace(read("packets"), with_size_unit=read, doubt=doubt)


def _may_count_packets(flow_rows: Iterable[Row]) -> bool:
    """Whether there are rows, and each ends with what could be a start and a later stop."""
    try:
        ordered = (len(words) == 6 and float(words[4]) < float(words[5]) for _, words in flow_rows)
        return next(ordered, False) and all(ordered)
    except ValueError:
        return False


def _read(path: Path, text: str, count: int, size_unit: str) -> FlowFile:
    lines = rows(text)
    count_line, _ = next(lines)
    layout = _in_packets if size_unit == "packets" else _in_bytes
    table, starts = array("q"), array("d")
    for line, words in islice(lines, count):
        try:
            src, dst, size_bytes, start_s = _flow(words, layout)
        except InputError as error:
            raise InputError(error.cause, path, line) from None
        table.extend((line, src, dst, size_bytes))
        starts.append(start_s)
    if len(starts) < count:
        raise InputError(f"{count} flows are announced, but the file has {len(starts)}", path, count_line)

    notes = [
        "priorities and ports are not modelled; all flows use VC 2",
        *past_the_count(lines, count, "flows"),
    ]
    if size_unit == "packets":
        notes.append(
            f"a row is read as packets of {PACKET_BYTES:,} bytes, a start and a stop time; stop times are "
            "not modelled, but --until stops all flows"
        )
    if first_s := min(starts):
        notes.append(f"times run from the first flow's start, which is {first_s:g} s in the file")
    numbers, src, dst, size = np.asarray(table).reshape(count, -1).T
    flows = replace(Flows.of(src, dst, size, job=path.stem), notes=tuple(notes))
    return FlowFile(
        path, flows, numbers, np.array(starts) - first_s, "s", max(src.max(), dst.max()) + 1, True
    )


def _flow(words: list[str], layout: _Layout) -> tuple[int, int, int, float]:
    if len(words) not in (5, 6):
        raise InputError("a flow is: source, destination, priority, port (optional), bytes, start in seconds")
    src, dst = _node(words[0]), _node(words[1])
    _priority_or_port(words[2])
    if src == dst:
        raise InputError(f"node {src} sends to itself")
    size_bytes, start_s = layout(words[3:])
    return src, dst, min(size_bytes, MAX_FLOW_BYTES), start_s


def _in_bytes(words: list[str]) -> tuple[int, float]:
    if len(words) == 3:
        _priority_or_port(words[0])
    return units.whole(words[-2], "the size", 1), units.number(words[-1], "the start")


def _in_packets(words: list[str]) -> tuple[int, float]:
    return PACKET_BYTES * units.whole(words[0], "the count of packets", 1), units.number(
        words[1], "the start"
    )
