"""Finding cables by LLDP, and noticing when one stops working. Each direction is probed on its own."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial

from ttp_controller.config import End
from ttp_controller.discovery.health import Health
from ttp_controller.discovery.lldp import Prober
from ttp_controller.names import end_name
from ttp_controller.pipeline import Reading
from ttp_controller.requests import Outbox
from ttp_controller.timing import HEARTBEAT_NS, NEVER
from ttp_controller.view.network import View
from ttp_controller.view.port import Event, Phase, Port, Probe

MISSES = 3
"""LLDP frames lost in a row before a cable is down."""


class CableTracker:
    def __init__(self, view: View, outbox: Outbox, prober: Prober, health: Health) -> None:
        self._cabling, self._hosts, self._online = view.cabling, view.hosts, view.online
        self._timeouts, self._decisions = view.timeouts, view.decisions
        self._outbox, self._prober, self._health = outbox, prober, health
        wiring = view.options.wiring
        self._wiring: Mapping[End, End] = {**wiring, **{b: a for a, b in wiring.items()}}
        self._watched_ns: dict[str, int] = {}
        self._echoes_due: set[str] = set()
        self._echoed_ns = dict.fromkeys(view.switches, -1)
        """When the latest echo that came back from each switch was sent."""
        self.forwarded_ns = dict.fromkeys(view.switches, -1)
        """When the latest frame that came through each switch, while it was not connected, was sent."""
        self.due_ns = NEVER

    def start(self, switch: str, trusted: set[int], now_ns: int) -> None:
        """A switch has connected. It may have rebooted, so its frame counts are forgotten.

        The phases that change here bear on no path, so they are no news to the view.
        """
        for port in self._cabling.ports_of[switch]:
            if port.end[1] in trusted and not port.reserved:
                port.on(Event.VOUCHED_FOR)
                port.heard_ns = now_ns
            for side in filter(None, (port, port.peer)):
                side.counts = None
                side.on(Event.RECONNECTED)
                self._schedule(side, now_ns)
            port.probe = None

    def explore(self, end: End, now_ns: int) -> None:
        """The port's last host has left, so a switch may take its place."""
        port = self._cabling.ports[end]
        port.probe = None
        self._schedule(port, now_ns)

    def watch(self, switches: Iterable[str], now_ns: int) -> None:
        """These carry traffic, so check all their cables in the next round: a dead one is in no report."""
        round_ns = _next_round_ns(self._timeouts.check_ns, now_ns)
        for switch in switches:
            if self._watched_ns.get(switch) != round_ns:
                self._watched_ns[switch] = round_ns
                for port in self._cabling.ports_of[switch]:
                    for side in (port, port.peer):
                        if side and side.up and not side.probe:
                            self._schedule(side, round_ns)

    def guard(self, vital: Collection[Port], now_ns: int) -> None:
        """Check these cables in every round. No leaf can get round one, and no report tells of its death."""
        for port in self._cabling.ports.values():
            port.is_vital = port in vital or port.peer in vital
            if port.is_vital and not port.probe:
                self._schedule(port, _next_round_ns(self._timeouts.check_ns, now_ns))

    def admits(self, port: Port, peer: Port, now_ns: int) -> bool:
        """Whether two ports that LLDP has crossed between may be a cable's. Hosts can pass it on too."""
        if not (port.reserved or peer.reserved):
            return True
        if port.refused != peer.end:
            self._cabling.refuse(port, peer)
            own = end_name(port.end if port.reserved else peer.end)
            why = f"it leads to {end_name(peer.end)}, but {own} is for hosts, so the cable is not used"
            self._decisions.add(now_ns, "wiring", f"{end_name(port.end)} is miswired", why)
        return False

    def heard(self, port: Port, peer: Port, sent_ns: int, counts: tuple[int, int], now_ns: int) -> int:
        """An LLDP frame has crossed a cable. Returns how many other frames did since the last one."""
        timeouts = self._timeouts
        if port.peer is not peer:
            self._connect(port, peer, now_ns)
        elif port.phase is Phase.DOWN:
            self._decisions.add(now_ns, "cable", f"{port.name} is up", "LLDP crosses it again")
        timeouts.crossed(port, now_ns - sent_ns)
        is_news = self._cabling.on(port, Event.CROSSED) | self._cabling.on(peer, Event.VOUCHED_FOR)
        if is_news and not peer.up and not peer.probe:
            self._schedule(peer, now_ns)
        port.probe, port.passed_through, port.due_ns = None, False, NEVER
        port.heard_ns = peer.heard_ns = now_ns
        crossed = self._count(port, counts, now_ns)
        round_ns = _next_round_ns(timeouts.check_ns if port.is_vital else timeouts.heartbeat_ns, now_ns)
        self._schedule(port, min(port.held_until_ns or NEVER, round_ns))
        return crossed

    def echoed(self, switch: str, sent_ns: int, now_ns: int) -> None:
        self._echoed_ns[switch] = max(self._echoed_ns[switch], sent_ns)
        self._timeouts.echoed(now_ns - sent_ns)

    def came_through(self, port: Port, back: Port, entered_at: int, sent_ns: int) -> None:
        """Only the switch itself can have put its own ingress port in the tag, and sent the frame on."""
        if port.far_end and port.far_end[1] == entered_at and back in self._ways_back(port):
            self.forwarded_ns[port.far_end[0]] = sent_ns
            for side in (port, back):
                self._cabling.pass_through(side)
                side.heard_ns = max(side.heard_ns, sent_ns)

    def probe_through(self, switch: str, now_ns: int) -> None:
        """Find out whether a switch that is not connected still forwards. `forwarded_ns` will tell."""
        for port in self._facing(switch):
            self._probe_through(port, now_ns)

    def tick(self, now_ns: int) -> None:
        self.due_ns = NEVER
        if not self._online:  # that says something of this controller, and nothing of any cable
            return
        for port in self._cabling.ports.values():
            if port.due_ns <= now_ns:
                self._attend(port, now_ns)
            self.due_ns = min(self.due_ns, port.due_ns)
        for switch in sorted(self._echoes_due):
            self._prober.echo(switch, now_ns)
        self._echoes_due.clear()

    def _attend(self, port: Port, now_ns: int) -> None:
        if port.held_until_ns and port.held_until_ns <= now_ns:
            self._health.release(port, now_ns)
        if port.heard_ns:  # our own lateness is not its silence
            port.heard_ns = min(now_ns, port.heard_ns + now_ns - port.due_ns)
        probe, wait_ns = port.probe, self._timeouts.answer_ns(port)
        if port.reserved and self._hosts.occupy(port.end) and not self._wiring:
            port.due_ns = NEVER  # nothing could come of a probe, not even a report
        elif probe is None:
            self._send(port, Probe(), wait_ns, now_ns)
        elif port.phase not in (Phase.UP, Phase.EXPECTED):
            self._give_up(port, now_ns)
        elif probe.misses and self._is_excused(port, probe, now_ns):
            pause_ns = min(2 * probe.wait_ns, self._timeouts.longest_pause_ns)
            if self._echoed_ns[port.end[0]] >= probe.sent_ns:
                cells = [(name, port.end[1]) for name in ("port_queued", "port_sent")]
                self._outbox.read_counters(port.end[0], cells, partial(_note_unsent, probe))
            self._send_again(port, probe, max(wait_ns, pause_ns), now_ns)
        elif probe.misses + 1 < MISSES:
            probe.doubted_ns = probe.doubted_ns if probe.misses else now_ns
            probe.misses += 1
            self._send_again(port, probe, wait_ns, now_ns)
        else:
            self._give_up(port, now_ns)

    def _send(self, port: Port, probe: Probe, wait_ns: int, now_ns: int) -> None:
        probe.sent_ns, probe.wait_ns = now_ns, wait_ns
        port.probe, port.due_ns = probe, now_ns + wait_ns
        self._prober.probe(port.end, now_ns)

    def _send_again(self, port: Port, probe: Probe, wait_ns: int, now_ns: int) -> None:
        """An echo from each of its switches follows, by the same connections and queues."""
        self._send(port, probe, wait_ns, now_ns)
        self._echoes_due.update(self._witnesses(port))
        if port.far_end and not port.refused:
            switch, number = port.far_end
            self._outbox.count(switch, "port_received", number, partial(probe.note_arrivals, now_ns))

    def _witnesses(self, port: Port) -> list[str]:
        return [end[0] for end in (port.end, port.far_end) if end and end[0] in self._online]

    def _is_excused(self, port: Port, probe: Probe, now_ns: int) -> bool:
        """A frame is only late while the echoes that were sent after it are late too.

        So it is until the cable has been seen idle: it may be behind other frames, or dropped for them.
        """
        answered = [self._echoed_ns[switch] >= probe.sent_ns for switch in self._witnesses(port)]
        if not all(answered):
            probe.lopsided_ns += probe.wait_ns * any(answered)
            return probe.lopsided_ns < self._timeouts.mute_ns
        may_be_busy = probe.arrivals is not None and probe.still_ns < self._timeouts.idle_ns
        is_last_try = probe.misses + 1 == MISSES
        return is_last_try and may_be_busy and now_ns - probe.doubted_ns < self._timeouts.crowded_ns

    def _give_up(self, port: Port, now_ns: int) -> None:
        if port.up:
            why = f"{MISSES} LLDP frames were lost"
            self._decisions.add(now_ns, "cable", f"{port.name} is down", why, port.end, "down")
        elif not port.settled and port.end in self._wiring and not port.peer and not port.refused:
            self._miswired(port, "nothing", now_ns)
        port.probe = port.counts = None
        self._cabling.on(port, Event.UNANSWERED)
        if port.trusted:
            self._review_trust(port, now_ns)
        port.due_ns = _next_round_ns(self._timeouts.retry_ns if port.trusted else HEARTBEAT_NS, now_ns)

    def _review_trust(self, port: Port, now_ns: int) -> None:
        """A switch that has lost only its controller answers no LLDP, yet still forwards."""
        silent_ns = now_ns - port.heard_ns
        is_fresh = port.passed_through and silent_ns < self._timeouts.heartbeat_ns // 2
        if port.end[0] not in self._online:
            port.heard_ns = now_ns
        elif silent_ns > self._timeouts.distrust_ns:
            self._cabling.on(port, Event.ABANDONED)
            port.passed_through = False
        elif port.far_end and port.far_end[0] not in self._online and not is_fresh:
            self._probe_through(port, now_ns)

    def _facing(self, switch: str) -> list[Port]:
        """The connected switches' ports that lead to this one."""
        ports = [self._cabling.ports[own.far_end] for own in self._cabling.ports_of[switch] if own.far_end]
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
        self._cabling.connect(port, peer)
        for side in (port, peer):
            side.counts, side.fastest_ns = None, NEVER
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
        self._health.counted(port, sent, received, now_ns)
        return sent - 1

    def _schedule(self, port: Port, due_ns: int) -> None:
        port.due_ns = min(port.due_ns, due_ns)
        self.due_ns = min(self.due_ns, due_ns)


def _note_unsent(probe: Probe, readings: Iterable[Reading], now_ns: int) -> None:
    frames = {reading.counter: reading.frames for reading in readings}
    probe.note_unsent(frames["port_queued"] - frames["port_sent"], now_ns)


def _next_round_ns(interval_ns: int, now_ns: int) -> int:
    return (now_ns // interval_ns + 1) * interval_ns
