"""The latest readings of the switches' counters."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ttp_controller.pipeline import Pipeline, Reading
from ttp_controller.timing import SECOND


@dataclass(slots=True)
class PortCounts:
    received_frames: int = 0
    queued_frames: int = 0
    sent_frames: int = 0
    sent_bytes: int = 0
    rate_bps: float = 0.0
    """Sent, between the last two readings."""

    @property
    def waiting_or_dropped_frames(self) -> int:
        """Tail drops, once the queue is empty."""
        return max(0, self.queued_frames - self.sent_frames)


@dataclass(slots=True)
class SwitchCounts:
    read_ns: int = 0
    ports: defaultdict[int, PortCounts] = field(default_factory=lambda: defaultdict(PortCounts))
    drops: dict[str, int] = field(default_factory=dict)
    """By the names of the enum Drop in constants.p4."""
    events: dict[str, int] = field(default_factory=dict)


class Counters:
    def __init__(self, pipeline: Pipeline) -> None:
        self._drop_names = {number: name for name, number in pipeline.drops.items()}
        self._event_names = {number: name for name, number in pipeline.events.items()}
        self.of: defaultdict[str, SwitchCounts] = defaultdict(SwitchCounts)

    def cells(self, ports: Iterable[int]) -> list[tuple[str, int]]:
        """All that `note` takes of one switch."""
        # Sent before queued, so that a frame passing between the two readings can't hide a drop.
        cells = [(name, port) for port in ports for name in ("port_received", "port_sent", "port_queued")]
        cells += [("drops", number) for number in self._drop_names]
        return cells + [("events", number) for number in self._event_names]

    def note(self, switch: str, readings: Iterable[Reading], now_ns: int) -> None:
        counts = self.of[switch]
        for counter, index, frames, sent_bytes in readings:
            match counter:
                case "drops":
                    counts.drops[self._drop_names[index]] = frames
                case "events":
                    counts.events[self._event_names[index]] = frames
                case "port_received":
                    counts.ports[index].received_frames = frames
                case "port_queued":
                    counts.ports[index].queued_frames = frames
                case _:
                    port, elapsed_ns = counts.ports[index], max(1, now_ns - counts.read_ns)
                    sent_bits = 8 * max(0, sent_bytes - port.sent_bytes)
                    port.rate_bps = sent_bits * SECOND / elapsed_ns if counts.read_ns else 0
                    port.sent_frames, port.sent_bytes = frames, sent_bytes
        counts.read_ns = now_ns
