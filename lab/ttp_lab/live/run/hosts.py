"""TTPoE endpoints on a fabric's hosts. One process serves them all, with a socket in each namespace."""

import contextlib
import socket
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace

from ttp_lab.live.network.cables import CableEnd
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import Discipline
from ttp_lab.live.system.children import prioritised
from ttp_lab.scenario.endpoint_config import common_settings
from ttp_topologies.graph import Topology, host_name
from ttpoe.live import Bond, Endpoint, Link, Stream, open_socket
from ttpoe.nic import Counters
from ttpoe.settings import Settings

# Hosts and switches share the processor, and a timer must outlast an ordinary wait for it.
MIN_TIMEOUT_S = 0.02
# A controller or a switch takes seconds to restart, however fast the cables are.
MIN_GIVE_UP_S = 10.0

Channel = Link | Stream


class Hosts:
    def __init__(self, endpoints: dict[int, Endpoint | Bond]) -> None:
        self.endpoints = endpoints

    def totals(self) -> Counters:
        return sum((endpoint.totals() for endpoint in self.endpoints.values()), Counters())

    async def link(self, host: int, peer: int, vc: int) -> Channel:
        """This host's end of its TTP link with the peer, or with several planes, of its stream."""
        return await self.endpoints[host].connect(self.endpoints[peer].mac, vc)


def settings(
    topology: Topology,
    counting: Discipline,
    cc: str,
    payload_bytes: int | None = None,
    lanes: int | None = 1,
) -> Settings:
    payload_bytes = payload_bytes or topology.payload_bytes
    common = common_settings(
        topology,
        cc=cc,
        counting=counting,
        payload_bytes=payload_bytes,
        min_timeout_s=MIN_TIMEOUT_S,
        lanes=lanes,
    )
    return replace(common, give_up_s=max(common.give_up_ps * 1e-12, MIN_GIVE_UP_S))


@contextlib.asynccontextmanager
async def running(
    layout: Layout, hosts: Iterable[int], common: Settings, peers: Sequence[int] = ()
) -> AsyncIterator[Hosts]:
    """Endpoints on these hosts, each paced at its own cable's rate. `peers` has a count for every host."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(prioritised())
        endpoints = {}
        for host in hosts:
            stack.enter_context(layout.reserved(host_name(host)))
            own = replace(common, peers=max(peers[host], 1)) if peers else common
            endpoints[host] = _endpoint(layout, host_name(host), own)
            await stack.enter_async_context(endpoints[host])
        yield Hosts(endpoints)


def of_planes(topology: Topology, host: str, common: Settings) -> list[Settings]:
    cables = [topology.cables[topology.ports[host][plane].cable] for plane in topology.planes]
    return [replace(common, rate_bps=cable.rate_bps) for cable in cables]


def _endpoint(layout: Layout, host: str, common: Settings) -> Endpoint | Bond:
    topology = layout.topology
    sockets = [_socket(layout.end(host, plane)) for plane in topology.planes]
    each = of_planes(topology, host, common)
    return Bond(sockets, each) if len(sockets) > 1 else Endpoint(sockets[0], each[0])


def _socket(end: CableEnd) -> socket.socket:
    with end.namespace.entered():
        return open_socket(end.interface)
