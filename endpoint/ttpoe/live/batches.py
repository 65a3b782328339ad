"""Frames to and from a socket, many in each system call.

In a tunnel, a run of equal frames to one peer is one message, which the kernel or the NIC cuts into
datagrams. The kernel's work for a message, which is most of a frame's cost, is then shared by the run.
"""

import socket

import numpy as np

from ttp_native import libc
from ttp_native.jit import inline, kernel
from ttp_native.memory import (
    I32,
    U16,
    U32,
    Record,
    address_of,
    allocate,
    load8,
    load32,
    load_be64,
    record_address,
    store8,
)
from ttpoe.live.sockets import UDP_SEGMENT

MESSAGES = 64
#: The kernel's limits for one message.
RUN_FRAMES, RUN_BYTES = 64, 65_000

#: Not a power of two, or all messages would begin in the same lines of the cache.
_MESSAGE_ROOM = (1 << 16) + 1600
#: No more runs are taken at once than stay in the processor's cache.
_RUNS = 4
_MSG_DONTWAIT, _MSG_NOSIGNAL = 0x40, 0x4000
_SENDING = _MSG_DONTWAIT | _MSG_NOSIGNAL
_SEGMENT_BYTES = 18  # a `cmsghdr` and 16 bits


class Envelope(Record):
    """A `sockaddr_in`, and a control message with the size of a run's frames."""

    family: U16
    port: U16
    address: U32
    padding: int
    control_bytes: int
    level: I32
    kind: I32
    frame_bytes: U16


class Batch(Record):
    headers: int
    envelopes: int
    frames: int
    #: The rest are for sending.
    count: int
    used_bytes: int
    #: How many more frames the last message can take.
    room_frames: int


_header_at, _vector_at, _envelope_at = libc.MmsgHdr.accessor(), libc.IoVec.accessor(), Envelope.accessor()
_PORT, _CONTROL = Envelope.offset_of("port"), Envelope.offset_of("control_bytes")
_CONTROL_ROOM = 24


class Buffers:
    """Keep this for as long as compiled code uses `address`, which is that of a Batch."""

    def __init__(self, is_inbound: bool) -> None:
        frames, vectors = allocate(np.uint8, MESSAGES * _MESSAGE_ROOM), allocate(libc.IoVec, MESSAGES)
        headers, envelopes = allocate(libc.MmsgHdr, MESSAGES), allocate(Envelope, MESSAGES)
        steps, batch = np.arange(MESSAGES), allocate(Batch)
        vectors["base"], vectors["size"] = address_of(frames) + steps * _MESSAGE_ROOM, _MESSAGE_ROOM
        headers["vector"], headers["vector_size"] = address_of(vectors) + steps * libc.IoVec.itemsize, 1
        headers["name"] = 0 if is_inbound else address_of(envelopes) + steps * Envelope.itemsize
        headers["control"] = address_of(envelopes) + steps * Envelope.itemsize + _CONTROL
        envelopes["family"], envelopes["control_bytes"] = socket.AF_INET, _SEGMENT_BYTES
        envelopes["level"], envelopes["kind"] = socket.SOL_UDP, UDP_SEGMENT
        batch["headers"], batch["envelopes"], batch["frames"] = map(address_of, (headers, envelopes, frames))
        self.address, self._kept = address_of(batch), (frames, vectors, headers, envelopes, batch)


@inline
def receive(batch: Batch, descriptor: int, has_runs: int) -> tuple[int, bool]:
    """Gives the number of messages, and whether more may be waiting."""
    most = _RUNS if has_runs else MESSAGES
    for index in range(most):
        _header_at(batch.headers, index).control_size = _CONTROL_ROOM if has_runs else 0
    count = libc.recvmmsg(descriptor, batch.headers, most, _MSG_DONTWAIT, 0)
    return count, count == most


@inline
def received(batch: Batch, index: int) -> tuple[int, int, int]:
    """A message's address and size, and the size of each of its frames but the last."""
    header = _header_at(batch.headers, index)
    size = header.transferred & 0xFFFF
    frame_bytes = load32(header.control + 16) & 0xFFFF if header.control_size else size
    return _vector_at(header.vector).base, size, max(frame_bytes, 1)


@inline
def is_full(batch: Batch) -> bool:
    return batch.count == MESSAGES or batch.used_bytes >= _RUNS * RUN_BYTES


@kernel
def add(batch: Batch, size: int, is_tunnel: int, has_runs: int) -> None:
    """Take the frame that was written after the batch's `used_bytes`."""
    frame = batch.frames + batch.used_bytes
    batch.used_bytes += size
    if batch.room_frames > 0:
        header, envelope = (
            _header_at(batch.headers, batch.count - 1),
            _envelope_at(batch.envelopes, batch.count - 1),
        )
        vector = _vector_at(header.vector)
        if size <= envelope.frame_bytes and load_be64(frame) >> 16 == load_be64(vector.base) >> 16:
            vector.size, header.control_size = vector.size + size, _CONTROL_ROOM
            batch.room_frames = batch.room_frames - 1 if size == envelope.frame_bytes else 0
            return
    header, envelope = _header_at(batch.headers, batch.count), _envelope_at(batch.envelopes, batch.count)
    vector = _vector_at(header.vector)
    vector.base, vector.size, envelope.frame_bytes = frame, size, size
    header.name_size, header.control_size = _CONTROL if is_tunnel else 0, 0
    store8(record_address(envelope) + _PORT, load8(frame + 1))
    store8(record_address(envelope) + _PORT + 1, load8(frame))
    envelope.address = load32(frame + 2)
    batch.count += 1
    batch.room_frames = min(RUN_FRAMES, RUN_BYTES // size) - 1 if has_runs else 0


@kernel
def send(batch: Batch, descriptor: int) -> bool:
    """Empty the batch. False if the kernel refused a run, but took a frame of it alone.

    What the kernel won't take, because the cable is down or lossy, is lost.
    """
    done, takes_runs = 0, True
    while done < batch.count:
        first = _header_at(batch.headers, done)
        count = libc.sendmmsg(descriptor, record_address(first), batch.count - done, _SENDING)
        if count < 0 and first.control_size:
            _vector_at(first.vector).size, first.control_size = (
                _envelope_at(batch.envelopes, done).frame_bytes,
                0,
            )
            takes_runs &= libc.sendmmsg(descriptor, record_address(first), 1, _SENDING) < 0
        done += max(count, 1)
    batch.count = batch.used_bytes = batch.room_frames = 0
    return takes_runs
