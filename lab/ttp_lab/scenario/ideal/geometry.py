"""How near hosts are to each other and to the cuts around them, by any path at all.

A distance is two numbers: the cables' delay, and the time to send a bit on each cable in turn. Each is
the least over all paths, so that together they bound the trip of a frame of any length.
"""

from collections.abc import Iterator

import numpy as np

from ttp_lab.flows import Floats, Ints
from ttp_topologies.cuts import Cuts, nested_cuts
from ttp_topologies.graph import Topology
from ttp_topologies.twins import Twins

#: A host's view of one cut around it. `near` is the distance to the nearest of the cut's cables. `far` is
#: that to the farthest, with the time to send on that cable but without its delay.
SIDE = np.dtype(
    [("cut", np.int64)]
    + [(name, float) for name in ("capacity_bps", "cables")]
    + [(name, float) for name in ("near_s", "near_s_per_bit", "far_s", "far_s_per_bit")]
)


class Geometry:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._number = {switch: index for index, switch in enumerate(topology.switches)}
        self._lengths = np.array([(cable.delay_ns / 1e9, 1 / cable.rate_bps) for cable in topology.cables])
        ports = [[topology.ports[host][port] for host in topology.hosts] for port in topology.host_ports]
        # These two are shaped (a host's ports, hosts).
        self._own = self._lengths[np.array([[port.cable for port in plane] for plane in ports])]
        self._leaf = np.array([[self._number[port.peer] for port in plane] for plane in ports])
        self._twins = Twins(topology, self._leaf)
        self._to_leaves = self._search(self._twins.firsts)
        #: Of each host's slowest cable.
        self.own_s_per_bit = self._own[..., 1].max(axis=0)

        levels = nested_cuts(topology)
        #: Shaped (levels, hosts). Cuts are numbered through all levels.
        self.sides = np.zeros((len(levels), topology.host_count), SIDE)
        self.hosts = self.sides[0]
        first = 0
        for sides, cuts in zip(self.sides, levels, strict=True):
            sides["cut"] = first + cuts.of_host
            sides["capacity_bps"] = cuts.capacity_bps[cuts.of_host]
            sides["cables"] = np.array([len(exits) for exits in cuts.exits])[cuts.of_host]
            first += len(cuts.exits)
        self.hosts["far_s_per_bit"] = self.own_s_per_bit
        for level, cuts in enumerate(levels[1:], 1):
            self._measure(level, cuts)

    def quickest(self, src: Ints, dst: Ints) -> tuple[Floats, Floats]:
        """A host's n-th port talks only to another's n-th."""
        lengths = np.minimum.reduce(
            [
                own[src] + self._to_leaves[self._twins.places(leaf[src], leaf[dst])] + own[dst]
                for own, leaf in zip(self._own, self._leaf, strict=True)
            ]
        )
        return lengths[:, 0], lengths[:, 1]

    def narrows(self, src: Ints, dst: Ints) -> Iterator[tuple[Floats, Floats]]:
        """For each cut that may limit a lone flow: the time for a bit, and the cables that share the work."""
        own_s_per_bit = 1 / self.hosts["capacity_bps"]  # its lanes may take all paths of all planes
        yield np.maximum(own_s_per_bit[src], own_s_per_bit[dst]), self.hosts["cables"][:1]
        for sides in self.sides[1:]:
            s_per_bit, cables, cut = 1 / sides["capacity_bps"], sides["cables"].copy(), sides["cut"].copy()
            if (s_per_bit > own_s_per_bit.min()).any():
                for hosts in (src, dst):
                    yield s_per_bit[hosts] * (cut[src] != cut[dst]), cables[hosts]

    def _search(self, leaves: Ints) -> Floats:
        """From each switch to each leaf, by Bellman and Ford. Going up and then down ends it soon."""
        topology, number = self.topology, self._number
        lengths = np.full((len(number), len(leaves), 2), np.inf)
        lengths[leaves, np.arange(len(leaves))] = 0
        steps = []
        for switch in sorted(number, key=topology.tiers.__getitem__):
            if ports := [port for port in topology.ports[switch].values() if port.peer in number]:
                cables = self._lengths[[port.cable for port in ports], None]
                steps.append((number[switch], np.array([number[port.peer] for port in ports]), cables))
        while True:
            before = lengths.copy()
            for row, peers, cables in steps:
                np.minimum(lengths[row], (lengths[peers] + cables).min(axis=0), out=lengths[row])
            if np.array_equal(before, lengths):
                return lengths
            steps.reverse()

    def _measure(self, level: int, cuts: Cuts) -> None:
        sides = self.sides[level]
        for cut, exits in enumerate(cuts.exits):
            hosts = np.flatnonzero(cuts.of_host == cut)
            rows = np.array([[self._number[switch]] for switch, _ in exits])
            lengths = np.minimum.reduce(
                [
                    own[hosts] + self._to_leaves[self._twins.places(rows, leaf[hosts])]
                    for own, leaf in zip(self._own, self._leaf, strict=True)
                ]
            )
            sides["near_s"][hosts], sides["near_s_per_bit"][hosts] = lengths.min(axis=0).T
            lengths[..., 1] += self._lengths[[cable for _, cable in exits], 1:]
            sides["far_s"][hosts], sides["far_s_per_bit"][hosts] = lengths.max(axis=0).T
