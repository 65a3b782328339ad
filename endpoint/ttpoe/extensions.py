"""What our endpoints add to TTPoE, for those who read frames. Only a frame with our signature has any."""

from ttpoe import wire
from ttpoe.fabric import Layout

#: After the headers of an OPEN or OPEN_ACK, where other endpoints take it for padding.
OFFER: Layout = {"session": 32, "lanes": 8, "reserved": 8, "payload_bytes": 16}
#: At the start of a payload.
CHUNK: Layout = {"flags": 8, "slot": 8, "generation": 16, "index": 32}
#: After that, with the flag LONG.
WRITE: Layout = {"key": 64, "start": 48, "stride": 16, "size": 64, "note": 32}
#: From the lowest bit up.
CHUNK_FLAGS = ("LONG", "REPEAT", "COMMIT", "ABORT", "VOID", "READ")


def vc_and_lane(opcode_byte: int, vc_byte: int, signature: int) -> tuple[int, int]:
    """Lanes count from 1, and 0 is none."""
    if opcode_byte & wire.ON_LANE and signature == wire.SIGNATURE:
        return vc_byte & 3, 1 + (vc_byte >> 2)
    return vc_byte, 0
