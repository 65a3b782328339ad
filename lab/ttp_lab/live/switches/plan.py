"""What the two live targets have in common: the plan of a switch, and what can be done with a set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ttp_lab.live.system.children import Child
from ttp_topologies.graph import LEAST_CONTROL_FRAMES
from ttpoe.wire import ACK_BITS, host_mtu

LiveTarget = Literal["bmv2", "embedded"]
Discipline = Literal["wire", "packets"]

CPU_PORT = 255
PRIORITY_QUEUES = 4


def fabric_mtu(payload_bytes: int) -> int:
    """It has room for the path tag and INT on top of a host's longest frame."""
    return host_mtu(payload_bytes) + 500


@dataclass(frozen=True)
class QueueLimit:
    """`rate` is frames a second for each priority (`packets`) or bits a second (`wire`); 0 is unlimited."""

    rate: int
    depth_frames: int
    #: Where each queue has a rate of its own, that of the control queue; else None.
    control_rate: int | None = None

    @property
    def control_frames(self) -> int:
        """The depth of the last of PRIORITY_QUEUES, which goes first."""
        return max(self.depth_frames, LEAST_CONTROL_FRAMES)

    @staticmethod
    def of(rate_bps: int, depth_frames: int, discipline: Discipline, frame_bits: int) -> "QueueLimit":
        if discipline == "wire":
            return QueueLimit(rate_bps, depth_frames)
        rate, control_rate = (max(1, round(rate_bps / bits)) for bits in (frame_bits, ACK_BITS))
        return QueueLimit(rate, depth_frames, control_rate)


@dataclass(frozen=True)
class SwitchPlan:
    name: str
    device_id: int
    address: str
    discipline: Discipline
    interfaces: Mapping[int, str]
    limits: Mapping[int, QueueLimit]


class Switches(Protocol):
    """All switches of one fabric. They start empty, and wait for a pipeline over P4Runtime."""

    def start(self, plans: Sequence[SwitchPlan]) -> None:
        """Returns once they listen and their queues are set."""

    def stop(self, plan: SwitchPlan) -> None:
        """As if its power were cut."""

    def limit(self, plan: SwitchPlan, port: int, limit: QueueLimit) -> None: ...

    def children(self) -> list[Child]:
        """The programs that should be running."""

    def close(self) -> None: ...
