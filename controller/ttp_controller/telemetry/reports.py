"""Decoding the Telemetry Reports that the last leaf of a path sends."""

import struct
from functools import lru_cache
from typing import NamedTuple

# The report's two headers, then the frame: Ethernet, the tag, the INT shim and the INT-MD header.
_START = struct.Struct("!I4x BB2x 6s6s2x 11x B B1xB9x")
_HOP = struct.Struct("!IHHIB3s")
_AFTER_HOPS = struct.Struct("!I 28x xB")
REPORTED_MACS = slice(12, 24)
"""Where a report has its frame's destination and source."""
_FIXED_WORDS = 4  # the INT-MD header and the source's byte count
REMEMBERED = 1 << 14
"""Reports mostly repeat earlier TTP links and hops, and finding one is far quicker than making it."""


class LinkKey(NamedTuple):
    """One direction of a TTP link."""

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


def decode_report(data: bytes) -> Report | None:
    """None for anything but a whole report in the form that telemetry.p4 makes."""
    if len(data) < _START.size:
        return None
    group, types, _, dst, src, words, int_flags, hop_words = _START.unpack_from(data)
    hop_count, spare = divmod((words - _FIXED_WORDS) * 4, _HOP.size)
    end = _START.size + hop_count * _HOP.size
    known_form = (group >> 28, types, int_flags, hop_words * 4) == (2, 0x03, 0x20, _HOP.size)
    if not known_form or spare or hop_count < 1 or len(data) < end + _AFTER_HOPS.size:
        return None
    places = range(end - _HOP.size, _START.size - 1, -_HOP.size)
    link_bytes, vc = _AFTER_HOPS.unpack_from(data, end)
    return Report(_link(src, dst, vc), link_bytes, tuple([_hop(data[at : at + _HOP.size]) for at in places]))


@lru_cache(REMEMBERED)
def _link(src: bytes, dst: bytes, vc: int) -> LinkKey:
    return LinkKey(int.from_bytes(src), int.from_bytes(dst), vc)


@lru_cache(REMEMBERED)
def _hop(data: bytes) -> Hop:
    node, ingress, egress, latency_us, queue, frames = _HOP.unpack(data)
    return Hop(node, ingress, egress, latency_us, queue, int.from_bytes(frames))
