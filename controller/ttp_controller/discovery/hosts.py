"""Learning addresses, following those that move, and ageing out those that have left."""

from functools import partial

from ttp_controller.config import End
from ttp_controller.discovery.cabling import CableTracker
from ttp_controller.discovery.liveness import HostProbe, Liveness, Outcome, Verdict
from ttp_controller.names import end_name, host_name
from ttp_controller.timing import HEARTBEAT_NS, MS, NEVER, SECOND
from ttp_controller.view.hosts import Host
from ttp_controller.view.network import View
from ttpoe.decode import decode_frame

PER_PORT = 64
TURN_NS = 2 * HEARTBEAT_NS
"""A port's addresses are probed one a turn, since the port may send the controller only so many answers."""
LONGEST_GAP_NS = 250 * MS
"""Between the askings of an address that something is waiting for, unless the switches are slower."""
_SENDER_IP = {b"\x08\x06": slice(28, 32), b"\x08\x00": slice(26, 30)}


class HostTracker:
    def __init__(self, view: View, cables: CableTracker, liveness: Liveness) -> None:
        self._view, self._hosts, self._decisions = view, view.hosts, view.decisions
        self._cables, self._liveness = cables, liveness
        self._capacity = view.pipeline.size("hosts")
        self._gap_ns = min(view.timing.check_ns, LONGEST_GAP_NS)
        self._held: list[tuple[End, bytes]] = []
        self._turn_ns = NEVER
        self._ageing: dict[End, HostProbe] = {}
        self._frames: dict[int, int] = {}
        """The count of each address's port, at its last turn."""
        self._answering: set[int] = set()
        """The addresses that have answered before."""
        self._met: set[int] = set()

    @property
    def due_ns(self) -> int:
        return min(self._turn_ns, self._liveness.due_ns)

    def take_held(self) -> list[tuple[End, bytes]]:
        """The frames that hosts were learned from, to let in once their entries are written."""
        held, self._held = self._held, []
        return held

    def adopt(self, mac: int, end: End, number: int) -> None:
        """Take over what another controller learned, unless this one knows better."""
        port = self._view.cabling.ports.get(end)
        if mac in self._hosts.by_mac or port is None or port.trusted:
            return
        if len(self._hosts.at[end]) < PER_PORT and len(self._hosts.by_mac) < self._capacity:
            self._hosts.add(mac, end, number=number)

    def seen(self, end: End, frame: bytes, now_ns: int) -> None:
        """A frame came in at a port where its source is not known to be, or is for the controller."""
        if frame[6:12] == self._view.pipeline.controller_mac:
            return  # our own question, over a cable that is not found yet
        mac = int.from_bytes(frame[6:12])
        known = self._hosts.by_mac.get(mac)
        if known is None:
            self._learn(mac, end, frame, now_ns)
        elif known.end != end:
            self._claim(known, end, frame, now_ns)
        else:
            self._hosts.note_ip(mac, _sender_ip(frame))
            if frame[:6] in self._view.pipeline.controller_macs:
                self._answering.add(mac)
                self._liveness.answered(mac, now_ns)

    def contest(self, end: End, now_ns: int) -> None:
        """LLDP passes this port, so it seems to lead to a switch now. Only an answer keeps a host there."""
        for mac in self._hosts.at[end]:
            if not self._is_awaited(self._hosts.by_mac[mac]):
                then = partial(self._drop_if_silent, "a switch has taken its place")
                self._liveness.start(self._urgent_probe(self._hosts.by_mac[mac], then, by_port=False), now_ns)

    def tick(self, now_ns: int) -> None:
        self._liveness.tick(now_ns)
        if self._turn_ns <= now_ns:
            turn = now_ns // TURN_NS % PER_PORT
            for macs in self._hosts.at.values():
                if turn < len(macs) and macs[turn] not in self._liveness.under_way:
                    self._age(self._hosts.by_mac[macs[turn]], len(macs) > 1, now_ns)
                if len(macs) > 1:
                    self._meet_one(macs)
        self._turn_ns = (now_ns // TURN_NS + 1) * TURN_NS if self._hosts.by_mac else NEVER

    def _meet_one(self, macs: list[int]) -> None:
        """Find out soon whether an address on a shared port can answer, since it may move before its turn."""
        if host := next((self._hosts.by_mac[mac] for mac in macs if mac not in self._met), None):
            self._met.add(host.mac)
            self._liveness.ask(host.mac, host.ip, host.end)

    def _age(self, host: Host, is_shared: bool, now_ns: int) -> None:
        """On a shared port the count may be another's, so an address that can answer has to."""
        by_port = not (is_shared and host.mac in self._answering)
        if is_shared and by_port:
            self._liveness.ask(host.mac, host.ip, host.end)
        gap_ns = max(SECOND, 3 * self._view.timeouts.answer_ns())  # one asking is up to three frames
        # With no earlier count it may have sent a moment ago, and no count is -1.
        probe = HostProbe(
            host.mac, host.ip, host.end, gap_ns, self._aged, by_port, self._frames.get(host.mac, -1)
        )
        self._ageing[host.end] = probe
        self._liveness.start(probe, now_ns)

    def _aged(self, probe: HostProbe, verdict: Verdict, now_ns: int) -> None:
        if probe.frames is not None:
            self._frames[probe.mac] = probe.frames
        self._drop_if_silent("it has been silent, and doesn't answer", probe, verdict, now_ns)

    def _drop_if_silent(self, why: str, probe: HostProbe, verdict: Verdict, now_ns: int) -> None:
        if verdict is Verdict.SILENT:
            self._drop(self._hosts.by_mac[probe.mac], why, now_ns)

    def _is_awaited(self, host: Host) -> bool:
        """Whether a probe other than its turn's is under way."""
        return self._liveness.under_way.get(host.mac) not in (None, self._ageing.get(host.end))

    def _turn_at(self, end: End) -> HostProbe | None:
        """The probe of the address whose turn is under way at this port."""
        probe = self._ageing.get(end)
        return probe if probe and self._liveness.under_way.get(probe.mac) is probe else None

    def _urgent_probe(self, host: Host, then: Outcome, by_port: bool = True) -> HostProbe:
        return HostProbe(
            host.mac, host.ip, host.end, max(self._gap_ns, self._view.timeouts.answer_ns()), then, by_port
        )

    def _claim(self, host: Host, end: End, frame: bytes, now_ns: int) -> None:
        # The answers that a thief provokes could crowd out the one that another address's turn waits for.
        # And a turn that waits for this address's own answer must not be cut short by every claim.
        if (turn := self._turn_at(host.end)) and (turn.mac != host.mac or not turn.by_port):
            return
        if not self._is_awaited(host):
            self._liveness.start(self._urgent_probe(host, partial(self._judge, end, frame)), now_ns)

    def _judge(self, end: End, frame: bytes, probe: HostProbe, verdict: Verdict, now_ns: int) -> None:
        host = self._hosts.by_mac[probe.mac]
        is_shared = len(self._hosts.at[host.end]) > 1
        if verdict is Verdict.ACTIVE and is_shared and host.mac in self._answering:
            # Those frames may be its neighbours', so its turn comes early. If it has left, that drops it.
            if self._turn_at(host.end) is None:
                self._age(host, is_shared, now_ns)
        elif why := self._objection(host, end, verdict):
            what = f"{end_name(end)} may not have the address of {host_name(host.mac)}"
            self._decisions.add(now_ns, "host", what, why)
        else:
            self._drop(host, "it doesn't answer there", now_ns)
            self._learn(host.mac, end, frame, now_ns)

    def _objection(self, host: Host, end: End, verdict: Verdict) -> str | None:
        if self._view.cabling.ports[end].trusted:  # a flood got there before LLDP did
            return "it leads to a switch"
        if self._view.tenant_of.get(host.end) != self._view.tenant_of.get(end):
            return "it belongs to another tenant"
        if verdict in (Verdict.UNKNOWN, Verdict.FORWARDING):
            return f"{host.end[0]} has not said whether it is still alive"
        if verdict in (Verdict.ANSWERED, Verdict.ACTIVE):
            return f"it is still alive at {end_name(host.end)}"
        return None

    def _drop(self, host: Host, why: str, now_ns: int) -> None:
        self._remove(host.mac)
        self._decisions.add(now_ns, "host", f"{host_name(host.mac)} has left {end_name(host.end)}", why)
        if not self._hosts.at[host.end]:
            self._cables.explore(host.end, now_ns)

    def _learn(self, mac: int, end: End, frame: bytes, now_ns: int) -> None:
        # A port that makes up addresses pushes out only its own.
        if self._hosts.at[end] and (
            len(self._hosts.at[end]) >= PER_PORT or len(self._hosts.by_mac) >= self._capacity
        ):
            self._remove(self._hosts.at[end][0])
        if len(self._hosts.by_mac) >= self._capacity:
            fullest = max(self._hosts.at.values(), key=len)
            if len(fullest) == 1:
                self._decisions.add(now_ns, "host", f"{host_name(mac)} is not learned", "the tables are full")
                return
            self._remove(fullest[0])
        self._hosts.add(mac, end, _sender_ip(frame))
        # A PAYLOAD has been replayed by now, and letting this copy in would put it out of order.
        goes_further = frame[:6] not in (frame[6:12], *self._view.pipeline.controller_macs)
        if goes_further and (decode_frame(frame) or {}).get("opcode") != "PAYLOAD":
            self._held.append((end, frame))
        self._decisions.add(
            now_ns, "host", f"{host_name(mac)} is at {end_name(end)}", "it sent a frame there"
        )

    def _remove(self, mac: int) -> None:
        self._hosts.remove(mac)
        self._liveness.under_way.pop(mac, None)
        self._frames.pop(mac, None)
        self._answering.discard(mac)
        self._met.discard(mac)


def _sender_ip(frame: bytes) -> bytes:
    """Empty unless the frame is ARP or IPv4, and its sender has an address."""
    ip = frame[_SENDER_IP.get(frame[12:14], slice(0))]
    return ip if len(ip) == 4 and any(ip) else b""
