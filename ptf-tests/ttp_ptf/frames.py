"""Frames as bytes, so that a comparison misses nothing; and the fabric's changes to them."""

from typing import NamedTuple

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from ttp_ptf.layout import packed
from ttp_ptf.program import EtherType, Kind, Magic, Opcode
from ttpoe.layers import TTP, FabricTag, ttp_frame

BROADCAST = "ff:ff:ff:ff:ff:ff"
EXPERIMENTAL_TYPE = 0x88B6
ETHERNET_BYTES = 14
TAG_BYTES = len(FabricTag())
ROUTE_BYTES = 6
CONGESTION_OFFSET = 48


class Out(NamedTuple):
    """A frame that left the switch."""

    port: int
    data: bytes

    @property
    def tag(self):
        return Ether(self.data)[FabricTag]

    @property
    def ttp(self):
        return Ether(self.data)[TTP]

    @property
    def route(self):
        """The whole route that a first leaf chose."""
        ahead = FabricTag(self.data[ETHERNET_BYTES:]).getfieldval("route")
        return (self.port, *ahead.to_bytes(ROUTE_BYTES, "little").rstrip(b"\0"))

    def __repr__(self):
        return f"\nport {self.port}: {Ether(self.data).summary()} {self.data.hex(' ', -4)}"


def ttp(src, dst, opcode, data=b"", **fields):
    """One of our endpoints' frames, unless `signature` says otherwise."""
    fields = {"signature": Magic.SIGNATURE} | fields
    return bytes(ttp_frame(src.node, dst.node, opcode, data, **{k: int(v) for k, v in fields.items()}))


def payload(src, dst, txid=1, data=bytes(range(40)), **fields):
    return ttp(src, dst, Opcode.PAYLOAD, data, txid=txid, **fields)


def ack(src, dst, rxid=1, **fields):
    return ttp(src, dst, Opcode.ACK, rxid=rxid, **fields)


def plain(src, dst, data=b"", size=60):
    """A frame of no protocol that the switch knows. An end is a host or a MAC address."""
    header = Ether(src=getattr(src, "mac", src), dst=getattr(dst, "mac", dst), type=EXPERIMENTAL_TYPE)
    return (bytes(header) + data).ljust(size, b".")


def udp4(src, dst, sport=1000, **fields):
    ip = IP(src=f"10.0.0.{src.node}", dst=f"10.0.0.{dst.node}", **fields)
    return bytes(Ether(src=src.mac, dst=dst.mac) / ip / UDP(sport=sport, dport=2000) / bytes(30))


def udp6(src, dst, sport=1000, **fields):
    ip = IPv6(src=f"fd00::{src.node}", dst=f"fd00::{dst.node}", **fields)
    return bytes(Ether(src=src.mac, dst=dst.mac) / ip / UDP(sport=sport, dport=2000) / bytes(30))


def lldp(frames_sent=0):
    """The switch reads none of the 21 bytes before the count."""
    header = Ether(src="02:00:00:00:00:01", dst="01:80:c2:00:00:0e", type=EtherType.LLDP)
    return (bytes(header) + bytes(range(21)) + frames_sent.to_bytes(4)).ljust(60, b"\0")


def with_congestion(frame, bits):
    return frame[:CONGESTION_OFFSET] + bytes([bits]) + frame[CONGESTION_OFFSET + 1 :]


def reversed_addresses(frame):
    return frame[6:12] + frame[:6] + frame[12:]


def tagged(frame, kind, ahead=(), behind=(), telemetry=b"", **fields):
    """`ahead`: the egress ports still to take. `behind`: the ingress ports so far, the latest first."""
    route = packed(ahead) | int.from_bytes(bytes(behind).ljust(ROUTE_BYTES, b"\0"))
    fields = {"route": route, "has_int": bool(telemetry), "ether_type": int.from_bytes(frame[12:14])} | fields
    tag = FabricTag(kind=int(kind), has_number=bool(fields.get("path_number")), **fields)
    return frame[:12] + EtherType.TAG.to_bytes(2) + bytes(tag) + bytes(telemetry) + frame[ETHERNET_BYTES:]


def untagged(frame):
    """For a frame without INT."""
    tag = FabricTag(frame[ETHERNET_BYTES:])
    return frame[:12] + tag.ether_type.to_bytes(2) + frame[ETHERNET_BYTES + len(tag.self_build()) :]


def flooded(frame, hops, tenant=0):
    return tagged(frame, Kind.FLOOD, route=hops, load=tenant)


def leaving(frame, kind, route, **fields):
    """A host's frame as its first leaf sends it, with adaptive routing."""
    fields = {"fence": kind == Kind.DATA} | fields
    return Out(route[0], tagged(frame, kind, ahead=route[1:], **fields))


def arriving(frame, kind, route, **fields):
    """The port and the bytes of a frame that reaches its last leaf, whose way back is `route`."""
    return route[0], tagged(frame, kind, behind=route[1:], **fields)


def kind_of(opcode):
    if opcode == Opcode.PAYLOAD:
        return Kind.DATA
    return Kind.PLAIN if opcode in (Opcode.OPEN, Opcode.CLOSE) else Kind.REPLY
