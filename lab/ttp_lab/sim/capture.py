"""A cable's frames as a pcap file, in both directions and in the order of their arrival."""

import heapq
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ttp_lab.sim.network import Network, Tapped
from ttp_lab.sim.timeline import Timeline
from ttp_lab.sim.worlds import MAX_FRAME_BYTES

_NANOSECOND_MAGIC, _ETHERNET = 0xA1B23C4D, 1
_FILE_HEADER = struct.pack("<IHHiIII", _NANOSECOND_MAGIC, 2, 4, 0, 0, 2 * MAX_FRAME_BYTES, _ETHERNET)
_FRAME_HEADER = struct.Struct("<IIII")


class Capture:
    """Times count from the fabric's boot. A frame that the cable loses is not in the file."""

    def __init__(self, network: Network, timeline: Timeline, cable: int, path: Path) -> None:
        self._network = network
        #: Why writing stopped, if it did. The run goes on.
        self.failure: str | None = None
        self._opened = ExitStack()
        with self._noting_failure():
            self._file = self._opened.enter_context(path.open("wb"))
            self._file.write(_FILE_HEADER)
        self._in_flight: list[Tapped] = []
        self._pause_ps = 0
        for end in network.cable_ends[cable].tolist():
            network.tap(end)
            timeline.listen(end, self._add)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error.strerror

    def _add(self, frame: Tapped) -> None:
        if self.failure:
            return
        # Each pause hands over all that was sent before it, so what had arrived by the last one is complete.
        if (now_ps := self._network.now_ps) > self._pause_ps:
            self._write_until(self._pause_ps)
            self._pause_ps = now_ps
        heapq.heappush(self._in_flight, frame)

    def _write_until(self, time_ps: int) -> None:
        with self._noting_failure():
            while self._in_flight and self._in_flight[0].arrival_ps <= time_ps:
                arrival_ps, _, data = heapq.heappop(self._in_flight)
                self._file.write(
                    _FRAME_HEADER.pack(*divmod(arrival_ps // 1000, 10**9), len(data), len(data)) + data
                )

    def close(self) -> None:
        self._write_until(self._network.now_ps)
        with self._noting_failure():
            self._opened.close()
