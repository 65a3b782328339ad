"""Flows as a file gives them, before they are put on a topology's hosts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ttp_input.errors import InputError
from ttp_input.units import PICOSECONDS, format_size, format_time
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_TIME_S, PS_PER_S, Floats, Flows, Ints
from ttp_topologies.graph import Topology

#: A flow this large stands for one that lasts as long as the simulation.
_UNENDING_BYTES = 500 * 10**9


@dataclass(frozen=True, eq=False)
class FlowFile:
    path: Path
    #: With the file's own numbers for hosts, and no start times.
    flows: Flows
    lines: Ints
    starts: Floats
    start_unit: str
    host_count: int
    #: ns-3 numbers hosts and switches together, as its topology file says. htsim numbers hosts alone.
    uses_node_ids: bool
    notes: tuple[str, ...] = ()
    #: For a file whose sizes could be in "bytes" or in "packets": reads it either way.
    with_size_unit: Callable[[str], FlowFile] | None = None
    #: Why the user must choose between the two.
    doubt: InputError | None = None

    def read_as(self, size_unit: str | None) -> FlowFile:
        if size_unit and self.with_size_unit:
            return replace(self.with_size_unit(size_unit), notes=self.notes)
        if size_unit == "packets":
            raise InputError("its rows don't end with packets, a start and a later stop", self.path)
        if self.doubt:
            raise self.doubt
        return self

    def require_end(self) -> None:
        """Other simulators have a stop time, so their files may hold flows that are not meant to finish."""
        flow = self.flows.size_bytes.argmax()
        if (size_bytes := self.flows.size_bytes[flow]) >= _UNENDING_BYTES:
            size = (
                "is endless, or 1 TB or more"
                if size_bytes == MAX_FLOW_BYTES
                else f"has {format_size(size_bytes)}"
            )
            cause = f"this flow {size}, so it relies on a stop time; give one, as in --until 10ms"
            raise InputError(cause, self.path, int(self.lines[flow]))

    def on(self, topology: Topology, start_unit: str | None = None) -> Flows:
        notes = list(self.flows.notes)
        start_ps = self.starts * PICOSECONDS[start_unit or self.start_unit]
        if (late := start_ps > MAX_TIME_S * PS_PER_S).any():
            raise InputError("the start is over a day away", self.path, int(self.lines[late.argmax()]))
        if start_unit is None and self.start_unit == "ps" and (last := self.starts.max()):
            notes.append(
                f"starts are read as picoseconds, as most of htsim's generators write them, so "
                f"{last:.15g} is {format_time(last / PS_PER_S)}; htsim_uec reads microseconds, and so does "
                "--start-unit us"
            )
        if self.flows.size_bytes.max() == MAX_FLOW_BYTES:
            notes.append("flows that are endless or over 1 TB are given a size of 1 TB")
        flows = replace(
            self.flows,
            src=self._hosts(self.flows.src, topology),
            dst=self._hosts(self.flows.dst, topology),
            delay_ps=np.rint(start_ps).astype(np.int64),
        )
        if len(flows.links.src) < len(flows):
            notes.append("flows between the same two hosts share a TTP link, and are sent one after another")
        return replace(flows, notes=(*self.notes, *(f"{self.path.name}: {note}" for note in notes)))

    def _hosts(self, numbers: Ints, topology: Topology) -> Ints:
        ids = topology.file_ids if self.uses_node_ids and topology.file_ids else range(topology.host_count)
        host_of = np.full(max(max(ids), numbers.max()) + 1, -1)
        host_of[list(ids)] = np.arange(len(ids))
        hosts: Ints = host_of[numbers]
        if hosts.min() < 0:
            row = hosts.argmin()
            cause = f"{numbers[row]} is not one of the {topology.host_count} hosts of {topology.name}"
            raise InputError(cause, self.path, int(self.lines[row]))
        return hosts
