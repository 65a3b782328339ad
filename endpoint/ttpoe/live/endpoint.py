"""A host's end of a cable: a socket, a NIC, and the links on it."""

import socket
from ipaddress import IPv4Address

from ttpoe import wire
from ttpoe.live.adapter import MIN_INBOX_BYTES, Adapter
from ttpoe.live.link import Link
from ttpoe.nic import Nic
from ttpoe.settings import Settings


class Endpoint(Adapter[Link]):
    """Use it in `async with`. Leaving closes the socket, and aborts the links that are not closed.

    The socket may be any that carries whole Ethernet frames; give `mac` unless it is from `sockets`.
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

    def _make_connection(self, nic: Nic, address: int) -> Link:
        return Link(nic, address, self._port, self._memory)
