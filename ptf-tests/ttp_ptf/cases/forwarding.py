"""Hosts get the bytes that were sent, but for the congestion byte."""

import itertools
import random

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from ttp_ptf import base, frames
from ttp_ptf.frames import Out, arriving, kind_of, leaving
from ttp_ptf.layout import ANN, BOB, FAR, ROUTES, STRANGER
from ttp_ptf.program import Congestion, Drop, Kind, Opcode

ROUTE = ROUTES[1]


def _every_ttp_frame(src, dst, vc):
    """With their kinds. Fields that the fabric doesn't use hold garbage, as the reference endpoint's do."""
    garbage = random.Random(vc)
    widths = {"opcode_reserved": 2, "signature": 32, "reserved": 16, "extension": 8, "rxid": 32}
    first_id = garbage.getrandbits(31)
    for txid, (opcode, over_ip) in enumerate(itertools.product(Opcode, (False, True)), first_id):
        fields = {name: garbage.getrandbits(bits) for name, bits in widths.items()} | {"txid": txid}
        data = garbage.randbytes(1024) if opcode == Opcode.PAYLOAD else b""
        yield frames.ttp(src, dst, opcode, data, vc=vc, over_ip=over_ip, **fields), kind_of(opcode)


def _other_frames(src, dst):
    ether = Ether(src=src.mac, dst=dst.mac)
    ip = IP(src="10.0.0.1", dst="10.0.0.2")
    ip6 = IPv6(src="fd00::1", dst="fd00::2")
    ones = b"\xff" * 40
    packets = [
        ether / ARP(op="is-at", hwsrc=src.mac, psrc="10.0.0.1"),
        ether / ip / ICMP(),
        ether / ip / TCP() / bytes(1460),
        ether / IP(src=ip.src, dst=ip.dst, chksum=0xBAD) / UDP() / ones,
        ether / IP(src=ip.src, dst=ip.dst, options=[IPOption_NOP()] * 4) / UDP() / ones,
        ether / IP(src=ip.src, dst=ip.dst, proto="udp", frag=9) / b"x",
        ether / ip / UDP(sport=420, dport=420, chksum=0x1234) / (b"\x06" + ones),
        ether / ip6 / ICMPv6EchoRequest(),
        ether / ip6 / TCP() / ones,
        ether / Dot1Q(vlan=7, prio=3) / ip / UDP() / ones,
    ]
    return [*map(bytes, packets), frames.plain(src, dst, size=1514)]


class FirstLeafTagsEveryOpcodeAndVcInBothFramings(base.FabricTest):
    def check(self):
        self.tables.paths([ROUTE])
        for vc in range(3):
            cases = list(_every_ttp_frame(ANN, FAR, vc))
            out = self.send(ANN.port, *(frame for frame, _ in cases))
            # Each earlier VC is another TTP link on the cable.
            expected = [leaving(f, kind, ROUTE, crowding=vc**2 * (kind == Kind.DATA)) for f, kind in cases]
            self.assertCountEqual(out, expected)


class LastLeafRestoresEveryOpcodeAndVcInBothFramings(base.FabricTest):
    def check(self):
        for vc in range(3):
            cases = list(_every_ttp_frame(FAR, BOB, vc))
            out = self.send(ROUTE[0], *(arriving(frame, kind, ROUTE)[1] for frame, kind in cases))
            self.assertCountEqual(out, [Out(BOB.port, frame) for frame, _ in cases])


class OneLeafPassesEveryOpcodeAndVcInBothFramings(base.FabricTest):
    def check(self):
        for vc in range(3):
            sent = [frame for frame, _ in _every_ttp_frame(ANN, BOB, vc)]
            self.assertCountEqual(self.send(ANN.port, *sent), [Out(BOB.port, frame) for frame in sent])


class UnknownOpcodesAndVcsAreLeftToTheEndpoint(base.FabricTest):
    def check(self):
        for frame in (frames.ttp(ANN, BOB, 63), frames.payload(ANN, BOB, vc=255)):
            self.assertEqual(self.forward(ANN.port, frame), Out(BOB.port, frame))


class OtherProtocolsPassUnchanged(base.FabricTest):
    def check(self):
        self.tables.paths([ROUTE])
        for frame in _other_frames(ANN, FAR):
            self.assertEqual(self.forward(ANN.port, frame), leaving(frame, Kind.PLAIN, ROUTE))
        for frame in _other_frames(FAR, ANN):
            self.assertEqual(self.arrive(frame, Kind.PLAIN), Out(ANN.port, frame))


class FirstLeafClearsOnlyTheCongestionBitsThatSwitchesSet(base.FabricTest):
    def check(self):
        cleared = {
            Kind.PLAIN: 0,
            Kind.DATA: Congestion.MARKED,
            Kind.REPLY: Congestion.DRAIN | Congestion.TRIMMED,
        }
        for opcode in Opcode:
            frame = frames.ttp(ANN, BOB, opcode, signature=0, congestion=0xFF)
            expected = frames.with_congestion(frame, 0xFF & ~cleared[kind_of(opcode)])
            self.assertEqual(self.forward(ANN.port, frame), Out(BOB.port, expected), opcode.name)


class LastLeafKeepsTheCongestionByte(base.FabricTest):
    def check(self):
        for opcode in (Opcode.PAYLOAD, Opcode.ACK, Opcode.NACK):
            frame = frames.ttp(FAR, ANN, opcode, signature=0, congestion=0xFF)
            self.assertEqual(self.arrive(frame, kind_of(opcode)), Out(ANN.port, frame))


class FrameNeverReturnsToItsOwnPort(base.FabricTest):
    def check(self):
        self.assert_dropped(Drop.SAME_PORT, ANN.port, frames.plain(ANN, ANN))


class LastLeafDropsFramesForAHostItDoesNotHave(base.FabricTest):
    def check(self):
        for dst in (STRANGER, FAR):
            self.assert_dropped(Drop.UNKNOWN_HOST, *arriving(frames.plain(FAR, dst), Kind.PLAIN, ROUTE))


class LastLeafDeliversFromASenderItHasNotHeardOf(base.FabricTest):
    def check(self):
        frame = frames.payload(STRANGER, ANN)
        self.assertEqual(self.arrive(frame, Kind.DATA), Out(ANN.port, frame))
