"""A host's NICs, one for each plane, with their sockets, their memory and their connections."""

import asyncio
import contextlib
import ctypes
import dataclasses
import logging
import os
import secrets
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Self, TypeVar

from ttpoe import wire
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import MAX_PLANES, Failure, Link, Message
from ttpoe.live.connection import Connection, LinkError
from ttpoe.live.driver import Port, shared_driver
from ttpoe.live.memory import MAX_REGIONS, Arrival, Buffer, Memory, Region
from ttpoe.live.sockets import mac_of
from ttpoe.nic import Counters, Host, Nic
from ttpoe.settings import Settings

MIN_INBOX_BYTES = 1 << 14
_MIN_CATCH_UP_PS, _MAX_CATCH_UP_PS = 10**9, 10**10
_MESSAGE_LINK, _LINK_NIC = Message.offset_of("link"), Link.offset_of("nic")
_FLUSH_STEP_S = 0.001
_FLUSH_STEPS = 100

_log = logging.getLogger(__name__)

C = TypeVar("C", bound=Connection)


class Adapter(ABC, Generic[C]):
    """What an Endpoint and a Bond share."""

    _port: Port
    _memory: Memory

    def __init__(
        self,
        sockets: Sequence[socket.socket],
        settings: Sequence[Settings],
        mac: int | str | None,
        ip: int,
        inbox_bytes: int,
    ) -> None:
        if not 1 <= len(sockets) <= MAX_PLANES:
            raise ValueError(f"a host needs from 1 to {MAX_PLANES} sockets, not {len(sockets)}")
        self.mac, *others = {_mac_number(mac_of(sock) if mac is None else mac) for sock in sockets}
        if others:
            raise ValueError("a host must have the same MAC address in every plane")
        self._sockets = list(sockets)
        self._host = Host(max(settings, key=lambda each: each.max_links), len(sockets), regions=MAX_REGIONS)
        nics = [self._make_nic(own, ip, inbox_bytes) for _, own in zip(sockets, settings, strict=True)]
        self._nics, self._settings = {nic.address: nic for nic in nics}, settings[0]
        self._by_leader: dict[int, C] = {}
        self._by_stripe: dict[tuple[int, int], C] = {}
        self._ended_totals = Counters()
        self._backlog: asyncio.Queue[C | None] = asyncio.Queue()
        self._running = False

    async def __aenter__(self) -> Self:
        self._news_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._port = shared_driver().attach(self._host.address, self._sockets, self._news_fd)
        self._memory = Memory(self._host, self._port, self._connection_at)
        asyncio.get_running_loop().add_reader(self._news_fd, self._take_news)
        self._running = True
        self.announce()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            for _step in range(_FLUSH_STEPS):  # the peers are owed their last acknowledgements
                if not any(nic.record["reply_count"] for nic in self._nics.values()):
                    break
                await asyncio.sleep(_FLUSH_STEP_S)
        finally:
            self._stop()

    @property
    def late_s(self) -> float:
        """The longest time for which a cable stood idle only because the processor was busy."""
        return max(int(nic.record["late_ps"]) for nic in self._nics.values()) * 1e-12

    @property
    def give_up_s(self) -> float:
        """A link fails when it has waited this long for an answer."""
        return self._settings.give_up_ps * 1e-12

    def totals(self) -> Counters:
        """Of all TTP links so far."""
        return sum((nic.totals() for nic in self._nics.values()), self._ended_totals)

    def announce(self) -> None:
        """Make this host known to its switch in each plane."""
        for sock in self._sockets:
            with contextlib.suppress(OSError):  # on a cable that is down, it is lost like any other
                sock.send(wire.announcement(self.mac), socket.MSG_DONTWAIT)

    def register(self, buffer: Buffer, on_write: Callable[[Arrival], object] | None = None) -> Region:
        """Let peers that have the region's key read a buffer, and write to it unless it is read-only.

        The event loop calls `on_write` for each write, once all of it is there.
        """
        self._check_running()
        return self._memory.add(buffer, on_write)

    async def accept(self) -> C:
        """The next connection that a peer opened. One that both ends opened at once is not among them."""
        self._check_running()
        connection = await self._backlog.get()
        if connection is None:
            self._backlog.put_nowait(None)
            raise LinkError("the endpoint is closed", Failure.ABORTED)
        return connection

    @abstractmethod
    def _make_connection(self, nic: Nic, address: int) -> C: ...

    def _make_nic(self, settings: Settings, ip: int, inbox_bytes: int) -> Nic:
        # The burst that makes up for a late start must fit easily in a switch's queue.
        catch_up_ps = settings.frame_ps * settings.buffer_frames // 4
        return Nic(
            # A restarted host must not repeat its ids.
            dataclasses.replace(settings, seed=secrets.randbits(64)),
            self.mac,
            ip,
            inbox_bytes=inbox_bytes,
            catch_up_ps=min(max(catch_up_ps, _MIN_CATCH_UP_PS), _MAX_CATCH_UP_PS),
            host=self._host,
        )

    async def _connect(self, peer_mac: int | str, vc: int, peer_ip: int) -> C:
        if vc not in range(wire.VC_COUNT):
            raise ValueError(f"vc must be 0, 1 or 2, not {vc}")
        if (mac := _mac_number(peer_mac)) == self.mac:
            raise ValueError("a host can't open a link to itself")
        self._check_running()
        with self._port:
            leaders = [self._port.call(Call.OPEN_LINK, nic, mac, peer_ip, vc) for nic in self._nics]
            if not any(leaders):
                raise LinkError(f"all {self._settings.max_links} links are in use", Failure.REFUSED)
            (connection,) = {self._connection_at(address) for address in leaders if address}
        await connection.opened()
        return connection

    def _check_running(self) -> None:
        if not self._running:
            raise LinkError("the endpoint is not running: use it in `async with`", Failure.ABORTED)

    def _stripe_of(self, leader: int) -> tuple[int, int]:
        record = self._nics[_load(leader + _LINK_NIC)].link(leader)[0]
        return int(record["key"]), int(record["session"])

    def _connection_at(self, leader: int) -> C:
        if leader not in self._by_leader:
            nic, stripe = self._nics[_load(leader + _LINK_NIC)], self._stripe_of(leader)
            if stripe in self._by_stripe:
                self._by_stripe[stripe].adopt(nic, leader)
            else:
                self._by_stripe[stripe] = self._make_connection(nic, leader)
                if nic.link(leader)["accepted"][0]:
                    self._offer(self._by_stripe[stripe])
            self._by_leader[leader] = self._by_stripe[stripe]
        return self._by_leader[leader]

    def _offer(self, connection: C) -> None:
        if self._backlog.qsize() >= self._settings.max_links:
            # A host that only offers its memory never accepts, and must not fill up with links that are over.
            for waiting in [self._backlog.get_nowait() for _ in range(self._backlog.qsize())]:
                if waiting is None or not waiting.is_spent:
                    self._backlog.put_nowait(waiting)
        if self._backlog.qsize() < self._settings.max_links:
            self._backlog.put_nowait(connection)
        else:
            connection.abort()

    def _take_news(self) -> None:
        os.eventfd_read(self._news_fd)
        refused = []
        with self._port:
            self._port.record["told"] = False
            self._dispatch_news()
            for record in (nic.record for nic in self._nics.values() if nic.record["refused_gateway"]):
                refused.append((int(record["refused_node"]), wire.format_mac(int(record["refused_gateway"]))))
                record["refused_gateway"] = 0
        for node, gateway in refused:
            _log.warning(
                "refused a TTP link from node %06x behind the gateway %s: gateways are not supported, "
                "so use TTP over IPv4 to reach another network",
                node,
                gateway,
            )

    def _dispatch_news(self) -> None:
        """Ends come last, since they release the links that the other news names."""
        changed: dict[C, int] = {}
        for nic in self._nics:
            while leader := invoke(Call.TAKE_CHANGED, nic):
                changed[self._connection_at(leader)] = leader
        self._memory.take_arrivals()
        for nic in self._nics:
            while message := invoke(Call.TAKE_FINISHED, nic):
                self._by_leader[_load(message + _MESSAGE_LINK)].on_finished(message)
        for connection, leader in changed.items():
            stripe = self._stripe_of(leader)
            if released := connection.on_changed():
                self._ended_totals += Connection.counters(connection)
                del self._by_stripe[stripe]
                for address in released:
                    del self._by_leader[address]

    def _stop(self) -> None:
        self._running = False
        asyncio.get_running_loop().remove_reader(self._news_fd)
        self._port.driver.detach(self._port)
        self._dispatch_news()
        for connection in self._by_stripe.values():
            connection.abort()
        self._dispatch_news()
        os.close(self._news_fd)
        for sock in self._sockets:
            sock.close()
        self._backlog.put_nowait(None)


def _mac_number(mac: int | str) -> int:
    number = wire.parse_mac(mac) if isinstance(mac, str) else int(mac)
    if not 0 < number < 1 << 48 or number >> 40 & 1:
        raise ValueError(f"{mac!r} is not one host's MAC address")
    return number


def _load(address: int) -> int:
    return ctypes.c_int64.from_address(address).value
