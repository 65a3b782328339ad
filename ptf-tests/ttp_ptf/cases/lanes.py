"""Lanes are spread evenly over a list of paths, with no state for any of them."""

from ttp_ptf import frames, links
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, BOB, FAR, ROUTES
from ttp_ptf.links import OLD, VC
from ttp_ptf.program import Congestion, Drop, Kind, Opcode, Routing

ON_LANE = 2  # the first of the two bits before the opcode


def _on_lane(lane, opcode=Opcode.PAYLOAD, src=ANN, dst=FAR, vc=VC, **fields):
    return frames.ttp(src, dst, opcode, vc=4 * lane + vc, opcode_reserved=ON_LANE, **fields)


class LanesTakeThePathsInTurnAndKeepThem(links.LinkTest):
    def check(self):
        self.place((6, 80))
        routes = [self.forward(ANN.port, _on_lane(lane)).route for lane in range(6)]
        self.assertEqual((set(routes[:3]), routes[3:]), (set(ROUTES), routes[:3]))
        for opcode in (Opcode.PAYLOAD, Opcode.ACK, Opcode.CHECK):
            self.assertEqual(
                [self.forward(ANN.port, _on_lane(n, opcode)).route for n in range(3)], routes[:3]
            )


class EcmpHashesLanes(links.LinkTest):
    def check(self):
        self.tables.configure(routing=Routing.ECMP)
        routes = [self.forward(ANN.port, _on_lane(lane)).route for lane in range(24)]
        self.assertEqual(set(routes), set(ROUTES))
        self.assertNotEqual(routes[3:], routes[:-3])


class LanesCarryTheirListsNumberAndAnOlderListIsFencedOff(links.LinkTest):
    def check(self):
        self.tables.paths(ROUTES, list_number=9)
        self.assertEqual(self.forward(ANN.port, _on_lane(0)).tag.path_number, 9)
        newer, older = (_on_lane(lane, src=FAR, dst=ANN) for lane in (0, 1))
        self.assertEqual(self.arrive(newer, Kind.DATA, fence=1, path_number=2), Out(ANN.port, newer))
        self.assert_dropped(Drop.OVERTAKEN, *frames.arriving(older, Kind.DATA, OLD, fence=1, path_number=1))
        leaders = frames.payload(FAR, ANN)
        self.assertEqual(self.arrive(leaders, Kind.DATA, fence=1), Out(ANN.port, leaders))


class LanesCheckReachesThePeer(links.LinkTest):
    def check(self):
        check = _on_lane(5, Opcode.CHECK, FAR, ANN)
        self.assertEqual(self.arrive(check, Kind.PLAIN, fence=1), Out(ANN.port, check))
        self.assertEqual(self.forward(ANN.port, _on_lane(5, Opcode.CHECK)).tag.kind, Kind.PLAIN)


class LaneWaitsInItsVcsQueue(links.LinkTest):
    def check(self):
        bulk, urgent = (_on_lane(3, dst=BOB, vc=vc) for vc in (2, 1))
        self.assertEqual(
            [out.data for out in self.through_queue(ANN.port, BOB.port, [bulk, urgent])], [urgent, bulk]
        )


class OpenThatAsksIsToldTheNumberOfPaths(links.LinkTest):
    def check(self):
        def told(**fields):
            return self.forward(ANN.port, frames.ttp(ANN, FAR, Opcode.OPEN, **fields)).ttp.extension

        asking = {"congestion": Congestion.WANT_LANES}
        self.assertEqual([told(**asking), told(), told(**asking, signature=1)], [len(ROUTES), 0, 0])
        self.tables.configure(routing=Routing.ECMP)
        self.assertEqual(told(**asking), 0)
