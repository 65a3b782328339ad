"""A host with a port in each of several planes."""

import socket
from collections.abc import Sequence
from typing import Self

from ttpoe import wire
from ttpoe.live.adapter import MIN_INBOX_BYTES, Adapter
from ttpoe.live.stream import Stream, accept_greetings
from ttpoe.nic import Nic
from ttpoe.settings import Settings


class Bond(Adapter[Stream]):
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
        super().__init__(sockets, each, mac, 0, MIN_INBOX_BYTES)

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        accept_greetings(self._memory)
        return self

    async def connect(self, peer_mac: int | str, vc: int = wire.DATA_VC) -> Stream:
        """The stream with a peer on a VC. Both ends may call this, in any order."""
        return await self._connect(peer_mac, vc, 0)

    def _make_connection(self, nic: Nic, address: int) -> Stream:
        return Stream(nic, address, self._port, self._memory)
