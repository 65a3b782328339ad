"""From a list of what joins what to a checked Topology with numbered ports."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx

from ttp_input.errors import InputError
from ttp_topologies.graph import (
    MAX_CABLES,
    MAX_HOSTS,
    MAX_PORT,
    MAX_SWITCHES,
    Cable,
    Medium,
    Topology,
    default_buffer_bytes,
    frames_in,
)


class Join(NamedTuple):
    a: str
    b: str
    medium: Medium


def check_size(hosts: int = 0, switches: int = 0, cables: int = 0) -> None:
    """Call this before building anything, so that too large a fabric is refused before it costs anything."""
    counts = ("hosts", hosts, MAX_HOSTS), ("switches", switches, MAX_SWITCHES), ("cables", cables, MAX_CABLES)
    for what, count, limit in counts:
        if count > limit:
            raise InputError(f"that makes {count:,} {what}; the limit is {limit:,}")


def wire(name: str, host_count: int, switches: Sequence[str], joins: Sequence[Join]) -> Topology:
    """Each node's ports are numbered in the order of `joins`, but hosts' cables come first."""
    check_size(host_count, len(switches), len(joins))
    if host_count < 2:
        raise InputError(f"a fabric needs at least 2 hosts, and this has {host_count}")
    is_switch = set(switches)
    joins = [Join(b, a, medium) if b not in is_switch else Join(a, b, medium) for a, b, medium in joins]
    used: Counter[str] = Counter()
    cables = []
    longest_delay_ns = max((join.medium.delay_ns for join in joins), default=0)
    for a, b, medium in sorted(joins, key=lambda join: join.a in is_switch):
        used[a] += 1
        used[b] += 1
        size = medium.buffer_bytes or default_buffer_bytes(medium.rate_bps, longest_delay_ns)
        buffer = (medium.buffer_frames, 0) if medium.buffer_frames else (frames_in(size), size)
        cables.append(Cable(a, used[a], b, used[b], medium.rate_bps, medium.delay_ns, medium.loss, *buffer))
    for node, ports in used.most_common(1):
        if ports > MAX_PORT:
            raise InputError(f"{node} needs {ports} ports; the limit is {MAX_PORT}")
    topology = Topology(name, host_count, tuple(switches), tuple(cables))
    check_planes(topology)
    return topology


def check_planes(topology: Topology) -> None:
    """Every host must reach every other from each of its ports, through switches alone."""
    parts = nx.utils.UnionFind(topology.switches)
    for index in topology.fabric_cables:
        parts.union(topology.cables[index].a, topology.cables[index].b)
    planes = {host: [parts[port.peer] for port in topology.ports[host].values()] for host in topology.hosts}
    members: defaultdict[str, list[str]] = defaultdict(list)
    for host, its_planes in planes.items():
        if not its_planes:
            raise InputError(f"{host} has no cable")
        for part in dict.fromkeys(its_planes):
            members[part].append(host)
    _check_connected(topology, members)
    smallest, hosts = min(members.items(), key=lambda item: len(item[1]))
    if len(hosts) < topology.host_count:
        switch = next(port.peer for port in topology.ports[hosts[0]].values() if parts[port.peer] == smallest)
        raise InputError(
            f"{hosts[0]}'s switch {switch} reaches only {len(hosts)} of the {topology.host_count} hosts, "
            "as a server's own switch does; that is not supported: each port of a host must reach all hosts"
        )
    for host, its_planes in planes.items():
        if len(set(its_planes)) < len(its_planes):
            raise InputError(
                f"{host} has two cables into one fabric, which is not supported: a host has one port in "
                "each plane, and no cable joins two planes"
            )
        if its_planes != planes["h0"]:
            raise InputError(f"{host}'s cables must be listed in the same order of planes as h0's")


def _check_connected(topology: Topology, members: Mapping[str, Sequence[str]]) -> None:
    """`members` has the hosts of each group of joined switches."""
    parts = nx.utils.UnionFind(topology.hosts)
    for hosts in members.values():
        parts.union(*hosts)
    for host in topology.hosts:
        if parts[host] != parts["h0"]:
            raise InputError(f"no path joins h0 and {host}")
    for switch in topology.switches:
        if switch not in topology.tiers:
            raise InputError(f"no path joins switch {switch} to any host")
