"""What the controller is told. All else it learns from the switches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ttp_input.parameters import Spec
from ttpoe.wire import PAYLOAD_BYTES, frame_bits

ROUTINGS = ("adaptive", "ecmp", "wcmp", "flowlet", "spray")

End = tuple[str, int]
"""A switch's name and one of its ports."""


class ConfigError(ValueError):
    """A setting, a declaration or a command that the controller can't follow."""


class PortSpec(NamedTuple):
    rate_bps: int
    buffer_frames: int
    payload_bytes: int = PAYLOAD_BYTES
    """The largest that hosts send. An MTU would not tell this, since it is often far larger."""

    @property
    def frame_bytes(self) -> int:
        """What a full PAYLOAD takes of the cable."""
        return frame_bits(self.payload_bytes) // 8


@dataclass(frozen=True)
class SwitchSpec:
    name: str
    address: str
    device_id: int
    ports: Mapping[int, PortSpec]


@dataclass(frozen=True)
class Tenant:
    """Ports whose hosts reach only each other. All other ports form one more tenant."""

    name: str
    ports: tuple[End, ...]
    rate_bps: int = 0
    """What its hosts may send, together. 0 for no limit."""


@dataclass(frozen=True)
class Options:
    routing: str = "adaptive"
    """One of ROUTINGS, or the path of a Python file with a `place` function, and its `:KEY=VALUE,...`."""
    seed: int = 1
    """Of the ECMP hash."""
    flowlet_gap_frames: int = 45
    """In frame times: 4 us at 100 Gb/s. Of 12, 45, 225 and 600 it finishes a permutation soonest."""
    ecn_frames: tuple[int, int] | None = None
    """Fixed ECN thresholds, low and high. Without them the controller tunes its own."""
    ecn_delay_s: tuple[float, float] | None = None
    """The same as the time that the queue takes to drain, so that a faster port gets deeper ones."""
    trimming: bool = False
    trim_delay_s: float | None = None
    """Trim a queue that takes this long to drain, if that comes before it is nearly full."""
    lossless: bool = False
    """Ports pause each other, so a long wait at one is no sign that its cable is slow."""
    tenants: tuple[Tenant, ...] = ()
    wiring: Mapping[End, End] = field(default_factory=dict)
    """The cables between switches as they should be, to report those that are not."""
    host_ports: tuple[End, ...] = ()
    """Never trusted with tags, whatever seems to be behind them. Nor are the tenants' ports."""

    def __post_init__(self) -> None:
        if self.routing not in ROUTINGS and not Spec.of(self.routing).is_file:
            raise ConfigError(f"unknown routing {self.routing!r}: use {', '.join(ROUTINGS)} or a .py file")
        if self.ecn_frames is not None and not 0 <= self.ecn_frames[0] <= self.ecn_frames[1] < 2**19:
            raise ConfigError(f"ecn_frames must be a low and a high count of frames, not {self.ecn_frames}")
        if len(self.tenants) > 255:
            raise ConfigError(f"{len(self.tenants)} tenants are more than the 255 that the switches know")

    @property
    def adaptive(self) -> bool:
        return is_adaptive(self.routing)


def is_adaptive(routing: str) -> bool:
    """A policy file replaces only the placement of `adaptive`."""
    return routing == "adaptive" or routing not in ROUTINGS
