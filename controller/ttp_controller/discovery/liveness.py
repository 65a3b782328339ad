"""Finding out whether an address is still at its port, by making its host speak."""

import enum
import functools
import ipaddress
import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ttp_controller.config import End
from ttp_controller.discovery.cabling import Cabling
from ttp_controller.timing import NEVER, SECOND
from ttpoe import wire
from ttpoe.wire import CONTROLLER_MAC

ASKS = 3
READING_NS = 10 * SECOND
"""A reading of a counter that takes longer will never come."""
_ICMPV6, _ECHO_REQUEST = 58, 128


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


Outcome = Callable[["Call", Verdict, int], None]
"""It is told the time too."""


@dataclass(slots=True, eq=False)
class Call:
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


class RollCalls:
    """`send(end, frame)` puts a frame out of a port, and `count(end, then)` reads its received frames.

    Each step waits for the switch's answer to the last, so a late switch or controller can't rush a host.
    """

    def __init__(
        self,
        cabling: Cabling,
        online: Collection[str],
        send: Callable[[End, bytes], None],
        count: Callable[[End, Callable[[int, int], None]], None],
    ) -> None:
        self._cabling, self._online, self._send, self._count = cabling, online, send, count
        self.under_way: dict[int, Call] = {}
        self.due_ns = NEVER

    def start(self, call: Call, now_ns: int) -> None:
        """It replaces any other call of that address."""
        self.under_way[call.mac], call.began_ns = call, now_ns
        self._step(call, now_ns)

    def answered(self, mac: int, now_ns: int) -> None:
        if call := self.under_way.get(mac):
            self._end(call, Verdict.ANSWERED, now_ns)

    def tick(self, now_ns: int) -> None:
        if self.due_ns > now_ns:
            return
        for call in list(self.under_way.values()):
            if call.due_ns <= now_ns and self.under_way.get(call.mac) is call:
                self._step(call, now_ns)
        self.due_ns = min((call.due_ns for call in self.under_way.values()), default=NEVER)

    def _step(self, call: Call, now_ns: int) -> None:
        switch = call.end[0]
        if call.is_reading:
            self._end(call, Verdict.UNKNOWN, now_ns)
        elif switch in self._online:
            call.is_reading = True
            self._wait(call, now_ns + READING_NS)
            self._count(call.end, functools.partial(self._counted, call))
        elif self._cabling.forwarded_ns[switch] >= call.began_ns:
            self._end(call, Verdict.FORWARDING, now_ns)
        elif call.asks < ASKS:
            call.asks += 1
            self._cabling.probe_through(switch, now_ns)
            self._wait(call, now_ns + call.gap_ns)
        else:
            self._end(call, Verdict.OFFLINE, now_ns)

    def _counted(self, call: Call, frames: int, now_ns: int) -> None:
        if self.under_way.get(call.mac) is not call:
            return
        earlier, call.frames, call.is_reading = call.frames, frames, False
        if call.by_port and earlier not in (None, frames):
            self._end(call, Verdict.ACTIVE, now_ns)
        elif call.asks == ASKS:
            self._end(call, Verdict.SILENT, now_ns)
        else:
            self.ask(call.mac, call.ip, call.end, by_ipv6=call.asks > 0)
            call.asks += 1
            self._wait(call, now_ns + call.gap_ns)

    def ask(self, mac: int, ip: bytes, end: End, by_ipv6: bool = False) -> None:
        """TTPoE answers a stray PAYLOAD, IPv4 answers ARP, and IPv6 a ping, though with a multicast."""
        lengths = struct.pack("!HBxH22xH", wire.ETHERTYPE, 5, 47, 27)
        questions = [lengths + struct.pack("!BB", wire.Opcode.PAYLOAD, wire.DATA_VC)]
        if ip:
            questions.append(struct.pack("!HHHBBH6s10x4s", 0x0806, 1, 0x0800, 6, 4, 1, CONTROLLER_MAC, ip))
        if by_ipv6:
            questions.append(_ping_of_all_nodes())
        for question in questions:
            self._send(end, (mac.to_bytes(6) + CONTROLLER_MAC + question).ljust(wire.MIN_FRAME_BYTES, b"\0"))

    def _wait(self, call: Call, due_ns: int) -> None:
        call.due_ns, self.due_ns = due_ns, min(self.due_ns, due_ns)

    def _end(self, call: Call, verdict: Verdict, now_ns: int) -> None:
        del self.under_way[call.mac]
        call.then(call, verdict, now_ns)


@functools.cache
def _ping_of_all_nodes() -> bytes:
    addresses = b"".join(ipaddress.IPv6Address(text).packed for text in ("fe80::54:54ff:fe00:0", "ff02::1"))
    words = sum(struct.unpack("!16H", addresses)) + 8 + _ICMPV6 + (_ECHO_REQUEST << 8)
    header = struct.pack("!HIHBB", 0x86DD, 6 << 28, 8, _ICMPV6, 255)
    return header + addresses + struct.pack("!BxH4x", _ECHO_REQUEST, -words % 0xFFFF)
