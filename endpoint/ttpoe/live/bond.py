"""A host with a port in each of several planes."""

import asyncio
import contextlib
import socket
from collections.abc import Sequence
from typing import Self

from ttpoe import planes, wire
from ttpoe.core.records import Failure
from ttpoe.live.endpoint import Endpoint
from ttpoe.live.link import LinkError
from ttpoe.live.stream import Stream
from ttpoe.nic import Counters
from ttpoe.settings import Settings


class Bond:
    """An endpoint in each plane, all with one MAC address. Use it in `async with`. Its peers are bonds too.

    `sockets` are in the order of the planes. `settings` are for all of them, or one for each.
    """

    def __init__(
        self,
        sockets: Sequence[socket.socket],
        settings: Settings | Sequence[Settings],
        *,
        mac: int | str | None = None,
    ) -> None:
        each = [settings] * len(sockets) if isinstance(settings, Settings) else settings
        self._settings = each[0]
        self._endpoints = [
            Endpoint(sock, planes.in_one_plane(own, len(sockets)), mac=mac)
            for sock, own in zip(sockets, each, strict=True)
        ]
        self.mac = self._endpoints[0].mac
        if any(endpoint.mac != self.mac for endpoint in self._endpoints):
            raise ValueError("a host must have the same MAC address in every plane")
        self._streams: dict[tuple[int, int], Stream] = {}
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            for plane, endpoint in enumerate(self._endpoints, 1):
                await stack.enter_async_context(endpoint)
                stack.callback(asyncio.create_task(self._accept(endpoint, plane)).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        for stream in self._streams.values():
            stream.abort()
        await self._stack.aclose()

    @property
    def late_s(self) -> float:
        """The longest that one of the cables stood idle only because the processor was busy."""
        return max(endpoint.late_s for endpoint in self._endpoints)

    def totals(self) -> Counters:
        """Of all TTP links so far, in all planes."""
        return sum((endpoint.totals() for endpoint in self._endpoints), Counters())

    async def connect(self, peer_mac: int | str, vc: int = wire.DATA_VC) -> Stream:
        """The stream with a peer on a VC. Both ends call this, in any order."""
        stream = self._stream(self._endpoints[0].check_peer(peer_mac, vc), vc)
        await stream.opened()
        return stream

    def _stream(self, peer_mac: int, vc: int) -> Stream:
        key = peer_mac, vc
        if key not in self._streams or self._streams[key].is_spent:
            self._streams = {other: each for other, each in self._streams.items() if not each.is_spent}
            if len(self._streams) >= self._settings.max_links:
                raise LinkError(f"all {self._settings.max_links} streams are in use", Failure.REFUSED)
            self._streams[key] = Stream(self._endpoints, peer_mac, vc, self._settings)
        return self._streams[key]

    async def _accept(self, endpoint: Endpoint, plane: int) -> None:
        while link := await endpoint.accept():
            try:
                self._stream(link.peer_mac, link.vc).adopt(link, plane)
            except LinkError:
                link.abort()
