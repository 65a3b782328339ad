"""Scapy layers for TTPoE, and for the fabric's tag, INT and reports. Importing this module binds them.

Ether / TTPoE / TTP / Raw
Ether / TTPoE / TTP / Chunk / Raw
Ether / IP / UDP / TTP / Raw
Ether / FabricTag / IntMD / TTPoE / TTP / Raw
TelemetryReport / Ether / FabricTag / IntMD / TTPoE / TTP
"""

from ipaddress import IPv4Address
from typing import Any, ClassVar

from scapy.fields import (
    BitEnumField,
    BitField,
    ByteField,
    ConditionalField,
    FlagsField,
    IntField,
    PacketListField,
    ShortField,
    StrFixedLenField,
    ThreeBytesField,
    XIntField,
)
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Ether
from scapy.packet import Packet, Padding, bind_layers, bind_top_down

from ttpoe import extensions, fabric, wire
from ttpoe.wire import Opcode


def _bit_fields(layout: fabric.Layout, **defaults: int | None) -> list[Any]:
    return [BitField(name, defaults.get(name, 0), bits) for name, bits in layout.items()]


def _patched(header: bytes, offset: int, size: int, value: int) -> bytes:
    return header[:offset] + value.to_bytes(size) + header[offset + size :]


class TTPoE(Packet):
    """The type header and the shim. Lengths are filled in when it is built."""

    name = "TTPoE"
    fields_desc: ClassVar[list[Any]] = [
        BitField("subtype", 0, 2),
        BitField("version", 0, 2),
        BitField("words", wire.TYPE_BYTES // 4, 4),
        BitField("gateway", 0, 1),
        BitField("reserved", 0, 7),
        ShortField("total_length", None),
        StrFixedLenField("padding", bytes(16), 16),
        ThreeBytesField("src_node", 0),
        ThreeBytesField("dst_node", 0),
        ShortField("length", None),
    ]

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        if self.total_length is None:
            pkt = _patched(pkt, 2, 2, len(pkt) + len(pay))
        if self.length is None:
            pkt = _patched(pkt, len(pkt) - 2, 2, wire.SHIM_BYTES + len(pay))
        return pkt + pay

    def extract_padding(self, s: bytes) -> tuple[bytes, bytes]:
        size = max(self.length - wire.SHIM_BYTES, wire.TRANSPORT_BYTES)
        return s[:size], s[size:]


class Offer(Packet):
    """What an OPEN or OPEN_ACK offers. It is padding to other endpoints, so read it from `TTP.offer`."""

    name = "TTP offer"
    fields_desc: ClassVar[list[Any]] = _bit_fields(extensions.OFFER)


class Chunk(Packet):
    """Where a payload's bytes belong in a remote write."""

    name = "TTP chunk"
    fields_desc: ClassVar[list[Any]] = [
        FlagsField("flags", 0, 8, list(extensions.CHUNK_FLAGS)),
        *_bit_fields(extensions.CHUNK)[1:],
        *(ConditionalField(field, lambda chunk: chunk.flags.LONG) for field in _bit_fields(extensions.WRITE)),
    ]


class TTP(Packet):
    """The transport header. `signature` is the specification's tx, rx and epoch.

    On a lane, the field `vc` holds the lane's number too. `channel` and `lane` tell the two apart.
    """

    name = "TTP"
    fields_desc: ClassVar[list[Any]] = [
        BitField("opcode_reserved", 0, 2),
        BitEnumField("opcode", Opcode.PAYLOAD.value, 6, {opcode.value: opcode.name for opcode in Opcode}),
        ByteField("vc", wire.DATA_VC),
        XIntField("signature", 0),
        FlagsField("congestion", 0, 8, dict(wire.CONGESTION_NAMES)),
        ShortField("reserved", 0),
        ByteField("extension", 0),
        IntField("txid", 0),
        IntField("rxid", 0),
    ]

    @property
    def channel(self) -> int:
        return extensions.vc_and_lane(self.opcode_reserved << 6, self.vc, self.signature)[0]

    @property
    def lane(self) -> int:
        """From 1, or 0 for none."""
        return extensions.vc_and_lane(self.opcode_reserved << 6, self.vc, self.signature)[1]

    @property
    def offer(self) -> Offer | None:
        padding = bytes(self.payload) if isinstance(self.payload, Padding) else b""
        if (
            self.signature != wire.SIGNATURE
            or self.opcode > Opcode.OPEN_ACK
            or len(padding) < wire.OFFER_BYTES
        ):
            return None
        offer = Offer(padding[: wire.OFFER_BYTES])
        return offer if offer.payload_bytes else None

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        has_chunk = self.signature == wire.SIGNATURE and self.opcode_reserved << 6 & wire.HAS_CHUNK
        return Chunk if has_chunk else super().guess_payload_class(payload)

    def mysummary(self) -> str:
        lane = f" lane={self.lane}" if self.lane else ""
        return self.sprintf(f"TTP %TTP.opcode% vc={self.channel}{lane} txid=%TTP.txid% rxid=%TTP.rxid%")


class IntHop(Packet):
    name = "INT hop"
    fields_desc: ClassVar[list[Any]] = _bit_fields(fabric.INT_HOP)

    def extract_padding(self, s: bytes) -> tuple[bytes, bytes]:
        return b"", s


def _source_words(header: Packet) -> int:
    return int(fabric.has_link_bytes(header.domain, header.domain_instructions))


class IntMD(Packet):
    """Our shim, INT-MD 2.1's header, and the stack with the newest hop first."""

    name = "INT-MD"
    fields_desc: ClassVar[list[Any]] = [
        *_bit_fields(
            fabric.INT_MD,
            words=None,
            version=fabric.VERSION,
            hop_words=fabric.INT_HOP_WORDS,
            remaining_hops=7,
            instructions=fabric.INT_INSTRUCTIONS,
            domain=fabric.INT_DOMAIN,
            domain_instructions=fabric.INT_LINK_BYTES,
        ),
        PacketListField(
            "hops", [], IntHop, length_from=lambda p: 4 * (p.words - fabric.INT_MD_WORDS - _source_words(p))
        ),
        ConditionalField(IntField("link_bytes", 0), lambda p: _source_words(p) == 1),
    ]

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        return (_patched(pkt, 0, 1, len(pkt) // 4) if self.words is None else pkt) + pay

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        inner = _INNER.get(self.underlayer.ether_type) if isinstance(self.underlayer, FabricTag) else None
        return inner or self.default_payload_class(payload)


class FabricTag(Packet):
    """`route` holds the egress ports still to take, the next in its low byte.

    Scapy's own method `route` hides that field: read it with `getfieldval("route")`.
    """

    name = "Fabric tag"
    fields_desc: ClassVar[list[Any]] = [
        *_bit_fields(fabric.TAG, ether_type=wire.ETHERTYPE),
        ConditionalField(_bit_fields(fabric.PATH)[0], lambda tag: tag.has_number == 1),
    ]

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        return IntMD if self.has_int else _INNER.get(self.ether_type) or self.default_payload_class(payload)

    def self_build(self) -> bytes:
        inner = self.payload.payload if isinstance(self.payload, IntMD) else self.payload
        for ether_type, layer in _INNER.items():
            if isinstance(inner, layer):
                self.overloaded_fields = self.overloaded_fields | {"ether_type": ether_type}
        return super().self_build()


class TelemetryReport(Packet):
    """A Telemetry Report 2.0 with one inner-only report, which holds the start of the frame."""

    name = "Telemetry Report"
    fields_desc: ClassVar[list[Any]] = _bit_fields(
        fabric.REPORT, version=fabric.VERSION, inner_type=fabric.REPORT_INNER_ETHERNET, words=None, tracked=1
    )

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        if self.words is None:
            pay += bytes(-len(pay) % 4)
            pkt = _patched(pkt, 9, 1, min(len(pay) // 4, 0xFF))
        return pkt + pay


_INNER: dict[int, type[Packet]] = {wire.ETHERTYPE: TTPoE, 0x0800: IP, 0x0806: ARP, 0x86DD: IPv6}

bind_layers(Ether, TTPoE, type=wire.ETHERTYPE)
bind_layers(TTPoE, TTP)
bind_layers(UDP, TTP, sport=wire.UDP_PORT, dport=wire.UDP_PORT)
bind_top_down(UDP, TTP, sport=wire.UDP_PORT, dport=wire.UDP_PORT, chksum=0)
bind_layers(Ether, FabricTag, type=fabric.TAG_ETHERTYPE)
bind_layers(FabricTag, IntMD, has_int=1)
bind_layers(UDP, TelemetryReport, dport=fabric.REPORT_UDP_PORT)
bind_layers(
    TelemetryReport, Ether, report_type=fabric.REPORT_INNER_ONLY, inner_type=fabric.REPORT_INNER_ETHERNET
)


def ttp_frame(
    src_node: int, dst_node: int, opcode: int, payload: bytes = b"", *, over_ip: bool = False, **fields: Any
) -> Packet:
    """A whole frame between two nodes, padded to 64 bytes. `fields` are TTP's. Node n has IP 10.0.0.0 + n."""
    source, destination = (wire.format_mac(wire.node_mac(node)) for node in (src_node, dst_node))
    frame: Packet = Ether(src=source, dst=destination)
    if over_ip:
        network = IPv4Address("10.0.0.0")
        frame = frame / IP(src=str(network + src_node), dst=str(network + dst_node), id=0, flags="DF") / UDP()
    else:
        frame /= TTPoE(src_node=src_node, dst_node=dst_node)
    frame /= TTP(opcode=int(opcode), **fields)
    if payload:
        frame /= payload
    missing = wire.MIN_FRAME_BYTES - wire.HEADER_BYTES - len(payload)
    return frame / Padding(bytes(missing)) if missing > 0 else frame
