"""What frames gather about their path, and how the leaves bring it to the sender."""

import time

from ttp_ptf import base, frames
from ttp_ptf.frames import Out, leaving, tagged
from ttp_ptf.layout import ANN, BOB, CAT, FAR, FAR_TOO, ROUTES, UPLINKS
from ttp_ptf.program import Congestion, Kind
from ttpoe.wire import WIRE_OVERHEAD_BYTES, rtt_code

IN, OUT, _ = UPLINKS
ONE_UNIT = 1 << 24
RTT_PS = 1 << 24
WANT_LOAD = {"congestion": Congestion.WANT_LOAD, "extension": rtt_code(RTT_PS)}


def _crowding(test, src, kind=Kind.DATA, **tag):
    return test.forward(IN, tagged(frames.payload(src, FAR), kind, [OUT], **tag)).tag.crowding


class CrowdingAddsTheSquareOfTheOtherTtpLinksOnACable(base.FabricTest):
    def check(self):
        self.assertEqual([_crowding(self, src) for src in (ANN, ANN, BOB, CAT, ANN)], [0, 0, 1, 4, 4])
        self.assertEqual([_crowding(self, ANN, crowding=so_far) for so_far in (10, 253)], [14, 255])


class SlowerCableCountsEachTtpLinkSeveralTimes(base.FabricTest):
    def check(self):
        self.tables.cable(OUT, slowness=3)
        self.assertEqual([_crowding(self, src) for src in (ANN, BOB, CAT)], [3**2, 7**2, 9**2])


class ClaimCountsAsATtpLinkAndAProbeDoesNot(base.FabricTest):
    def check(self):
        _crowding(self, BOB, Kind.PROBE)
        _crowding(self, CAT, Kind.REPLY)
        self.assertEqual(_crowding(self, ANN), 0)
        self.assertEqual(_crowding(self, FAR_TOO, Kind.CLAIM), 1)
        self.assertEqual(_crowding(self, BOB, Kind.PROBE), 4)


class TtpLinkIsForgottenAfterTwoEpochs(base.FabricTest):
    def check(self):
        self.tables.cable(OUT, epoch_shift=17)
        _crowding(self, BOB)
        time.sleep(0.27)
        self.assertEqual(_crowding(self, ANN), 0)


class QueueSetsTheQueuedBitAndRaisesTheLoadThatWasAskedFor(base.FabricTest):
    def check(self):
        self.tables.cable(OUT, frame_ps=40 * RTT_PS // 64)
        asking = tagged(frames.payload(ANN, FAR, **WANT_LOAD), Kind.DATA, [OUT], load=50)
        sent = [tagged(frames.payload(ANN, FAR), Kind.DATA, [OUT]), *[asking] * 8]
        tags = [out.tag for out in self.through_queue(IN, OUT, sent)]
        self.assertEqual([tag.load for tag in tags], [0, 255, 240, 200, 160, 120, 80, 50, 50])
        self.assertEqual([tag.queued for tag in tags], [1] * 5 + [0] * 4)


class CableThatLeavesAFrameWaitingForWholeEpochsCountsAsCrowded(base.FabricTest):
    def check(self):
        self.tables.cable(OUT, epoch_shift=14)
        self.assertEqual(_crowding(self, ANN), 0)
        self.through_queue(IN, OUT, [tagged(frames.payload(ANN, FAR), Kind.DATA, [OUT])])
        self.assertEqual(_crowding(self, ANN, Kind.PROBE), 254)


class LoadCountsTheWireBytesOfTheLastEpoch(base.FabricTest):
    def check(self):
        frame = tagged(frames.payload(ANN, FAR, **WANT_LOAD), Kind.DATA, [OUT])
        frame = frame.ljust(512 - WIRE_OVERHEAD_BYTES)
        # An epoch is longer than any gap between these frames, and shorter than all of them together.
        epoch_shift = int(2 * self.patience_s * 1e6).bit_length()
        self.tables.cable(OUT, epoch_shift=epoch_shift, load_per_byte=ONE_UNIT // 512)
        for earlier_frames in range(90):
            with self.promptly():
                time.sleep(self.patience_s / 20)
                self.wires.put(IN, frame)
                load = self.wires.wait_for(OUT, earlier_frames + 1)[-1].tag.load
            if load:
                break
        self.assertEqual(load, earlier_frames)
        self.wires.take()


class ReceiversLeafPutsThePathsLoadAndCrowdingInTheAcksTag(base.FabricTest):
    def check(self):
        ack = frames.ack(ANN, FAR, **WANT_LOAD)
        # Company is reported only with a queue. A mark hints at company that was not counted.
        for queued, met, mark, reported in [
            (1, 9, 0, 9),
            (0, 9, 0, 0),
            (1, 0, 0, 0),
            (1, 0, Congestion.MARKED, 1),
        ]:
            frame = frames.payload(FAR, ANN, congestion=Congestion.WANT_LOAD | mark)
            self.arrive(frame, Kind.DATA, load=70, queued=queued, crowding=met)
            expected = leaving(ack, Kind.REPLY, ROUTES[0], load=70, crowding=reported)
            self.assertEqual(self.forward(ANN.port, ack), expected)


class SendersLeafCopiesTheLoadOnlyIntoSignedAcksThatAskForIt(base.FabricTest):
    def check(self):
        delivered = self.arrive(frames.ack(FAR, ANN, reserved=999, **WANT_LOAD), Kind.REPLY, load=70)
        self.assertEqual(delivered, Out(ANN.port, frames.ack(FAR, ANN, reserved=70, **WANT_LOAD)))
        for fields in ({}, {"signature": 1, **WANT_LOAD}):
            ack = frames.ack(FAR, ANN, reserved=999, **fields)
            self.assertEqual(self.arrive(ack, Kind.REPLY, load=70), Out(ANN.port, ack))


class LastCablesQueueReachesASenderOnTheSameLeaf(base.FabricTest):
    def check(self):
        self.tables.cable(BOB.port, frame_ps=7 * RTT_PS // 64)
        sent = [frames.payload(ANN, BOB, **WANT_LOAD), *[frames.plain(ANN, BOB)] * 3]
        self.through_queue(ANN.port, BOB.port, sent)
        self.assertEqual(self.forward(BOB.port, frames.ack(BOB, ANN, **WANT_LOAD)).ttp.reserved, 21)
