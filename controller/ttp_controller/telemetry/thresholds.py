"""ECN thresholds, tuned from telemetry.

A deep queue keeps a cable busy while long transfers adjust, and every transfer that starts behind it
pays in latency. The first frame of a burst is always sampled, so reports tell how often that happens.
"""

from collections.abc import Sequence

from ttp_controller.config import Options, PortSpec
from ttp_controller.decisions import Decisions
from ttp_controller.telemetry.reports import Hop

WINDOW = 256
"""The bursts that one judgement rests on."""
WAITING_FRAMES = 8
LOWER_ABOVE, RAISE_BELOW = 0.10, 0.01
"""The share of new bursts that meet WAITING_FRAMES. The gap keeps the thresholds from flapping."""
_DEEPEST = 2**19 - 1


class Thresholds:
    def __init__(self, options: Options, decisions: Decisions) -> None:
        self._options = options
        self._decisions = decisions
        self.shallow = False
        self._bursts = self._waited = 0

    def ramp(self, port: PortSpec, shallow: bool) -> tuple[int, int, int]:
        """The low and high thresholds, and the depth at which to trim, in frames."""
        depth = port.buffer_frames
        low = max(2, depth // (32 if shallow else 16))
        high = max(low + 6, depth // (8 if shallow else 4))
        trim, frames_per_s = depth * 7 // 8, port.rate_bps / 8 / port.frame_bytes
        if self._options.trim_delay_s:
            trim = min(trim, max(round(self._options.trim_delay_s * frames_per_s), high))
        if self._options.ecn_delay_s:
            low, high = (min(round(each * frames_per_s), _DEEPEST) for each in self._options.ecn_delay_s)
        return (*(self._options.ecn_frames or (low, high)), trim if self._options.trimming else 0)

    def burst_began(self, hops: Sequence[Hop], now_ns: int) -> None:
        self._bursts += 1
        self._waited += any(hop.queue_frames >= WAITING_FRAMES for hop in hops)
        if self._bursts < WINDOW:
            return
        share = self._waited / self._bursts
        self._bursts = self._waited = 0
        shallow = share > (RAISE_BELOW if self.shallow else LOWER_ABOVE)
        if shallow != self.shallow and not (self._options.ecn_frames or self._options.ecn_delay_s):
            self.shallow = shallow
            what = f"ECN thresholds {'lowered' if shallow else 'raised'}"
            self._decisions.add(now_ns, "threshold", what, f"{share:.0%} of transfers began behind a queue")
