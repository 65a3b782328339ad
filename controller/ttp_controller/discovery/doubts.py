"""Cables that may be dead, although LLDP has not called them down yet.

A leaf gets off a dead path in microseconds, and LLDP takes tens of milliseconds to agree. So a cable is in
doubt from when a TTP link leaves it, or its switch's connection ends, until a frame is known to cross it.
Links also move away from load, so the link's leaf is asked first whether it has counted a failover. If it
has not, the doubt ends. Otherwise the cable is probed, and left out of plans if the probe does not come back.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

from ttp_controller.config import End
from ttp_controller.decisions import Decisions
from ttp_controller.discovery.cabling import Cabling
from ttp_controller.discovery.lldp import NO_PORT, Prober
from ttp_controller.placement import Fabric
from ttp_controller.timing import NEVER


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
        cabling: Cabling,
        prober: Prober,
        online: Collection[str],
        decisions: Decisions,
        count_failovers: Callable[[str, Callable[[int, int], None]], None],
    ) -> None:
        self._cabling, self._prober, self._online, self._decisions = cabling, prober, online, decisions
        self._count_failovers = count_failovers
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
        self._silent: set[End] = set()
        self._unsent: list[End] = []
        self.due_ns = NEVER
        self.has_answers = False
        """A route that waits may now be free to go."""

    def begin(self, ends: Iterable[End], now_ns: int) -> None:
        for end in self._both_ways(ends):
            self.since_ns.setdefault(end, now_ns)
            self._moves_off.pop(end, None)

    def give_up_on(self, leaf: str, now_ns: int) -> None:
        """It will not answer, so any of its moves may have been a failover."""
        self.begin([end for end, off in self._moves_off.items() if any(m.leaf == leaf for m in off)], now_ns)
        self.has_answers |= bool(self._awaited)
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
        self.has_answers |= moves in self._awaited
        self._awaited.discard(moves)
        left = [end for end in moves.left if moves in self._moves_off.get(end, ())]
        if failovers != moves.failovers:
            self.begin(left, now_ns)
            self.check(left, is_new=False)
            self.ask(now_ns)
            return
        for end in left:
            self._moves_off[end].discard(moves)
        self.crossed([end for end in left if not self._moves_off[end]], now_ns)

    def crossed(self, ends: Iterable[End], sent_ns: int) -> None:
        """A frame that was sent at this time has come through."""
        for end in ends:
            if self.since_ns.get(end, NEVER) <= sent_ns:
                del self.since_ns[end]
                self._answer_by_ns.pop(end, None)
                self._moves_off.pop(end, None)
                self.has_answers |= end in self._probed or bool(self._awaited)
                self._cabling.changed |= end in self._silent
                self._probed.discard(end)
                self._silent.discard(end)

    def hear(self, end: End, frame: bytes, now_ns: int) -> None:
        """An LLDP frame has come in."""
        if not self.since_ns or not (hello := self._prober.decode(frame)):
            return
        if hello.sender[1] == NO_PORT:
            due_ns = now_ns + max(0, self._cabling.patience_ns - self._cabling.round_trip_ns)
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

    @property
    def awaits_leaves(self) -> bool:
        """Whether a route waits for a leaf to say why a TTP link moved."""
        return bool(self._awaited)

    def ask(self, now_ns: int) -> None:
        """Send the questions and probes that have gathered."""
        unasked, self._unasked = self._unasked, {}
        for leaf, moves in unasked.items():
            if any(end in self._moves_off for end in moves.left):
                self._count_failovers(leaf, partial(self._counted, moves))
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
            self._cabling.probe_through(switch, now_ns)
        for switch, ends in askers.items():
            self._echoes.setdefault((switch, now_ns), []).extend(ends)
            self._prober.echo(switch, now_ns)

    def tick(self, now_ns: int) -> None:
        for end in sorted(end for end, due_ns in self._answer_by_ns.items() if due_ns <= now_ns):
            del self._answer_by_ns[end]
            if self._silent.isdisjoint(self._both_ways([end])):
                what = f"{self._cabling.ports[end].name} is left out of plans"
                self._decisions.add(now_ns, "doubt", what, "no frame has crossed it of late, nor has a probe")
            self._silent.add(end)
            self._cabling.changed = True
        self.due_ns = min(self._answer_by_ns.values(), default=NEVER)

    def fabric(self) -> Fabric:
        """The cables that plans may use."""
        graph = self._cabling.graph()
        graph.remove_edges_from(
            [edge for edge in graph.edges(keys=True) if (edge[0], edge[2]) in self._silent]
        )
        return Fabric(graph)

    def _both_ways(self, ends: Iterable[End]) -> list[End]:
        ports = filter(None, map(self._cabling.ports.get, ends))
        return [end for port in ports if port.peer for end in (port.end, port.peer.end)]
