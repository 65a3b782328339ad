"""What an endpoint is told about its cable and the fabric. Its timers and windows follow from this."""

import math
from dataclasses import dataclass
from typing import Literal

from ttpoe.wire import MAX_LANES, MAX_PAYLOAD_BYTES, PAYLOAD_BYTES, frame_bits

#: The queues on the longest path that a fabric may choose, each a tenth slower for the ACKs that pass it.
_QUEUES = 7 * 1.1
#: What waiting behind one frame on each cable may add to a round trip.
_JITTER_FRAMES = 6
_MAX_TIME_S = 3600


@dataclass(frozen=True)
class Settings:
    rate_bps: float
    #: The fabric's longest round trip with empty queues.
    base_rtt_ns: float
    #: Of each switch port.
    buffer_frames: int = 512
    #: A built-in congestion control's name, or a Python file's path.
    cc: str = "ecn"
    #: With `packets`, as in BMv2, any PAYLOAD takes the time of a full one, and other frames take none.
    counting: Literal["wire", "packets"] = "wire"
    #: A link uses the smaller of its two ends' sizes, and at most 1024 with a peer that names none.
    payload_bytes: int = PAYLOAD_BYTES
    max_links: int = 1024
    #: A link fails when it has waited this long for an answer. By default 2 s, or ten timeouts if longer.
    give_up_s: float | None = None
    #: A floor for the retransmission timeout, for hosts and switches that share a processor.
    min_timeout_s: float = 0.0
    seed: int = 0
    #: The round trip of a CHECK on any path that the fabric may choose, if that can exceed `base_rtt_ns`.
    detour_rtt_ns: float = 0.0
    #: The TTP links that carry remote writes to a peer. With None, one for each path that the fabric has.
    lanes: int | None = None
    #: How many links it expects to have, which then share its 512 lanes. Later ones get none.
    peers: int = 7
    #: The largest payload that other hosts send. Its frames may wait behind theirs.
    fabric_payload_bytes: int = PAYLOAD_BYTES

    def __post_init__(self) -> None:
        limits = {
            "rate_bps": (1000, 1e14),
            "base_rtt_ns": (1, 60e9),
            "detour_rtt_ns": (0, 600e9),
            "buffer_frames": (1, 1 << 24),
            "payload_bytes": (1, MAX_PAYLOAD_BYTES),
            "fabric_payload_bytes": (1, MAX_PAYLOAD_BYTES),
            "lanes": (1, MAX_LANES),
            "peers": (1, 1 << 20),
            "max_links": (1, 1 << 20),
            "give_up_s": (1e-9, 10 * _MAX_TIME_S),
            "min_timeout_s": (0, _MAX_TIME_S),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}")
        if self.counting not in ("wire", "packets"):
            raise ValueError(f"counting must be 'wire' or 'packets', not {self.counting!r}")
        if self.timeout_ps > _MAX_TIME_S * 1e12:
            raise ValueError(f"{self.buffer_frames} frames of buffer take too long at {self.rate_bps:g} b/s")

    @property
    def frame_ps(self) -> int:
        """The time that one of this endpoint's full PAYLOAD frames takes on the cable."""
        bits = frame_bits(self.payload_bytes) if self.counting == "wire" else self._longest_frame_bits
        return round(bits * 1e12 / self.rate_bps)

    @property
    def _longest_frame_bits(self) -> int:
        return frame_bits(max(self.payload_bytes, self.fabric_payload_bytes))

    @property
    def overdue_ps(self) -> int:
        """How late an ACK may be before the sender has its path checked, and how long a CHECK may take."""
        jitter_ps = _JITTER_FRAMES * self._longest_frame_bits * 1e12 / self.rate_bps
        return round(max(1e3 * self.base_rtt_ns, 1e3 * self.detour_rtt_ns, jitter_ps))

    @property
    def timeout_ps(self) -> int:
        """The least retransmission timeout. It outlasts a round trip with every queue full."""
        queue_ps = self.buffer_frames * self._longest_frame_bits * 1e12 / self.rate_bps
        return round(max(_QUEUES * queue_ps + 2 * self.overdue_ps, self.min_timeout_s * 1e12))

    @property
    def give_up_ps(self) -> int:
        if self.give_up_s is None:
            return max(2 * 10**12, 10 * self.timeout_ps)
        return math.ceil(self.give_up_s * 1e12)
