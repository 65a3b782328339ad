"""The least time of a job's iteration, with the fabric to itself. `jobs.dry_run` says why it is a bound."""

import numpy as np

from ttp_lab.flows import PS_PER_S, Ints
from ttp_lab.jobs.dry_run import CUT, WAY, Fabric, Framing
from ttp_lab.jobs.graph import NONE
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.jobs.state import Turns
from ttp_lab.scenario.ideal import clock_rounding
from ttp_lab.scenario.ideal.geometry import Geometry
from ttp_topologies.graph import Topology
from ttpoe.wire import ACK_BITS, HEADER_BYTES, WIRE_OVERHEAD_BYTES


class JobIdeal:
    def __init__(
        self,
        job: PlacedJob,
        geometry: Geometry,
        payload_bytes: int,
        count_packets: bool,
        has_acks: bool = True,
    ) -> None:
        topology = geometry.topology
        overhead_bits, spare_bits = (
            8 * (HEADER_BYTES + WIRE_OVERHEAD_BYTES),
            topology.frame_bits * count_packets,
        )
        ports = len(topology.host_ports)
        framing = Framing(
            payload_bytes,
            overhead_bits,
            ACK_BITS,
            ACK_BITS * (has_acks and not count_packets),
            spare_bits,
            ports,
        )
        src, dst = job.hosts[job.program.flow_src], job.hosts[job.program.flow_dst]
        is_inside = topology.share_server(src, dst)
        ways, crossed = _ways(geometry, src, dst, is_inside), _crossed(geometry, src, dst, is_inside)
        self.name = job.name
        self._job, self._fabric = job, Fabric(ways, crossed, _cuts(geometry, spare_bits), framing)
        self._known_s: dict[tuple[int, int], tuple[float, float]] = {}

    def iteration_s(self, step: int, iteration: int) -> float:
        return max(self.bounds_s(step, iteration))

    def bounds_s(self, step: int, iteration: int) -> tuple[float, float]:
        """That of the longest chain of operations, and that of the busiest cut or stream."""
        if (draw := self._job.draw(step, iteration)) not in self._known_s:
            turns, _, cuts_ps = self._job.dry_run(draw, self._fabric)
            chain_ps, busiest_ps = int(turns["end_ps"].max()), max(cuts_ps, self._streams_ps(turns))
            self._known_s[draw] = chain_ps / PS_PER_S, busiest_ps / PS_PER_S
        return self._known_s[draw]

    def end_s(self, step: int) -> float:
        """From the start of the step."""
        return self._job.start_ps / PS_PER_S + sum(
            self.iteration_s(step, each) for each in range(self._job.iterations)
        )

    def _streams_ps(self, turns: Turns) -> float:
        """A stream still has to run all the compute that could start no sooner than any one."""
        graph = self._job.program.graph
        ops = np.flatnonzero(graph.stream != NONE)
        stream = graph.stream[ops] * graph.ranks + graph.rank[ops]
        order = np.lexsort((-turns["start_ps"][ops], stream))
        durations_ps = turns["duration_ps"][ops[order]].astype(float)
        total_ps = np.cumsum(durations_ps)
        others_ps = np.maximum.accumulate(
            (total_ps - durations_ps) * (np.diff(stream[order], prepend=-1) != 0)
        )
        return float((turns["start_ps"][ops[order]] + total_ps - others_ps).max(initial=0))


def _inside_ps_per_bit(topology: Topology) -> float:
    return PS_PER_S / topology.scale_up.rate_bps


def _ways(geometry: Geometry, src: Ints, dst: Ints, is_inside: np.ndarray) -> np.ndarray:
    topology, ways = geometry.topology, np.zeros(len(src), WAY)
    ps_per_s = PS_PER_S * clock_rounding(topology)
    delay_s, s_per_bit = geometry.quickest(src, dst)
    ways["delay_ps"], ways["path_ps_per_bit"] = delay_s * PS_PER_S, s_per_bit * ps_per_s
    ways["least_delay_ps"] = ways["delay_ps"][~is_inside].min(initial=np.inf)
    for name, hosts in (("out_ps_per_bit", src), ("in_ps_per_bit", dst)):
        ways[name] = ps_per_s / geometry.hosts["capacity_bps"][hosts]
    trip_ps, ps_per_bit = topology.scale_up_trip_ps, _inside_ps_per_bit(topology)
    ways[is_inside] = trip_ps, trip_ps, 0, ps_per_bit, ps_per_bit, 1
    return ways


def _cuts(geometry: Geometry, spare_bits: int) -> np.ndarray:
    """Out of and into each of the geometry's cuts, and then each host's link inside its server."""
    topology, sides = geometry.topology, geometry.sides
    cuts = np.zeros((sides["cut"].max() + 1 + topology.host_count, 2), CUT)
    cuts["ps_per_bit"] = _inside_ps_per_bit(topology)
    ps_per_bit = PS_PER_S * clock_rounding(topology) / sides["capacity_bps"]
    cuts["ps_per_bit"][sides["cut"]] = ps_per_bit[..., None]
    cuts["spare_ps"][sides["cut"]] = (spare_bits * sides["cables"] * ps_per_bit)[..., None]
    # A later ACK stands in for a lost one, which then crosses no further cut.
    cuts["has_acks"] = not any(cable.loss for cable in topology.cables)
    cuts["has_acks"][sides[0]["cut"], 0] = True
    return cuts.ravel()


def _crossed(geometry: Geometry, src: Ints, dst: Ints, is_inside: np.ndarray) -> Ints:
    cut = geometry.sides["cut"]
    crossed = np.stack([2 * cut[:, src].T, 2 * cut[:, dst].T + 1], axis=2)
    crossed[(cut[:, src] == cut[:, dst]).T | is_inside[:, None]] = -1
    crossed[is_inside, 0] = 2 * (cut.max() + 1 + np.column_stack([src, dst])[is_inside]) + [0, 1]
    return np.ascontiguousarray(crossed.reshape(len(src), -1))
