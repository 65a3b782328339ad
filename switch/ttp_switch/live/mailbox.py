"""Messages between the compiled loop and Python, in a buffer that the loop's lock protects."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ttp_native.jit import inline
from ttp_native.memory import Record, address_of, allocate, copy

_ROOM_BYTES = 4 << 20
_HEAD = struct.Struct("qq")
HEAD_BYTES = _HEAD.size


class Message(Record):
    port: int
    length: int  # of the bytes that follow


class MailboxRecord(Record):
    buffer: int
    used: int


message_at = Message.accessor()


@inline
def post(mailbox: MailboxRecord, port: int, data: int, length: int) -> bool:
    """Says whether there was room."""
    size = message_bytes(length)
    if mailbox.used + size > _ROOM_BYTES:
        return False
    message = message_at(mailbox.buffer + mailbox.used)
    message.port, message.length = port, length
    copy(mailbox.buffer + mailbox.used + HEAD_BYTES, data, length)
    mailbox.used += size
    return True


@inline
def message_bytes(length: int) -> int:
    return HEAD_BYTES + (length + 7 & ~7)


class Mailbox:
    """Python's end of a MailboxRecord."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._buffer = allocate(np.uint8, _ROOM_BYTES)
        state["buffer"] = address_of(self._buffer)

    def post(self, port: int, data: bytes) -> bool:
        message = _HEAD.pack(port, len(data)) + data + bytes(-len(data) % 8)
        used = int(self._state["used"])
        if used + len(message) > _ROOM_BYTES:
            return False
        self._buffer.data[used : used + len(message)] = message
        self._state["used"] = used + len(message)
        return True

    def take_all(self) -> Iterator[tuple[int, bytes]]:
        """Empties it at once; the messages can be read after the lock is released."""
        messages = self._buffer[: self._state["used"]].tobytes()
        self._state["used"] = 0
        return _split(messages)


def _split(messages: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(messages):
        port, length = _HEAD.unpack_from(messages, position)
        position += HEAD_BYTES
        yield port, messages[position : position + length]
        position += length + -length % 8
