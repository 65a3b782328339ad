"""Decoding the Telemetry Reports that the last leaf of a path sends.

Scapy takes 350 us for one, and this takes 2 to 13 us.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

from ttpoe import extensions, fabric, wire

# A report has its own headers, and then the frame's: Ethernet, the tag, INT, the hops, the byte count, TTPoE.
_FRAME_AT, _HOP_BYTES, _COUNT_BYTES = fabric.size(fabric.REPORT), fabric.size(fabric.INT_HOP), 4
_INT_AT = _FRAME_AT + wire.ETHERNET_BYTES + fabric.size(fabric.TAG)
_HOPS_AT = _INT_AT + fabric.size(fabric.INT_MD)
_FLAGS_AT = _HOPS_AT - fabric.INT_MD["domain_flags"] // 8
_TTP_AFTER_HOPS = _COUNT_BYTES + wire.TYPE_BYTES + wire.SHIM_BYTES
_TTP_START = struct.Struct("!BBI")  # the opcode, the VC and the signature
_FORM = int.from_bytes(
    fabric.pack(fabric.REPORT, version=fabric.VERSION, inner_type=fabric.REPORT_INNER_ETHERNET)
)
_FORM_BITS = int.from_bytes(fabric.pack(fabric.REPORT, version=-1, report_type=-1, inner_type=-1))
_MACS = slice(_FRAME_AT, _FRAME_AT + 12)
MOVE_COUNTS, MOVE_CAUSES = 32, 8
"""The ranges of the two parts of a report's `move`."""
REMEMBERED = 1 << 14
"""Reports mostly repeat earlier TTP links and hops, and finding one is far quicker than making it."""


class LinkKey(NamedTuple):
    """One direction of a TTP link, with all its lanes."""

    src: int
    dst: int
    vc: int


class Hop(NamedTuple):
    node: int
    ingress_port: int
    egress_port: int
    latency_us: int
    queue: int
    queue_frames: int


class Report(NamedTuple):
    link: LinkKey
    link_bytes: int
    """Modulo 2**32."""
    hops: tuple[Hop, ...]
    """From the first leaf to the last."""
    lane: int = 0
    """From 1. It is 0 for a frame that is on no lane."""
    path_number: int = 0
    """Modulo 256. It rises when the link fails over."""
    move: int = 0
    """0 until the link moves. Then its count of moves times `MOVE_CAUSES`, plus 1 + the latest's P4 Event."""


def decode_report(data: bytes) -> Report | None:
    """None for anything but a whole report in the form that telemetry.p4 makes."""
    if len(data) < _HOPS_AT or int.from_bytes(data[:_FRAME_AT]) & _FORM_BITS != _FORM:
        return None
    end = _HOPS_AT + _hop_count(data[_INT_AT:_HOPS_AT]) * _HOP_BYTES
    if end <= _HOPS_AT or len(data) < end + _TTP_AFTER_HOPS + _TTP_START.size:
        return None
    hops = [_hop(data[at - _HOP_BYTES : at]) for at in range(end, _HOPS_AT, -_HOP_BYTES)]
    vc, lane = extensions.vc_and_lane(*_TTP_START.unpack_from(data, end + _TTP_AFTER_HOPS))
    move, path_number = data[_FLAGS_AT:_HOPS_AT]
    link = _link(data[_MACS], vc)
    return Report(link, int.from_bytes(data[end : end + _COUNT_BYTES]), tuple(hops), lane, path_number, move)


@lru_cache(REMEMBERED)
def _hop_count(header: bytes) -> int:
    """Less than 1 for an INT header of another form."""
    fields = fabric.unpack(fabric.INT_MD, header)
    count, spare = divmod(4 * (fields["words"] - fabric.INT_MD_WORDS) - _COUNT_BYTES, _HOP_BYTES)
    flags = fields["discard"] | fields["hops_exceeded"] | fields["mtu_exceeded"]
    is_known = (fields["version"], fields["hop_words"], flags, spare) == (
        fabric.VERSION,
        fabric.INT_HOP_WORDS,
        0,
        0,
    )
    return count if is_known else 0


@lru_cache(REMEMBERED)
def _link(macs: bytes, vc: int) -> LinkKey:
    return LinkKey(int.from_bytes(macs[6:]), int.from_bytes(macs[:6]), vc)


@lru_cache(REMEMBERED)
def _hop(data: bytes) -> Hop:
    return Hop(**fabric.unpack(fabric.INT_HOP, data))
