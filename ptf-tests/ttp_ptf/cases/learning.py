"""A leaf sends a frame from an unknown source to the controller, which hands it back once it has learned."""

from collections import Counter

from ttp_ptf import base, frames
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, BOB, CAT, FAR, OPEN_PORT, STRANGER
from ttp_ptf.program import Drop, Punt

BURST = 3
# A meter may gain a token during the test.
ALLOWED = (BURST, BURST + 1)


def _described(punts):
    return [(punt.reason, punt.port, punt.payload) for punt in punts]


class UnknownSourceGoesOnlyToTheController(base.FabricTest):
    def check(self):
        for port in (OPEN_PORT, ANN.port):
            for frame in (frames.payload(STRANGER, BOB), frames.plain(STRANGER, frames.BROADCAST)):
                self.assert_dropped(Drop.UNKNOWN_SOURCE, port, frame)
                self.assertEqual(_described(self.wires.take_punts(1)), [(Punt.UNKNOWN_HOST, port, frame)])


class AnswerToTheControllerIsNotFlooded(base.FabricTest):
    def check(self):
        frame = frames.plain(ANN, "02:54:54:00:00:00")
        self.assertEqual(self.send(ANN.port, frame), [])
        self.assertEqual(_described(self.wires.take_punts(1)), [(Punt.UNKNOWN_HOST, ANN.port, frame)])
        self.assertEqual(self.drops(), {})


class HandedBackFrameIsForwardedOnceItsSourceIsLearned(base.FabricTest):
    def check(self):
        newcomer = STRANGER._replace(port=CAT.port)
        frame = frames.payload(newcomer, BOB)
        self.assert_dropped(Drop.UNKNOWN_SOURCE, newcomer.port, frame)
        (punt,) = self.wires.take_punts(1)

        self.tables.host(newcomer)
        self.wires.packet_out(punt.port, punt.payload, as_received=True)
        self.assertEqual(self.wires.take(), [Out(BOB.port, frame)])
        self.assertEqual(self.forward(newcomer.port, frame), Out(BOB.port, frame))
        reply = frames.ack(BOB, newcomer)
        self.assertEqual(self.forward(BOB.port, reply), Out(newcomer.port, reply))


class HostCannotSendWithAnothersAddress(base.FabricTest):
    def check(self):
        for victim in (ANN, FAR):
            frame = frames.payload(victim, CAT)
            self.assert_dropped(Drop.UNKNOWN_SOURCE, BOB.port, frame)
            self.assertEqual(_described(self.wires.take_punts(1)), [(Punt.UNKNOWN_HOST, BOB.port, frame)])
        frame = frames.plain(CAT, ANN)
        self.assertEqual(self.forward(CAT.port, frame), Out(ANN.port, frame))


class UntrustedPortIsLimitedInWhatItSendsToTheController(base.FabricTest):
    def check(self):
        self.tables.allow("learning_rate", OPEN_PORT, BURST)
        newcomers = [frames.plain(f"02:00:00:00:01:{n:02x}", CAT) for n in range(20)]
        with self.promptly():
            self.wires.put(OPEN_PORT, *newcomers, *[frames.lldp()] * 10)
        self.wires.put(BOB.port, *newcomers)
        self.assertEqual(self.wires.take(), [])
        drops = self.drops()
        passed = 30 - drops[Drop.PUNT_RATE]
        self.assertIn(passed, ALLOWED)
        ports = [punt.port for punt in self.wires.take_punts(passed + 20)]
        self.assertCountEqual(ports, [OPEN_PORT] * passed + [BOB.port] * 20)


class FloodOfOneKindOfPacketInLeavesRoomForDiscovery(base.FabricTest):
    def check(self):
        self.tables.allow("punt_rate", Punt.UNKNOWN_HOST, BURST)
        reasons, drops = Counter(), Counter()
        with self.promptly():
            self.wires.put(OPEN_PORT, *[frames.plain(STRANGER, CAT)] * 20, frames.lldp())
            for _ in self.wires.waiting("each frame to be punted or dropped"):
                reasons.update(punt.reason for punt in self.wires.take_punts())
                drops.update(self.drops())
                if reasons.total() + drops[Drop.PUNT_RATE] == 21:
                    break
        self.assertEqual(reasons[Punt.LLDP], 1)
        self.assertIn(reasons[Punt.UNKNOWN_HOST], ALLOWED)
