"""Where each MAC address is."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ttp_controller.config import End
from ttp_controller.decisions import Decisions
from ttp_controller.discovery.cabling import Cabling
from ttp_controller.discovery.liveness import Call, Outcome, RollCalls, Verdict
from ttp_controller.names import end_name, host_name
from ttp_controller.timing import HEARTBEAT_NS, MS, NEVER, SECOND, Timing
from ttpoe import wire
from ttpoe.decode import decode_frame
from ttpoe.wire import CONTROLLER_MAC

PER_PORT = 64
TURN_NS = 2 * HEARTBEAT_NS
"""A port's addresses are called one a turn, since the port may send the controller only so many answers."""
LONGEST_GAP_NS = 250 * MS
"""Between the askings of an address that something is waiting for, unless the switches are slower."""
_OWN_MACS = (CONTROLLER_MAC, wire.node_mac(int.from_bytes(CONTROLLER_MAC[3:])).to_bytes(6))
"""Tesla's module answers to the node that has the asker's low 24 bits."""
_SENDER_IP = {b"\x08\x06": slice(28, 32), b"\x08\x00": slice(26, 30)}


class Host(NamedTuple):
    mac: int
    end: End
    number: int
    """From 1. The leaves index their state of TTP links by it."""
    ip: bytes = b""


class Hosts:
    def __init__(
        self,
        capacity: int,
        tenant_of: Mapping[End, int],
        timing: Timing,
        decisions: Decisions,
        cabling: Cabling,
        calls: RollCalls,
    ) -> None:
        self.by_mac: dict[int, Host] = {}
        self.at: defaultdict[End, list[int]] = defaultdict(list)
        self.held: list[tuple[End, bytes]] = []
        """The frames that hosts were learned from, to let in once their entries are written."""
        self.changed: set[tuple[int, str]] = set()
        """Each address that has come, gone or changed, with its leaf."""
        self._capacity = capacity
        self._tenant_of = tenant_of
        self._gap_ns = min(timing.check_ns, LONGEST_GAP_NS)
        self._decisions = decisions
        self._cabling = cabling
        self._calls = calls
        self._turn_ns = NEVER
        self._ageing: dict[End, Call] = {}
        self._frames: dict[int, int] = {}
        """The count of each address's port, at its last turn."""
        self._answering: set[int] = set()
        """The addresses that have answered before."""
        self._met: set[int] = set()
        self._numbers: set[int] = set()
        self._last_number = 0

    @property
    def due_ns(self) -> int:
        return min(self._turn_ns, self._calls.due_ns)

    def adopt(self, host: Host) -> None:
        """Take over what another controller learned, unless this one knows better."""
        port = self._cabling.ports.get(host.end)
        if host.mac in self.by_mac or port is None or port.trusted:
            return
        if len(self.at[host.end]) < PER_PORT and len(self.by_mac) < self._capacity:
            self._last_number = max(self._last_number, host.number)
            self._add(host._replace(number=self._new_number()) if host.number in self._numbers else host)

    def note_ip(self, mac: int, ip: bytes) -> None:
        host = self.by_mac.get(mac)
        if host and ip and not host.ip:
            self.by_mac[mac] = host._replace(ip=ip)
            self.changed.add((mac, host.end[0]))

    def seen(self, end: End, frame: bytes, now_ns: int) -> None:
        """A frame came in at a port where its source is not known to be, or is for the controller."""
        if frame[6:12] == CONTROLLER_MAC:  # our own question, over a cable that is not found yet
            return
        mac = int.from_bytes(frame[6:12])
        known = self.by_mac.get(mac)
        if known is None:
            self._learn(mac, end, frame, now_ns)
        elif known.end != end:
            self._claim(known, end, frame, now_ns)
        else:
            self.note_ip(mac, _sender_ip(frame))
            if frame[:6] in _OWN_MACS:
                self._answering.add(mac)
                self._calls.answered(mac, now_ns)

    def contest(self, end: End, now_ns: int) -> None:
        """LLDP passes this port, so it seems to lead to a switch now. Only an answer keeps a host there."""
        for mac in self.at[end]:
            if not self._is_awaited(self.by_mac[mac]):
                then = partial(self._drop_if_silent, "a switch has taken its place")
                self._calls.start(self._urgent_call(self.by_mac[mac], then, by_port=False), now_ns)

    def tick(self, now_ns: int) -> None:
        self._calls.tick(now_ns)
        if self._turn_ns <= now_ns:
            turn = now_ns // TURN_NS % PER_PORT
            for macs in self.at.values():
                if turn < len(macs) and macs[turn] not in self._calls.under_way:
                    self._age(self.by_mac[macs[turn]], len(macs) > 1, now_ns)
                if len(macs) > 1:
                    self._meet_one(macs)
        self._turn_ns = (now_ns // TURN_NS + 1) * TURN_NS if self.by_mac else NEVER

    def _meet_one(self, macs: list[int]) -> None:
        """Find out soon whether an address on a shared port can answer, since it may move before its turn."""
        if host := next((self.by_mac[mac] for mac in macs if mac not in self._met), None):
            self._met.add(host.mac)
            self._calls.ask(host.mac, host.ip, host.end)

    def _age(self, host: Host, is_shared: bool, now_ns: int) -> None:
        """On a shared port the count may be another's, so an address that can answer has to."""
        by_port = not (is_shared and host.mac in self._answering)
        if is_shared and by_port:
            self._calls.ask(host.mac, host.ip, host.end)
        gap_ns = max(SECOND, 3 * self._cabling.patience_ns)  # one asking is up to three frames
        # With no earlier count it may have sent a moment ago, and no count is -1.
        call = Call(host.mac, host.ip, host.end, gap_ns, self._aged, by_port, self._frames.get(host.mac, -1))
        self._ageing[host.end] = call
        self._calls.start(call, now_ns)

    def _aged(self, call: Call, verdict: Verdict, now_ns: int) -> None:
        if call.frames is not None:
            self._frames[call.mac] = call.frames
        self._drop_if_silent("it has been silent, and doesn't answer", call, verdict, now_ns)

    def _drop_if_silent(self, why: str, call: Call, verdict: Verdict, now_ns: int) -> None:
        if verdict is Verdict.SILENT:
            self._drop(self.by_mac[call.mac], why, now_ns)

    def _is_awaited(self, host: Host) -> bool:
        """Whether a call other than its turn's is under way."""
        return self._calls.under_way.get(host.mac) not in (None, self._ageing.get(host.end))

    def _turn_at(self, end: End) -> Call | None:
        """The call of the address whose turn is under way at this port."""
        call = self._ageing.get(end)
        return call if call and self._calls.under_way.get(call.mac) is call else None

    def _urgent_call(self, host: Host, then: Outcome, by_port: bool = True) -> Call:
        return Call(host.mac, host.ip, host.end, max(self._gap_ns, self._cabling.patience_ns), then, by_port)

    def _claim(self, host: Host, end: End, frame: bytes, now_ns: int) -> None:
        # The answers that a thief provokes could crowd out the one that another address's turn waits for.
        # And a turn that waits for this address's own answer must not be cut short by every claim.
        if (turn := self._turn_at(host.end)) and (turn.mac != host.mac or not turn.by_port):
            return
        if not self._is_awaited(host):
            self._calls.start(self._urgent_call(host, partial(self._judge, end, frame)), now_ns)

    def _judge(self, end: End, frame: bytes, call: Call, verdict: Verdict, now_ns: int) -> None:
        host = self.by_mac[call.mac]
        is_shared = len(self.at[host.end]) > 1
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
        if self._cabling.ports[end].trusted:  # a flood got there before LLDP did
            return "it leads to a switch"
        if self._tenant_of.get(host.end) != self._tenant_of.get(end):
            return "it belongs to another tenant"
        if verdict in (Verdict.UNKNOWN, Verdict.FORWARDING):
            return f"{host.end[0]} has not said whether it is still alive"
        if verdict in (Verdict.ANSWERED, Verdict.ACTIVE):
            return f"it is still alive at {end_name(host.end)}"
        return None

    def _drop(self, host: Host, why: str, now_ns: int) -> None:
        self._remove(host.mac)
        self._decisions.add(now_ns, "host", f"{host_name(host.mac)} has left {end_name(host.end)}", why)
        if not self.at[host.end]:
            self._cabling.explore(host.end, now_ns)

    def _learn(self, mac: int, end: End, frame: bytes, now_ns: int) -> None:
        # A port that makes up addresses pushes out only its own.
        if self.at[end] and (len(self.at[end]) >= PER_PORT or len(self.by_mac) >= self._capacity):
            self._remove(self.at[end][0])
        if len(self.by_mac) >= self._capacity:
            fullest = max(self.at.values(), key=len)
            if len(fullest) == 1:
                self._decisions.add(now_ns, "host", f"{host_name(mac)} is not learned", "the tables are full")
                return
            self._remove(fullest[0])
        self._add(Host(mac, end, self._new_number(), _sender_ip(frame)))
        # A PAYLOAD has been replayed by now, and letting this copy in would put it out of order.
        goes_further = frame[:6] not in (frame[6:12], *_OWN_MACS)
        if goes_further and (decode_frame(frame) or {}).get("opcode") != "PAYLOAD":
            self.held.append((end, frame))
        self._decisions.add(
            now_ns, "host", f"{host_name(mac)} is at {end_name(end)}", "it sent a frame there"
        )

    def _new_number(self) -> int:
        """Numbers are reused as late as possible, since the leaves may still hold state under them."""
        while True:
            self._last_number = self._last_number % 0xFFFF + 1
            if self._last_number not in self._numbers:
                return self._last_number

    def _add(self, host: Host) -> None:
        self.by_mac[host.mac] = host
        self.at[host.end].append(host.mac)
        self._numbers.add(host.number)
        self.changed.add((host.mac, host.end[0]))

    def _remove(self, mac: int) -> None:
        host = self.by_mac.pop(mac)
        self.at[host.end].remove(mac)
        self._numbers.remove(host.number)
        self._calls.under_way.pop(mac, None)
        self._frames.pop(mac, None)
        self._answering.discard(mac)
        self._met.discard(mac)
        self.changed.add((mac, host.end[0]))


def _sender_ip(frame: bytes) -> bytes:
    """Empty unless the frame is ARP or IPv4, and its sender has an address."""
    ip = frame[_SENDER_IP.get(frame[12:14], slice(0))]
    return ip if len(ip) == 4 and any(ip) else b""
