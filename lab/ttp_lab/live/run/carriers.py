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


#: By their indexes in `flows.links`. Hosts of one server have none.
Directions = dict[int, Direction]


class _Sent(NamedTuple):
    flow: int
    data: bytes


class Sends:
    """Call `receive` in the order of `send`. A link serves its readers in turn, so each gets its own flow.

    What is sent has a key: its flow's index or, for one of a job's messages, a number beyond those.
    """

    def __init__(self, flows: Flows, directions: Directions) -> None:
        self._flows, self._directions = flows, directions
        #: What was sent, until its receiver has it all.
        self.unread: dict[int, _Sent] = {}
        # Where each flow begins in its direction's stream, and where the next one will.
        self._offset_bytes = np.zeros(len(flows), dtype=np.int64)
        self._queued_bytes = self._stream_bytes()

    def send(self, key: int, flow: int, data: bytes) -> asyncio.Future[Transfer]:
        number = int(self._flows.links.of_flow[flow])
        self._offset_bytes[flow], self.unread[key] = self._queued_bytes[number], _Sent(flow, data)
        self._queued_bytes[number] += len(data)
        return self._directions[number].sender.send(data)

    async def receive(self, key: int) -> bytearray:
        data = bytearray(len(self.unread[key].data))
        await self._receiver(self.unread[key].flow).receive_into(data)
        del self.unread[key]
        return data

    def delivered_bytes(self) -> Ints:
        """It means nothing for a flow that has not started."""
        arrived = self._stream_bytes()[self._flows.links.of_flow] - self._offset_bytes
        delivered_bytes: Ints = np.clip(arrived, 0, self._flows.size_bytes)
        return delivered_bytes

    async def check_unread(self, contents: Contents, delivered_bytes: Ints) -> None:
        # In the order of sending. A closed link can still be read, but not past an unread message.
        of_flow = self._flows.links.of_flow
        with_messages = {of_flow[each.flow] for key, each in self.unread.items() if key != each.flow}
        for flow, sent in self.unread.values():
            if of_flow[flow] not in with_messages and (size_bytes := int(delivered_bytes[flow])):
                contents.incoming_part(flow, await self._receiver(flow).receive_exactly(size_bytes), sent)

    def _receiver(self, flow: int) -> Channel:
        return self._directions[int(self._flows.links.of_flow[flow])].receiver

    def _stream_bytes(self) -> Ints:
        delivered_bytes = np.zeros(len(self._flows.links.src), np.int64)
        for number, direction in self._directions.items():
            delivered_bytes[number] = direction.receiver.counters().delivered_bytes
        return delivered_bytes


class _Landing(NamedTuple):
    flow: int
    sent: bytes
    buffer: bytearray
    region: Region
    write: RemoteWrite
    has_arrived: asyncio.Event


class Writes:
    """Each flow's receiver registers a buffer for it. Its key reaches the sender outside the fabric."""

    def __init__(self, flows: Flows, directions: Directions) -> None:
        self._flows, self._directions = flows, directions
        self.unread: dict[int, _Landing] = {}

    def send(self, key: int, flow: int, data: bytes) -> asyncio.Future[Transfer]:
        def on_write(_: Arrival) -> None:
            has_arrived.set()

        direction = self._directions[int(self._flows.links.of_flow[flow])]
        buffer, has_arrived = bytearray(len(data)), asyncio.Event()
        region = direction.destination.register(buffer, on_write)
        write = direction.sender.write(region.key, data)
        self.unread[key] = _Landing(flow, data, buffer, region, write, has_arrived)
        return write

    async def receive(self, key: int) -> bytearray:
        with self.unread[key].region:
            await self.unread[key].has_arrived.wait()
        return self.unread.pop(key).buffer

    def delivered_bytes(self) -> Ints:
        """It means nothing for a flow that has not started. One under way counts what is acknowledged."""
        delivered_bytes = self._flows.size_bytes.copy()
        for landing in self.unread.values():
            delivered_bytes[landing.flow] = landing.write.acked_bytes
        return delivered_bytes

    async def check_unread(self, contents: Contents, delivered_bytes: Ints) -> None:
        for key, landing in self.unread.items():
            landing.region.revoke()
            acked_bytes = int(delivered_bytes[key]) if key == landing.flow else 0
            contents.incoming_pieces(landing.flow, landing.buffer, landing.sent, acked_bytes)
