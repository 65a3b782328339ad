"""What the controller knows of one port, and of the direction of its cable that leaves by it.

Discovery moves a port between five phases:

    UNEXPLORED --unanswered--> EDGE <--abandoned-- DOWN <--unanswered, replugged-- UP
    UNEXPLORED, EDGE --vouched for--> EXPECTED --unanswered--> DOWN --reconnected--> EXPECTED
    any phase --crossed--> UP
"""

import enum
from dataclasses import dataclass

from ttp_controller.config import End
from ttp_controller.names import end_name
from ttp_controller.timing import NEVER
from ttpoe.wire import PAYLOAD_BYTES

FAULTS = ("down", "lossy", "slow")
AVOIDED = ("lossy", "slow", "drained")
"""A cable in one of these states still carries frames."""
STATES = ("up", "down", *AVOIDED)


class Phase(enum.Enum):
    """What discovery has made of a port. `TRANSITIONS` says how that changes."""

    UNEXPLORED = enum.auto()
    EDGE = enum.auto()
    """No switch answers behind it, so it is treated as a host's."""
    EXPECTED = enum.auto()
    """There is reason to think that it leads to a switch, but its own LLDP has yet to cross."""
    UP = enum.auto()
    DOWN = enum.auto()


class Event(enum.Enum):
    CROSSED = enum.auto()
    """Its LLDP has reached another switch."""
    VOUCHED_FOR = enum.auto()
    """LLDP has come in by it, or an earlier controller trusted it."""
    RECONNECTED = enum.auto()
    """One of its cable's two switches has connected."""
    UNANSWERED = enum.auto()
    REPLUGGED = enum.auto()
    """One end of its cable has turned up on another cable."""
    ABANDONED = enum.auto()
    """It has long had no switch behind it."""


TRANSITIONS: dict[Event, dict[Phase, Phase]] = {
    Event.CROSSED: dict.fromkeys(Phase, Phase.UP),
    Event.VOUCHED_FOR: {Phase.UNEXPLORED: Phase.EXPECTED, Phase.EDGE: Phase.EXPECTED},
    Event.RECONNECTED: {Phase.DOWN: Phase.EXPECTED},
    Event.UNANSWERED: {Phase.UNEXPLORED: Phase.EDGE, Phase.EXPECTED: Phase.DOWN, Phase.UP: Phase.DOWN},
    Event.REPLUGGED: {Phase.UP: Phase.DOWN},
    Event.ABANDONED: {Phase.DOWN: Phase.EDGE},
}
"""A phase that an event doesn't list stays as it is."""


@dataclass(slots=True)
class Probe:
    """The LLDP frame that a port is waiting for, with what has been learned while it was repeated."""

    sent_ns: int = 0
    wait_ns: int = 0
    misses: int = 0
    doubted_ns: int = 0
    """When the first of those was missed, or the port's own queue last explained that."""
    lopsided_ns: int = 0
    """How long one of the cable's two switches has been mute while the other answered."""
    arrivals: int | None = None
    """The far port's count of frames received."""
    counted_ns: int = 0
    """When that count was first read."""
    still_ns: int = 0
    """The least time for which it has not changed."""
    unsent: int | None = None
    """The port's highest count of frames that wait in its queues or were dropped there."""

    def note_unsent(self, frames: int, now_ns: int) -> None:
        """A queue that ACKs keep full can drop every repeat."""
        if self.unsent is not None and frames > self.unsent:
            self.doubted_ns = now_ns
        self.unsent = max(frames, self.unsent or 0)

    def note_arrivals(self, asked_ns: int, frames: int, now_ns: int) -> None:
        """The count was read at some time between `asked_ns` and now."""
        if frames != self.arrivals:
            self.arrivals, self.counted_ns = frames, now_ns
        self.still_ns = asked_ns - self.counted_ns


@dataclass(slots=True, eq=False)
class Port:
    end: End
    rate_bps: int
    buffer_frames: int
    payload_bytes: int = PAYLOAD_BYTES
    reserved: bool = False
    """The operator gave it to hosts, so it is never trusted."""
    peer: "Port | None" = None
    far_end: End | None = None
    """That of `peer`, or else where an earlier controller found the cable to lead."""
    refused: End | None = None
    """Where LLDP crossed to or from, though one of the two ports is reserved."""
    phase: Phase = Phase.UNEXPLORED
    led_to_switch: bool = False
    passed_through: bool = False
    """The switch behind it is not connected, and has been seen to forward all the same."""
    is_vital: bool = False
    """All paths between two leaves cross it, while some cable is avoided."""
    drained: bool = False
    fault: str = ""
    """Lossy or slow, while it is avoided for that."""
    held_until_ns: int = 0
    lost_frames: int = 0

    due_ns: int = NEVER
    probe: Probe | None = None
    heard_ns: int = 0
    fastest_ns: int = NEVER
    """The shortest round trip of its LLDP frames."""
    counts: tuple[int, int] | None = None
    """Frames sent here and received at `peer`, as of the last LLDP frame."""

    def on(self, event: Event) -> bool:
        """Returns whether the phase has changed."""
        earlier, self.phase = self.phase, TRANSITIONS[event].get(self.phase, self.phase)
        self.led_to_switch |= self.trusted
        return self.phase is not earlier

    @property
    def up(self) -> bool:
        """What this port sends reaches `peer`."""
        return self.phase is Phase.UP

    @property
    def trusted(self) -> bool:
        """Tags are believed here."""
        return self.phase not in (Phase.UNEXPLORED, Phase.EDGE)

    @property
    def settled(self) -> bool:
        """It has been probed, so if it leads to a switch that is known."""
        return self.phase not in (Phase.UNEXPLORED, Phase.EXPECTED)

    @property
    def name(self) -> str:
        return f"{end_name(self.end)} -> {end_name(self.peer.end)}" if self.peer else end_name(self.end)

    @property
    def state(self) -> str:
        if not self.up:
            return "down"
        return self.fault or ("drained" if self.drained else "up")
