"""All reports, as they leave their switches. A controller hears of them later, or not at all.

They are decoded many at once, since `decode_report` for each would cost a tenth of a run's time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import PS_PER_S
from ttp_lab.results.measurements import Observer
from ttp_lab.results.path_records import MOST_HOPS, PATH_ROW, PathTable, host_of, link_codes
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.network import Tapped
from ttp_topologies.graph import MAX_PORT
from ttpoe import fabric as formats
from ttpoe import wire

BATCH_FRAMES = 8192

Bytes = NDArray[np.uint8]
_FRAME_AT, _HOP_BYTES, _COUNT_BYTES = formats.size(formats.REPORT), formats.size(formats.INT_HOP), 4
_INT_AT = _FRAME_AT + wire.ETHERNET_BYTES + formats.size(formats.TAG)
_HOPS_AT = _INT_AT + formats.size(formats.INT_MD)
_TTP_AFTER_HOPS = _COUNT_BYTES + wire.TYPE_BYTES + wire.SHIM_BYTES
_ETHERNET: formats.Layout = {"dst": 48, "src": 48}
_TTP: formats.Layout = {"opcode": 8, "vc": 8, "signature": 32}
_READ_BYTES = _HOPS_AT + MOST_HOPS * _HOP_BYTES + _TTP_AFTER_HOPS + formats.size(_TTP)


class PathRecords:
    def __init__(self, fabric: SimFabric, origin_ps: int, observer: Observer) -> None:
        network, topology = fabric.network, fabric.topology
        self._take, self._origin_ps = observer.paths, origin_ps + network.control_ps
        self._frames: list[Tapped] = []
        if not observer.wants_paths:
            return
        (header,) = (
            h for h in fabric.program.p4info.controller_packet_metadata if h.preamble.name == "packet_in"
        )
        self._header_bytes = sum(field.bitwidth for field in header.metadata) // 8
        # Each plane numbers its own switches. Rows are the switches of all planes in turn, from 1.
        self._first_row = np.zeros(len(network.ends), np.int64)
        self._directions = np.full((len(topology.switches) + 1, MAX_PORT + 1), -1, np.int32)
        first_row = 0
        for plane in fabric.planes:
            for switch, node in plane.controller.view.node_of.items():
                fabric.timeline.listen(network.end(switch, 0), self._frames.append)
                self._first_row[network.end(switch, 0)] = first_row
                ports = topology.ports[switch]
                self._directions[first_row + node, list(ports)] = [
                    2 * p.cable + p.end for p in ports.values()
                ]
            first_row += len(plane.controller.view.node_of)

    def hand_over(self, least_frames: int = BATCH_FRAMES) -> None:
        if len(self._frames) >= least_frames:
            table = self._decoded(*zip(*self._frames, strict=True))
            self._frames.clear()
            self._take(table)

    def _decoded(self, times_ps: Any, ends: Any, frames: Any) -> PathTable:
        padded = np.array(frames, f"S{self._header_bytes + _READ_BYTES}")
        data = padded.view(np.uint8).reshape(len(frames), -1)[:, self._header_bytes :]
        report, header = _Fields(data, formats.REPORT), _Fields(data[:, _INT_AT:], formats.INT_MD)
        counts = (4 * (header["words"] - formats.INT_MD_WORDS) - _COUNT_BYTES) // _HOP_BYTES
        is_report = (report["version"] == formats.VERSION) & (header["domain"] == formats.INT_DOMAIN)
        kept = np.flatnonzero(is_report & (counts > 0) & (counts <= MOST_HOPS))
        data, counts, first_rows = data[kept], counts[kept], self._first_row[np.array(ends)[kept]]

        table = np.empty(len(kept), PATH_ROW)
        table["time_s"] = (np.array(times_ps)[kept] - self._origin_ps) / PS_PER_S
        table["move"], table["hops"] = header["domain_flags"][kept] >> 8, -1
        ethernet = _Fields(data[:, _FRAME_AT:], _ETHERNET)
        vc = np.empty(len(kept), np.int64)
        for count in np.flatnonzero(np.bincount(counts)).tolist():
            own, end = np.flatnonzero(counts == count), _HOPS_AT + count * _HOP_BYTES
            hops = _Fields(data[own, _HOPS_AT:end].reshape(-1, count, _HOP_BYTES)[:, ::-1], formats.INT_HOP)
            directions = self._directions[first_rows[own, None] + hops["node"], hops["egress_port"]]
            table["hops"][own, :count] = np.stack([directions, hops["latency_us"], hops["queue_frames"]], -1)
            ttp = _Fields(data[own, end + _TTP_AFTER_HOPS :], _TTP)
            on_lane = (ttp["opcode"] & wire.ON_LANE != 0) & (ttp["signature"] == wire.SIGNATURE)
            vc[own] = np.where(on_lane, ttp["vc"] & 3, ttp["vc"])
            table["lane"][own] = on_lane * (1 + (ttp["vc"] >> 2))
        table["link"] = link_codes(host_of(ethernet["src"]), host_of(ethernet["dst"]), vc)
        return table


class _Fields:
    """Of many headers, each of which starts along the last axis."""

    def __init__(self, data: Bytes, layout: formats.Layout) -> None:
        self._data, self._layout = data, layout

    def __getitem__(self, name: str) -> NDArray[np.int64]:
        widths = list(self._layout.values())
        first_bit = sum(widths[: list(self._layout).index(name)])
        end_bit = first_bit + self._layout[name]
        values = self._data[..., first_bit // 8].astype(np.int64)
        for byte in range(first_bit // 8 + 1, -(-end_bit // 8)):
            values = values << 8 | self._data[..., byte]
        return values >> -end_bit % 8 & (1 << self._layout[name]) - 1
