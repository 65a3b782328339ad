"""Hands each frame, report and timer to the parts of discovery that it concerns."""

from collections.abc import Sequence

from ttp_controller.config import End
from ttp_controller.discovery.cabling import CableTracker
from ttp_controller.discovery.doubts import Doubts
from ttp_controller.discovery.health import Health
from ttp_controller.discovery.hosts import HostTracker
from ttp_controller.discovery.liveness import Liveness
from ttp_controller.discovery.lldp import Prober
from ttp_controller.requests import Outbox
from ttp_controller.telemetry.reports import Hop, Report
from ttp_controller.view.network import View


class Discovery:
    def __init__(self, view: View, outbox: Outbox) -> None:
        self._view, self._prober = view, Prober(view, outbox)
        self.health = Health(view, outbox)
        self.cables = CableTracker(view, outbox, self._prober, self.health)
        self.hosts = HostTracker(view, self.cables, Liveness(view, outbox, self.cables))
        self.doubts = Doubts(view, self._prober, self.cables)

    @property
    def due_ns(self) -> int:
        return min(self.cables.due_ns, self.hosts.due_ns, self.doubts.due_ns)

    def tick(self, now_ns: int) -> None:
        if self.cables.due_ns <= now_ns:
            self.cables.tick(now_ns)
        self.hosts.tick(now_ns)
        if self.doubts.due_ns <= now_ns:
            self.doubts.tick(now_ns)

    def hear(self, end: End, frame: bytes, frames_received: int, now_ns: int) -> str | None:
        """An LLDP frame has come in. Gives the switch that sent it, if other frames came before it."""
        view, cables, hello = self._view, self.cables, self._prober.decode(frame)
        if hello is None:
            return None
        self.doubts.hear(end, hello, now_ns)
        if now_ns - hello.sent_ns > view.timeouts.oldest_ns:
            return None
        port, peer = view.cabling.ports.get(hello.sender), view.cabling.ports.get(end)
        if not port or not peer:
            if hello.sender == end:
                cables.echoed(end[0], hello.sent_ns, now_ns)
        elif hello.entered_at is not None:
            cables.came_through(port, peer, hello.entered_at, hello.sent_ns)
        elif port is not peer and cables.admits(port, peer, now_ns):
            if occupied := [side.end for side in (port, peer) if view.hosts.occupy(side.end)]:
                for each in occupied:
                    self.hosts.contest(each, now_ns)
            else:
                counts = hello.frames_sent, frames_received
                crossed = cables.heard(port, peer, hello.sent_ns, counts, now_ns)
                self.health.keep_metered(port.end[0], crossed > 0, now_ns)
                return port.end[0] if crossed else None
        return None

    def follow_failovers(self, report: Report, now_ns: int) -> None:
        """A TTP link's path number rises when it leaves a dead path.

        Call it while the view still has the link's old path.
        """
        doubts, link = self.doubts, self._view.traffic.links.get(report.link)
        if link and link.path_number != report.path_number and not (report.lane or link.lanes):
            doubts.failed_over(self._ends_on(link.hops), now_ns)
        if doubts.since_ns:
            doubts.crossed(self._ends_on(report.hops), now_ns)

    def _ends_on(self, hops: Sequence[Hop]) -> list[End]:
        names = self._view.name_of
        return [
            (names.get(hop.node, ""), port) for hop in hops for port in (hop.ingress_port, hop.egress_port)
        ]
