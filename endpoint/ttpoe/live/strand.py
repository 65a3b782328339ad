"""One of the TTP links that carry a stream in turn, and the few bytes of its own that it begins with.

Each end first sends a greeting. An end that sends the stream's bytes here puts a mark before them.
"""

import asyncio
import contextlib
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttpoe.core.records import Failure, State
from ttpoe.live.link import Link, LinkError

_MAGIC = b"ttpbond1"
_GREETING = struct.Struct("!8sQQ")
_MARK = struct.Struct("!QQ")
_OWN_BYTES = _GREETING.size + _MARK.size


class Greeting(NamedTuple):
    """Each end of a stream has a random id, so that a restart shows."""

    own_id: int
    #: 0 if the other end has not been heard from.
    peer_id: int


class Mark(NamedTuple):
    #: How many strands its sender has used before.
    turn: int
    #: The place in the stream of the next byte.
    offset: int


class Strand:
    def __init__(self, link: Link, plane: int) -> None:
        self.link, self.plane = link, plane
        self.sent_mark: Mark | None = None
        self.received_mark: Mark | None = None
        #: The place in the stream of the next byte that `read` gives.
        self.read_offset = 0

    @property
    def has_ended(self) -> bool:
        return self.link.state == State.CLOSED

    @property
    def is_spent(self) -> bool:
        """It has ended, and brought none of the stream's bytes."""
        return self.has_ended and self.link.counters().delivered_bytes <= _OWN_BYTES

    @property
    def acked_offset(self) -> int:
        acked_bytes = max(0, self.link.counters().acked_bytes - _OWN_BYTES)
        return self.sent_mark.offset + acked_bytes if self.sent_mark else 0

    @property
    def arrived_offset(self) -> int:
        arrived_bytes = self.link.counters().delivered_bytes - _OWN_BYTES
        return self.received_mark.offset + arrived_bytes if self.received_mark else 0

    async def greet(self, ours: Greeting, patience_s: float) -> Greeting:
        """Gives the peer's. It counts even if the link failed before ours was acknowledged."""
        with contextlib.suppress(LinkError):
            await self.link.send(_GREETING.pack(_MAGIC, *ours))
        magic = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                magic, *theirs = _GREETING.unpack(await self.link.receive_exactly(_GREETING.size))
        if magic != _MAGIC:
            raise LinkError(f"{self.link}: the peer is not a bond", Failure.REFUSED)
        return Greeting(*theirs)

    async def send_mark(self, mark: Mark) -> None:
        self.sent_mark = mark
        await self.link.send(_MARK.pack(*mark))

    async def receive_mark(self) -> Mark:
        self.received_mark = mark = Mark(*_MARK.unpack(await self.link.receive_exactly(_MARK.size)))
        self.read_offset = mark.offset
        return mark

    async def read(self, view: NDArray[np.uint8]) -> int:
        """Fills the view, or once the link has ended gives what is left: in the end, nothing."""
        try:
            await self.link.receive_into(view)
            taken = view.size
        except LinkError:
            taken = 0
            with contextlib.suppress(LinkError):
                rest = await self.link.receive(view.size)
                taken = len(rest)
                view[:taken] = np.frombuffer(rest, np.uint8)
        self.read_offset += taken
        return taken
