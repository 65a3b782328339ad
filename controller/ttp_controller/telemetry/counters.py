"""The latest readings of the switches' counters."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from finsy.proto import p4r

from ttp_controller.pipeline import Pipeline
from ttp_controller.requests import Read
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
        self._pipeline = pipeline
        self._drop_names = {number: name for name, number in pipeline.drops.items()}
        self._event_names = {number: name for name, number in pipeline.events.items()}
        self.of: defaultdict[str, SwitchCounts] = defaultdict(SwitchCounts)

    def read(self, switch: str, ports: Iterable[int]) -> Read:
        counter = self._pipeline.counter
        # Sent before queued, so that a frame passing between the two readings can't hide a drop.
        entities = [
            counter(name, port) for port in ports for name in ("port_received", "port_sent", "port_queued")
        ]
        entities += [counter("drops", number) for number in self._drop_names]
        entities += [counter("events", number) for number in self._event_names]
        return Read(switch, entities, lambda answer, now_ns: self._note(self.of[switch], answer, now_ns))

    def _note(self, counts: SwitchCounts, entities: Sequence[p4r.Entity], now_ns: int) -> None:
        for entity in entities:
            entry = entity.counter_entry
            index, frames = entry.index.index, entry.data.packet_count
            match self._pipeline.counter_name(entry):
                case "drops":
                    counts.drops[self._drop_names[index]] = frames
                case "events":
                    counts.events[self._event_names[index]] = frames
                case "port_received":
                    counts.ports[index].received_frames = frames
                case "port_queued":
                    counts.ports[index].queued_frames = frames
                case _:
                    port = counts.ports[index]
                    sent_bits = 8 * max(0, entry.data.byte_count - port.sent_bytes)
                    port.rate_bps = (
                        sent_bits * SECOND / max(1, now_ns - counts.read_ns) if counts.read_ns else 0
                    )
                    port.sent_frames, port.sent_bytes = frames, entry.data.byte_count
        counts.read_ns = now_ns
