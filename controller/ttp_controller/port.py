"""What the controller knows of one port, and of the direction of its cable that leaves by it."""

from dataclasses import dataclass

from ttp_controller.config import End
from ttp_controller.timing import NEVER

FAULTS = ("down", "lossy", "slow")
AVOIDED = ("lossy", "slow", "drained")
"""A cable in one of these states still carries frames."""
STATES = ("up", "down", *AVOIDED)


def end_name(end: End) -> str:
    return f"{end[0]}:{end[1]}"


@dataclass(slots=True, eq=False)
class Port:
    end: End
    rate_bps: int
    reserved: bool = False
    """The operator gave it to hosts, so it is never trusted."""
    peer: "Port | None" = None
    far_end: End | None = None
    """That of `peer`, or else where an earlier controller found the cable to lead."""
    refused: End | None = None
    """Where LLDP crossed to or from, though one of the two ports is reserved."""
    up: bool = False
    """What this port sends reaches `peer`."""
    trusted: bool = False
    """Tags are believed here."""
    settled: bool = False
    """It has been probed, so if it leads to a switch that is known."""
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
    waiting: bool = False
    probed_ns: int = 0
    wait_ns: int = 0
    misses: int = 0
    doubted_ns: int = 0
    """When the first of those was missed."""
    lopsided_ns: int = 0
    """How long one of its two switches has been mute while the other answered."""
    arrivals: tuple[int, ...] = ()
    """The far port's last two counts of frames received, since LLDP went missing."""
    heard_ns: int = 0
    fastest_ns: int = NEVER
    """The shortest round trip of its LLDP frames."""
    counts: tuple[int, int] | None = None
    """Frames sent here and received at `peer`, as of the last LLDP frame."""

    @property
    def name(self) -> str:
        return f"{end_name(self.end)} -> {end_name(self.peer.end)}" if self.peer else end_name(self.end)

    @property
    def state(self) -> str:
        if not self.up:
            return "down"
        return self.fault or ("drained" if self.drained else "up")
