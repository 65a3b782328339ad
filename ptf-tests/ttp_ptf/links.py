"""The base of tests that follow one TTP link, from Ann to the far host, through its leaf."""

from typing import NamedTuple

from ttp_ptf import base, frames
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, FAR, ROUTES
from ttp_ptf.program import Congestion, Event, Kind, Opcode
from ttp_ptf.tables import AT_ONCE_US, NEVER_US

OLD, NEW, THIRD = ROUTES
VC = 2
STAMP, OLDEST = 5000, 2
CHECK_PASSES = 3


def check_frame(src=ANN, dst=FAR, **fields):
    return frames.ttp(src, dst, Opcode.CHECK, txid=STAMP, rxid=OLDEST, **fields)


class Answered(NamedTuple):
    """What the leaf made of an ACK."""

    drain: bool
    probe: Out | None


class LinkTest(base.FabricTest):
    def payload(self, txid, src=ANN, dst=FAR, vc=VC, stamp=0):
        """Sends one, and gives the route that it took. Without a stamp it is like another endpoint's."""
        self.checks, out = [], []
        self.wires.put(src.port, frames.payload(src, dst, txid, vc=vc, rxid=stamp))
        for each in self.settled():
            (self.checks if each.tag.kind == Kind.PROBE else out).append(each)
        self.assertEqual(len(out), 1, out or f"nothing came out; drops: {self.drops()}")
        self.path_number = out[0].tag.path_number or 0
        return out[0].route

    def settled(self):
        """Like `wires.take`, once the copies that go round the pipeline have come out too."""
        for _ in range(CHECK_PASSES):
            self.wires.finish_ingress(behind_clones=True)
        return self.wires.take()

    def after_silence(self, txid):
        """Like `payload`, but the TTP link has been quiet for long."""
        self.tables.configure(quiet_us=AT_ONCE_US)
        route = self.payload(txid)
        self.tables.configure(quiet_us=NEVER_US)
        return route

    def send_check(self, **fields):
        """Sends a CHECK, and gives the probes that the leaf makes of it."""
        self.wires.put(ANN.port, check_frame(**fields))
        return self.settled()

    def return_check(self, probe, **tag):
        """Plays the far leaf, and gives what its reply leads to."""
        frame = frames.reversed_addresses(frames.untagged(probe.data))
        return self.send(*frames.arriving(frame, Kind.PROBE_REPLY, probe.route, **tag))

    def ack(self, rxid, src=FAR, dst=ANN, vc=VC, stamp=0, **tag):
        frame = frames.ack(src, dst, rxid, vc=vc, txid=stamp)
        delivered, *probes = self.send(*frames.arriving(frame, Kind.REPLY, OLD, **tag))
        drain = delivered == Out(dst.port, frames.with_congestion(frame, Congestion.DRAIN))
        self.assertTrue(drain or delivered == Out(dst.port, frame), delivered)
        self.assertLessEqual(len(probes), 1, probes)
        return Answered(drain, probes[0] if probes else None)

    def nack(self, rxid):
        self.arrive(frames.ttp(FAR, ANN, Opcode.NACK, rxid=rxid), Kind.REPLY)

    def answer(self, probe, crowding=0):
        """Plays the far leaf. The reply ends at this one."""
        frame = frames.reversed_addresses(frames.untagged(probe.data))
        reply = frames.arriving(frame, Kind.PROBE_REPLY, probe.route, crowding=crowding)
        self.assertEqual(self.send(*reply), [])

    def place(self, route):
        self.tables.place(ANN, FAR, VC, route)

    def start_on(self, route, *txids):
        """Leaves those frames in flight on a path that the leaf chose itself."""
        self.tables.paths([route])
        self.assertEqual({self.payload(txid) for txid in txids}, {route})
        self.tables.paths(ROUTES)

    def moves(self):
        return {event: count for event, count in self.events().items() if event != Event.PROBE_SENT}
