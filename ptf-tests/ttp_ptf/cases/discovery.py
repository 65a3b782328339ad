"""LLDP goes between the controller and a cable, with the counts that show what the cable lost."""

from ttp_ptf import base, frames
from ttp_ptf.client import PacketIn
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, FAR, OPEN_PORT, ROUTES, STRANGER, UPLINKS
from ttp_ptf.program import Drop, Kind, Port, Punt


class DiscoveryFrameGoesOnlyToTheControllerWithThePortsCount(base.FabricTest):
    def check(self):
        frame = frames.lldp(frames_sent=77)
        self.assertEqual(self.send(OPEN_PORT, frame), [])
        self.assertEqual(self.wires.take_punts(), [PacketIn(Punt.LLDP, OPEN_PORT, 1, frame)])

        port, data = frames.arriving(frames.plain(FAR, ANN), Kind.PLAIN, ROUTES[0])
        self.assertEqual(len(self.send(port, *[data] * 5, frame)), 5)
        self.assertEqual(self.wires.take_punts(), [PacketIn(Punt.LLDP, port, 6, frame)])


class DiscoveryFrameLeavesWithTheCountOfFramesSent(base.FabricTest):
    def check(self):
        # The port's only frame so far was the sentinel with which each test starts.
        port = UPLINKS[0]
        self.tables.paths(ROUTES[:1])
        self.wires.packet_out(port, frames.lldp(), as_received=False)
        self.wires.wait_for(port, 1)
        self.wires.put(ANN.port, *[frames.plain(ANN, FAR)] * 5)
        self.wires.wait_for(port, 6)
        self.wires.packet_out(port, frames.lldp(), as_received=False)
        first, *_, last = self.wires.take()
        self.assertEqual([first, last], [Out(port, frames.lldp(2)), Out(port, frames.lldp(8))])


class TaggedDiscoveryFrameGoesToTheControllerAtTheEndOfItsRoute(base.FabricTest):
    def check(self):
        on_its_way = frames.tagged(frames.lldp(), Kind.PLAIN, ahead=[UPLINKS[1]])
        self.assertEqual(self.forward(UPLINKS[0], on_its_way).port, UPLINKS[1])
        port, arrived = frames.arriving(frames.lldp(), Kind.PLAIN, ROUTES[0])
        self.assert_dropped(Drop.FORGED_TAG, OPEN_PORT, arrived)
        self.assertEqual(self.send(port, arrived), [])
        punts = [(punt.reason, punt.port, punt.payload) for punt in self.wires.take_punts(1)]
        self.assertEqual(punts, [(Punt.LLDP, port, arrived)])


class PacketOutLeavesAnyPortAsItIs(base.FabricTest):
    def check(self):
        frame = frames.payload(FAR, ANN, congestion=0xFF)
        for port in (ANN.port, OPEN_PORT, UPLINKS[0]):
            self.wires.packet_out(port, frame, as_received=False)
            self.assertEqual(self.wires.take(), [Out(port, frame)])


class DiscoveryFrameGetsPastAFullCpuQueue(base.FabricTest):
    def check(self):
        self.limit(int(Port.CPU), rate_pps=10, depth_frames=2)
        self.wires.put(OPEN_PORT, *[frames.plain(STRANGER, ANN)] * 30, frames.lldp())
        punts = self.wires.take_punts()
        self.assertIn(Punt.LLDP, [punt.reason for punt in punts])

        self.limit(int(Port.CPU))
        self.wires.put(ANN.port, frames.plain(STRANGER, ANN))
        while ANN.port not in [punt.port for punt in punts]:
            punts += self.wires.take_punts(1)
        self.assertLess(len(punts), 30)
        self.assertEqual(self.drops(), {Drop.UNKNOWN_SOURCE: 31})
