"""Folded Clos fabrics of two and three tiers."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ttp_input.errors import InputError
from ttp_topologies.graph import Medium, Topology, host_name
from ttp_topologies.parts import Parts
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
    #: Each host's in a plane. There are that many copies of each leaf.
    ports: int = 1
    #: Consecutive hosts take this many leaves in turn.
    rails: int = 1
    #: Hosts that the last leaves have room for, but don't have.
    vacant: int = 0

    @property
    def host_count(self) -> int:
        return self.pods * self.leaves * self.hosts - self.vacant

    def build(self, name: str) -> Topology:
        leaves = self.pods * self.leaves * self.ports
        spines, cores = self.pods * self.spines, self.spines * self.uplinks
        cables = leaves * (self.hosts + self.spines * self.bundles[0]) + self.pods * cores * self.bundles[1]
        check_size(self.host_count, self.planes * (leaves + spines + cores), self.planes * cables)
        switches = [
            f"{role}{number}"
            for role, count in (("leaf", leaves), ("spine", spines), ("core", cores))
            for number in range(self.planes * count)
        ]
        joins = [join for plane in range(self.planes) for join in self._joins(plane)]
        return wire(name, self.host_count, switches, joins)

    def _joins(self, plane: int) -> Iterator[Join]:
        leaves = self.leaves * self.ports
        for host in range(self.host_count):
            server, rail = divmod(host, self.rails)
            first = plane * self.pods * leaves + (server // self.hosts * self.rails + rail) * self.ports
            for leaf in range(first, first + self.ports):
                yield Join(host_name(host), f"leaf{leaf}", self.media[0])
        pods = range(plane * self.pods, (plane + 1) * self.pods)
        for pod in pods:
            for leaf in range(pod * leaves, (pod + 1) * leaves):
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


def rail_shape(servers: int, gpus: int, hosts: int, spines: int) -> Clos:
    """GPU n of each server is on rail n. A leaf serves one rail of `hosts` servers, and joins every spine."""
    groups = -(-servers // hosts)
    vacant = (groups * hosts - servers) * gpus
    return Clos(pods=1, leaves=groups * gpus, spines=spines, hosts=hosts, rails=gpus, vacant=vacant)


def without_cables(topology: Topology, share: float, seed: int) -> Topology:
    """Leave out a random `share` of the fabric cables, but none that the fabric needs to hold together."""
    wanted = round(share * len(topology.fabric_cables))
    if not wanted:
        return topology
    order = random.Random(seed).sample(topology.fabric_cables, len(topology.fabric_cables))
    # Removing cables in this order, and sparing each that has become a bridge, spares exactly
    # the spanning tree that is grown from the other end of the order.
    parts = Parts()
    spare = []
    for index in reversed(order):
        cable = topology.cables[index]
        if parts[cable.a] == parts[cable.b]:
            spare.append(index)
        parts.join(cable.a, cable.b)
    if wanted > len(spare):
        raise InputError(f"the fabric falls apart without {wanted} of its cables; it can spare {len(spare)}")
    gone = set(spare[len(spare) - wanted :])
    return replace(topology, cables=tuple(c for index, c in enumerate(topology.cables) if index not in gone))
