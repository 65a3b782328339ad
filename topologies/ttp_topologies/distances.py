"""How far hosts are from each other along the shortest paths of an idle fabric."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ttp_input.errors import InputError
from ttp_topologies.graph import MAX_SWITCHES, Topology
from ttp_topologies.twins import Twins
from ttpoe.wire import frame_bits

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_MOST_CELLS = 1 << 18


class Distances:
    """Of the paths with the fewest cables, the quickest. Hosts are measured in their first plane.

    Hosts more than `limit` switches apart are refused, before the search has gone any further.
    """

    def __init__(self, topology: Topology, limit: int = MAX_SWITCHES) -> None:
        self._frame_and_ack_bits = topology.frame_bits + frame_bits(0)
        number = {switch: index for index, switch in enumerate(topology.switches)}
        own = [topology.cables[topology.ports[host][1].cable] for host in topology.hosts]
        self._leaf = np.array([number[cable.b] for cable in own])
        self._twins = Twins(topology, self._leaf)
        leaves, firsts = np.unique(self._leaf), self._twins.firsts
        self._own_delay_s = np.array([cable.delay_ns / 1e9 for cable in own])
        self._own_s_per_bit = np.array([1 / cable.rate_bps for cable in own])

        # A breadth-first search from all kinds of leaves at once.
        shape = len(number), len(firsts)
        hops, delay_s, s_per_bit = np.full(shape, -1), np.full(shape, np.inf), np.full(shape, np.inf)
        slowest_s = np.zeros(shape)
        for table in (hops, delay_s, s_per_bit):
            table[firsts, np.arange(len(firsts))] = 0
        batches, reached = list(_batches(topology, number, len(firsts))), 0
        while (hops[leaves] < 0).any():
            frontier, reached = hops == reached, reached + 1
            if reached == limit:
                raise InputError(f"{topology.name}: two hosts are over the limit of {limit} switches apart")
            for switches, peer, peer_delay_s, peer_s_per_bit in batches:
                near = frontier[peer]  # shaped (switches, cables, columns)
                row, column = np.nonzero((hops[switches] < 0) & near.any(axis=1))
                # From here on, a row for each switch and column that is newly reached, with all its cables.
                new, near, beyond = (
                    (switches[row], column),
                    near[row, :, column],
                    (peer[row], column[:, None]),
                )
                delay, bit = delay_s[beyond] + peer_delay_s[row], s_per_bit[beyond] + peer_s_per_bit[row]
                best = np.arange(len(row)), np.where(near, self._trip_s(delay, bit), np.inf).argmin(axis=1)
                slow = slowest_s[beyond] + self._trip_s(peer_delay_s[row], peer_s_per_bit[row])
                slowest_s[new] = np.where(near, slow, 0).max(axis=1)
                hops[new], delay_s[new], s_per_bit[new] = reached, delay[best], bit[best]
        self._hops, self._delay_s, self._s_per_bit = hops[leaves], delay_s, s_per_bit
        self._slowest_s = float(slowest_s[leaves].max())

    def between(self, src: Ints, dst: Ints) -> tuple[Floats, Floats]:
        """The delay one way, and the seconds that a bit takes to be sent on each cable in turn."""
        leaves = self._twins.places(self._leaf[src], self._leaf[dst])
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


def _batches(
    topology: Topology, number: dict[str, int], columns: int
) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
    """Some switches with equally many cables to others; and the cables' peers, delays and bit times."""
    delay_s, s_per_bit = np.array([(cable.delay_ns / 1e9, 1 / cable.rate_bps) for cable in topology.cables]).T
    by_count = defaultdict(list)
    for switch, index in number.items():
        ports = topology.ports[switch].values()
        if rows := [(index, number[port.peer], port.cable) for port in ports if port.peer in number]:
            by_count[len(rows)].append(rows)
    for count, alike in by_count.items():
        size = max(1, _MOST_CELLS // (count * columns))
        for start in range(0, len(alike), size):
            switches, peers, cables = np.array(alike[start : start + size]).transpose(2, 0, 1)
            yield switches[:, 0], peers, delay_s[cables], s_per_bit[cables]
