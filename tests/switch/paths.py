"""Frames for programs/paths, and what comes of them."""

import ctypes
import struct
from collections import namedtuple

CLONE_INGRESS, CLONE_EGRESS, RESUBMIT, RECIRCULATE, DROP_IN_EGRESS = 0x80, 0x40, 0x20, 0x10, 0x08
SESSION = 5
PAYLOAD = b"payload"
_ORDER, _SEEN = struct.Struct(">BHBBHB"), struct.Struct(">BBBHBHBBII")
ADDED_BYTES = _SEEN.size

Seen = namedtuple(
    "Seen",
    "port priority touched instance ingress_port replica kept lost length "
    "enq_depth deq_depth waited_us arrived_us",
)


def order(flags=0, port=1, group=0, truncate=0, passes=1, priority=0):
    return _ORDER.pack(flags | priority, port, group, truncate, passes, 0) + PAYLOAD


def seen(sent):
    """What egress saw, for each frame that a switch sent."""
    assert all(data[_ORDER.size + _SEEN.size :] == PAYLOAD for _, data in sent)
    return [
        Seen(port, data[0] & 7, data[_ORDER.size - 1], *_SEEN.unpack_from(data, _ORDER.size))
        for port, data in sent
    ]


def frames_in_use(pool):
    """Those that were ever taken, less those on the list of free ones."""
    count, free = pool.most_used, int(pool.record["free"])
    while free:
        count, free = count - 1, ctypes.c_int64.from_address(free).value
    return count
