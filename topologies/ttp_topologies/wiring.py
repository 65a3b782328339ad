"""From a list of what joins what to a checked Topology with numbered ports."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ttp_input.errors import InputError
from ttp_input.units import format_rate
from ttp_topologies.graph import (
    MAX_CABLES,
    MAX_HOST_PORTS,
    MAX_HOSTS,
    MAX_PORT,
    MAX_SWITCHES,
    Cable,
    Medium,
    Topology,
    default_buffer_bytes,
    frames_in,
)
from ttp_topologies.parts import Parts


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


def wire(
    name: str, host_count: int, switches: Sequence[str], joins: Sequence[Join], scale_up: Collection[str] = ()
) -> Topology:
    """Each node's ports are numbered in the order of `joins`, but hosts' cables come first.

    `scale_up` names switches that may be a server's own even if they reach all hosts.
    """
    check_size(host_count, len(switches), len(joins))
    if host_count < 2:
        raise InputError(f"a fabric needs at least 2 hosts, and this has {host_count}")
    is_switch = set(switches)
    joins = [Join(b, a, medium) if b not in is_switch else Join(a, b, medium) for a, b, medium in joins]
    own = _servers_switches(host_count, switches, joins, scale_up)
    inside, joins = [join for join in joins if join.b in own], [join for join in joins if join.b not in own]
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
    topology = Topology(name, host_count, tuple(s for s in switches if s not in own), tuple(cables))
    check_planes(topology)
    return _with_servers(topology, inside) if inside else topology


def _servers_switches(
    host_count: int, switches: Sequence[str], joins: Sequence[Join], named: Collection[str]
) -> set[str]:
    """Those that join no other switch and only some of the hosts, beside a fabric that has all hosts."""
    is_switch = set(switches)
    joined = {node for join in joins if join.a in is_switch for node in join[:2]}
    hosts: defaultdict[str, set[str]] = defaultdict(set)
    for join in joins:
        if join.b not in joined:
            hosts[join.b].add(join.a)
    own = {switch for switch, its in hosts.items() if len(its) < host_count or switch in named}
    in_fabric = {join.a for join in joins if join.b not in own} - is_switch
    return own if len(in_fabric) == host_count else set()


def _with_servers(topology: Topology, inside: Sequence[Join]) -> Topology:
    """A server may have several switches, whose rates add up."""
    members: defaultdict[str, set[int]] = defaultdict(set)
    rates_bps: Counter[str] = Counter()
    for host, switch, medium in inside:
        members[switch].add(topology.host_index[host])
        rates_bps[host] += medium.rate_bps
    servers = sorted({tuple(sorted(hosts)) for hosts in members.values()})
    for member, count in Counter(member for server in servers for member in server).most_common(1):
        if count > 1:
            raise InputError(
                f"h{member} is on switches that each reach only a few other hosts, and not the same ones; a "
                "host can be in one server, and its other ports must reach all hosts"
            )
    scale_up = Medium(min(rates_bps.values()), max(join.medium.delay_ns for join in inside))
    note = (
        f"{topology.name}: switches like {next(iter(members))} are taken for servers' own scale-up switches, "
        f"with {format_rate(scale_up.rate_bps)} for each host"
    )
    return replace(topology, servers=tuple(servers), scale_up=scale_up, notes=(note,))


def check_planes(topology: Topology) -> None:
    """Every host must reach every other from each of its ports, through switches alone."""
    parts = Parts()
    for index in topology.fabric_cables:
        parts.join(topology.cables[index].a, topology.cables[index].b)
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
            f"{hosts[0]}'s switch {switch} reaches only {len(hosts)} of the {topology.host_count} hosts. "
            "Hosts don't forward, so one fabric must reach them all: join the rails by spines"
        )
    if (ports := len(planes["h0"])) > MAX_HOST_PORTS:
        raise InputError(f"h0 has {ports} ports; the limit is {MAX_HOST_PORTS}")
    for host, its_planes in planes.items():
        if len(its_planes) != ports:
            raise InputError(f"h0 has {ports} cables and {host} has {len(its_planes)}; all need as many")
        if its_planes != planes["h0"]:
            raise InputError(f"{host}'s cables must be listed in the same order of planes as h0's")


def _check_connected(topology: Topology, members: Mapping[str, Sequence[str]]) -> None:
    """`members` has the hosts of each group of joined switches."""
    parts = Parts()
    for hosts in members.values():
        parts.join(*hosts)
    for host in topology.hosts:
        if parts[host] != parts["h0"]:
            raise InputError(f"no path joins h0 and {host}")
    for switch in topology.switches:
        if switch not in topology.tiers:
            raise InputError(f"no path joins switch {switch} to any host")
