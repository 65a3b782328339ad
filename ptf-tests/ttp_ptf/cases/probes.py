"""A TTP link that waits in a fabric queue probes other paths, claims an emptier one, and drains."""

from ttp_ptf import frames, links
from ttp_ptf.layout import ANN, FAR
from ttp_ptf.links import NEW, OLD, THIRD
from ttp_ptf.program import Event, Kind, Routing
from ttp_ptf.tables import AT_ONCE_US, NEVER_US

CROWDED, SLOW = 4, 254
LAST = 9


def _start(test):
    """The TTP link is on OLD with frames in flight, and the leaf's only path is NEW."""
    test.start_on(OLD, *range(LAST - 1, LAST + 1))
    test.tables.paths([NEW])
    test.tables.configure(probe_us=AT_ONCE_US)


def _probe(test):
    return test.ack(1, crowding=CROWDED).probe


def _route_once_drained(test):
    test.ack(LAST, crowding=CROWDED)
    return test.payload(LAST + 1)


class CrowdedAckIsCopiedIntoAProbe(links.LinkTest):
    def check(self):
        _start(self)
        self.assertIsNone(self.ack(1).probe)
        turned = frames.reversed_addresses(frames.ack(FAR, ANN, 1))
        self.assertEqual(_probe(self), frames.leaving(turned, Kind.PROBE, NEW))
        self.assertEqual(self.events(), {Event.PROBE_SENT: 1})


class NoProbeGoesTooSoonOrInAnotherMode(links.LinkTest):
    def check(self):
        _start(self)
        self.assertIsNotNone(_probe(self))
        self.tables.configure(probe_us=NEVER_US)
        self.assertIsNone(_probe(self))
        self.tables.configure(probe_us=AT_ONCE_US, routing=Routing.ECMP)
        self.assertIsNone(_probe(self))


class FarLeafTurnsProbesAndClaimsBackAndNoHostSeesThem(links.LinkTest):
    def check(self):
        frame = frames.ack(FAR, ANN)
        for kind in (Kind.PROBE, Kind.CLAIM):
            reply = frames.leaving(frames.reversed_addresses(frame), Kind.PROBE_REPLY, NEW, crowding=5)
            self.assertEqual(self.arrive(frame, kind, NEW, crowding=5), reply)


class EmptierPathIsClaimedAndTakenAfterADrain(links.LinkTest):
    def check(self):
        _start(self)
        self.answer(_probe(self), crowding=CROWDED - 1)
        self.tables.paths([THIRD])
        drain, claim = self.ack(2, crowding=CROWDED)
        self.assertEqual((drain, claim.tag.kind, claim.route), (True, Kind.CLAIM, NEW))
        self.answer(claim, crowding=CROWDED - 1)
        self.assertEqual(self.payload(LAST + 1), OLD)
        self.ack(LAST + 1)
        self.assertEqual(self.payload(LAST + 2), NEW)
        self.assertEqual(self.moves(), {Event.MOVE_ADAPTED: 1})


class SenderWithOneFrameInFlightAdaptsToo(links.LinkTest):
    def check(self):
        _start(self)
        self.answer(self.ack(LAST, crowding=CROWDED).probe)
        self.assertEqual(self.payload(LAST + 1), NEW)


class LateReplyDoesNotMoveATtpLinkThatHasJustMoved(links.LinkTest):
    def check(self):
        _start(self)
        first = _probe(self)
        self.tables.paths([THIRD])
        late = _probe(self)
        self.answer(first)
        self.assertEqual(_route_once_drained(self), NEW)
        self.answer(late)
        self.ack(LAST + 1)
        self.assertEqual(self.payload(LAST + 2), NEW)


class PathNoEmptierIsNotTaken(links.LinkTest):
    def check(self):
        _start(self)
        for crowding in (CROWDED, CROWDED + 1):
            self.answer(_probe(self), crowding)
        self.assertFalse(self.ack(2).drain)
        self.assertEqual(_route_once_drained(self), OLD)


class MoveIsCalledOffIfAnotherTtpLinkGotThereFirst(links.LinkTest):
    def check(self):
        _start(self)
        self.answer(_probe(self))
        self.answer(_probe(self), crowding=CROWDED + 1)
        self.assertFalse(self.ack(2).drain)
        self.assertEqual(_route_once_drained(self), OLD)


class EquallyCrowdedPathIsTriedOnlyAfterTheDwell(links.LinkTest):
    def check(self):
        _start(self)
        self.tables.configure(sideways_chance=255)
        probe = _probe(self)
        for dwell_us in (NEVER_US, AT_ONCE_US):
            self.tables.configure(dwell_us=dwell_us)
            for _ in range(4):
                self.answer(probe, CROWDED)
            self.assertEqual(self.ack(2, crowding=CROWDED).drain, dwell_us == AT_ONCE_US)
        self.assertEqual(_route_once_drained(self), NEW)


class PlacementWinsOverAClaim(links.LinkTest):
    def check(self):
        _start(self)
        self.answer(_probe(self))
        self.place(THIRD)
        self.assertEqual(_route_once_drained(self), THIRD)


def _start_placed(test):
    test.place(OLD)
    _start(test)


class PlacedTtpLinkPutsUpWithCompany(links.LinkTest):
    def check(self):
        _start_placed(self)
        self.tables.configure(dwell_us=AT_ONCE_US)
        self.assertIsNone(_probe(self))
        self.assertEqual(_route_once_drained(self), OLD)


class PlacementOnASlowCableIsLeftAtOnceAndUntilItChanges(links.LinkTest):
    def check(self):
        _start_placed(self)
        self.answer(self.ack(1, crowding=SLOW).probe)
        self.assertEqual(_route_once_drained(self), NEW)
        self.ack(LAST + 1)
        self.assertEqual(self.after_silence(LAST + 2), NEW)
        self.ack(LAST + 2)
        self.place(THIRD)
        self.assertEqual(self.payload(LAST + 3), THIRD)
