"""For a sender that knows no CHECKs, the leaf makes one of each replay. A failed placement is held down."""

from ttp_ptf import frames, links
from ttp_ptf.layout import ANN, FAR
from ttp_ptf.links import NEW, OLD, THIRD
from ttp_ptf.program import Event, Kind, Opcode
from ttp_ptf.tables import AT_ONCE_US, NEVER_US


def _replay_until_moved(test):
    """Frame 1 is in flight on OLD. Gives the path that it is moved to."""
    test.tables.configure(check_us=AT_ONCE_US)
    test.assertEqual((test.payload(1), [probe.route for probe in test.checks]), (OLD, [OLD]))
    test.assertEqual(test.payload(1), OLD)
    other = next(probe for probe in test.checks if probe.route != OLD)
    test.assertEqual(test.return_check(other), [], "this sender would not know the NACK")
    return other.route


def _fail_placed_path(test):
    """Leaves frames 1 to 3 in flight on the path that it gives."""
    test.place(OLD)
    test.payload(1)
    refuge = _replay_until_moved(test)
    test.assertIn(refuge, (NEW, THIRD))
    test.assertEqual({test.payload(txid) for txid in (1, 2, 3)}, {refuge})
    return refuge


class ReplaysFindADeadPathWithNoSilenceBetweenThem(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        refuge = _replay_until_moved(self)
        self.assertEqual((self.payload(1), self.path_number), (refuge, 1))
        self.assertEqual(self.moves(), {Event.MOVE_FAILOVER: 1})


class ReplayOfAnUnsignedSenderIsForwardedAsItIsAndCheckedToo(links.LinkTest):
    def check(self):
        self.tables.paths([OLD])
        frame = frames.payload(ANN, FAR, signature=0x12345678, rxid=99)
        self.forward(ANN.port, frame)
        self.wires.put(ANN.port, frame)
        data, check = sorted(self.settled(), key=lambda out: out.tag.kind)
        self.assertEqual(data, frames.leaving(frame, Kind.DATA, OLD))
        self.assertEqual((check.tag.kind, check.ttp.opcode, check.route), (Kind.PROBE, Opcode.CHECK, OLD))


class NoSilenceMovesALinkWhosePathAnswers(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        self.tables.configure(check_us=AT_ONCE_US)
        for _ in range(4):
            self.assertEqual(self.after_silence(1), OLD)
            (own,) = self.checks
            self.return_check(own)
        self.assertEqual(self.moves(), {})


class ReplaysInQuickSuccessionCheckOnlyTheirOwnPath(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2, 3)
        probes = [(self.payload(txid), [probe.route for probe in self.checks])[1] for txid in (1, 2, 3, 1)]
        self.assertEqual(probes, [[OLD], [], [], [OLD]])


class StampedReplayIsLeftToItsSendersChecks(links.LinkTest):
    def check(self):
        self.payload(1, stamp=10)
        self.payload(1, stamp=20)
        self.assertEqual(self.checks, [])


class FailedPlacementIsHeldDownUntilAProbeComesBack(links.LinkTest):
    def check(self):
        refuge = _fail_placed_path(self)
        self.tables.configure(quiet_us=AT_ONCE_US)
        drain, probe = self.ack(1)
        self.tables.configure(quiet_us=NEVER_US)
        self.assertEqual((drain, probe.tag.kind, probe.route), (False, Kind.PROBE, OLD))
        self.ack(3)
        self.assertEqual([self.after_silence(4), self.payload(5)], [refuge, refuge])

        self.answer(probe)
        self.assertEqual(self.payload(6), refuge)
        self.assertTrue(self.ack(5).drain)
        self.ack(6)
        self.assertEqual(self.payload(7), OLD)


class NewPlacementReplacesOneThatIsHeldDown(links.LinkTest):
    def check(self):
        _fail_placed_path(self)
        self.place((5, 80))
        self.ack(3)
        self.assertEqual(self.payload(4), (5, 80))
