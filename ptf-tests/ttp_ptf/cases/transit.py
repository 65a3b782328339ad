"""A frame follows its tag, which gathers the way back; answers take that way."""

from collections import Counter

from ttp_ptf import base, frames
from ttp_ptf.frames import Out, leaving, tagged
from ttp_ptf.layout import ANN, BOB, FAR, FAR_TOO, OPEN_PORT, ROUTES, STRANGER, UPLINKS
from ttp_ptf.program import HOST_OPCODES, Drop, Kind, Opcode, Port, Routing

IN, OUT, _ = UPLINKS
QUESTIONS = (Opcode.OPEN, Opcode.PAYLOAD, Opcode.CLOSE)


class TransitSwapsTheNextEgressPortForItsIngressPort(base.FabricTest):
    def check(self):
        frame = frames.payload(STRANGER, ANN)  # addresses mean nothing in transit
        for kind in set(Kind) - {Kind.FLOOD}:
            for ahead, behind in [((), ()), ((40, 254), (9, 10)), ((1, 2, 3, 4), ()), ((), (1, 2, 3, 4))]:
                out = self.forward(IN, tagged(frame, kind, (OUT, *ahead), behind))
                self.assertEqual(out, Out(OUT, tagged(frame, kind, ahead, (IN, *behind))))


class RouteThatLeadsOutOfTheFabricIsDropped(base.FabricTest):
    def check(self):
        sent = [
            tagged(frames.payload(FAR, ANN), Kind.DATA, ahead=[port])
            for port in (ANN.port, OPEN_PORT, Port.CPU)
        ]
        self.assertEqual(self.send(IN, *sent), [])
        drops = Counter()
        for _ in self.wires.waiting("three drops"):  # no sentinel follows a frame through the CPU's queue
            drops.update(self.drops())
            if drops.total() >= len(sent):
                break
        self.assertEqual(drops, {Drop.STALE_PATH: len(sent)})


class HostsFrameIsDroppedAtAPortThatNowHasASwitch(base.FabricTest):
    def check(self):
        self.tables.host(STRANGER._replace(port=OUT))
        self.tables.switch_port(OUT)
        self.assert_dropped(Drop.STALE_PATH, ANN.port, frames.plain(ANN, STRANGER))


class EveryAnswerRetracesItsQuestionInEveryMode(base.FabricTest):
    def check(self):
        answers = [frames.ttp(ANN, FAR, opcode) for opcode in HOST_OPCODES if opcode not in QUESTIONS]
        routes = [(5,), (6, 90, 91), (7, 1, 2, 3, 4, 254)]  # none is in this leaf's list
        for routing in Routing:
            self.tables.configure(routing=routing)
            for opcode, route in zip(QUESTIONS, routes, strict=True):
                self.arrive(frames.ttp(FAR, ANN, opcode), frames.kind_of(opcode), route)
                out = self.send(ANN.port, *answers)
                self.assertEqual(out, [leaving(answer, Kind.REPLY, route) for answer in answers])


class EachTtpLinkHasItsOwnWayBack(base.FabricTest):
    def check(self):
        links = [(far, near, vc) for far in (FAR, FAR_TOO) for near in (ANN, BOB) for vc in range(3)]
        routes = {link: (UPLINKS[index % 3], 100 + index) for index, link in enumerate(links)}
        for (far, near, vc), route in routes.items():
            self.arrive(frames.payload(far, near, vc=vc), Kind.DATA, route)
        for (far, near, vc), route in routes.items():
            self.assertEqual(self.forward(near.port, frames.ack(near, far, vc=vc)).route, route)


class TheTwoDirectionsOfATtpLinkKeepTheirOwnPaths(base.FabricTest):
    def check(self):
        outward, inward, _ = ROUTES
        self.tables.place(ANN, FAR, 2, outward)
        self.arrive(frames.payload(FAR, ANN), Kind.DATA, inward)
        self.assertEqual(self.forward(ANN.port, frames.payload(ANN, FAR)).route, outward)
        self.arrive(frames.ack(FAR, ANN), Kind.REPLY, outward)
        self.assertEqual(self.forward(ANN.port, frames.ack(ANN, FAR)).route, inward)


class AnswerToAQuestionThatTheLeafNeverSawTakesAnyPath(base.FabricTest):
    def check(self):
        self.assertIn(self.forward(ANN.port, frames.ack(ANN, FAR)).route, ROUTES)
