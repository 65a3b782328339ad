"""Recorded conversations cross two leaves unchanged. The switch plays both."""

from pathlib import Path

from ptf.testutils import test_param_get
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from ttp_ptf import base, frames
from ttp_ptf.frames import Out
from ttp_ptf.layout import ANN, FAR, UPLINKS
from ttp_ptf.program import Congestion, Kind
from ttpoe.layers import TTP

UPLINK = UPLINKS[0]
BATCH_FRAMES = 100
SWITCH_BITS = Congestion.MARKED | Congestion.DRAIN | Congestion.TRIMMED


def _conversations():
    """The TTPoE frames of all files, by their two addresses."""
    found = {}
    for path in sorted(Path(test_param_get("captures")).glob("*.pcap")):
        with RawPcapReader(str(path)) as reader:
            for data, _ in reader:
                if TTP in (frame := Ether(data)):
                    found.setdefault((frame.src, frame.dst), []).append(data)
    return found


def _without_switch_bits(frame):
    return frames.with_congestion(frame, frame[frames.CONGESTION_OFFSET] & ~SWITCH_BITS)


class CapturedFramesCrossUnchangedButForCongestionBits(base.FabricTest):
    def check(self):
        conversations = _conversations()
        self.assertTrue(conversations, "the captures hold no TTPoE frame")
        self.tables.paths([(UPLINK,)])
        for (src, dst), sent in conversations.items():
            for start in range(0, len(sent), BATCH_FRAMES):
                self._cross(src, dst, sent[start : start + BATCH_FRAMES])

    def _cross(self, src, dst, sent):
        self._attach(near=src, far=dst)
        # A replay of Tesla's module also makes its leaf probe the path.
        on_cable = [out for out in self.send(ANN.port, *sent) if out.tag.kind != Kind.PROBE]
        self._attach(near=dst, far=src)
        delivered = self.send(UPLINK, *(out.data for out in on_cable))
        self.assertCountEqual(
            [Out(out.port, _without_switch_bits(out.data)) for out in delivered],
            [Out(ANN.port, _without_switch_bits(frame)) for frame in sent],
        )

    def _attach(self, near, far):
        self.tables.host(ANN._replace(mac=near))
        self.tables.host(FAR._replace(mac=far))
