"""The numbers of TTPoE on the wire, and the bits that our endpoints share with the fabric."""

import functools
from enum import IntEnum

ETHERTYPE = 0x9AC6
UDP_PORT = 420
NODE_OUI = 0x98ED5C
ANNOUNCE_ETHERTYPE = 0x9000
#: As in bridging.p4.
CONTROLLER_MAC = bytes.fromhex("025454000000")

ETHERNET_BYTES = 14
TYPE_BYTES = 20
SHIM_BYTES = 8
TRANSPORT_BYTES = 18
#: IPv4 and UDP take just the room of the type header and the shim, so this holds for both framings.
HEADER_BYTES = ETHERNET_BYTES + TYPE_BYTES + SHIM_BYTES + TRANSPORT_BYTES
MIN_FRAME_BYTES = 64
USUAL_MTU = 1500
#: The specification's limit, and our default.
PAYLOAD_BYTES = 1024
#: Between two of our endpoints that have agreed on it as their link opened.
MAX_PAYLOAD_BYTES = 8192
#: Checksum, preamble and gap.
WIRE_OVERHEAD_BYTES = 24
#: With the default payload.
FULL_FRAME_BITS = 8 * (HEADER_BYTES + PAYLOAD_BYTES + WIRE_OVERHEAD_BYTES)
ACK_BITS = 8 * (MIN_FRAME_BYTES + WIRE_OVERHEAD_BYTES)

VC_COUNT = 3
DATA_VC = 2

#: In `tx`, `rx` and `epoch` of all our frames. Other endpoints leave garbage there and in the bits below.
SIGNATURE = 0x74746646

# The congestion byte.
MARKED = 0x01
ECHO = 0x02
DRAIN = 0x04
WANT_LOAD = 0x08
TRIMMED = 0x10
WANT_LANES = 0x20
CONGESTION_NAMES = {
    MARKED: "MARKED",
    ECHO: "ECHO",
    DRAIN: "DRAIN",
    WANT_LOAD: "WANT_LOAD",
    TRIMMED: "TRIMMED",
    WANT_LANES: "WANT_LANES",
}
#: A fully used path, in the `reserved` field of an ACK that has WANT_LOAD.
FULL_LOAD = 64

# The two bits before the opcode, between endpoints that have agreed on them.
ON_LANE = 0x80  # the six high bits of `vc` number the lane
HAS_CHUNK = 0x40  # the payload, if any, begins with a chunk's header
MAX_LANES = 64
#: The TTP links that a host gives to lanes and their leaders: all that Tesla's module has room for.
LANE_LINKS = 512
#: After the headers of an OPEN or OPEN_ACK: a random session (32 bits), lanes (8), 0 (8), payload size (16).
#: The session is 0 if the host takes no remote writes.
OFFER_BYTES = 8

CHUNK_BYTES, LONG_CHUNK_BYTES = 8, 36
# A chunk's flags.
LONG = 0x01  # the header describes the whole write
REPEAT = 0x02  # it may also have arrived by another lane
COMMIT = 0x04  # all of the write has been acknowledged
ABORT = 0x08
VOID = 0x10  # it only keeps its lane's ids in order
READ = 0x20  # the long header names bytes to read, and no data follows


class Opcode(IntEnum):
    OPEN = 0
    OPEN_ACK = 1
    OPEN_NACK = 2
    CLOSE = 3
    CLOSE_ACK = 4
    CLOSE_NACK = 5
    PAYLOAD = 6
    ACK = 7
    NACK = 8
    NACK_FULL = 9
    NACK_NOLINK = 10
    #: Ours: a sender asks whether its path is alive. Only on a lane does it reach a host.
    CHECK = 48


def frame_bits(payload_bytes: int) -> int:
    """What a PAYLOAD takes of a cable."""
    return 8 * (max(HEADER_BYTES + payload_bytes, MIN_FRAME_BYTES) + WIRE_OVERHEAD_BYTES)


def host_mtu(payload_bytes: int) -> int:
    """The MTU that a host needs for such payloads: Ethernet's usual one, or more."""
    return max(USUAL_MTU, HEADER_BYTES - ETHERNET_BYTES + LONG_CHUNK_BYTES + payload_bytes)


def node_mac(node: int) -> int:
    """The MAC address of a 24-bit node id."""
    if not 0 <= node < 1 << 24:
        raise ValueError(f"node id {node} does not fit in 24 bits")
    return NODE_OUI << 24 | node


@functools.cache
def rtt_code(rtt_ps: float) -> int:
    """The `extension` byte of a PAYLOAD that has WANT_LOAD. It lets switches divide by the base round trip.

    Five bits of e and three of m say that it is 2 ** (e + 20) / (8 + m) picoseconds, to within 6%.
    """
    return min(range(256), key=lambda code: abs(2 ** ((code >> 3) + 20) / (8 + code % 8) - rtt_ps))


def announcement(mac: int) -> bytes:
    """A frame that makes a host known to its leaf. It is for the controller, so it goes no further."""
    return (CONTROLLER_MAC + mac.to_bytes(6) + ANNOUNCE_ETHERTYPE.to_bytes(2)).ljust(MIN_FRAME_BYTES, b"\0")


def parse_mac(text: str) -> int:
    parts = text.split(":")
    if len(parts) != 6 or not all(len(p) == 2 and not p.strip("0123456789abcdefABCDEF") for p in parts):
        raise ValueError(f"{text!r} is not a MAC address like 98:ed:5c:00:00:01")
    return int("".join(parts), 16)


def format_mac(mac: int) -> str:
    return mac.to_bytes(6).hex(":")
