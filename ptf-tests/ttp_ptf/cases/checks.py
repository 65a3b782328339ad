"""A sender's CHECKs find a dead path before its timeout, and a fence stops what was left on it."""

from ttp_ptf import frames, layout, links
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, BOB, FAR, FAR_LEAF
from ttp_ptf.links import NEW, OLD, THIRD
from ttp_ptf.program import Congestion, Drop, Event, Kind, Opcode, Routing
from ttp_ptf.tables import AT_ONCE_US, NEVER_US

STAMP, OLDEST = 5000, 2


def _frame(src=ANN, dst=FAR, **fields):
    return frames.ttp(src, dst, Opcode.CHECK, txid=STAMP, rxid=OLDEST, **fields)


def _check(test, **fields):
    return test.forward(ANN.port, _frame(**fields))


def _return(test, check):
    """Plays the far leaf, and gives what the reply leads to."""
    frame = frames.reversed_addresses(frames.untagged(check.data))
    return test.send(*frames.arriving(frame, Kind.PROBE_REPLY, check.route))


def _start(test, **fields):
    """Gives a CHECK on OLD, where frames are in flight, and a later one on another path."""
    test.start_on(OLD, 1, 2, 3)
    test.tables.configure(probe_us=AT_ONCE_US)
    return _check(test, **fields), _check(test, **fields)


def _fence(test, txid):
    return test.forward(ANN.port, frames.payload(ANN, FAR, txid)).tag.fence


def _arrives(test, stamp, route=OLD, **tag):
    frame = frames.payload(FAR, ANN, rxid=stamp % 2**32)
    out = test.send(*frames.arriving(frame, Kind.DATA, route, **tag))
    test.assertEqual(test.drops(), {} if out else {Drop.OVERTAKEN: 1})
    return out == [Out(ANN.port, frame)]


class FirstCheckTakesTheTtpLinksPathAndLaterOnesOtherUplinks(links.LinkTest):
    def check(self):
        own, _ = _start(self)
        self.assertEqual(own, frames.leaving(_frame(), Kind.PROBE, OLD))
        self.assertEqual({_check(self).route for _ in range(40)}, {NEW, THIRD})
        self.tables.configure(probe_us=NEVER_US)
        self.assertEqual(_check(self).route, OLD)


class AnswerByAnotherPathMovesTheTtpLinkAndSendsItBack(links.LinkTest):
    def check(self):
        _, other = _start(self)
        nack = frames.ttp(FAR, ANN, Opcode.NACK, txid=STAMP, rxid=OLDEST, congestion=Congestion.TRIMMED)
        self.assertEqual(_return(self, other), [Out(ANN.port, nack)])
        self.assertEqual(_return(self, other), [])
        self.assertEqual(self.payload(OLDEST), other.route)
        self.assertEqual(self.moves(), {Event.MOVE_FAILOVER: 1})


class CheckOverIpComesBackAddressedToItsSender(links.LinkTest):
    def check(self):
        _, other = _start(self, over_ip=True)
        fields = {"txid": STAMP, "rxid": OLDEST, "congestion": Congestion.TRIMMED, "over_ip": True}
        self.assertEqual(_return(self, other), [Out(ANN.port, frames.ttp(FAR, ANN, Opcode.NACK, **fields))])


class PathThatAnswersOrBringsAnAckIsKept(links.LinkTest):
    def check(self):
        own, other = _start(self)
        self.assertEqual(_return(self, own) + _return(self, other), [])
        self.assertEqual(_check(self).route, OLD)
        self.ack(1)
        self.assertEqual(_return(self, other), [])
        self.assertEqual((self.payload(4), self.moves()), (OLD, {}))


class StaleAnswerDoesNotBeatACheckThatHasJustLeft(links.LinkTest):
    def check(self):
        _, other = _start(self)
        self.tables.configure(probe_us=NEVER_US)
        self.assertEqual(_return(self, other), [])


class PlacementThatFailedACheckIsShunned(links.LinkTest):
    def check(self):
        self.place(OLD)
        _, other = _start(self)
        _return(self, other)
        self.payload(4)
        self.assertFalse(self.ack(4).drain)
        self.assertEqual(self.payload(5), other.route)


class FramesAskForAFenceUntilAnAckComesByTheNewPath(links.LinkTest):
    def check(self):
        _, other = _start(self)
        self.assertEqual(_fence(self, 4), 0)
        _return(self, other)
        self.ack(1)
        self.assertEqual([_fence(self, 2), _fence(self, 3)], [1, 1])
        self.arrive(frames.ack(FAR, ANN, 2), Kind.REPLY, other.route)
        self.assertEqual(_fence(self, 4), 0)


class CheckEndsAtTheLeafWhereThereIsNoPathToChoose(links.LinkTest):
    def check(self):
        self.assertEqual(self.send(ANN.port, _frame(), _frame(dst=BOB)), [])
        self.payload(1)
        self.tables.configure(routing=Routing.ECMP)
        self.assertEqual(self.send(ANN.port, _frame()), [])


class FarLeafAnswersOnlyIfItCanKeepAFence(links.LinkTest):
    def check(self):
        check = _frame(FAR, ANN)
        reply = frames.leaving(frames.reversed_addresses(check), Kind.PROBE_REPLY, NEW)
        self.assertEqual(self.arrive(check, Kind.PROBE, NEW), reply)
        twin = layout.host(13, FAR_LEAF, 3, number=FAR.number + 0x8000)  # its slot is Far's
        self.tables.host(twin)
        self.assertEqual(self.send(*frames.arriving(_frame(twin, ANN), Kind.PROBE, NEW)), [])


class FenceDropsWhatWasSentBeforeItEvenAcrossTheWrap(links.LinkTest):
    def check(self):
        self.assertTrue(_arrives(self, -10) and _arrives(self, -20))
        self.assertTrue(_arrives(self, 3, NEW, fence=1))
        self.assertEqual([_arrives(self, stamp) for stamp in (-9, 2)], [False, False])
        self.assertEqual(self.forward(ANN.port, frames.ack(ANN, FAR)).route, NEW)
        self.assertTrue(_arrives(self, 4, NEW))


class FenceEndsInTimeOrWithTheTtpLink(links.LinkTest):
    def check(self):
        self.tables.configure(quiet_us=AT_ONCE_US)
        self.assertTrue(_arrives(self, 9, NEW, fence=1) and _arrives(self, 8))
        self.tables.configure(quiet_us=NEVER_US)
        self.assertTrue(_arrives(self, 9, NEW, fence=1))
        self.forward(ANN.port, frames.ttp(ANN, FAR, Opcode.OPEN_ACK))
        self.assertTrue(_arrives(self, 8))
