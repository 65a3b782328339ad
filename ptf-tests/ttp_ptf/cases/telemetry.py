"""INT-MD 2.1 at each role, and Telemetry Report 2.0.

The headers here are packed from the specifications' diagrams, with none of the project's own layouts.
"""

import struct
import time

from ttp_ptf import base, frames
from ttp_ptf.frames import ETHERNET_BYTES, TAG_BYTES, Out, arriving, leaving, tagged
from ttp_ptf.layout import ANN, BOB, FAR, NODE, ROUTES, UPLINKS
from ttp_ptf.program import HOST_OPCODES, Congestion, Kind, Magic, Opcode, Punt, Queue, Routing
from ttp_ptf.tables import NEVER_US

ALWAYS_US = 1
MAX_HOPS = 7
TTP_HEADER_BYTES = 60
REPORT_HEADER_BYTES = 12
# From the start of the frame to the newest hop's latency.
LATENCY_OFFSET = ETHERNET_BYTES + TAG_BYTES + 1 + 12 + 8
IN, OUT, _ = UPLINKS


def _hop(node, in_port, out_port, latency_us=0, queue=0, queue_frames=0):
    return struct.pack("!IHHIB", node, in_port, out_port, latency_us, queue) + queue_frames.to_bytes(3)


def _int(hops, link_bytes, remaining=None, exceeded=False):
    """Our shim, the INT-MD header, and the stack."""
    remaining = MAX_HOPS - len(hops) if remaining is None else remaining
    first_word = 2 << 28 | exceeded << 26 | 4 << 8 | remaining  # Ver, E, Hop ML, Remaining Hop Count
    header = struct.pack("!IHHHH", first_word, 0b1111 << 12, Magic.INT_DOMAIN, 1 << 15, 0)
    body = header + b"".join(hops) + link_bytes.to_bytes(4)
    return bytes([len(body) // 4]) + body


def _report(sequence, contents):
    group = struct.pack("!II", 2 << 28 | sequence, NODE)  # Ver 2, hw_id 0
    # RepType Inner Only, InType Ethernet; Report Length; MD Length; only F of D, Q, F, I
    return group + bytes([0 << 4 | 3, len(contents) // 4, 0, 0b0010_0000]) + contents


def _earlier_hops(count):
    return [_hop(100 + n, 1 + n, 11 + n, 1000 * n, n % 4, 70_000 + n) for n in range(count)]


def _latency_us(frame):
    return int.from_bytes(frame[LATENCY_OFFSET : LATENCY_OFFSET + 4])


def _headers_of(seen, frame):
    return seen[: len(seen) - len(frame) + TTP_HEADER_BYTES]


def _is_sampled(test, txid, **fields):
    return test.forward(ANN.port, frames.payload(ANN, FAR, txid, **fields)).tag.has_int == 1


class SourceAddsTheHeaderItsHopAndTheTtpLinksBytes(base.FabricTest):
    def check(self):
        self.tables.configure(sample_us=ALWAYS_US)
        for (vc, queue), route in zip(enumerate((Queue.VC0, Queue.VC1, Queue.BULK)), ROUTES, strict=True):
            self.tables.place(ANN, FAR, vc, route)
            link_bytes = 0
            for txid, over_ip in enumerate((False, True)):
                frame = frames.payload(ANN, FAR, txid, vc=vc, over_ip=over_ip)
                link_bytes += len(frame)
                self.wires.put(ANN.port, frame)
                self.wires.wait_for(route[0], 1)  # so that no sentinel counts in its queue
                (out,) = self.wires.take()
                hop = _hop(NODE, ANN.port, route[0], _latency_us(out.data), queue)
                self.assertEqual(out, leaving(frame, Kind.DATA, route, telemetry=_int([hop], link_bytes)))


class TransitPushesItsHopOnTopAndSendsNoReport(base.FabricTest):
    def check(self):
        frame = frames.payload(FAR, BOB)
        for count in range(1, MAX_HOPS - 1):
            hops = _earlier_hops(count)
            self.wires.put(IN, tagged(frame, Kind.DATA, [OUT], telemetry=_int(hops, 5)))
            self.wires.wait_for(OUT, 1)
            (out,) = self.wires.take()
            hops.insert(0, _hop(NODE, IN, OUT, _latency_us(out.data)))
            self.assertEqual(out, Out(OUT, tagged(frame, Kind.DATA, behind=[IN], telemetry=_int(hops, 5))))


class TransitWithNoHopsRemainingOnlySetsTheExceededBit(base.FabricTest):
    def check(self):
        frame, hops = frames.payload(FAR, BOB), _earlier_hops(2)
        out = self.forward(IN, tagged(frame, Kind.DATA, [OUT], telemetry=_int(hops, 5, remaining=0)))
        expected = tagged(frame, Kind.DATA, behind=[IN], telemetry=_int(hops, 5, remaining=0, exceeded=True))
        self.assertEqual(out, Out(OUT, expected))


class SinkRestoresTheFrameAndReportsEveryHop(base.FabricTest):
    def check(self):
        for sequence, count in enumerate((6, 1, 4, 2)):
            data = bytes(range(250)) * sequence
            frame = frames.payload(FAR, ANN, data=data, over_ip=sequence % 2, congestion=Congestion.MARKED)
            hops = _earlier_hops(count)
            self.wires.put(*arriving(frame, Kind.DATA, ROUTES[0], telemetry=_int(hops, 0xFEDCBA98)))
            (punt,) = self.wires.take_punts(1)
            self.assertEqual(self.wires.take(), [Out(ANN.port, frame)])

            hops.insert(0, _hop(NODE, IN, ANN.port, _latency_us(punt.payload[REPORT_HEADER_BYTES:])))
            _, seen = arriving(frame, Kind.DATA, ROUTES[0], telemetry=_int(hops, 0xFEDCBA98))
            self.assertEqual((punt.reason, punt.port), (Punt.REPORT, ANN.port))
            self.assertEqual(
                punt.payload.hex(" ", -4), _report(sequence, _headers_of(seen, frame)).hex(" ", -4)
            )


class OneLeafIsBothSourceAndSink(base.FabricTest):
    def check(self):
        # A frame with a long stack goes first: none of that may show in the next report.
        self.arrive(frames.payload(FAR, BOB), Kind.DATA, telemetry=_int(_earlier_hops(6), 1))
        self.wires.take_punts(1)

        self.tables.configure(sample_us=ALWAYS_US)
        frame = frames.payload(ANN, BOB)
        self.wires.put(ANN.port, frame)
        (punt,) = self.wires.take_punts(1)
        self.assertEqual(self.wires.take(), [Out(BOB.port, frame)])
        hop = _hop(NODE, ANN.port, BOB.port, _latency_us(punt.payload[REPORT_HEADER_BYTES:]))
        seen = tagged(frame, Kind.DATA, telemetry=_int([hop], len(frame)))
        self.assertEqual(punt.payload.hex(" ", -4), _report(1, _headers_of(seen, frame)).hex(" ", -4))


class HopTellsTheDepthAndTheWaitOfARealQueue(base.FabricTest):
    def check(self):
        sent = [tagged(frames.payload(ANN, FAR), Kind.DATA, [OUT], telemetry=_int(_earlier_hops(1), 5))] * 6
        started_s = time.monotonic()
        with self.holding(OUT):
            self.wires.put(IN, *sent)
            self.wires.finish_ingress()
            time.sleep(0.05)
        self.wires.wait_for(OUT, len(sent))
        elapsed_us = (time.monotonic() - started_s) * 1e6
        out = self.wires.take()
        self.assertEqual([frame.tag.hops[0].queue_frames for frame in out], [5, 4, 3, 2, 1, 0])
        for frame in out:
            self.assertTrue(50_000 <= _latency_us(frame.data) <= elapsed_us, frame)


class SamplingGoesByTimeForEachTtpLinkAndCountsTheBytesBetween(base.FabricTest):
    def check(self):
        self.tables.configure(routing=Routing.ECMP, sample_us=self.patience_s * 1e6)
        sent = [frames.payload(ANN, FAR, txid) for txid in range(10)]
        link_bytes = []
        for _ in range(2):
            time.sleep(self.patience_s * 1.1)
            with self.promptly():
                out = self.send(ANN.port, *sent)
            self.assertEqual([frame.tag.has_int for frame in out], [1] + [0] * 9)
            self.assertTrue(_is_sampled(self, 1, vc=1))
            link_bytes.append(out[0].tag.link_bytes)
        self.assertEqual(link_bytes[1] - link_bytes[0], sum(map(len, sent)))


class FirstFrameOnANewPlacementIsSampled(base.FabricTest):
    def check(self):
        self.tables.configure(sample_us=NEVER_US)
        self.tables.place(ANN, FAR, 2, ROUTES[0])
        self.assertEqual([_is_sampled(self, 1), _is_sampled(self, 2)], [True, False])
        self.arrive(frames.ack(FAR, ANN, 2), Kind.REPLY)
        self.tables.place(ANN, FAR, 2, ROUTES[1])
        self.assertEqual([_is_sampled(self, 3), _is_sampled(self, 4)], [True, False])


class OnlyPayloadsThatLeaveRoomForEveryHopAreSampled(base.FabricTest):
    def check(self):
        self.tables.configure(sample_us=ALWAYS_US)
        others = [frames.ttp(ANN, FAR, opcode) for opcode in HOST_OPCODES if opcode != Opcode.PAYLOAD]
        out = self.send(ANN.port, *others, frames.udp4(ANN, FAR))
        self.assertEqual([frame.tag.has_int for frame in out], [0] * (len(others) + 1))
        self.assertTrue(_is_sampled(self, 1, data=bytes(8400 - TTP_HEADER_BYTES)))
        self.assertFalse(_is_sampled(self, 2, data=bytes(8401 - TTP_HEADER_BYTES)))
