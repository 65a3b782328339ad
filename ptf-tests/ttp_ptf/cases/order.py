"""The last leaf drops a frame whose path is older than one that it has seen."""

from ttp_ptf import frames, links
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, FAR
from ttp_ptf.links import NEW, OLD, check_frame
from ttp_ptf.program import Drop, Kind, Opcode, Routing
from ttp_ptf.tables import AT_ONCE_US


def _arrives(test, number, route=OLD, fence=1):
    frame = frames.payload(FAR, ANN)
    out = test.send(*frames.arriving(frame, Kind.DATA, route, fence=fence, path_number=number))
    test.assertEqual(test.drops(), {} if out else {Drop.OVERTAKEN: 1})
    return out == [Out(ANN.port, frame)]


class FrameOfAnOlderPathIsDroppedEvenAcrossTheWrap(links.LinkTest):
    def check(self):
        self.assertTrue(_arrives(self, 0xFFFE) and _arrives(self, 0xFFFE) and _arrives(self, 1, NEW))
        self.assertEqual([_arrives(self, number) for number in (0xFFFE, 0)], [False, False])
        self.assertEqual(self.forward(ANN.port, frames.ack(ANN, FAR)).route, NEW)
        self.assertTrue(_arrives(self, 1, NEW))


class NeitherTimeNorAnOpenEndsAFence(links.LinkTest):
    def check(self):
        self.tables.configure(quiet_us=AT_ONCE_US, check_us=AT_ONCE_US, evict_us=AT_ONCE_US)
        self.assertTrue(_arrives(self, 1, NEW))
        self.forward(ANN.port, frames.ttp(ANN, FAR, Opcode.OPEN_ACK))
        self.assertFalse(_arrives(self, 0))


class FramesOfOtherRoutingsAreNotFenced(links.LinkTest):
    def check(self):
        self.assertTrue(_arrives(self, 1, NEW) and _arrives(self, 0, fence=0))
        self.tables.configure(routing=Routing.ECMP)
        self.assertEqual(self.forward(ANN.port, frames.payload(ANN, FAR)).tag.fence, 0)


class CheckRaisesTheFenceAndBringsItsNumberBack(links.LinkTest):
    def check(self):
        check = check_frame(FAR, ANN)
        for sent, newest in [(0, 0), (3, 3), (1, 3)]:
            reply = frames.leaving(
                frames.reversed_addresses(check), Kind.PROBE_REPLY, NEW, fence=1, path_number=newest
            )
            self.assertEqual(self.arrive(check, Kind.PROBE, NEW, fence=1, path_number=sent), reply)
        self.assertFalse(_arrives(self, 2))


class NumbersStartWhereTheControllerSays(links.LinkTest):
    def check(self):
        self.tables.configure(first_path_number=256)
        self.payload(1)
        self.assertEqual(self.path_number, 256)
