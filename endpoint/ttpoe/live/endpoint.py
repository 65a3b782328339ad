"""A host's end of a cable: a socket, a NIC, and the links on it."""

import asyncio
import contextlib
import ctypes
import dataclasses
import logging
import os
import secrets
import socket
from ipaddress import IPv4Address
from typing import Self

from ttpoe import wire
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, Message
from ttpoe.live.driver import Port, shared_driver
from ttpoe.live.link import Link, LinkError
from ttpoe.nic import Counters, Nic
from ttpoe.settings import Settings

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOCKET_BUFFER_BYTES = 4 << 20
_MIN_INBOX_BYTES = 1 << 14
_MIN_CATCH_UP_PS, _MAX_CATCH_UP_PS = 10**9, 10**10
_MESSAGE_LINK = Message.offset_of("link")
_FLUSH_STEP_S = 0.001
_FLUSH_STEPS = 100

_log = logging.getLogger(__name__)


def open_socket(interface: str, *, over_ip: bool = False) -> socket.socket:
    """A raw socket on an interface of the calling thread's namespace. It needs CAP_NET_RAW.

    With `over_ip` it takes IPv4 frames too.
    """
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    try:
        sock.bind((interface, _ETH_P_ALL if over_ip else wire.ETHERTYPE))
    except OSError as error:
        sock.close()
        raise OSError(error.errno, error.strerror, interface) from None
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
    with contextlib.suppress(PermissionError):  # only CAP_NET_ADMIN may pass the system's limit
        sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _SOCKET_BUFFER_BYTES)
    return sock


def _mac_number(mac: int | str) -> int:
    number = wire.parse_mac(mac) if isinstance(mac, str) else int(mac)
    if not 0 < number < 1 << 48 or number >> 40 & 1:
        raise ValueError(f"{mac!r} is not one host's MAC address")
    return number


class Endpoint:
    """Use it in `async with`. Leaving closes the socket, and aborts the links that are not closed.

    The socket may be any that carries whole Ethernet frames; give `mac` unless it is from `open_socket`.
    Each link holds up to `inbox_bytes` that the application has not read, and then holds up its sender.
    """

    _port: Port

    def __init__(
        self,
        sock: socket.socket,
        settings: Settings,
        ip: str | None = None,
        *,
        mac: int | str | None = None,
        inbox_bytes: int = 1 << 19,
    ) -> None:
        if inbox_bytes < _MIN_INBOX_BYTES:
            raise ValueError(f"inbox_bytes must be at least {_MIN_INBOX_BYTES}, not {inbox_bytes}")
        if mac is None and sock.family != socket.AF_PACKET:
            raise ValueError("this socket has no MAC address of its own: give one")
        self.mac = _mac_number(int.from_bytes(sock.getsockname()[4]) if mac is None else mac)
        self._socket, self._driver = sock, shared_driver()
        # The burst that makes up for a late start must fit easily in a switch's queue.
        catch_up_ps = settings.frame_ps * settings.buffer_frames // 4
        self._nic = Nic(
            # A restarted host must not repeat its ids.
            dataclasses.replace(settings, seed=secrets.randbits(64)),
            self.mac,
            int(IPv4Address(ip or 0)),
            inbox_bytes=inbox_bytes,
            catch_up_ps=min(max(catch_up_ps, _MIN_CATCH_UP_PS), _MAX_CATCH_UP_PS),
        )
        self._links: dict[int, Link] = {}
        self._backlog: asyncio.Queue[Link | None] = asyncio.Queue()
        self._ended_totals = Counters()
        self._running = False

    async def __aenter__(self) -> Self:
        invoke(Call.NEXT_TIME, self._nic.address)  # so that it is compiled before any link's timer runs
        self._news_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._port = self._driver.attach(self._nic.address, self._socket.fileno(), self._news_fd)
        asyncio.get_running_loop().add_reader(self._news_fd, self._take_news)
        self._running = True
        self.announce()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            for _step in range(_FLUSH_STEPS):  # the peers are owed their last acknowledgements
                if self._nic.record["reply_count"] == 0:
                    break
                await asyncio.sleep(_FLUSH_STEP_S)
        finally:
            self._stop()

    @property
    def late_s(self) -> float:
        """The time for which the cable stood idle only because the processor was busy."""
        return int(self._nic.record["late_ps"]) * 1e-12

    @property
    def links(self) -> list[Link]:
        """Those that have not ended."""
        return list(self._links.values())

    def totals(self) -> Counters:
        """Of all links so far."""
        return self._ended_totals + self._nic.totals()

    def announce(self) -> None:
        """Make this host known to its switch."""
        with contextlib.suppress(OSError):  # on a cable that is down, it is lost like any other
            self._socket.send(wire.announcement(self.mac), socket.MSG_DONTWAIT)

    async def connect(self, peer_mac: int | str, vc: int = wire.DATA_VC, ip: str | None = None) -> Link:
        """The link with a peer on a VC, opened unless either end has done so. With `ip`, it uses IPv4."""
        mac, peer_ip = self.check_peer(peer_mac, vc), int(IPv4Address(ip or 0))
        if peer_ip and not self._nic.record["ip"]:
            raise ValueError("a link over IPv4 needs an endpoint that has an `ip`")
        self._check_running()
        with self._port:
            address = invoke(Call.OPEN_LINK, self._nic.address, mac, peer_ip, vc, self._driver.now_ps())
            if address == 0:
                raise LinkError(f"all {self._nic.settings.max_links} links are in use", Failure.REFUSED)
            link = self._link_at(address)
        self._driver.wake()
        await link.opened()
        return link

    async def accept(self) -> Link:
        """The next link that a peer opened. One that both ends opened at once is not among them."""
        self._check_running()
        link = await self._backlog.get()
        if link is None:
            self._backlog.put_nowait(None)
            raise LinkError("the endpoint is closed", Failure.ABORTED)
        return link

    def check_peer(self, peer_mac: int | str, vc: int) -> int:
        """The peer's MAC address as a number, if this endpoint could have such a link."""
        if vc not in range(wire.VC_COUNT):
            raise ValueError(f"vc must be 0, 1 or 2, not {vc}")
        if (mac := _mac_number(peer_mac)) == self.mac:
            raise ValueError("a host can't open a link to itself")
        return mac

    def _check_running(self) -> None:
        if not self._running:
            raise LinkError("the endpoint is not running: use it in `async with`", Failure.ABORTED)

    def _link_at(self, address: int) -> Link:
        if address not in self._links:
            link = self._links[address] = Link(self._nic, address, self._port, self._driver)
            if self._nic.link(address)["accepted"][0]:
                if self._backlog.qsize() < self._nic.settings.max_links:
                    self._backlog.put_nowait(link)
                else:
                    invoke(Call.ABORT_LINK, address, self._driver.now_ps())
        return self._links[address]

    def _take_news(self) -> None:
        os.eventfd_read(self._news_fd)
        with self._port:
            self._port.record["told"] = False
            self._dispatch_news()
            record = self._nic.record
            gateway, node = int(record["refused_gateway"]), int(record["refused_node"])
            record["refused_gateway"] = 0
        if gateway:
            _log.warning(
                "refused a TTP link from node %06x behind the gateway %s: gateways are not supported, "
                "so use TTP over IPv4 to reach another network",
                node,
                wire.format_mac(gateway),
            )

    def _dispatch_news(self) -> None:
        while message := invoke(Call.TAKE_FINISHED, self._nic.address):
            self._links[_link_of(message)].on_finished(message)
        while address := invoke(Call.TAKE_CHANGED, self._nic.address):
            if self._link_at(address).on_changed():
                self._ended_totals += self._links.pop(address).counters()

    def _stop(self) -> None:
        self._running = False
        asyncio.get_running_loop().remove_reader(self._news_fd)
        self._driver.detach(self._port)
        self._dispatch_news()
        for address in self._links:
            invoke(Call.ABORT_LINK, address, self._driver.now_ps())
        self._dispatch_news()
        self._backlog.put_nowait(None)
        os.close(self._news_fd)
        self._socket.close()


def _link_of(message: int) -> int:
    return ctypes.c_int64.from_address(message + _MESSAGE_LINK).value
