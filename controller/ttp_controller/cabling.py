"""Which cables there are, and which of them can be used. Each direction is watched on its own."""

from collections.abc import Callable, Collection, Iterable, Mapping

import networkx as nx

from ttp_controller.config import End, Options, SwitchSpec
from ttp_controller.decisions import Decisions
from ttp_controller.health import Health
from ttp_controller.lldp import Prober
from ttp_controller.port import Port, end_name
from ttp_controller.timing import HEARTBEAT_NS, MS, NEVER, SECOND, Timing

MISSES = 3
"""LLDP frames lost in a row before a cable is down."""
FIRST_PATIENCE_NS = 200 * MS
MUTE_NS = 1 * SECOND
"""A switch that answers nothing for this long, while its neighbour does, is not just waiting for its turn."""
CROWDED_NS = 2 * HEARTBEAT_NS
"""How long other frames' arrival excuses that of LLDP. They may be coming from somewhere else."""
DISTRUST_NS = 5 * HEARTBEAT_NS
"""After this long with no switch behind it, a port is treated as a host's."""


class Cabling:
    def __init__(
        self,
        switches: Collection[SwitchSpec],
        options: Options,
        timing: Timing,
        decisions: Decisions,
        prober: Prober,
        count: Callable[[End, Callable[[int, int], None]], None],
        has_hosts: Callable[[End], bool],
        online: Collection[str],
    ) -> None:
        reserved = {*options.host_ports, *(end for tenant in options.tenants for end in tenant.ports)}
        self.ports = {
            end: Port(end, spec.rate_bps, end in reserved)
            for switch in switches
            for number, spec in switch.ports.items()
            for end in [(switch.name, number)]
        }
        self.health = Health(timing, decisions)
        self._wiring: Mapping[End, End] = {**options.wiring, **{b: a for a, b in options.wiring.items()}}
        self._timing = timing
        self._check_ns = timing.check_ns
        self._decisions = decisions
        self._prober = prober
        self._read_count = count
        self._has_hosts = has_hosts
        self._online = online
        self._ports_of: dict[str, list[Port]] = {switch.name: [] for switch in switches}
        for (switch, _), port in self.ports.items():
            self._ports_of[switch].append(port)
        self._watched_ns: dict[str, int] = {}
        self._echoes_due: set[str] = set()
        self._echoed_ns = dict.fromkeys(self._ports_of, -1)
        """When the latest echo that came back from each switch was sent."""
        self.forwarded_ns = dict.fromkeys(self._ports_of, -1)
        """When the latest frame that came through each switch, while it was not connected, was sent."""
        self.round_trip_ns = 0
        """From the controller through a cable and back: near the highest of late."""
        self.lateness_ns = 0
        """How much longer than usual that has taken: near the highest of late. It tells of a busy machine."""
        self.due_ns = NEVER
        self.changed = False

    @property
    def patience_ns(self) -> int:
        """How long an answer from a switch may take."""
        if not self.round_trip_ns:
            return FIRST_PATIENCE_NS
        return max(self.round_trip_ns * 3 // 2, min(self._timing.quiet_ns(), HEARTBEAT_NS // 4))

    def graph(self, states: tuple[str, ...] = ("up",)) -> "nx.MultiDiGraph[str]":
        """The cables that are in one of these states, both ways."""
        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        graph.add_nodes_from(switch for switch, _ in self.ports)
        for (switch, number), port in self.ports.items():
            peer = port.peer
            if peer and port.state in states and peer.state in states:
                graph.add_edge(switch, peer.end[0], number, rate_bps=port.rate_bps, peer_port=peer.end[1])
        return graph

    def start(self, switch: str, trusted: set[int], now_ns: int) -> None:
        """A switch has connected. It may have rebooted, so its frame counts are forgotten."""
        for port in self._ports_of[switch]:
            if port.end[1] in trusted and not port.reserved:
                port.trusted = port.led_to_switch = True
                port.heard_ns = now_ns
            for side in filter(None, (port, port.peer)):
                side.counts = None
                side.settled &= side.up or not side.trusted
                self._schedule(side, now_ns)
            port.waiting, port.misses = False, 0

    def explore(self, end: End, now_ns: int) -> None:
        """The port's last host has left, so a switch may take its place."""
        port = self.ports[end]
        port.waiting, port.misses = False, 0
        self._schedule(port, now_ns)

    def watch(self, switches: Iterable[str], now_ns: int) -> None:
        """These carry traffic, so check all their cables in the next round: a dead one is in no report."""
        round_ns = _next_round_ns(self._check_ns, now_ns)
        for switch in switches:
            if self._watched_ns.get(switch) != round_ns:
                self._watched_ns[switch] = round_ns
                for port in self._ports_of[switch]:
                    for side in (port, port.peer):
                        if side and side.up and not side.waiting:
                            self._schedule(side, round_ns)

    def guard(self, vital: Collection[Port], now_ns: int) -> None:
        """Check these cables in every round. No leaf can get round one, and no report tells of its death."""
        for port in self.ports.values():
            port.is_vital = port in vital or port.peer in vital
            if port.is_vital and not port.waiting:
                self._schedule(port, _next_round_ns(self._check_ns, now_ns))

    def admits(self, port: Port, peer: Port, now_ns: int) -> bool:
        """Whether two ports that LLDP has crossed between may be a cable's. Hosts can pass it on too."""
        if not (port.reserved or peer.reserved):
            return True
        if port.refused != peer.end:
            port.refused, peer.refused = peer.end, port.end
            self.changed |= not (port.led_to_switch and peer.led_to_switch)
            port.led_to_switch = peer.led_to_switch = True
            own = end_name(port.end if port.reserved else peer.end)
            why = f"it leads to {end_name(peer.end)}, but {own} is for hosts, so the cable is not used"
            self._decisions.add(now_ns, "wiring", f"{end_name(port.end)} is miswired", why)
        return False

    def heard(self, port: Port, peer: Port, sent_ns: int, counts: tuple[int, int], now_ns: int) -> int:
        """An LLDP frame has crossed a cable. Returns how many other frames did since the last one."""
        port.fastest_ns = min(port.fastest_ns, now_ns - sent_ns)
        self.round_trip_ns = _near_highest(self.round_trip_ns, now_ns - sent_ns)
        self.lateness_ns = _near_highest(self.lateness_ns, now_ns - sent_ns - port.fastest_ns)
        if port.peer is not peer:
            self._connect(port, peer, now_ns)
        elif not port.up and port.heard_ns and port.misses:
            self._decisions.add(now_ns, "cable", f"{port.name} is up", "LLDP crosses it again")
        if not (port.up and port.trusted and peer.trusted):
            port.up = port.settled = self.changed = True
            port.trusted = peer.trusted = port.led_to_switch = peer.led_to_switch = True
            if not peer.up and not peer.waiting:
                self._schedule(peer, now_ns)
        port.waiting = port.passed_through = False
        port.misses, port.lopsided_ns, port.arrivals, port.due_ns = 0, 0, (), NEVER
        port.heard_ns = peer.heard_ns = now_ns
        crossed = self._count(port, counts, now_ns)
        round_ns = _next_round_ns(self._check_ns if port.is_vital else HEARTBEAT_NS, now_ns)
        self._schedule(port, min(port.held_until_ns or NEVER, round_ns))
        return crossed

    def echoed(self, switch: str, sent_ns: int, now_ns: int) -> None:
        self._echoed_ns[switch] = max(self._echoed_ns[switch], sent_ns)
        if self.round_trip_ns:
            self.round_trip_ns = max(self.round_trip_ns, now_ns - sent_ns)

    def came_through(self, port: Port, back: Port, entered_at: int, sent_ns: int) -> None:
        """Only the switch itself can have put its own ingress port in the tag, and sent the frame on."""
        if port.far_end and port.far_end[1] == entered_at and back in self._ways_back(port):
            self.forwarded_ns[port.far_end[0]] = sent_ns
            for side in (port, back):
                self.changed |= not side.passed_through
                side.passed_through, side.heard_ns = True, max(side.heard_ns, sent_ns)

    def probe_through(self, switch: str, now_ns: int) -> None:
        """Find out whether a switch that is not connected still forwards. `forwarded_ns` will tell."""
        for port in self._facing(switch):
            self._probe_through(port, now_ns)

    def tick(self, now_ns: int) -> None:
        self.due_ns = NEVER
        if not self._online:  # that says something of this controller, and nothing of any cable
            return
        patience_ns = self.patience_ns
        for port in self.ports.values():
            if port.due_ns <= now_ns:
                self._attend(port, now_ns, patience_ns)
            self.due_ns = min(self.due_ns, port.due_ns)
        for switch in sorted(self._echoes_due):
            self._prober.echo(switch, now_ns)
        self._echoes_due.clear()

    def _attend(self, port: Port, now_ns: int, patience_ns: int) -> None:
        if port.held_until_ns and port.held_until_ns <= now_ns:
            self.health.release(port, now_ns)
            self.changed = True
        if port.heard_ns:  # our own lateness is not its silence
            port.heard_ns = min(now_ns, port.heard_ns + now_ns - port.due_ns)
        should_answer = port.up or (port.trusted and not port.settled)
        if port.reserved and self._has_hosts(port.end) and not self._wiring:
            port.due_ns = NEVER  # nothing could come of a probe, not even a report
        elif not port.waiting:
            self._probe(port, patience_ns, now_ns)
        elif should_answer and port.misses and self._is_excused(port, now_ns):
            self._probe_again(port, max(patience_ns, min(2 * port.wait_ns, MUTE_NS // 2)), now_ns)
        elif should_answer and port.misses + 1 < MISSES:
            port.doubted_ns = port.doubted_ns if port.misses else now_ns
            port.misses += 1
            self._probe_again(port, patience_ns, now_ns)
        else:
            self._give_up(port, now_ns)

    def _probe(self, port: Port, wait_ns: int, now_ns: int) -> None:
        port.waiting, port.probed_ns, port.wait_ns, port.due_ns = True, now_ns, wait_ns, now_ns + wait_ns
        self._prober.probe(port.end, now_ns)

    def _probe_again(self, port: Port, wait_ns: int, now_ns: int) -> None:
        """An echo from each of its switches follows, by the same connections and queues."""
        self._probe(port, wait_ns, now_ns)
        self._echoes_due.update(self._witnesses(port))

        def note(frames: int, _now_ns: int) -> None:
            if port.misses:
                port.arrivals = (*port.arrivals[-1:], frames)

        if port.up and port.far_end:
            self._read_count(port.far_end, note)

    def _witnesses(self, port: Port) -> list[str]:
        return [end[0] for end in (port.end, port.far_end) if end and end[0] in self._online]

    def _is_excused(self, port: Port, now_ns: int) -> bool:
        """A frame is only late while the echoes that were sent after it are late too.

        So it is while other frames still arrive: it may be behind them, in the far switch's input.
        """
        answered = [self._echoed_ns[switch] >= port.probed_ns for switch in self._witnesses(port)]
        if all(answered):
            return len(set(port.arrivals)) > 1 and now_ns - port.doubted_ns < CROWDED_NS
        if any(answered):
            port.lopsided_ns += port.wait_ns
        return port.lopsided_ns < MUTE_NS

    def _give_up(self, port: Port, now_ns: int) -> None:
        port.waiting, port.misses = False, port.misses + 1
        if port.up:
            port.up, port.counts, self.changed = False, None, True
            why = f"{MISSES} LLDP frames were lost"
            self._decisions.add(now_ns, "cable", f"{port.name} is down", why, port.end, "down")
        if not port.settled:
            port.settled = self.changed = True
            if port.end in self._wiring and not port.peer and not port.refused:
                self._miswired(port, "nothing", now_ns)
        if port.trusted:
            self._review_trust(port, now_ns)
        interval_ns = min(5 * self._check_ns, HEARTBEAT_NS) if port.trusted else HEARTBEAT_NS
        port.due_ns = _next_round_ns(interval_ns, now_ns)

    def _review_trust(self, port: Port, now_ns: int) -> None:
        """A switch that has lost only its controller answers no LLDP, yet still forwards."""
        silent_ns = now_ns - port.heard_ns
        is_fresh = port.passed_through and silent_ns < HEARTBEAT_NS // 2
        if port.end[0] not in self._online:
            port.heard_ns = now_ns
        elif silent_ns > DISTRUST_NS:
            port.trusted = port.passed_through = False
            self.changed = True
        elif port.far_end and port.far_end[0] not in self._online and not is_fresh:
            self._probe_through(port, now_ns)

    def _facing(self, switch: str) -> list[Port]:
        """The connected switches' ports that lead to this one."""
        ports = [self.ports[own.far_end] for own in self._ports_of[switch] if own.far_end]
        return [port for port in ports if port.end[0] in self._online]

    def _ways_back(self, port: Port) -> list[Port]:
        """A host could send a frame straight back, so that counts only where there is no other way."""
        facing = self._facing(port.far_end[0]) if port.far_end else []
        return [other for other in facing if other is not port] or [port]

    def _probe_through(self, port: Port, now_ns: int) -> None:
        for back in self._ways_back(port):
            if port.trusted and back.trusted and back.far_end:
                self._prober.probe_through(port.end, back.far_end[1], now_ns)

    def _connect(self, port: Port, peer: Port, now_ns: int) -> None:
        for side in (port, peer):
            if side.far_end:
                former = self.ports[side.far_end]
                former.peer, former.far_end, former.up = None, None, False
            side.up, side.counts, side.refused = False, None, None
        port.peer, peer.peer = peer, port
        port.far_end, peer.far_end = peer.end, port.end
        if self._wiring and self._wiring.get(port.end) != peer.end:
            self._miswired(port, end_name(peer.end), now_ns)

    def _miswired(self, port: Port, found: str, now_ns: int) -> None:
        expected = self._wiring.get(port.end)
        why = f"it leads to {found}, and should lead to {end_name(expected) if expected else 'no switch'}"
        self._decisions.add(now_ns, "wiring", f"{end_name(port.end)} is miswired", why)

    def _count(self, port: Port, counts: tuple[int, int], now_ns: int) -> int:
        previous, port.counts = port.counts, counts
        if previous is None:
            return 0
        sent, received = ((new - old) % 2**32 for new, old in zip(counts, previous, strict=True))
        if not received <= sent < 2**31:
            return 0
        self.changed |= self.health.counted(port, sent, received, now_ns)
        return sent - 1

    def _schedule(self, port: Port, due_ns: int) -> None:
        port.due_ns = min(port.due_ns, due_ns)
        self.due_ns = min(self.due_ns, due_ns)


def _next_round_ns(interval_ns: int, now_ns: int) -> int:
    return (now_ns // interval_ns + 1) * interval_ns


def _near_highest(earlier_ns: int, latest_ns: int) -> int:
    return max(latest_ns, (19 * earlier_ns + latest_ns) // 20)
