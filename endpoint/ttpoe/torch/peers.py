"""Short messages between ranks, in order on one TTP link for each pair. Links open when first needed."""

import asyncio
import contextlib
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Protocol

from ttpoe.core.records import Failure
from ttpoe.live import Bond, Endpoint, Link, LinkError, Stream, Transfer

_HEADER = struct.Struct("!BQqqQQHI")
_READ_BYTES = 1 << 17
_MAX_LABEL_BYTES = 4000
#: The end of a link can be told before the last acknowledgements that it brought.
_SETTLING_S = 0.05
_LEFT = "has left the job"


class Kind(IntEnum):
    DATA = 0  # all of a small transfer
    GRANT = 1  # the receiver is ready for `size` bytes, in the region `key` if they are many
    OFFER = 2  # a point-to-point send, with its tag in `step`
    ASK = 3  # from a rank that has long been waiting in this collective
    ANSWER = 4  # `size` counts the collectives that the sender has called
    FAIL = 5  # the group is over, for the reason in `label`
    LEAVE = 6  # the sender is about to end, for the reason in `label`


class Message(NamedTuple):
    kind: int
    group: int = 0
    #: Collectives count up from 0 in their group, and a rank's sends down from -1.
    number: int = 0
    #: Which of the call's transfers between these two ranks.
    step: int = 0
    size: int = 0
    key: int = 0
    #: What the sender called. All ranks of a collective must say the same.
    label: str = ""
    data: bytes = b""


class Listener(Protocol):
    def on_message(self, mac: int, message: Message) -> None: ...
    def on_lost(self, mac: int) -> None: ...


class Peer:
    def __init__(self) -> None:
        self.link: Link | Stream | None = None
        #: Why it is gone, as a predicate.
        self.loss = ""
        self.has_failed = False
        self.last_words = ""
        self.unsent: list[bytes] = []
        self.on_delivery: list[Callable[[], None]] = []


class Peers:
    """By MAC address. Everything here runs in the event loop."""

    def __init__(self, adapter: Endpoint | Bond) -> None:
        self.adapter = adapter
        self._peers: dict[int, Peer] = {}
        self._unflushed: dict[Peer, None] = {}
        self._listeners: dict[int, Listener] = {}
        #: For groups that this rank has not made yet.
        self._early: defaultdict[int, list[tuple[int, Message]]] = defaultdict(list)
        self._tasks = [asyncio.create_task(self._accept())]

    def __getitem__(self, mac: int) -> Peer:
        return self._peers.get(mac) or self._add(mac, None)

    def __contains__(self, mac: int) -> bool:
        return mac in self._peers

    def listen(self, group: int, macs: Iterable[int], listener: Listener) -> None:
        """Members that had left are taken to have come back."""
        for mac in macs:
            if mac in self._peers and self._peers[mac].loss == _LEFT:
                del self._peers[mac]
        self._listeners[group] = listener
        for mac, message in self._early.pop(group, ()):
            listener.on_message(mac, message)
        self.flush()

    def post(self, mac: int, message: Message, on_delivery: Callable[[], None] | None = None) -> None:
        """It leaves at the next `flush`."""
        peer, label = self[mac], message.label.encode(errors="replace")[:_MAX_LABEL_BYTES]
        if not peer.loss:
            peer.unsent += _HEADER.pack(*message[:-2], len(label), len(message.data)), label, message.data
            peer.on_delivery += [on_delivery] if on_delivery else []
            self._unflushed[peer] = None

    def flush(self) -> None:
        for peer in self._unflushed:
            if peer.link:
                sending = peer.link.send(b"".join(peer.unsent))
                sending.add_done_callback(partial(_on_sent, peer.on_delivery))
                peer.unsent, peer.on_delivery = [], []
        self._unflushed.clear()

    async def leave(self, last_words: str, patience_s: float) -> None:
        """Close all links, so that a peer that still needs this rank knows at once."""
        present = [mac for mac, peer in self._peers.items() if not peer.loss]
        for mac in present if last_words else ():
            self.post(mac, Message(Kind.LEAVE, label=last_words))
        self.flush()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                await asyncio.gather(*map(self._close, present), return_exceptions=True)
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def _close(self, mac: int) -> None:
        await (self._peers[mac].link or await self.adapter.connect(mac)).close()

    async def _accept(self) -> None:
        while True:
            link = await self.adapter.accept()
            if link.peer_mac not in self._peers:
                self._add(link.peer_mac, link)

    def _add(self, mac: int, link: Link | Stream | None) -> Peer:
        peer = self._peers[mac] = Peer()
        self._tasks.append(asyncio.create_task(self._serve(mac, peer, link)))
        return peer

    async def _serve(self, mac: int, peer: Peer, link: Link | Stream | None) -> None:
        failure = Failure.CLOSED
        try:
            if link:
                await link.opened()
            peer.link = link or await self.adapter.connect(mac)
            if peer.unsent:
                self._unflushed[peer] = None
                self.flush()
            await self._read(mac, peer, peer.link)
        except LinkError as error:
            failure = error.failure
        await asyncio.sleep(_SETTLING_S)
        causes = {
            Failure.CLOSED: _LEFT,
            Failure.UNREACHABLE: f"has not answered for {self.adapter.give_up_s:.3g} s: it has died, or the "
            "network does not reach it",
        }
        peer.loss = peer.last_words or causes.get(failure, "has dropped its link: it has died or restarted")
        peer.has_failed, peer.unsent = peer.loss != _LEFT, []
        for listener in list(self._listeners.values()):
            listener.on_lost(mac)

    async def _read(self, mac: int, peer: Peer, link: Link | Stream) -> None:
        unread = b""
        while data := await link.receive(_READ_BYTES):
            unread, at = unread + data, 0
            while (label_at := at + _HEADER.size) <= len(unread):
                *fields, label_bytes, data_bytes = _HEADER.unpack_from(unread, at)
                if (end := (data_at := label_at + label_bytes) + data_bytes) > len(unread):
                    break
                label, at = unread[label_at:data_at].decode(errors="replace"), end
                self._deliver(mac, peer, Message._make([*fields, label, unread[data_at:end]]))
            unread = unread[at:]
            self.flush()

    def _deliver(self, mac: int, peer: Peer, message: Message) -> None:
        if message.kind == Kind.LEAVE:
            peer.last_words = message.label
        elif listener := self._listeners.get(message.group):
            listener.on_message(mac, message)
        else:
            self._early[message.group].append((mac, message))


def _on_sent(callbacks: list[Callable[[], None]], sending: asyncio.Future[Transfer]) -> None:
    """A failure is the link's, which its reader reports."""
    if not sending.exception():
        for callback in callbacks:
            callback()
