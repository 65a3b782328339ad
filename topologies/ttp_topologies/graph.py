"""A fabric as data: hosts, switches and the cables between their ports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ttp_input.errors import InputError, shown, unknown
from ttpoe.wire import HEADER_BYTES, PAYLOAD_BYTES, frame_bits, node_mac

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_HOSTS = 40_960
MAX_SWITCHES = 4096
MAX_CABLES = 131_072
MAX_PORT = 254
MAX_HOST_PORTS = 8
MAX_SEED = 2**32 - 1
#: The first queue of a port holds at least this many frames, however small its buffer. They are ACKs and
#: their like, of which a dozen can come from each port while one PAYLOAD leaves.
LEAST_CONTROL_FRAMES = 64
#: The P4 program holds a queue's depth in 19 bits.
MAX_BUFFER_FRAMES = 500_000
#: Slowing a fabric leaves each buffer this many frames, so that it still holds one from each of many ports.
_LEAST_SLOWED_FRAMES = 128


@dataclass(frozen=True, slots=True)
class Medium:
    """What a cable is like, the same in both directions."""

    rate_bps: int = 100_000_000_000
    delay_ns: int = 1000
    #: The share of frames lost at random.
    loss: float = 0.0
    #: The depth of each queue of a switch's port on this cable.
    buffer_frames: int | None = None
    #: Without either, a queue holds `default_buffer_bytes`.
    buffer_bytes: int | None = None


#: A GPU's link to its server's own switch, like NVLink 4's.
SCALE_UP = Medium(rate_bps=3_600_000_000_000, delay_ns=500)


def default_buffer_bytes(rate_bps: int, longest_delay_ns: int) -> int:
    """512 usual frames at 100 Gb/s and 1 us a cable. A faster or longer fabric gets as many round trips."""
    frames = -(-512 * rate_bps * longest_delay_ns // (100_000_000_000 * 1000))
    return max(frames, 512) * (HEADER_BYTES + PAYLOAD_BYTES)


def frames_in(buffer_bytes: int, payload_bytes: int = PAYLOAD_BYTES) -> int:
    return min(max(buffer_bytes // (HEADER_BYTES + payload_bytes), 1), MAX_BUFFER_FRAMES)


@dataclass(frozen=True, slots=True)
class Cable:
    """Joins two ports, numbered from 1. On a host's cable, `a` is the host."""

    a: str
    a_port: int
    b: str
    b_port: int
    rate_bps: int
    delay_ns: int
    loss: float
    buffer_frames: int
    #: If not 0, the buffer was sized in bytes, so it holds fewer frames when they are larger.
    buffer_bytes: int = 0

    @property
    def name(self) -> str:
        return f"{self.a}:{self.a_port}-{self.b}:{self.b_port}"


class Port(NamedTuple):
    """One end of a cable, and what is at the other."""

    cable: int  # index in Topology.cables
    end: int  # 0 at the cable's `a`, 1 at its `b`
    peer: str
    peer_port: int


def host_name(host: int) -> str:
    return f"h{host}"


def host_node(host: int) -> int:
    """The host's TTPoE node id."""
    return host + 1


def host_mac(host: int) -> int:
    return node_mac(host_node(host))


def host_ip(host: int) -> str:
    """The host's address in 10.0.0.0/8."""
    return "10." + ".".join(map(str, host_node(host).to_bytes(3)))


@dataclass(frozen=True, eq=False)
class Topology:
    """A connected fabric. Hosts are h0, h1, ... by server or else by leaf, on their leaves' lowest ports.

    A host has a port or several in each plane, and usually there is one plane.
    """

    name: str
    host_count: int
    switches: tuple[str, ...]
    cables: tuple[Cable, ...]
    #: The number that each host had in the file it was read from, where that numbers them otherwise.
    file_ids: tuple[int, ...] = ()
    #: What the user should know about how their file was read.
    notes: tuple[str, ...] = field(default=())
    #: The largest payload that the fabric is made for. Its MTU and its timers follow from this.
    payload_bytes: int = PAYLOAD_BYTES
    #: The hosts that share each scale-up switch. Such a switch is not among `switches`, and sees no frames.
    servers: tuple[tuple[int, ...], ...] = ()
    #: Each host's link to that switch.
    scale_up: Medium = SCALE_UP
    #: All rates are this many times lower than the user's, in a run that was shrunk.
    slowed_by: int = 1

    @cached_property
    def server_of(self) -> tuple[int, ...]:
        """For each host, a number that only the hosts of its server have."""
        firsts = {host: server[0] for server in self.servers for host in server}
        return tuple(firsts.get(host, host) for host in range(self.host_count))

    def share_server(self, these: NDArray[np.int64], those: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each pair of hosts. What those send each other never enters the fabric."""
        import numpy as np  # the commands' help imports this module

        server_of = np.array(self.server_of)
        shared: NDArray[np.bool_] = server_of[these] == server_of[those]
        return shared

    @property
    def scale_up_trip_ps(self) -> int:
        """From one host to another through their server's switch."""
        return 2000 * self.scale_up.delay_ns

    @property
    def frame_bits(self) -> int:
        """What a full PAYLOAD takes of a cable."""
        return frame_bits(self.payload_bytes)

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return tuple(map(host_name, range(self.host_count)))

    @cached_property
    def host_index(self) -> Mapping[str, int]:
        return {name: index for index, name in enumerate(self.hosts)}

    @cached_property
    def ports(self) -> Mapping[str, Mapping[int, Port]]:
        """The ports of every host and switch, by number."""
        ports: dict[str, dict[int, Port]] = {node: {} for node in self.hosts + self.switches}
        for index, cable in enumerate(self.cables):
            ports[cable.a][cable.a_port] = Port(index, 0, cable.b, cable.b_port)
            ports[cable.b][cable.b_port] = Port(index, 1, cable.a, cable.a_port)
        return ports

    @cached_property
    def fabric_cables(self) -> tuple[int, ...]:
        """The indexes of the cables that join two switches."""
        return tuple(index for index, cable in enumerate(self.cables) if cable.a not in self.host_index)

    @cached_property
    def tiers(self) -> Mapping[str, int]:
        """Each node's distance from the nearest host: 0 for hosts, 1 for leaves, and so on."""
        tiers = dict.fromkeys(self.hosts, 0)
        queue = list(self.hosts)
        for node in queue:
            for port in self.ports[node].values():
                if port.peer not in tiers:
                    tiers[port.peer] = tiers[node] + 1
                    queue.append(port.peer)
        return tiers

    @property
    def host_ports(self) -> range:
        """The numbers of each host's ports."""
        return range(1, len(self.ports[self.hosts[0]]) + 1)

    @cached_property
    def planes(self) -> range:
        """Their numbers. Unless hosts have several ports in a plane, they are those of the ports."""
        return range(1, max(self.plane_of.values()) + 1)

    def ports_in(self, plane: int) -> list[int]:
        """The numbers of each host's ports in a plane."""
        ports = self.ports[self.hosts[0]]
        return [number for number, port in ports.items() if self.plane_of[port.peer] == plane]

    def mac_of(self, host: int, port: int) -> int:
        """A fabric knows an address on one port only, so a host's further ports in it have local ones."""
        earlier = self._earlier_ports[port]
        return host_mac(host) ^ (earlier << 2 | 2) << 40 if earlier else host_mac(host)

    @cached_property
    def _earlier_ports(self) -> Mapping[int, int]:
        return {port: place for plane in self.planes for place, port in enumerate(self.ports_in(plane))}

    @cached_property
    def plane_of(self) -> Mapping[str, int]:
        """Each switch's plane, in the order of `switches`."""
        planes: dict[str, int] = {}
        for first in self.ports[self.hosts[0]].values():
            queue = [first.peer] * (first.peer not in planes)
            planes.setdefault(first.peer, max(planes.values(), default=0) + 1)
            for switch in queue:
                for port in self.ports[switch].values():
                    if port.peer not in planes and port.peer not in self.host_index:
                        planes[port.peer] = planes[switch]
                        queue.append(port.peer)
        return {switch: planes[switch] for switch in self.switches}

    @cached_property
    def host_rate_bps(self) -> int:
        """The rate of the slowest host cable."""
        return min(cable.rate_bps for cable in self.cables if cable.a in self.host_index)

    def host(self, name: str) -> int:
        """The index of the host that a user named."""
        if name not in self.host_index:
            raise InputError(f"no host {shown(name)}: {self.name} has h0 to h{self.host_count - 1}")
        return self.host_index[name]

    def cable_named(self, name: str) -> int:
        """The index of the cable that a user named `A-B`, with each end as `node` or `node:port`."""
        a, dash, b = name.lower().partition("-")
        if not dash:
            raise InputError(f"{shown(name)} is not a cable; name both ends, as in leaf0-spine1")
        return self.cable_between(a, b)

    def cable_between(self, a: str, b: str) -> int:
        found = sorted(self._cables_at(a) & self._cables_at(b))
        if not found or a.partition(":")[0] == b.partition(":")[0]:
            raise InputError(f"no cable joins {shown(a)} and {shown(b)}")
        if len(found) > 1:
            first = self.cables[found[0]]
            raise InputError(f"several cables join {a} and {b}; add a port, as in {first.a}:{first.a_port}")
        return found[0]

    def _cables_at(self, end: str) -> set[int]:
        node, _, wanted = end.partition(":")
        if node not in self.ports:
            raise InputError(unknown("switch or host", node, self.switches + self.hosts))
        return {port.cable for number, port in self.ports[node].items() if wanted in ("", str(number))}

    def with_buffer(self, frames: int) -> Topology:
        cables = tuple(replace(cable, buffer_frames=frames, buffer_bytes=0) for cable in self.cables)
        return replace(self, cables=cables)

    def with_room_for(self, payload_bytes: int) -> Topology:
        """A fabric that also carries payloads of this size."""
        if payload_bytes <= self.payload_bytes:
            return self
        cables = tuple(
            replace(c, buffer_frames=frames_in(c.buffer_bytes, payload_bytes)) if c.buffer_bytes else c
            for c in self.cables
        )
        return replace(self, cables=cables, payload_bytes=payload_bytes)

    def slowed(self, factor: int, keeps_buffers: bool = False) -> Topology:
        """With all rates divided by the factor, and the buffers too, as far as they can be."""

        def slower(cable: Cable) -> Cable:
            least = cable.buffer_frames if keeps_buffers else min(cable.buffer_frames, _LEAST_SLOWED_FRAMES)
            frames = max(cable.buffer_frames // factor, least)
            return replace(cable, rate_bps=cable.rate_bps // factor, buffer_frames=frames, buffer_bytes=0)

        scale_up = replace(self.scale_up, rate_bps=max(self.scale_up.rate_bps // factor, 1))
        return replace(self, cables=tuple(map(slower, self.cables)), scale_up=scale_up, slowed_by=factor)

    def scaled(self, host_rate_bps: int, delay_ns: int, buffer_frames: int) -> Topology:
        """The same graph for a slower target. All rates keep their ratio to the slowest host cable's."""
        cables = tuple(
            replace(
                cable,
                rate_bps=max(1, cable.rate_bps * host_rate_bps // self.host_rate_bps),
                delay_ns=delay_ns,
                buffer_frames=buffer_frames,
                buffer_bytes=0,
            )
            for cable in self.cables
        )
        scale_up_bps = max(1, self.scale_up.rate_bps * host_rate_bps // self.host_rate_bps)
        return replace(self, cables=cables, scale_up=replace(self.scale_up, rate_bps=scale_up_bps))
