"""Cables that may be dead, although LLDP has not called them down yet.

A leaf gets off a dead path in microseconds, and LLDP takes tens of milliseconds to agree. So a cable is in
doubt from when a TTP link may have failed over from it, or its switch's connection ends, until a frame is
known to cross it. A plan that needs it has it probed, and it is left out if the probe does not come back.
"""

from collections.abc import Iterable, Sequence

from ttp_controller.config import End
from ttp_controller.discovery.cabling import CableTracker
from ttp_controller.discovery.lldp import NO_PORT, Hello, Prober
from ttp_controller.timing import NEVER
from ttp_controller.view.network import View


class Doubts:
    """Each direction of a cable goes by the port that it leaves."""

    def __init__(self, view: View, prober: Prober, cables: CableTracker) -> None:
        self._view, self._cabling, self._online = view, view.cabling, view.online
        self._prober, self._cables = prober, cables
        self.since_ns: dict[End, int] = {}
        self._probed: set[End] = set()
        self._echoes: dict[tuple[str, int], list[End]] = {}
        """The probes ahead of each echo. Their wait begins when it is back, in case we are late."""
        self._answer_by_ns: dict[End, int] = {}
        self._unsent: list[End] = []
        self.due_ns = NEVER
        self._answers = 0

    @property
    def answers(self) -> int:
        """It rises whenever a route that waits may have become free to go."""
        return self._answers

    def begin(self, ends: Iterable[End], now_ns: int) -> None:
        for end in self._both_ways(ends):
            self.since_ns.setdefault(end, now_ns)

    def failed_over(self, left: Sequence[End], now_ns: int) -> None:
        """The link may have moved since it was seen on this path, so others near its leaves may be dead."""
        ports_of = self._cabling.ports_of
        leaves = {left[0][0], left[-1][0]} & ports_of.keys()
        near = leaves | {port.peer.end[0] for leaf in leaves for port in ports_of[leaf] if port.peer}
        self.begin([*left, *(port.end for switch in near for port in ports_of[switch] if port.up)], now_ns)
        self.check(left)
        self.ask(now_ns)

    def crossed(self, ends: Iterable[End], sent_ns: int) -> None:
        """A frame that was sent at this time has come through."""
        for end in ends:
            if self.since_ns.get(end, NEVER) <= sent_ns:
                del self.since_ns[end]
                self._answer_by_ns.pop(end, None)
                self._answers += end in self._probed
                self._probed.discard(end)
                self._cabling.readmit(end)

    def hear(self, end: End, hello: Hello, now_ns: int) -> None:
        """An LLDP frame has come in."""
        if not self.since_ns:
            return
        if hello.sender[1] == NO_PORT:
            due_ns = now_ns + max(0, self._view.timeouts.answer_ns() - self._view.timeouts.round_trip_ns)
            for each in self._probed.intersection(self._echoes.pop((end[0], hello.sent_ns), [])):
                self._answer_by_ns[each], self.due_ns = due_ns, min(self.due_ns, due_ns)
        elif hello.entered_at is None:
            self.crossed([hello.sender], hello.sent_ns)
        else:  # through a switch that has lost only its controller
            self.crossed(self._both_ways([hello.sender, end]), hello.sent_ns)

    def check(self, ends: Iterable[End]) -> bool:
        """Whether a route over these cables must wait. Call `ask` afterwards."""
        doubted = [end for end in dict.fromkeys(self._both_ways(ends)) if end in self.since_ns]
        self._unsent += [end for end in doubted if end not in self._probed]
        self._probed.update(doubted)
        return bool(doubted)

    def ask(self, now_ns: int) -> None:
        """Send the probes that have gathered."""
        unsent, self._unsent = self._unsent, []
        askers: dict[str, list[End]] = {}
        offline = set()
        for end in unsent:
            switches = [switch for switch, _ in self._both_ways([end])]
            online = [switch for switch in switches if switch in self._online]
            if online == switches:
                self._prober.probe(end, now_ns)
            offline.update(set(switches) - set(online))
            if online:
                askers.setdefault(online[0], []).append(end)
        for switch in sorted(offline):
            self._cables.probe_through(switch, now_ns)
        for switch, ends in askers.items():
            self._echoes.setdefault((switch, now_ns), []).extend(ends)
            self._prober.echo(switch, now_ns)

    def tick(self, now_ns: int) -> None:
        for end in sorted(end for end, due_ns in self._answer_by_ns.items() if due_ns <= now_ns):
            del self._answer_by_ns[end]
            if not any(map(self._cabling.is_left_out, self._both_ways([end]))):
                what = f"{self._cabling.ports[end].name} is left out of plans"
                why = "no frame has crossed it of late, nor has a probe"
                self._view.decisions.add(now_ns, "doubt", what, why)
            self._cabling.leave_out(end)
        self.due_ns = min(self._answer_by_ns.values(), default=NEVER)

    def _both_ways(self, ends: Iterable[End]) -> list[End]:
        ports = filter(None, map(self._cabling.ports.get, ends))
        return [end for port in ports if port.peer for end in (port.end, port.peer.end)]
