"""What telemetry reports tell of the paths that TTP links took, one at a time and as a table."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_controller.config import End
from ttp_controller.telemetry.reports import LinkKey
from ttp_lab.flows import Ints
from ttp_topologies.graph import Topology, host_mac

MOST_HOPS = 7
#: A row of the table. `link` is a `link_codes` number. Each hop is the direction that the frame left by, its
#: time in that switch in microseconds, and the frames that it left behind. Past the last hop, all are -1.
PATH_ROW = np.dtype(
    [("time_s", "f8"), ("link", "i8"), ("lane", "u1"), ("move", "u1"), ("hops", "i4", (MOST_HOPS, 3))]
)
PathTable = NDArray[Any]


class PathRecord(NamedTuple):
    """One report."""

    time_ns: int
    link: LinkKey
    #: The port that the frame left by, its time in that switch in microseconds, and the frames behind it.
    hops: Sequence[tuple[End, int, int]]
    #: From 1, or 0 if the frame was on no lane.
    lane: int
    #: As in `ttp_controller.telemetry.reports.Report`.
    move: int


def link_codes(src: Any, dst: Any, vc: Any) -> Any:
    """One number for each direction of a TTP link, from its hosts' indexes."""
    return src << 32 | dst << 8 | vc


def links_in(codes: Ints) -> tuple[Ints, Ints, Ints]:
    return codes >> 32, codes >> 8 & 0xFFFFFF, codes & 0xFF


def host_of(macs: Ints) -> Ints:
    """The index of each address's host, whichever of its ports that is."""
    return macs - host_mac(0) & 0xFFFFFF


def path_table(records: Iterable[PathRecord], topology: Topology, origin_s: float) -> PathTable:
    """Reports of hosts that are not the topology's own are left out."""
    rows = []
    for time_ns, link, hops, lane, move in records:
        src, dst = host_of(np.array([link.src, link.dst]))
        if max(src, dst) < topology.host_count:
            ports = [topology.ports[switch][number] for (switch, number), _, _ in hops]
            cells = [(2 * port.cable + port.end, *hop[1:]) for port, hop in zip(ports, hops, strict=True)]
            cells += [(-1, -1, -1)] * (MOST_HOPS - len(hops))
            rows.append((time_ns / 1e9 - origin_s, link_codes(src, dst, link.vc), lane, move, cells))
    return np.array(rows, PATH_ROW)
