"""All interfaces of all switches behind one AF_PACKET socket.

Ports that are paced carry one frame at a time, so a socket for each would cost several system calls a
frame. With one socket, frames arrive in a shared ring at no call at all, and one call sends to many ports.
"""

import contextlib
import ctypes
import mmap
import socket
import struct
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from ttp_native import libc, memory
from ttp_native.jit import inline, kernel
from ttp_native.memory import I32, U8, U16, U32, Array, Record, address_of, allocate, copy, record_address
from ttp_switch.live.config import ConfigError

MAX_BATCH = 1024  # the most that one sendmmsg takes
_SLOT_BYTES = 2048  # a longer frame is marked in the ring, and read from the socket
_SLOTS = 8192
_BLOCK_BYTES = 1 << 16
_SOCKET_BUFFER_BYTES = 64 << 20

# From linux/if_packet.h, linux/filter.h and asm/socket.h.
_SOL_PACKET, _ETH_P_ALL, _TPACKET_V2, _PROMISCUOUS = 263, 3, 1, 1
_ADD_MEMBERSHIP, _DROP_MEMBERSHIP, _RX_RING, _STATISTICS, _COPY_THRESHOLD, _VERSION = 1, 2, 5, 6, 7, 10
_IGNORE_OUTGOING, _ATTACH_FILTER, _FORCE_SEND_BUFFER, _FORCE_RECEIVE_BUFFER = 23, 26, 32, 33
_STATUS_USER, _STATUS_COPY, _STATUS_VLAN = 1, 2, 16
_LOAD_WORD, _JUMP_ABOVE, _JUMP_AT_LEAST, _RETURN, _INTERFACE_INDEX = 0x20, 0x25, 0x35, 0x06, 0xFFFFF008
_DONT_WAIT = int(socket.MSG_DONTWAIT)
_MACS_BYTES, _VLAN_BYTES = 12, 4


class LinkAddress(Record):
    family: U16
    protocol: U16
    interface: I32
    rest: Annotated[Array[U8], 12]


class Slot(Record):
    status: U32
    length: U32
    captured: U32
    frame_offset: U16
    network_offset: U16
    time: Annotated[Array[U32], 2]
    vlan_tag: U16
    vlan_type: U16
    padding: U32
    source: LinkAddress


class WireRecord(Record):
    fd: int
    ring: int
    next_slot: int
    batched: int
    messages: Annotated[Array[libc.MmsgHdr], MAX_BATCH]
    vectors: Annotated[Array[libc.IoVec], MAX_BATCH]


slot_at, wire_at = Slot.accessor(), WireRecord.accessor()
_LINK_ADDRESS_BYTES = LinkAddress.itemsize


class Wire:
    """Serves the network namespace that it was made in."""

    def __init__(self) -> None:
        try:
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        except PermissionError:
            raise ConfigError("network interfaces need root, or the capability CAP_NET_RAW") from None
        self._attached: set[int] = set()
        self._lost_frames = 0
        self._filter()
        # All ports share these, so frames that wait in one interface's qdisc must not fill them.
        with contextlib.suppress(PermissionError):
            for option in (_FORCE_SEND_BUFFER, _FORCE_RECEIVE_BUFFER):
                self._socket.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER_BYTES)
        for option, value in ((_VERSION, _TPACKET_V2), (_COPY_THRESHOLD, 1), (_IGNORE_OUTGOING, 1)):
            self._socket.setsockopt(_SOL_PACKET, option, value)
        size = _SLOTS * _SLOT_BYTES
        layout = struct.pack("IIII", _BLOCK_BYTES, size // _BLOCK_BYTES, _SLOT_BYTES, _SLOTS)
        self._socket.setsockopt(_SOL_PACKET, _RX_RING, layout)
        self._ring = mmap.mmap(self._socket.fileno(), size)
        self._listen_everywhere()
        self._memory = allocate(WireRecord)
        self._memory["fd"] = self.fd = self._socket.fileno()
        self._memory["ring"] = address_of(np.frombuffer(self._ring, np.uint8))
        self.address = address_of(self._memory)

    def attach(self, interfaces: Iterable[int]) -> None:
        for index in interfaces:
            self._socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, _promiscuous(index))
            self._attached.add(index)
        self._filter()

    def detach(self, interfaces: Iterable[int]) -> None:
        for index in self._attached.intersection(interfaces):
            self._socket.setsockopt(_SOL_PACKET, _DROP_MEMBERSHIP, _promiscuous(index))
            self._attached.remove(index)
        self._filter()

    def lost_frames(self) -> int:
        """How many found the ring full, because the process did not keep up."""
        _, lost = struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 8))
        self._lost_frames += int(lost)
        return self._lost_frames

    def close(self) -> None:
        self._ring.close()
        self._socket.close()

    def _listen_everywhere(self) -> None:
        # Python's bind wants an interface's name, and index 0, for all of them, has none.
        address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(_ETH_P_ALL), 0)
        if ctypes.CDLL(None, use_errno=True).bind(self._socket.fileno(), address, len(address)):
            raise OSError(ctypes.get_errno(), "cannot bind a packet socket")

    def _filter(self) -> None:
        """Have the kernel keep other interfaces' frames from us."""
        program = [(_LOAD_WORD, 0, 0, _INTERFACE_INDEX)]
        firsts = sorted(index for index in self._attached if index - 1 not in self._attached)
        lasts = sorted(index for index in self._attached if index + 1 not in self._attached)
        for first, last in zip(firsts, lasts, strict=True):
            program += [(_JUMP_AT_LEAST, 0, 2, first), (_JUMP_ABOVE, 1, 0, last), (_RETURN, 0, 0, 1 << 30)]
        program.append((_RETURN, 0, 0, 0))
        code = np.frombuffer(b"".join(struct.pack("HBBI", *step) for step in program), np.uint8)
        self._socket.setsockopt(
            socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(program), address_of(code))
        )


def _promiscuous(interface: int) -> bytes:
    return struct.pack("iHH8x", interface, _PROMISCUOUS, 0)


@inline
def next_arrival(wire: WireRecord) -> int:
    """The address of the ring's next Slot, or 0 if nothing has arrived."""
    address = wire.ring + wire.next_slot * _SLOT_BYTES
    if not slot_at(address).status & _STATUS_USER:
        return 0
    libc.fence()
    return address


@kernel
def take_arrival(wire: WireRecord, slot: Slot, target: int, room: int) -> int:
    """Move the slot's frame to `target`, and give its length: 0 if it needs more than `room` bytes."""
    # The kernel takes a VLAN tag out of a frame before we see it.
    tag_bytes = _VLAN_BYTES if slot.status & _STATUS_VLAN else 0
    length = slot.length & 0xFFFFFFFF  # signed from here on
    fits = length + tag_bytes <= room
    if slot.status & _STATUS_COPY:
        fits = libc.recv(wire.fd, target + tag_bytes, length if fits else 0, _DONT_WAIT) == length
    elif fits and slot.captured == length:
        copy(target + tag_bytes, record_address(slot) + slot.frame_offset, length)
    else:
        fits = False
    if fits and tag_bytes:
        copy(target, target + tag_bytes, _MACS_BYTES)
        memory.store_be16(target + _MACS_BYTES, slot.vlan_type)
        memory.store_be16(target + _MACS_BYTES + 2, slot.vlan_tag)
    libc.fence()
    slot.status = 0
    wire.next_slot = (wire.next_slot + 1) % _SLOTS
    return length + tag_bytes if fits else 0


@inline
def add_to_batch(wire: WireRecord, destination: LinkAddress, data: int, length: int) -> None:
    """`destination` and the data must stay as they are until `send_batch`."""
    vector, message = wire.vectors[wire.batched], wire.messages[wire.batched]
    vector.base, vector.size = data, length
    message.name, message.name_size = record_address(destination), _LINK_ADDRESS_BYTES
    message.vector, message.vector_size = record_address(vector), 1
    wire.batched += 1


@kernel
def send_batch(wire: WireRecord) -> None:
    """A frame that the kernel refuses (interface down or gone, frame too long) is lost, as on a cable."""
    done = 0
    while done < wire.batched:
        sent = libc.sendmmsg(wire.fd, record_address(wire.messages[done]), wire.batched - done, _DONT_WAIT)
        done += max(sent, 0) + 1
    wire.batched = 0
