"""Priorities, tail drops and the counters that show them."""

from ttp_ptf import base, frames
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, BOB, CAT
from ttp_ptf.program import HOST_OPCODES, Drop, Opcode


def _counted(test, counter, port):
    data = test.client.counters(counter, [port])[port]
    return data.packet_count, data.byte_count


class ControlAndRequestsPassWaitingBulkDataUnmarked(base.FabricTest):
    def check(self):
        self.tables.ramp(BOB.port, low=3, high=4)
        bulk = [frames.plain(ANN, BOB), frames.udp4(ANN, BOB)] * 3 + [frames.payload(ANN, BOB)] * 2
        urgent = [frames.payload(ANN, BOB, vc=vc) for vc in (0, 1)]
        urgent += [frames.ttp(ANN, BOB, opcode) for opcode in HOST_OPCODES if opcode != Opcode.PAYLOAD]
        with self.holding(BOB.port):
            self.wires.put(ANN.port, *bulk, *urgent)
            self.wires.packet_out(BOB.port, frames.plain(CAT, BOB), as_received=False)
        self.wires.wait_for(BOB.port, len(bulk) + len(urgent) + 1)
        out = [frame.data for frame in self.wires.take()]
        self.assertCountEqual(out[: -len(bulk)], [*urgent, frames.plain(CAT, BOB)])
        self.assertEqual(out[-len(bulk) :], bulk)


class FullBulkQueueLeavesRoomForAcksAndItsLossesShowInTheCounters(base.FabricTest):
    def check(self):
        sent = [frames.payload(ANN, BOB, txid) for txid in range(20)]
        with self.holding(BOB.port, depth_frames=8):
            self.wires.put(ANN.port, *sent, frames.ack(ANN, BOB))
        self.wires.wait_for(BOB.port, 8)
        first, *data = self.wires.take()
        self.assertEqual(first, Out(BOB.port, frames.ack(ANN, BOB)))
        self.assertIn(len(data), (7, 8))  # the frame that holds the queue may take a place in it
        self.assertEqual(data, [Out(BOB.port, frame) for frame in sent[: len(data)]])
        queued, left = (_counted(self, name, BOB.port)[0] for name in ("port_queued", "port_sent"))
        self.assertEqual(queued - left, len(sent) - len(data))


class PortsCountFramesAndBytes(base.FabricTest):
    def check(self):
        self.send(ANN.port, *(frames.plain(ANN, BOB, size=size) for size in (100, 1000)))
        self.assert_dropped(Drop.SAME_PORT, ANN.port, frames.plain(ANN, ANN, size=70))
        self.assertEqual(_counted(self, "port_received", ANN.port), (3, 1170))
        for counter in ("port_queued", "port_sent"):
            self.assertEqual(_counted(self, counter, BOB.port), (2, 1100))
            self.assertEqual(_counted(self, counter, ANN.port), (0, 0))
