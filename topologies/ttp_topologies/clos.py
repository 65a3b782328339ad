"""Folded Clos fabrics of two and three tiers."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import networkx as nx

from ttp_input.errors import InputError
from ttp_topologies.graph import Medium, Topology, host_name
from ttp_topologies.wiring import Join, check_size, wire

DEFAULT = Medium()


@dataclass(frozen=True, slots=True)
class Clos:
    """In a pod, every leaf joins every spine. Spine s of each pod joins the cores s, s + spines, ..."""

    pods: int
    leaves: int  # in a pod
    spines: int  # in a pod
    hosts: int  # on a leaf
    uplinks: int = 0  # cores that a spine joins
    #: Below the leaves, the spines and the cores.
    media: Sequence[Medium] = (DEFAULT, DEFAULT, DEFAULT)
    #: Parallel cables below the spines and the cores.
    bundles: Sequence[int] = (1, 1)
    #: Separate copies of the fabric. Each host has a port in each.
    planes: int = 1

    def build(self, name: str) -> Topology:
        leaves, spines, cores = self.pods * self.leaves, self.pods * self.spines, self.spines * self.uplinks
        cables = leaves * (self.hosts + self.spines * self.bundles[0]) + self.pods * cores * self.bundles[1]
        check_size(leaves * self.hosts, self.planes * (leaves + spines + cores), self.planes * cables)
        switches = [
            f"{role}{number}"
            for role, count in (("leaf", leaves), ("spine", spines), ("core", cores))
            for number in range(self.planes * count)
        ]
        joins = [join for plane in range(self.planes) for join in self._joins(plane)]
        return wire(name, leaves * self.hosts, switches, joins)

    def _joins(self, plane: int) -> Iterator[Join]:
        for host in range(self.pods * self.leaves * self.hosts):
            leaf = plane * self.pods * self.leaves + host // self.hosts
            yield Join(host_name(host), f"leaf{leaf}", self.media[0])
        pods = range(plane * self.pods, (plane + 1) * self.pods)
        for pod in pods:
            for leaf in range(pod * self.leaves, (pod + 1) * self.leaves):
                for spine in range(pod * self.spines, (pod + 1) * self.spines):
                    yield from [Join(f"leaf{leaf}", f"spine{spine}", self.media[1])] * self.bundles[0]
        cores = self.spines * self.uplinks
        for pod in pods:
            for core in range(cores):
                spine = pod * self.spines + core % self.spines
                yield from [
                    Join(f"spine{spine}", f"core{plane * cores + core}", self.media[2])
                ] * self.bundles[1]


def fat_tree(k: int, medium: Medium = DEFAULT) -> Topology:
    return fat_tree_shape(k, medium).build(f"fat-tree:k={k}")


def fat_tree_shape(k: int, medium: Medium = DEFAULT) -> Clos:
    if k < 2 or k % 2:
        raise InputError(f"a fat-tree's k must be even and at least 2, not {k}")
    half = k // 2
    return Clos(pods=k, leaves=half, spines=half, hosts=half, uplinks=half, media=(medium,) * 3)


def without_cables(topology: Topology, share: float, seed: int) -> Topology:
    """Leave out a random `share` of the fabric cables, but none that the fabric needs to hold together."""
    wanted = round(share * len(topology.fabric_cables))
    order = random.Random(seed).sample(topology.fabric_cables, len(topology.fabric_cables))
    # Removing cables in this order, and sparing each that has become a bridge, spares exactly
    # the spanning tree that is grown from the other end of the order.
    parts = nx.utils.UnionFind(topology.switches)
    spare = []
    for index in reversed(order):
        cable = topology.cables[index]
        if parts[cable.a] == parts[cable.b]:
            spare.append(index)
        parts.union(cable.a, cable.b)
    if wanted > len(spare):
        raise InputError(f"the fabric falls apart without {wanted} of its cables; it can spare {len(spare)}")
    gone = set(spare[len(spare) - wanted :])
    return replace(topology, cables=tuple(c for index, c in enumerate(topology.cables) if index not in gone))
