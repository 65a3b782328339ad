"""What the controller asks of the switches.

A transport carries out one switch's requests in order, and gives each Write and Read back to
`Controller.answered` or `Controller.failed`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ttp_controller.config import End
from ttp_controller.pipeline import Pipeline, Reading
from ttp_p4runtime import p4r

PACKET_QUEUE = 4096
"""A transport lets this many packet-ins of one switch wait, and drops the rest."""


@dataclass(frozen=True, slots=True, eq=False)
class Write:
    switch: str
    updates: Sequence[p4r.Update]


@dataclass(frozen=True, slots=True, eq=False)
class Read:
    switch: str
    entities: Sequence[p4r.Entity]
    then: Callable[[Sequence[p4r.Entity], int], None]
    """The controller's own: it takes the answer and the time."""


@dataclass(frozen=True, slots=True, eq=False)
class Send:
    switch: str
    packet_out: p4r.PacketOut


Request = Write | Read | Send
OnCount = Callable[[int, int], None]
"""It takes a count of frames and the time."""


class Outbox:
    """Holds requests until the transport takes them. One for a switch that is not connected is dropped."""

    def __init__(self, pipeline: Pipeline, online: Collection[str], work: defaultdict[str, int]) -> None:
        self._pipeline, self._online, self._work = pipeline, online, work
        self._requests: list[Request] = []

    def take(self) -> list[Request]:
        requests, self._requests = self._requests, []
        return requests

    def write(self, writes: Iterable[Write]) -> None:
        self._requests += writes

    def add(self, request: Read | Send) -> None:
        if request.switch in self._online:
            self._work["reads" if isinstance(request, Read) else "sends"] += 1
            self._requests.append(request)

    def send(self, end: End, frame: bytes, as_received: bool = False) -> None:
        """Put a frame out of a port, or in by it."""
        self.add(Send(end[0], self._pipeline.packet_out(frame, end[1], as_received)))

    def read_counters(
        self, switch: str, cells: Iterable[tuple[str, int]], then: Callable[[list[Reading], int], None]
    ) -> None:
        """Each cell is a counter's name and an index."""
        pipeline = self._pipeline
        entities = [pipeline.counter(*cell) for cell in cells]
        self.add(Read(switch, entities, lambda answer, now_ns: then(pipeline.readings(answer), now_ns)))

    def count(self, switch: str, counter: str, index: int, then: OnCount) -> None:
        self.read_counters(switch, [(counter, index)], lambda cells, now_ns: then(cells[0].frames, now_ns))
