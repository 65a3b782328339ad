"""Which cables there are, and which of them can be used. Each direction goes by the port that it leaves."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ttp_controller.config import End, Options, SwitchSpec
from ttp_controller.placement.fabric import Edge, Edges
from ttp_controller.view.port import Event, Port


class Cable(NamedTuple):
    """One direction of a cable, as its switch sees it."""

    port: int
    peer: str
    rate_bps: float
    name: End
    """The same in both directions."""
    peer_port: int


Cables = Mapping[str, Sequence[Cable]]
"""Of every switch."""


class Cabling:
    """Whatever bears on paths or entries changes through a method here, which raises `revision`."""

    def __init__(self, switches: Collection[SwitchSpec], options: Options) -> None:
        reserved = {*options.host_ports, *(end for tenant in options.tenants for end in tenant.ports)}
        self.ports_of = {
            switch.name: [
                Port((switch.name, number), *spec, reserved=(switch.name, number) in reserved)
                for number, spec in switch.ports.items()
            ]
            for switch in switches
        }
        self.ports = {port.end: port for ports in self.ports_of.values() for port in ports}
        self._left_out: set[End] = set()
        self._revision = 0

    @property
    def revision(self) -> int:
        return self._revision

    def cables(self, states: tuple[str, ...] = ("up",)) -> Cables:
        """Those that are in one of these states, both ways."""
        usable = {port for port in self.ports.values() if port.state in states}
        return {
            switch: [
                Cable(port.end[1], peer.end[0], port.rate_bps, min(port.end, peer.end), peer.end[1])
                for port in ports
                if port in usable and (peer := port.peer) in usable and peer
            ]
            for switch, ports in self.ports_of.items()
            if ports
        }

    def switches_on(self, source: str, route: Iterable[int]) -> list[str]:
        """As far as the route's cables are known."""
        switches = [source]
        for number in route:
            port = self.ports.get((switches[-1], number))
            if port is None or port.peer is None:
                break
            switches.append(port.peer.end[0])
        return switches

    def plannable(self) -> Edges:
        """The cables that TTP links may be placed on."""
        edges = [
            Edge(*port.end, *port.peer.end, port.rate_bps)
            for port in self.ports.values()
            if port.peer and port.state == "up" and port.end not in self._left_out
        ]
        return Edges(self.ports_of, edges)

    def on(self, port: Port, event: Event) -> bool:
        """Returns whether the port's phase has changed."""
        moved = port.on(event)
        self._revision += moved
        return moved

    def connect(self, port: Port, peer: Port) -> None:
        for side in (port, peer):
            if side.far_end:
                former = self.ports[side.far_end]
                former.peer = former.far_end = None
                self.on(former, Event.REPLUGGED)
            side.refused = None
            self.on(side, Event.REPLUGGED)
        port.peer, peer.peer = peer, port
        port.far_end, peer.far_end = peer.end, port.end

    def recall(self, cables: Iterable[tuple[Port, Port]]) -> None:
        """Take an earlier controller's word for where these lead, unless that is known."""
        for port, far in cables:
            if not (port.far_end or far.far_end):
                port.far_end, far.far_end = far.end, port.end
        self._revision += 1

    def refuse(self, port: Port, peer: Port) -> None:
        """A cable joins these two, but one of them is for hosts."""
        port.refused, peer.refused = peer.end, port.end
        self._revision += not (port.led_to_switch and peer.led_to_switch)
        port.led_to_switch = peer.led_to_switch = True

    def pass_through(self, port: Port) -> None:
        self._revision += not port.passed_through
        port.passed_through = True

    def drain(self, ports: Iterable[Port], drained: bool) -> None:
        for port in ports:
            port.drained = drained
        self._revision += 1

    def hold_down(self, port: Port, fault: str, until_ns: int) -> None:
        port.fault, port.held_until_ns = fault, until_ns
        self._revision += 1

    def release(self, port: Port) -> None:
        self.hold_down(port, "", 0)

    def is_left_out(self, end: End) -> bool:
        return end in self._left_out

    def leave_out(self, end: End) -> None:
        """Of plans only: the cable may be dead, though it is not down yet."""
        self._left_out.add(end)
        self._revision += 1

    def readmit(self, end: End) -> None:
        self._revision += end in self._left_out
        self._left_out.discard(end)
