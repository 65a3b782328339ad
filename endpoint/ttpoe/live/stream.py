"""A stream of bytes in each direction between two bonds. It is made of remote writes, so it uses every plane.

Each end registers a ring, and greets the other with its ticket. A write to the ring notes its place in the
stream. An empty one notes how much its sender has read, which makes room for more.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import allocate
from ttpoe import planes
from ttpoe.core.records import Failure
from ttpoe.live.connection import Connection, LinkError, RemoteWrite, Transfer, writable
from ttpoe.live.driver import Port
from ttpoe.live.memory import MAX_REGIONS, TICKET_MASK, Arrival, Buffer, Memory, key_of
from ttpoe.nic import Counters, Nic

_RING_BYTES = 1 << 19
#: The most in one write. The reader gets none of a write until all of it is there.
_PIECE_BYTES = _RING_BYTES // 16
#: That of a host's first region, if it has no secret.
_GREETING_KEY = MAX_REGIONS


def accept_greetings(memory: Memory) -> None:
    """Call before anything else is registered."""

    def on_greeting(greeting: Arrival) -> None:
        if isinstance(greeting.link, Stream):
            greeting.link.on_greeting(greeting.note)

    memory.add(bytearray(), on_greeting, secret=0)


class _Prefix:
    """The bytes that have no gap before them, of pieces that come in any order."""

    def __init__(self) -> None:
        self.size = 0
        self._later: dict[int, int] = {}

    @property
    def total(self) -> int:
        """With the pieces past a gap."""
        return self.size + sum(self._later.values())

    def add(self, offset: int, size: int) -> None:
        self._later[offset & TICKET_MASK] = size
        while self.size & TICKET_MASK in self._later:
            self.size += self._later.pop(self.size & TICKET_MASK)


@dataclass
class _Message:
    end: int
    future: asyncio.Future[Transfer]
    start_s: float
    longest_stall_s: float = 0.0


class Stream(Connection):
    """Made by `Bond.connect`. Its calls work as a Link's do."""

    _KIND = "stream"

    def __init__(self, nic: Nic, address: int, port: Port, memory: Memory) -> None:
        super().__init__(nic, address, port, memory)
        self._ring = allocate(np.uint8, _RING_BYTES)
        self._region = memory.add(self._ring, self._on_write, int(self._record["session"]) >> 1)
        self._greeting: RemoteWrite | None = None
        self._peer_key = 0
        self._is_stranger = False

        self._messages: deque[_Message] = deque()
        self._unposted: deque[tuple[NDArray[np.uint8], _Message]] = deque()
        self._pieces: set[RemoteWrite] = set()
        self._queued_bytes = self._posted_bytes = self._peer_read_bytes = 0
        self._acked = _Prefix()

        self._reading = asyncio.Lock()
        self._arrived = _Prefix()
        self._read_bytes = self._told_bytes = 0
        self._unread = bytearray()

    @property
    def plane(self) -> int:
        """A plane in which this end sends now. With `lanes=1` it is the only one."""
        count = self._nic.host.planes
        first: int = planes.first_plane(self._nic.mac, self.peer_mac, self.vc, count)
        used = [int(each.nic.record["plane"]) + 1 for each in self._leaders if each.record["takes_chunks"]]
        return min(used, key=lambda plane: (plane - first) % count, default=first)

    @property
    def is_spent(self) -> bool:
        return self._ended and not self._waiting_bytes

    @property
    def _waiting_bytes(self) -> int:
        return len(self._unread) + self._arrived.size - self._read_bytes

    def counters(self) -> Counters:
        """Frames are those of all its TTP links. Bytes are those of `send`, each counted once."""
        acked_bytes = self._acked.total + sum(piece.acked_bytes for piece in self._pieces)
        return replace(super().counters(), acked_bytes=acked_bytes, delivered_bytes=self._arrived.size)

    def send(self, data: Buffer) -> asyncio.Future[Transfer]:
        view = np.frombuffer(data, np.uint8)
        self._queued_bytes += view.size
        message = _Message(self._queued_bytes, asyncio.get_running_loop().create_future(), time.monotonic())
        self._messages.append(message)
        if view.size:
            self._unposted.append((view, message))
        self._advance(message.start_s)
        return message.future

    async def receive(self, limit: int = 1 << 16) -> bytes:
        """At least one byte and at most `limit`."""
        await self._until(lambda: bool(self._waiting_bytes))
        return await self.receive_exactly(min(limit, self._waiting_bytes))

    async def receive_exactly(self, size: int) -> bytes:
        buffer = np.empty(size, np.uint8)
        await self.receive_into(buffer)
        return buffer.tobytes()

    async def receive_into(self, buffer: Buffer) -> None:
        """Fill a buffer. If this is cancelled or fails, what it had taken is left for the next read."""
        view = writable(buffer)
        async with self._reading:
            done = min(len(self._unread), view.size)
            view[:done] = np.frombuffer(self._unread[:done], np.uint8)
            del self._unread[:done]
            try:
                while done < view.size:
                    await self._until(lambda: self._arrived.size > self._read_bytes)
                    done += self._take(view[done:])
            except BaseException:
                self._unread[:0] = view[:done].tobytes()
                raise

    async def close(self) -> None:
        """Close in both directions, once all that this end has queued is through."""
        if self._messages:
            await asyncio.wait([self._messages[-1].future])
        await super().close()

    async def opened(self) -> None:
        await super().opened()
        await self._until(lambda: self._peer_key != 0)

    def on_greeting(self, ticket: int) -> None:
        """For the bond."""
        with self._port:
            if stripe := int(self._record["stripe"]):
                self._peer_key = key_of(int(self._nic.host.stripe(stripe)["peer_session"]) >> 1, ticket)
        self._changed.set()

    def on_changed(self) -> list[int]:
        released = super().on_changed()
        if released:
            self._region.revoke()
            # The pieces that were acknowledged at the last moment are accounted for first.
            asyncio.get_running_loop().call_soon(self._advance, time.monotonic())
        elif self._greeting is None:
            self._greeting = self.write(_GREETING_KEY, b"", note=self._region.key & TICKET_MASK)
            self._greeting.add_done_callback(self._on_greeted)
        return released

    def _on_greeted(self, greeting: asyncio.Future[Transfer]) -> None:
        error = greeting.exception()
        if (
            isinstance(error, LinkError)
            and error.failure in (Failure.DENIED, Failure.REFUSED)
            and not self._ended
        ):
            self._is_stranger = True
            self.abort()

    def _advance(self, now_s: float) -> None:
        while self._messages and self._messages[0].end <= self._acked.size:
            if not (message := self._messages.popleft()).future.cancelled():
                end_s = max(now_s, message.start_s)
                message.future.set_result(Transfer(message.start_s, end_s, message.longest_stall_s))
        if not self._ended:
            self._post_pieces()
        elif not self._pieces:
            self._unposted.clear()
            while self._messages:
                if not (message := self._messages.popleft()).future.cancelled():
                    message.future.set_exception(self._error())

    def _post_pieces(self) -> None:
        while self._unposted and (room := self._peer_read_bytes + _RING_BYTES - self._posted_bytes):
            view, message = self._unposted.popleft()
            offset = self._posted_bytes
            size = min(view.size, room, _PIECE_BYTES, _RING_BYTES - offset % _RING_BYTES)
            if size < view.size:
                self._unposted.appendleft((view[size:], message))
            piece = self.write(self._peer_key, view[:size], offset % _RING_BYTES, note=offset & TICKET_MASK)
            piece.add_done_callback(partial(self._on_piece_done, piece, offset, message))
            self._pieces.add(piece)
            self._posted_bytes += size
        if self._unposted:
            self._watch_peer()

    def _on_piece_done(self, piece: RemoteWrite, offset: int, message: _Message, _: object) -> None:
        self._pieces.remove(piece)
        if piece.exception():
            self.abort()
            self._advance(time.monotonic())
            return
        self._acked.add(offset, piece.acked_bytes)
        message.longest_stall_s = max(message.longest_stall_s, piece.result().longest_stall_s)
        self._advance(piece.result().end_s)

    def _on_write(self, arrival: Arrival) -> None:
        if arrival.size:
            self._arrived.add(arrival.note, arrival.size)
            self._changed.set()
        elif (more := (arrival.note - self._peer_read_bytes) & TICKET_MASK) <= _RING_BYTES:
            self._peer_read_bytes += more
            self._advance(time.monotonic())

    def _take(self, view: NDArray[np.uint8]) -> int:
        start = self._read_bytes % _RING_BYTES
        size = min(view.size, self._arrived.size - self._read_bytes, _RING_BYTES - start)
        view[:size] = self._ring[start : start + size]
        self._read_bytes += size
        if self._read_bytes - self._told_bytes >= _RING_BYTES // 4:
            self._told_bytes = self._read_bytes
            self._notify(self._peer_key, self._read_bytes & TICKET_MASK)
        return size

    def _error(self) -> LinkError:
        if self._is_stranger:
            return LinkError(
                f"{self}: the peer is not a bond, or is one of an older version", Failure.REFUSED
            )
        return super()._error()
