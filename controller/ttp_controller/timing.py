"""The controller's intervals. They follow from the ports, so they suit 100 Gb/s and 200 frames a second."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ttp_controller.config import PortSpec

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
NEVER = 2**63 - 1

HEARTBEAT_NS = 2 * SECOND
"""Between LLDP frames on an idle port."""
MEMORY_NS = 600 * SECOND
"""How long a silent TTP link keeps its placement."""
SAMPLE_QUEUES = 1200 / 512
"""Buffers follow the round trip, and no rate can be told from less than a few of those."""


@dataclass(frozen=True)
class Timing:
    frame_ns: float
    """A full PAYLOAD on the slowest port."""
    queue_ns: float
    """The longest wait in one queue."""

    @classmethod
    def of(cls, ports: Iterable[PortSpec]) -> "Timing":
        times = [(port.frame_bytes * 8 * SECOND / port.rate_bps, port.buffer_frames) for port in set(ports)]
        return cls(max(frame for frame, _ in times), max(frame * frames for frame, frames in times))

    def quiet_ns(self) -> int:
        """A silence that ends a burst. It outlasts five full queues, of which ACKs take a tenth."""
        return round(5.5 * self.queue_ns)

    def sample_ns(self, links_on_a_host: int = 1) -> int:
        """Between INT samples of a TTP link. A sample adds up to a tenth of a frame, so this keeps to 1%."""
        usual_ns = min(max(1200 * self.frame_ns, SAMPLE_QUEUES * self.queue_ns, 100 * US), 100 * MS)
        return round(max(usual_ns, 10 * links_on_a_host * self.frame_ns))

    @property
    def check_ns(self) -> int:
        """Between LLDP frames on a cable that carries TTP links."""
        return round(min(max(2000 * self.frame_ns, 10 * MS), HEARTBEAT_NS))

    @property
    def epoch_shift(self) -> int:
        """The switches count the TTP links on a cable in epochs of 2**this microseconds."""
        return max(0, round(math.log2(45 * self.frame_ns / US)))

    def frames_us(self, frames: int) -> int:
        return max(1, round(frames * self.frame_ns / US))
