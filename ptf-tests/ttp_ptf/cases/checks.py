"""A sender's CHECKs find a dead path before its timeout."""

from ttp_ptf import frames, links
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, BOB, FAR, ROUTES
from ttp_ptf.links import NEW, OLD, OLDEST, STAMP, THIRD, check_frame
from ttp_ptf.program import Congestion, Event, Kind, Opcode, Routing

SPARES = ((5, 80), (7, 81, 82))


def _start(test, **fields):
    """Gives a CHECK on OLD, where frames are in flight, and a later one on another path."""
    test.start_on(OLD, 1, 2, 3)
    (own,) = test.send_check(**fields)
    return own, next(probe for probe in test.send_check(**fields) if probe.route != OLD)


def _nack(**fields):
    nack = frames.ttp(FAR, ANN, Opcode.NACK, txid=STAMP, rxid=OLDEST, congestion=Congestion.TRIMMED, **fields)
    return [Out(ANN.port, nack)]


class FirstCheckTakesTheTtpLinksPathAndLaterOnesAnotherUplinkAndBothSpares(links.LinkTest):
    def check(self):
        own, _ = _start(self)
        self.assertEqual(own, frames.leaving(check_frame(), Kind.PROBE, OLD, fence=1))
        self.tables.paths(ROUTES, spares=SPARES)
        rounds = {frozenset(probe.route for probe in self.send_check()) for _ in range(30)}
        self.assertEqual(rounds, {frozenset({route, *SPARES}) for route in (NEW, THIRD)})


class AnswerByAnotherPathMovesTheTtpLinkAndSendsItBack(links.LinkTest):
    def check(self):
        _, other = _start(self)
        self.assertEqual(self.return_check(other), _nack())
        self.assertEqual(self.return_check(other), [])
        self.assertEqual((self.payload(OLDEST, stamp=STAMP + 1), self.path_number), (other.route, 1))
        self.assertEqual(self.moves(), {Event.MOVE_FAILOVER: 1})


class CheckOverIpComesBackAddressedToItsSender(links.LinkTest):
    def check(self):
        _, other = _start(self, over_ip=True)
        self.assertEqual(self.return_check(other), _nack(over_ip=True))


class PathThatAnswersOrBringsAnAckIsKept(links.LinkTest):
    def check(self):
        own, other = _start(self)
        self.assertEqual(self.return_check(own) + self.return_check(other), [])
        self.assertEqual([probe.route for probe in self.send_check()], [OLD])
        self.send_check()
        self.ack(1)
        self.assertEqual(self.return_check(other), [])
        self.assertEqual((self.payload(4), self.moves()), (OLD, {}))


class StaleAnswerDoesNotBeatACheckThatHasJustLeft(links.LinkTest):
    def check(self):
        own, other = _start(self)
        self.return_check(own)
        self.send_check()
        self.assertEqual(self.return_check(other), [])


class LeafThatLostItsPathNumbersCatchesUpWithTheFarOne(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        (own,) = self.send_check()
        self.assertEqual(self.return_check(own, path_number=7), _nack())
        self.assertEqual((self.payload(2), self.path_number, self.moves()), (OLD, 8, {}))


class CheckEndsAtTheLeafWhereThereIsNoPathToChoose(links.LinkTest):
    def check(self):
        self.assertEqual(self.send_check() + self.send_check(dst=BOB), [])
        self.payload(1)
        self.tables.configure(routing=Routing.ECMP)
        self.assertEqual(self.send_check(), [])
