"""The transfers of one call. A large one is a remote write, over all lanes, straight to its place.

Its receiver registers that place and grants it to the sender. A small one needs no grant: it travels in a
message.
"""

import asyncio
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ttpoe.live import Region, RemoteWrite, Transfer
from ttpoe.torch.channel import Call, Channel
from ttpoe.torch.peers import Kind, Message

Bytes = NDArray[np.uint8]

SMALL_BYTES = 1 << 14


class Exchange:
    """Leaving `async with` waits until the peers have all that was sent. After that, no buffer is touched.

    If it `confirms`, small transfers are granted too, and their senders wait for that. A rank that only sends
    then still finds out when its receiver has called something else, and cannot run far ahead of it.
    """

    def __init__(self, channel: Channel, call: Call, confirms: bool) -> None:
        self._channel, self._call, self._confirms = channel, call, confirms
        self._regions: set[Region] = set()
        self._writes: set[RemoteWrite] = set()
        self._open = 0
        self._settled: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                await self.settle()
        finally:
            for region in list(self._regions):
                region.revoke()
            for write in list(self._writes):
                write.cancel()

    async def settle(self) -> None:
        """Wait for all transfers so far."""
        if self._open:
            self._settled = asyncio.get_running_loop().create_future()
            await self.wait(self._settled)

    def wait(self, future: asyncio.Future[None]) -> asyncio.Future[None]:
        self._channel.peers.flush()
        return future

    def send(self, rank: int, step: int, data: Bytes) -> None:
        """The data must stay as it is until the receiver has it."""
        is_small = data.size <= SMALL_BYTES
        if is_small:
            self._post(rank, Kind.DATA, step, data.size, 0, data.tobytes())
        if self._confirms or not is_small:
            self._need(rank)
            self._channel.expect(
                Kind.GRANT, rank, self._call.number, step, partial(self._on_grant, rank, data)
            )

    def receive(self, rank: int, step: int, place: Bytes) -> asyncio.Future[None]:
        arrived: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def on_arrival(_: object) -> None:
            self._got(rank)
            if not arrived.done():
                arrived.set_result(None)

        def on_data(message: Message) -> None:
            if self._agree(rank, message.size, self._channel.rank, place.size):
                place.data[:] = message.data
                on_arrival(message)

        def on_write(arrival: object) -> None:
            region.revoke()
            self._regions.discard(region)
            on_arrival(arrival)

        self._need(rank)
        if place.size > SMALL_BYTES:
            region = self._channel.peers.adapter.register(place, on_write)
            self._regions.add(region)
            self._post(rank, Kind.GRANT, step, place.size, region.key)
        else:
            if self._confirms:
                self._post(rank, Kind.GRANT, step, place.size, 0)
            self._channel.expect(Kind.DATA, rank, self._call.number, step, on_data)
        return arrived

    def _post(self, rank: int, kind: Kind, step: int, size: int, key: int, data: bytes = b"") -> None:
        call, channel = self._call, self._channel
        label = call.label if call.is_collective else ""
        self._need(rank)
        message = Message(kind, channel.group, call.number, step, size, key, label, data)
        channel.post(rank, message, partial(self._got, rank))

    def _on_grant(self, rank: int, data: Bytes, grant: Message) -> None:
        if not self._agree(self._channel.rank, data.size, rank, grant.size):
            return
        if link := grant.key and self._channel.peers[self._channel.macs[rank]].link:
            write = link.write(grant.key, data)
            self._writes.add(write)
            write.add_done_callback(partial(self._on_written, rank))
        else:
            self._got(rank)

    def _on_written(self, rank: int, write: asyncio.Future[Transfer]) -> None:
        """It fails only if the link or the peer's call has, and either brings its own reason."""
        self._writes.discard(write)
        if not write.cancelled() and not write.exception():
            self._got(rank)

    def _agree(self, sender: int, sent_bytes: int, receiver: int, expected_bytes: int) -> bool:
        if sent_bytes != expected_bytes:
            names = self._channel.names
            self._channel.fail(
                f"in {self._call.label}, rank {names[sender]} sends {sent_bytes} bytes to rank "
                f"{names[receiver]}, which expects {expected_bytes}"
            )
        return sent_bytes == expected_bytes

    def _need(self, rank: int) -> None:
        self._open += 1
        self._channel.need(self._call, rank)

    def _got(self, rank: int) -> None:
        self._call.needs[rank] -= 1
        self._open -= 1
        if self._open == 0 and self._settled and not self._settled.done():
            self._settled.set_result(None)
