"""The flows that a scenario file lists one by one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ttp_input import units
from ttp_input.errors import unknown
from ttp_input.table import Parser, Table, name
from ttp_lab.dependencies import ACKED, RECEIVED, flow_event
from ttp_lab.flows import Flows
from ttp_lab.scenario.workloads.catalog import COMMON
from ttp_lab.scenario.workloads.operations import names
from ttp_topologies.graph import Topology
from ttpoe.wire import DATA_VC

_WAITS = {"after": ACKED, "after_received": RECEIVED}


def listed_flows(tables: Sequence[Table], topology: Topology) -> Flows:
    def host(value: object) -> int:
        return topology.host(str(value).lower())

    parsers: dict[str, Parser] = {"name": name, "src": host, "dst": host, "size": units.size_bytes}
    parsers |= COMMON | dict.fromkeys(_WAITS, names)
    rows = [_row(table, parsers) for table in tables]
    wait_flow, wait_event = _waits(tables, rows)
    src, dst, size, vc, start, labels, jobs = (
        [row[key] for row in rows] for key in ("src", "dst", "size", "vc", "start", "label", "job")
    )
    flows = Flows.of(src, dst, size, vc=vc, delay_ps=start, wait_flow=wait_flow, wait_event=wait_event)
    if flows.phase.min() < 0:
        raise tables[int(flows.phase.argmin())].error("this flow can never start: flows wait in a circle")
    label_names, label = np.unique(labels, return_inverse=True)
    job_names, job = np.unique(jobs, return_inverse=True)
    flows = replace(flows, names=tuple(row.get("name", "") for row in rows))
    return replace(
        flows, label=label, labels=tuple(label_names.tolist()), job=job, jobs=tuple(job_names.tolist())
    )


def _row(table: Table, parsers: dict[str, Parser]) -> dict[str, Any]:
    table.allow(parsers)
    table.require("src", "dst", "size")
    row = {"start": 0, "vc": DATA_VC, "label": "flow", "job": "flows"} | table.read(parsers)
    if row["src"] == row["dst"]:
        raise table.error("the host sends to itself", "dst")
    return row


def _waits(tables: Sequence[Table], rows: Sequence[dict[str, Any]]) -> tuple[list[int], list[int]]:
    numbers: dict[str, int] = {}
    for number, row in enumerate(rows):
        if "name" in row and numbers.setdefault(row["name"], number) != number:
            raise tables[number].error(f"another flow is named {row['name']!r}", "name")
    wait_flow, wait_event = [], []
    for number, row in enumerate(rows):
        for key, kind in _WAITS.items():
            for awaited in dict.fromkeys(row.get(key, ())):
                if awaited not in numbers:
                    raise tables[number].error(unknown("flow", awaited, numbers), key)
                wait_flow.append(number)
                wait_event.append(flow_event(numbers[awaited], kind))
    return wait_flow, wait_event
