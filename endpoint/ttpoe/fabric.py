"""The fabric's own headers, as field names and widths in bits. The P4 program defines them."""

import struct
from enum import IntEnum

Layout = dict[str, int]

TAG_ETHERTYPE = 0x88B5
#: Telemetry Report assigns no port. This is the one that our tools recognise.
REPORT_UDP_PORT = 32766

INT_DOMAIN = 0x7474
#: Node, ports, hop latency and queue: the fields of INT_HOP.
INT_INSTRUCTIONS = 0xF000
#: Our domain's one instruction: the source alone adds the TTP link's byte count.
INT_LINK_BYTES = 0x8000

#: Of both INT and Telemetry Report.
VERSION = 2
REPORT_INNER_ONLY = 0
REPORT_INNER_ETHERNET = 3


class Kind(IntEnum):
    PLAIN = 0
    FLOOD = 1
    DATA = 2
    REPLY = 3
    PROBE = 4
    CLAIM = 5
    PROBE_REPLY = 6


TAG: Layout = {
    "kind": 4,
    "has_int": 1,
    "queued": 1,
    "fence": 1,
    "has_number": 1,
    "crowding": 8,
    "load": 8,
    "route": 48,
    "ether_type": 16,
}

#: After a tag with `has_number`.
PATH: Layout = {"path_number": 16}

#: Our one-byte shim, and INT-MD 2.1's header.
INT_MD: Layout = {
    "words": 8,
    "version": 4,
    "discard": 1,
    "hops_exceeded": 1,
    "mtu_exceeded": 1,
    "reserved": 12,
    "hop_words": 5,
    "remaining_hops": 8,
    "instructions": 16,
    "domain": 16,
    "domain_instructions": 16,
    "domain_flags": 16,
}

INT_HOP: Layout = {
    "node": 32,
    "ingress_port": 16,
    "egress_port": 16,
    "latency_us": 32,
    "queue": 8,
    "queue_frames": 24,
}

#: Telemetry Report 2.0's group header, and the header of its first report.
REPORT: Layout = {
    "version": 4,
    "hardware": 6,
    "sequence": 22,
    "node": 32,
    "report_type": 4,
    "inner_type": 4,
    "words": 8,
    "metadata_words": 8,
    "dropped": 1,
    "congested": 1,
    "tracked": 1,
    "intermediate": 1,
    "reserved": 4,
}


def size(layout: Layout) -> int:
    return sum(layout.values()) // 8


def pack(layout: Layout, **fields: int) -> bytes:
    """A field that is not given is 0. One of -1 has all its bits set."""
    number = 0
    for name, bits in layout.items():
        number = number << bits | fields.get(name, 0) & (1 << bits) - 1
    return number.to_bytes(size(layout))


def unpack(layout: Layout, frame: bytes, offset: int = 0) -> dict[str, int]:
    """Raises struct.error if the frame ends too soon."""
    left = sum(layout.values())
    number, fields = int.from_bytes(*struct.unpack_from(f"{left // 8}s", frame, offset)), {}
    for name, bits in layout.items():
        left -= bits
        fields[name] = number >> left & (1 << bits) - 1
    return fields


def has_link_bytes(domain: int, domain_instructions: int) -> bool:
    return domain == INT_DOMAIN and domain_instructions & INT_LINK_BYTES != 0


#: Without the shim.
INT_MD_WORDS = size(INT_MD) // 4
INT_HOP_WORDS = size(INT_HOP) // 4
ROUTE_BYTES = TAG["route"] // 8
