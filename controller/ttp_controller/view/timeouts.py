"""How long the controller waits before it believes the worst of a cable.

Each wait has a floor that suits hardware, and grows with the ports' frame and queue times and with the
round trips that were measured.
"""

from ttp_controller.timing import HEARTBEAT_NS, MS, NEVER, SECOND, US, Timing
from ttp_controller.view.port import Port
from ttp_topologies.graph import LEAST_CONTROL_FRAMES

FIRST_ANSWER_NS = 200 * MS
"""Stands in for a round trip until one has been measured."""
FRAMES_BETWEEN_PROBES = 40
"""Where queues count packets an LLDP frame takes an ACK's turn, and a full cable has none to spare."""
LONGEST_FRAME = 2
"""In frame times. A port that has anything to send finishes a frame at least this often."""
MUTE_FRAMES = 100
SOFTWARE_FRAME_NS = 10 * US
"""Faster ports are hardware, whose frames a busy machine does not delay."""


class Timeouts:
    def __init__(self, timing: Timing) -> None:
        self._queue_ns = round(max(timing.queue_ns, LEAST_CONTROL_FRAMES * timing.frame_ns))
        """The longest wait in the queue that LLDP shares with ACKs."""
        self._frame_ns = timing.frame_ns
        self._least_answer_ns = min(5 * self._queue_ns, timing.check_ns // 4)
        self._fastest_ns = NEVER
        spacing_ns = round(FRAMES_BETWEEN_PROBES * timing.frame_ns)
        self.check_ns = max(timing.check_ns, spacing_ns)
        """Between LLDP frames on a cable that carries TTP links."""
        self.heartbeat_ns = max(HEARTBEAT_NS, spacing_ns)
        """Between LLDP frames on an idle cable."""
        self.retry_ns = min(5 * timing.check_ns, HEARTBEAT_NS)
        """Between LLDP frames on a cable that is down, where they take nobody's turn."""
        self.idle_ns = round(LONGEST_FRAME * timing.frame_ns)
        """A port that sends nothing for this long has nothing in its queues."""
        self.round_trip_ns = 0
        """From the controller through a cable and back, with empty queues: near the highest of late."""
        self.lateness_ns = 0
        """How much longer than usual LLDP has taken: near the highest of late. It tells of a busy machine."""

    def answer_ns(self, port: Port | None = None) -> int:
        """How long an answer from a switch may take, or one that crosses this port's cable."""
        own_ns = port.fastest_ns if port and port.fastest_ns != NEVER else 0
        trip_ns = max(self.round_trip_ns, own_ns) * 3 // 2 or FIRST_ANSWER_NS
        return max(trip_ns + self.idle_ns, self._least_answer_ns)

    @property
    def longest_pause_ns(self) -> int:
        """Between repeats of an LLDP frame that is late. A full queue drops some, so many must be tried."""
        return max(HEARTBEAT_NS // 4, self._queue_ns // 8)

    @property
    def mute_ns(self) -> int:
        """A switch that answers nothing for this long, while its neighbour does, is not just busy."""
        return max(SECOND, round(MUTE_FRAMES * self._frame_ns), 4 * self.round_trip_ns)

    @property
    def oldest_ns(self) -> int:
        """An LLDP frame that is older was kept by someone. One sent through a switch meets two queues."""
        return max(HEARTBEAT_NS, 2 * (self._queue_ns + self.round_trip_ns + self.idle_ns))

    @property
    def crowded_ns(self) -> int:
        """How long other frames' arrival excuses that of LLDP. They may be coming from somewhere else."""
        return 2 * self.oldest_ns

    @property
    def distrust_ns(self) -> int:
        """After this long with no switch behind it, a port is treated as a host's."""
        return 3 * self.heartbeat_ns + self.crowded_ns

    def crossed(self, port: Port, took_ns: int) -> None:
        """An LLDP frame has come back by this port's cable. It may have waited behind a queue of ACKs."""
        port.fastest_ns = min(port.fastest_ns, took_ns)
        self._fastest_ns = min(self._fastest_ns, took_ns)
        unqueued_ns = max(self._fastest_ns, took_ns - self._queue_ns)
        self.round_trip_ns = _near_highest(self.round_trip_ns, unqueued_ns)
        if self._frame_ns > SOFTWARE_FRAME_NS:
            self.lateness_ns = _near_highest(self.lateness_ns, took_ns - port.fastest_ns)

    def echoed(self, took_ns: int) -> None:
        if self.round_trip_ns:
            self.round_trip_ns = max(self.round_trip_ns, took_ns)


def _near_highest(earlier_ns: int, latest_ns: int) -> int:
    return max(latest_ns, (19 * earlier_ns + latest_ns) // 20)
