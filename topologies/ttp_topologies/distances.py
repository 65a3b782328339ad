"""How far hosts are from each other along the shortest paths of an idle fabric."""

import numpy as np
from numpy.typing import NDArray

from ttp_input.errors import InputError
from ttp_topologies.graph import MAX_SWITCHES, Topology
from ttpoe.wire import frame_bits

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Distances:
    """Of the paths with the fewest cables, the quickest. Hosts are measured in their first plane.

    Hosts more than `limit` switches apart are refused, before the search has gone any further.
    """

    def __init__(self, topology: Topology, limit: int = MAX_SWITCHES) -> None:
        self._frame_and_ack_bits = topology.frame_bits + frame_bits(0)
        number = {switch: index for index, switch in enumerate(topology.switches)}
        own = [topology.cables[topology.ports[host][1].cable] for host in topology.hosts]
        leaves, self._leaf = np.unique([number[cable.b] for cable in own], return_inverse=True)
        self._own_delay_s = np.array([cable.delay_ns / 1e9 for cable in own])
        self._own_s_per_bit = np.array([1 / cable.rate_bps for cable in own])

        # A breadth-first search from all leaves at once: a row a switch, a column a leaf.
        shape = len(number), len(leaves)
        hops, delay_s, s_per_bit = np.full(shape, -1), np.full(shape, np.inf), np.full(shape, np.inf)
        slowest_s = np.zeros(shape)
        for table in (hops, delay_s, s_per_bit):
            table[leaves, np.arange(len(leaves))] = 0
        peers = [_peers(topology, switch, number) for switch in topology.switches]
        columns, reached = np.arange(len(leaves)), 0
        while (hops[leaves] < 0).any():
            frontier, reached = hops == reached, reached + 1
            if reached == limit:
                raise InputError(f"{topology.name}: two hosts are over the limit of {limit} switches apart")
            for switch, (peer, peer_delay_s, peer_s_per_bit) in enumerate(peers):
                near = frontier[peer]
                new = (hops[switch] < 0) & near.any(axis=0)
                if new.any():
                    delay, bit = delay_s[peer] + peer_delay_s, s_per_bit[peer] + peer_s_per_bit
                    best = np.where(near, self._trip_s(delay, bit), np.inf).argmin(axis=0)
                    slow = slowest_s[peer] + self._trip_s(peer_delay_s, peer_s_per_bit)
                    slowest_s[switch, new] = np.where(near, slow, 0).max(axis=0)[new]
                    hops[switch, new] = reached
                    delay_s[switch, new] = delay[best, columns][new]
                    s_per_bit[switch, new] = bit[best, columns][new]
        self._hops, self._delay_s, self._s_per_bit = hops[leaves], delay_s[leaves], s_per_bit[leaves]
        self._slowest_s = float(slowest_s[leaves].max())

    def between(self, src: Ints, dst: Ints) -> tuple[Floats, Floats]:
        """The delay one way, and the seconds that a bit takes to be sent on each cable in turn."""
        leaves = self._leaf[src], self._leaf[dst]
        return (
            self._delay_s[leaves] + self._own_delay_s[src] + self._own_delay_s[dst],
            self._s_per_bit[leaves] + self._own_s_per_bit[src] + self._own_s_per_bit[dst],
        )

    @property
    def most_switches(self) -> int:
        """How many switches the longest of these paths crosses."""
        return int(self._hops.max()) + 1

    @property
    def longest_round_trip_s(self) -> float:
        """Of a full PAYLOAD and its ACK, on the slowest of all paths with the fewest cables."""
        own_s = self._trip_s(self._own_delay_s, self._own_s_per_bit).max()
        return float(self._slowest_s + 2 * own_s)

    def _trip_s(self, delay_s: Floats, s_per_bit: Floats) -> Floats:
        return 2 * delay_s + self._frame_and_ack_bits * s_per_bit


def _peers(topology: Topology, switch: str, number: dict[str, int]) -> tuple[Ints, Floats, Floats]:
    ports = [port for port in topology.ports[switch].values() if port.peer in number]
    cables = [topology.cables[port.cable] for port in ports]
    return (
        np.array([number[port.peer] for port in ports], dtype=np.int64),
        np.array([cable.delay_ns / 1e9 for cable in cables]).reshape(-1, 1),
        np.array([1 / cable.rate_bps for cable in cables]).reshape(-1, 1),
    )
