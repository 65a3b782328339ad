"""A host's end of a cable: a socket, a NIC, and the links on it."""

import asyncio
import contextlib
import socket
from ipaddress import IPv4Address

from ttpoe import wire
from ttpoe.core.records import Failure
from ttpoe.live.adapter import MIN_INBOX_BYTES, Adapter
from ttpoe.live.connection import LinkError
from ttpoe.live.link import Link
from ttpoe.nic import Nic
from ttpoe.settings import Settings

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOCKET_BUFFER_BYTES = 4 << 20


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


class Endpoint(Adapter[Link]):
    """Use it in `async with`. Leaving closes the socket, and aborts the links that are not closed.

    The socket may be any that carries whole Ethernet frames; give `mac` unless it is from `open_socket`.
    Each link holds up to `inbox_bytes` that the application has not read, and then holds up its sender.
    """

    def __init__(
        self,
        sock: socket.socket,
        settings: Settings,
        ip: str | None = None,
        *,
        mac: int | str | None = None,
        inbox_bytes: int = 1 << 19,
    ) -> None:
        if inbox_bytes < MIN_INBOX_BYTES:
            raise ValueError(f"inbox_bytes must be at least {MIN_INBOX_BYTES}, not {inbox_bytes}")
        self._ip = int(IPv4Address(ip or 0))
        super().__init__([sock], [settings], mac, self._ip, inbox_bytes)
        self._backlog: asyncio.Queue[Link | None] = asyncio.Queue()

    @property
    def links(self) -> list[Link]:
        """Those that have not ended."""
        return list(self._by_leader.values())

    async def connect(self, peer_mac: int | str, vc: int = wire.DATA_VC, ip: str | None = None) -> Link:
        """The link with a peer on a VC, opened unless either end has done so. With `ip`, it uses IPv4."""
        peer_ip = int(IPv4Address(ip or 0))
        if peer_ip and not self._ip:
            raise ValueError("a link over IPv4 needs an endpoint that has an `ip`")
        return await self._connect(peer_mac, vc, peer_ip)

    async def accept(self) -> Link:
        """The next link that a peer opened. One that both ends opened at once is not among them."""
        self._check_running()
        link = await self._backlog.get()
        if link is None:
            self._backlog.put_nowait(None)
            raise LinkError("the endpoint is closed", Failure.ABORTED)
        return link

    def _make_connection(self, nic: Nic, address: int) -> Link:
        link = Link(nic, address, self._port, self._memory)
        if nic.link(address)["accepted"][0]:
            if self._backlog.qsize() >= self._settings.max_links:
                self._forget_empty_links()
            if self._backlog.qsize() < self._settings.max_links:
                self._backlog.put_nowait(link)
            else:
                link.abort()
        return link

    def _forget_empty_links(self) -> None:
        """A host that only offers its memory never accepts, and must not fill up with links that are over."""
        for link in [self._backlog.get_nowait() for _ in range(self._backlog.qsize())]:
            if link is None or not link.is_spent:
                self._backlog.put_nowait(link)

    def _stop(self) -> None:
        super()._stop()
        self._backlog.put_nowait(None)
