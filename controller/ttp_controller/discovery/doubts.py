"""Cables that may be dead, although LLDP has not called them down yet.

A leaf gets off a dead path in microseconds, and LLDP takes tens of milliseconds to agree. So a cable is in
doubt from when a TTP link leaves it, or its switch's connection ends, until a frame is known to cross it.
Links also move away from load, so the link's leaf is asked first whether it has counted a failover. If it
has not, the doubt ends. Otherwise the cable is probed, and left out of plans if the probe does not come back.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from ttp_controller.config import End
from ttp_controller.discovery.cabling import CableTracker
from ttp_controller.discovery.lldp import NO_PORT, Hello, Prober
from ttp_controller.requests import Outbox
from ttp_controller.timing import NEVER
from ttp_controller.view.network import View


@dataclass(eq=False)
class _Moves:
    """What TTP links of one leaf have left since it was last asked, and its count of failovers before."""

    failovers: int
    leaf: str
    left: list[End] = field(default_factory=list)


class Doubts:
    """Each direction of a cable goes by the port that it leaves."""

    def __init__(
        self,
        view: View,
        outbox: Outbox,
        prober: Prober,
        cables: CableTracker,
        on_answered: Callable[[int], None],
    ) -> None:
        """`on_answered` is told the time when routes may go, and no leaf's answer is awaited any more."""
        self._view, self._cabling, self._online = view, view.cabling, view.online
        self._outbox, self._prober, self._cables, self._on_answered = outbox, prober, cables, on_answered
        self._failovers: dict[str, int] = {}
        self._unasked: dict[str, _Moves] = {}
        self._moves_off: dict[End, set[_Moves]] = {}
        """The cables that are in doubt only for moves whose cause is not known yet."""
        self.since_ns: dict[End, int] = {}
        self._awaited: set[_Moves] = set()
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
            self._moves_off.pop(end, None)

    def give_up_on(self, leaf: str, now_ns: int) -> None:
        """It will not answer, so any of its moves may have been a failover."""
        self.begin([end for end, off in self._moves_off.items() if any(m.leaf == leaf for m in off)], now_ns)
        self._answers += bool(self._awaited)
        self._awaited = {moves for moves in self._awaited if moves.leaf != leaf}

    def moved_off(self, leaf: str, ends: Iterable[End], now_ns: int) -> None:
        moves = self._unasked.setdefault(leaf, _Moves(self._failovers.get(leaf, 0), leaf))
        for end in self._both_ways(ends):
            if end in self._moves_off or end not in self.since_ns:
                self.since_ns[end] = now_ns
                self._moves_off.setdefault(end, set()).add(moves)
                moves.left.append(end)

    def _counted(self, moves: _Moves, failovers: int, now_ns: int) -> None:
        self._failovers[moves.leaf] = failovers
        self._answers += moves in self._awaited
        self._awaited.discard(moves)
        left = [end for end in moves.left if moves in self._moves_off.get(end, ())]
        if failovers != moves.failovers:
            self.begin(left, now_ns)
            self.check(left, is_new=False)
            self.ask(now_ns)
        else:
            for end in left:
                self._moves_off[end].discard(moves)
            self.crossed([end for end in left if not self._moves_off[end]], now_ns)
        if not self._awaited:
            self._on_answered(now_ns)

    def crossed(self, ends: Iterable[End], sent_ns: int) -> None:
        """A frame that was sent at this time has come through."""
        for end in ends:
            if self.since_ns.get(end, NEVER) <= sent_ns:
                del self.since_ns[end]
                self._answer_by_ns.pop(end, None)
                self._moves_off.pop(end, None)
                self._answers += end in self._probed or bool(self._awaited)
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

    def check(self, ends: Iterable[End], is_new: bool) -> bool:
        """Whether a route over these cables must wait. Call `ask` afterwards.

        One that waits already does not wait for later moves too, or steady traffic could hold it up for ever.
        """
        doubted = [end for end in dict.fromkeys(self._both_ways(ends)) if end in self.since_ns]
        moves = {each for end in doubted for each in self._moves_off.get(end, ())}
        if is_new:
            self._awaited |= moves
        firm = [end for end in doubted if end not in self._moves_off]
        self._unsent += [end for end in firm if end not in self._probed]
        self._probed.update(firm)
        return bool(firm or moves & self._awaited)

    def ask(self, now_ns: int) -> None:
        """Send the questions and probes that have gathered."""
        unasked, self._unasked = self._unasked, {}
        for leaf, moves in unasked.items():
            if any(end in self._moves_off for end in moves.left):
                failover = self._view.pipeline.events["MOVE_FAILOVER"]
                self._outbox.count(leaf, "events", failover, partial(self._counted, moves))
            else:
                self._awaited.discard(moves)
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
