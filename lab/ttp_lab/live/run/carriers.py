"""The two ways in which a step's flows travel: as bytes in order on one TTP link, or as remote writes."""

import asyncio
from typing import NamedTuple

import numpy as np

from ttp_lab.flows import Flows, Ints
from ttp_lab.live.run.contents import Contents
from ttp_lab.live.run.hosts import Channel
from ttpoe.live import Arrival, Bond, Endpoint, Region, RemoteWrite, Transfer


class Direction(NamedTuple):
    """The two ends of a TTP link, as one direction uses them."""

    sender: Channel
    receiver: Channel
    destination: Endpoint | Bond


class Sends:
    """Call `receive` in the order of `send`. A link serves its readers in turn, so each gets its own flow."""

    def __init__(self, flows: Flows, directions: list[Direction]) -> None:
        self._flows, self._directions = flows, directions
        #: What each flow sent, until its receiver has it all.
        self.unread: dict[int, bytes] = {}
        # Where each flow begins in its direction's stream, and where the next one will.
        self._offset_bytes = np.zeros(len(flows), dtype=np.int64)
        self._queued_bytes = self._stream_bytes()

    def send(self, flow: int, data: bytes) -> asyncio.Future[Transfer]:
        number = int(self._flows.links.of_flow[flow])
        self._offset_bytes[flow], self.unread[flow] = self._queued_bytes[number], data
        self._queued_bytes[number] += len(data)
        return self._directions[number].sender.send(data)

    async def receive(self, flow: int) -> bytearray:
        data = bytearray(int(self._flows.size_bytes[flow]))
        await self._receiver(flow).receive_into(data)
        del self.unread[flow]
        return data

    def delivered_bytes(self) -> Ints:
        """It means nothing for a flow that has not started."""
        arrived = self._stream_bytes()[self._flows.links.of_flow] - self._offset_bytes
        delivered_bytes: Ints = np.clip(arrived, 0, self._flows.size_bytes)
        return delivered_bytes

    async def check_unread(self, contents: Contents, delivered_bytes: Ints) -> None:
        for flow, sent in self.unread.items():  # in the order of sending. A closed link can still be read.
            if size_bytes := int(delivered_bytes[flow]):
                contents.incoming_part(flow, await self._receiver(flow).receive_exactly(size_bytes), sent)

    def _receiver(self, flow: int) -> Channel:
        return self._directions[int(self._flows.links.of_flow[flow])].receiver

    def _stream_bytes(self) -> Ints:
        return np.array([each.receiver.counters().delivered_bytes for each in self._directions], np.int64)


class _Landing(NamedTuple):
    sent: bytes
    buffer: bytearray
    region: Region
    write: RemoteWrite
    has_arrived: asyncio.Event


class Writes:
    """Each flow's receiver registers a buffer for it. The key reaches the sender outside the fabric."""

    def __init__(self, flows: Flows, directions: list[Direction]) -> None:
        self._flows, self._directions = flows, directions
        self.unread: dict[int, _Landing] = {}

    def send(self, flow: int, data: bytes) -> asyncio.Future[Transfer]:
        def on_write(_: Arrival) -> None:
            has_arrived.set()

        direction = self._directions[int(self._flows.links.of_flow[flow])]
        buffer, has_arrived = bytearray(len(data)), asyncio.Event()
        region = direction.destination.register(buffer, on_write)
        write = direction.sender.write(region.key, data)
        self.unread[flow] = _Landing(data, buffer, region, write, has_arrived)
        return write

    async def receive(self, flow: int) -> bytearray:
        with self.unread[flow].region:
            await self.unread[flow].has_arrived.wait()
        return self.unread.pop(flow).buffer

    def delivered_bytes(self) -> Ints:
        """It means nothing for a flow that has not started. One under way counts what is acknowledged."""
        delivered_bytes = self._flows.size_bytes.copy()
        delivered_bytes[list(self.unread)] = [each.write.acked_bytes for each in self.unread.values()]
        return delivered_bytes

    async def check_unread(self, contents: Contents, delivered_bytes: Ints) -> None:
        for flow, landing in self.unread.items():
            landing.region.revoke()
            contents.incoming_pieces(flow, landing.buffer, landing.sent, int(delivered_bytes[flow]))
