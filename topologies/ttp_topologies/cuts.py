"""The cuts that limit a fabric's traffic: around each host, each leaf, each pod."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_topologies.graph import Topology
from ttp_topologies.parts import Parts


class Cuts(NamedTuple):
    """A division of the hosts into groups, with the cables that leave each group."""

    of_host: NDArray[np.int64]
    capacity_bps: NDArray[np.float64]
    #: Those cables, each as its end inside the group and its index.
    exits: list[list[tuple[str, int]]]


def nested_cuts(topology: Topology) -> list[Cuts]:
    """From single hosts outwards: leaves, then the parts that hold together below each higher tier."""
    tiers = topology.tiers
    parts = Parts()
    levels = [_cuts(topology, {node: node for node in tiers})]
    # A cable within a tier joins its ends only after those from below have, so that each leaf is a cut.
    heights = [tiers[cable.a] + tiers[cable.b] for cable in topology.cables]
    for height in sorted(set(heights)):
        for cable, its_height in zip(topology.cables, heights, strict=True):
            if its_height == height:
                parts.join(cable.a, cable.b)
        cuts = _cuts(topology, {node: parts[node] for node in tiers})
        if len(cuts.capacity_bps) > 1:
            levels.append(cuts)
    return levels


def _cuts(topology: Topology, part_of: Mapping[str, str]) -> Cuts:
    numbers: dict[str, int] = {}
    of_host = [numbers.setdefault(part_of[host], len(numbers)) for host in topology.hosts]
    exits: list[list[tuple[str, int]]] = [[] for _ in numbers]
    for index, cable in enumerate(topology.cables):
        for inner, outer in ((cable.a, cable.b), (cable.b, cable.a)):
            if part_of[inner] != part_of[outer] and part_of[inner] in numbers:
                exits[numbers[part_of[inner]]].append((inner, index))
    capacity_bps = [sum(topology.cables[index].rate_bps for _, index in own) for own in exits]
    return Cuts(np.array(of_host, dtype=np.int64), np.array(capacity_bps, dtype=np.float64), exits)
