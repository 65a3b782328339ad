"""Which faults are in force, and what each new one changes. A target only carries out the changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from ttp_lab.faults import COMMANDS, REPAIRS, Busiest, Drain, Fault, FaultKind, drain_of
from ttp_lab.flows import Ints
from ttp_topologies.graph import Topology

_OF_THE_CONTROLLER = (FaultKind.CONTROLLER_KILL, FaultKind.CONTROLLER_START)
#: The worst first.
_CABLE_WORDS = {
    FaultKind.CABLE_DOWN: "cut",
    FaultKind.CABLE_ONE_WAY: "cut one way",
    FaultKind.CABLE_LOSSY: "lossy",
    FaultKind.CABLE_SLOW: "slow",
}


class CableState(NamedTuple):
    """What follows from a cable's own faults, and from those of its ends."""

    has_carrier: bool
    #: The share that is lost in silence of what each end sends, `a` first.
    losses: tuple[float, ...]
    rate_bps: int


class Change(NamedTuple):
    stopped: list[str]
    started: list[str]
    #: Each cable's state before and after. All those of a switch that has started are among them.
    cables: dict[int, tuple[CableState, CableState]]


class FaultState:
    """Of cables, switches and hosts. Faults of one cable add up, until one repair ends them all."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._down: set[str] = set()
        self._cable_faults: dict[int, list[Fault]] = {}
        self._drained: set[int] = set()

    def apply(self, fault: Fault) -> Change:
        """Its cable must be a real one, not BUSIEST."""
        topology, is_repair = self._topology, fault.kind in REPAIRS
        if fault.kind in COMMANDS:
            switch, port, _ = drain_of(fault, topology)
            own = {each.cable for number, each in topology.ports[switch].items() if port in (None, number)}
            self._drained = self._drained - own if is_repair else self._drained | own
            return Change([], [], {})
        if fault.cable is not None:
            before = self.cable(fault.cable)
            earlier = self._cable_faults.pop(fault.cable, [])
            if not is_repair:
                self._cable_faults[fault.cable] = [*earlier, fault]
            after = self.cable(fault.cable)
            return Change([], [], {fault.cable: (before, after)} if before != after else {})

        in_plane = [switch for switch, plane in topology.plane_of.items() if plane == fault.plane]
        nodes = [node for node in in_plane or filter(None, [fault.node]) if (node in self._down) == is_repair]
        were = {
            port.cable: self.cable(port.cable) for node in nodes for port in topology.ports[node].values()
        }
        self._down.symmetric_difference_update(nodes)
        switches = [node for node in nodes if node not in topology.host_index]
        cables = {index: (before, self.cable(index)) for index, before in were.items()}
        return Change([], switches, cables) if is_repair else Change(switches, [], cables)

    def cable(self, index: int) -> CableState:
        cable = self._topology.cables[index]
        has_carrier = self._down.isdisjoint((cable.a, cable.b))
        loss, rate_bps, silenced = cable.loss, cable.rate_bps, set()
        for fault in self._cable_faults.get(index, []):
            match fault.kind:
                case FaultKind.CABLE_DOWN:
                    has_carrier = False
                case FaultKind.CABLE_ONE_WAY:
                    silenced.add(fault.node)
                case FaultKind.CABLE_LOSSY:
                    loss = fault.loss
                case FaultKind.CABLE_SLOW:
                    rate_bps = fault.rate_bps
        losses = tuple(1.0 if node in silenced else loss for node in (cable.a, cable.b))
        return CableState(has_carrier, losses, rate_bps)

    def words(self) -> dict[int, str]:
        """The worst that is wrong with each cable that is not in full service."""
        topology = self._topology
        words = dict.fromkeys(sorted(self._drained.intersection(topology.fabric_cables)), "drained")
        for index, faults in self._cable_faults.items():
            words[index] = _CABLE_WORDS[min((fault.kind for fault in faults), key=list(_CABLE_WORDS).index)]
        dead = sorted(port.cable for node in self._down for port in topology.ports[node].values())
        return words | dict.fromkeys(dead, "down")


class Parts(Protocol):
    """What a target can do to its fabric."""

    def sent_bytes(self) -> Ints:
        """Shaped (cables, 2)."""

    def stop_switch(self, switch: str) -> None: ...

    def start_switches(self, switches: Sequence[str]) -> None: ...

    def set_cable(self, index: int, before: CableState, after: CableState) -> None: ...

    def has_controller(self) -> bool:
        """The target has to say, since users can start controllers of their own."""

    def kill_controller(self) -> None: ...

    def start_controller(self) -> None: ...

    def drain(self, drain: Drain) -> str:
        """Why the controller did not take the command, if it didn't."""


class Injector:
    """A fault that is already in force, or the repair of what is whole, changes nothing."""

    def __init__(self, topology: Topology, parts: Parts) -> None:
        self._topology, self._parts = topology, parts
        self._state = FaultState(topology)
        self.busiest = Busiest(topology, parts.sent_bytes)

    def apply(self, fault: Fault) -> Fault:
        """Gives the fault with a real cable in place of BUSIEST, and with what came of it."""
        fault, parts = self.busiest.resolved(fault), self._parts
        if fault.refusal:
            return fault
        if fault.kind in COMMANDS:
            return replace(fault, refusal=parts.drain(drain_of(fault, self._topology)))
        if fault.kind in _OF_THE_CONTROLLER:
            if parts.has_controller() == (fault.kind in REPAIRS):
                return replace(fault, changed_nothing=True)
            parts.start_controller() if fault.kind in REPAIRS else parts.kill_controller()
            return fault
        change = self._state.apply(fault)
        for switch in change.stopped:
            parts.stop_switch(switch)
        if change.started:
            try:
                parts.start_switches(change.started)
            except Exception:  # they stay stopped, so that the user can try again
                for switch in change.started:
                    self._state.apply(Fault(FaultKind.SWITCH_STOP, 0, node=switch))
                raise
        for index, (before, after) in change.cables.items():
            parts.set_cable(index, before, after)
        return replace(fault, changed_nothing=not change.cables)
