"""A TTP link changes its path only when that cannot reorder anything."""

from ttp_ptf import frames, links
from ttp_ptf.layout import ANN, BOB, FAR, FAR_TOO
from ttp_ptf.links import NEW, OLD, THIRD
from ttp_ptf.program import Event, Opcode

LAST_ID = 0xFFFFFFFF


class FirstPayloadTakesItsPlacement(links.LinkTest):
    def check(self):
        self.place((6, 80, 81))
        self.assertEqual(self.payload(1), (6, 80, 81))
        self.assertEqual(self.moves(), {})


class MoveWaitsForTheAckOfTheLastPayload(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2)
        self.place(NEW)
        self.assertEqual(self.payload(3), OLD)
        self.ack(1)
        self.ack(2)
        self.assertEqual(self.payload(4), OLD)
        self.ack(3)
        self.ack(5)  # of nothing that was sent
        self.assertEqual(self.payload(5), OLD)
        self.assertEqual(self.moves(), {})
        self.ack(5)
        self.assertEqual([self.payload(6), self.payload(7)], [NEW, NEW])
        self.assertEqual(self.moves(), {Event.MOVE_PLACED: 1})


class OnlyTheTtpLinksOwnAckAllowsAMove(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        self.place(NEW)
        self.ack(1, src=FAR_TOO)
        self.ack(1, dst=BOB)
        self.ack(1, vc=1)
        self.nack(1)
        self.forward(ANN.port, frames.ack(ANN, FAR, 1))  # for the other direction
        self.assertEqual(self.payload(2), OLD)


class AcksAskForADrainWhileAMoveWaits(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2, 3)
        self.assertFalse(self.ack(1).drain)
        self.place(NEW)
        self.payload(4)
        self.assertEqual([self.ack(rxid).drain for rxid in (2, 3, 4)], [True, True, False])
        self.assertEqual([self.payload(5), self.payload(6)], [NEW, NEW])
        self.assertFalse(self.ack(5).drain)


class WithdrawnPlacementEndsTheDrainAndMovesNothing(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        self.place(NEW)
        self.payload(2)
        self.tables.unplace(ANN, FAR, links.VC)
        self.payload(3)
        self.assertFalse(self.ack(1).drain)
        self.ack(3)
        self.assertEqual(self.payload(4), OLD)


class NoSilenceAllowsAMoveWithFramesInFlight(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        self.tables.paths([NEW])
        self.assertEqual(self.after_silence(2), OLD)
        self.place(NEW)
        self.assertEqual((self.after_silence(3), self.moves()), (OLD, {}))


class StampTellsTheAckOfAReplayFromThatOfItsFirstCopy(links.LinkTest):
    def check(self):
        self.tables.paths([OLD])
        for stamp in (10, 20):
            self.payload(1, stamp=stamp)
        self.place(NEW)
        self.ack(1, stamp=10)
        self.assertEqual(self.payload(1, stamp=30), OLD)
        self.ack(1, stamp=30)
        self.assertEqual((self.payload(2, stamp=40), self.path_number), (NEW, 0))


class PlacementOutlivesASilence(links.LinkTest):
    def check(self):
        self.place(OLD)
        for txid in range(1, 10):
            self.assertEqual(self.after_silence(txid), OLD)
            self.ack(txid)


class UnplacedTtpLinkChoosesAgainAfterASilence(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        self.tables.paths([NEW])
        self.ack(1)
        self.assertEqual(self.payload(2), OLD)
        self.ack(2)
        self.assertEqual(self.after_silence(3), NEW)
        self.assertEqual(self.moves(), {Event.MOVE_RESTED: 1})


class TtpLinkKeepsItsPathOverASilenceWhileItIsListedAndNoBusier(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1)
        for txid, (route, list_number, taken) in enumerate([(NEW, 0, OLD), (THIRD, 1, THIRD)], 1):
            # Short epochs forget that the link itself was on its cable.
            self.tables.configure(epoch_shift=0)
            self.tables.paths([route], list_number=list_number)
            self.ack(txid)
            self.assertEqual(self.after_silence(txid + 1), taken)


class ReplayAfterANackDoesNotMove(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2, 3, 4)
        self.place(NEW)
        self.nack(2)
        self.assertEqual({self.payload(txid) for txid in (2, 3, 4, 5)}, {OLD})


class AckOfAReplayedLastPayloadDoesNotAllowAMove(links.LinkTest):
    """It may answer the first copy, with the second still in flight."""

    def check(self):
        self.start_on(OLD, 1, 2, 2)
        self.place(NEW)
        self.ack(2)
        self.assertEqual(self.payload(3), OLD)
        self.ack(3)
        self.assertEqual(self.payload(4), NEW)


class AckOfTheNewestIdDoesNotAllowAMoveDuringAReplay(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2, 3, 1)
        self.place(NEW)
        for rxid in (1, 2, 3):
            self.ack(rxid)
        self.assertEqual(self.payload(4), OLD)


class IdsWrap(links.LinkTest):
    def check(self):
        self.start_on(OLD, LAST_ID - 1, LAST_ID, 0)
        self.place(NEW)
        self.ack(LAST_ID)
        self.assertEqual(self.payload(1), OLD)
        self.ack(1)
        self.assertEqual(self.payload(2), NEW)
        self.payload(LAST_ID)
        self.assertEqual(len(self.checks), 1, "an id from before the wrap is a replay")


class OpenStartsTheIdsAnew(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1000)
        for opcode, old, new in [(Opcode.OPEN, OLD, NEW), (Opcode.OPEN_ACK, NEW, THIRD)]:
            self.payload(2000)
            self.ack(2000)
            self.forward(ANN.port, frames.ttp(ANN, FAR, opcode))
            self.assertEqual(self.payload(1), old)
            self.place(new)
            self.ack(1)
            self.assertEqual(self.payload(2), new)


class DuplicateOpenDoesNotHideFramesInFlight(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2)
        self.place(NEW)
        self.forward(ANN.port, frames.ttp(ANN, FAR, Opcode.OPEN))
        self.assertEqual(self.payload(3), OLD)


class DuplicateOpenDoesNotMakeAReplayLookNew(links.LinkTest):
    def check(self):
        self.start_on(OLD, 1, 2)
        self.forward(ANN.port, frames.ttp(ANN, FAR, Opcode.OPEN))
        self.payload(1)
        self.place(NEW)
        self.ack(1)
        self.assertEqual(self.payload(2), OLD)
