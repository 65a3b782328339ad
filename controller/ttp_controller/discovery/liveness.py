"""Host liveness probes: finding out whether an address is still at its port, by making its host speak."""

import enum
import functools
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ttp_controller.config import End
from ttp_controller.discovery.cabling import CableTracker
from ttp_controller.requests import Outbox
from ttp_controller.timing import NEVER, SECOND
from ttp_controller.view.network import View
from ttpoe import wire

ASKS = 3
READING_NS = 10 * SECOND
"""A reading of a counter that takes longer will never come."""


class Verdict(enum.Enum):
    ANSWERED = enum.auto()
    ACTIVE = enum.auto()
    """Its port has sent something."""
    FORWARDING = enum.auto()
    """It can't be asked: its switch is not connected, though it works."""
    UNKNOWN = enum.auto()
    """Its switch has not answered."""
    OFFLINE = enum.auto()
    SILENT = enum.auto()


Outcome = Callable[["HostProbe", Verdict, int], None]
"""It is told the time too."""


@dataclass(slots=True, eq=False)
class HostProbe:
    mac: int
    ip: bytes
    end: End
    gap_ns: int
    """From each asking to the next."""
    then: Outcome
    by_port: bool = True
    """Whether any frame from the port counts, or only the address's own answer."""
    frames: int | None = None
    """The port's count of frames received."""
    asks: int = 0
    began_ns: int = 0
    due_ns: int = 0
    is_reading: bool = False


class Liveness:
    """Each step waits for the switch's answer to the last, so a late switch can't rush a host."""

    def __init__(self, view: View, outbox: Outbox, cables: CableTracker) -> None:
        self._online, self._outbox, self._cables = view.online, outbox, cables
        self._own_mac = view.pipeline.controller_mac
        self.under_way: dict[int, HostProbe] = {}
        self.due_ns = NEVER

    def start(self, probe: HostProbe, now_ns: int) -> None:
        """It replaces any other probe of that address."""
        self.under_way[probe.mac], probe.began_ns = probe, now_ns
        self._step(probe, now_ns)

    def answered(self, mac: int, now_ns: int) -> None:
        if probe := self.under_way.get(mac):
            self._end(probe, Verdict.ANSWERED, now_ns)

    def tick(self, now_ns: int) -> None:
        if self.due_ns > now_ns:
            return
        for probe in list(self.under_way.values()):
            if probe.due_ns <= now_ns and self.under_way.get(probe.mac) is probe:
                self._step(probe, now_ns)
        self.due_ns = min((probe.due_ns for probe in self.under_way.values()), default=NEVER)

    def _step(self, probe: HostProbe, now_ns: int) -> None:
        switch = probe.end[0]
        if probe.is_reading:
            self._end(probe, Verdict.UNKNOWN, now_ns)
        elif switch in self._online:
            probe.is_reading = True
            self._wait(probe, now_ns + READING_NS)
            self._outbox.count(switch, "port_received", probe.end[1], functools.partial(self._counted, probe))
        elif self._cables.forwarded_ns[switch] >= probe.began_ns:
            self._end(probe, Verdict.FORWARDING, now_ns)
        elif probe.asks < ASKS:
            probe.asks += 1
            self._cables.probe_through(switch, now_ns)
            self._wait(probe, now_ns + probe.gap_ns)
        else:
            self._end(probe, Verdict.OFFLINE, now_ns)

    def _counted(self, probe: HostProbe, frames: int, now_ns: int) -> None:
        if self.under_way.get(probe.mac) is not probe:
            return
        earlier, probe.frames, probe.is_reading = probe.frames, frames, False
        if probe.by_port and earlier not in (None, frames):
            self._end(probe, Verdict.ACTIVE, now_ns)
        elif probe.asks == ASKS:
            self._end(probe, Verdict.SILENT, now_ns)
        else:
            self.ask(probe.mac, probe.ip, probe.end, by_ipv6=probe.asks > 0)
            probe.asks += 1
            self._wait(probe, now_ns + probe.gap_ns)

    def ask(self, mac: int, ip: bytes, end: End, by_ipv6: bool = False) -> None:
        """TTPoE answers a stray PAYLOAD, IPv4 answers ARP, and IPv6 a ping, though with a multicast."""
        for question in _questions(self._own_mac, ip, by_ipv6):
            self._outbox.send(end, mac.to_bytes(6) + question)

    def _wait(self, probe: HostProbe, due_ns: int) -> None:
        probe.due_ns, self.due_ns = due_ns, min(self.due_ns, due_ns)

    def _end(self, probe: HostProbe, verdict: Verdict, now_ns: int) -> None:
        del self.under_way[probe.mac]
        probe.then(probe, verdict, now_ns)


@functools.lru_cache(1 << 14)
def _questions(own_mac: bytes, ip: bytes, by_ipv6: bool) -> list[bytes]:
    """Frames without their destination."""
    from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6  # it takes 0.2 s, and most runs ask nothing
    from scapy.layers.l2 import ARP, Ether

    from ttpoe.layers import TTP, TTPoE

    source = own_mac.hex(":")
    questions: list[Any] = [TTPoE() / TTP() / bytes(1)]
    if ip:
        questions.append(ARP(hwsrc=source, psrc="0.0.0.0", pdst=str(ipaddress.IPv4Address(ip))))
    if by_ipv6:
        questions.append(IPv6(src="fe80::54:54ff:fe00:0", dst="ff02::1", hlim=255) / ICMPv6EchoRequest())
    frames = (bytes(Ether(src=source, dst=source) / question) for question in questions)
    return [frame.ljust(wire.MIN_FRAME_BYTES, b"\0")[6:] for frame in frames]
