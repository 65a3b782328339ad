"""What can be broken and mended during a run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from ttp_lab.flows import Ints
from ttp_topologies.graph import Topology

#: In place of a cable's index: the fabric cable that has carried the most bytes in this step.
#: A repair takes it to mean the one that was last chosen so.
BUSIEST = -1


class FaultKind(StrEnum):
    CABLE_DOWN = "cable_down"
    CABLE_ONE_WAY = "cable_one_way"  # what `node` sends on the cable is lost, in silence
    CABLE_LOSSY = "cable_lossy"  # both directions lose the share `loss`
    CABLE_SLOW = "cable_slow"  # both directions run at `rate_bps`; the controller is not told
    CABLE_UP = "cable_up"  # ends all four
    SWITCH_STOP = "switch_stop"
    SWITCH_START = "switch_start"  # with no pipeline and no entries
    CONTROLLER_KILL = "controller_kill"
    CONTROLLER_START = "controller_start"  # a new one that knows nothing
    HOST_DOWN = "host_down"  # it neither sends nor receives
    HOST_UP = "host_up"
    PLANE_DOWN = "plane_down"  # all of its switches stop
    PLANE_UP = "plane_up"
    CABLE_DRAIN = "cable_drain"  # these four are orders to the controller
    CABLE_UNDRAIN = "cable_undrain"
    SWITCH_DRAIN = "switch_drain"
    SWITCH_UNDRAIN = "switch_undrain"


UNDRAINS = frozenset({FaultKind.CABLE_UNDRAIN, FaultKind.SWITCH_UNDRAIN})
ORDERS = UNDRAINS | {FaultKind.CABLE_DRAIN, FaultKind.SWITCH_DRAIN}
REPAIRS = UNDRAINS | {
    FaultKind.CABLE_UP,
    FaultKind.SWITCH_START,
    FaultKind.CONTROLLER_START,
    FaultKind.HOST_UP,
    FaultKind.PLANE_UP,
}
_OF_EACH_SWITCH = {FaultKind.PLANE_DOWN: FaultKind.SWITCH_STOP, FaultKind.PLANE_UP: FaultKind.SWITCH_START}


@dataclass(frozen=True, slots=True)
class Fault:
    """One change, `at_s` after step number `step` starts. Flaps and reboots are several of these."""

    kind: FaultKind
    at_s: float
    step: int = 0
    #: Index in Topology.cables, or BUSIEST.
    cable: int | None = None
    #: The switch or host. For CABLE_ONE_WAY on the BUSIEST cable it is empty: the busier direction.
    node: str = ""
    loss: float = 0.0
    rate_bps: int = 0
    #: From 1, for PLANE_DOWN and PLANE_UP.
    plane: int = 0
    #: Set by the target: why it was not carried out, as when no controller took an order.
    refusal: str = ""


class Drain(NamedTuple):
    """As `Controller.drain` takes it."""

    switch: str
    port: int | None
    drained: bool


def drain_of(order: Fault, topology: Topology) -> Drain:
    drained = order.kind not in UNDRAINS
    if order.cable is None:
        return Drain(order.node, None, drained)
    return Drain(topology.cables[order.cable].a, topology.cables[order.cable].a_port, drained)


def parts_of(fault: Fault, topology: Topology) -> list[Fault]:
    """A plane's fault as that of each of its switches. Any other is its own only part."""
    if fault.kind not in _OF_EACH_SWITCH:
        return [fault]
    switches = [switch for switch, plane in topology.plane_of.items() if plane == fault.plane]
    return [Fault(_OF_EACH_SWITCH[fault.kind], fault.at_s, fault.step, node=switch) for switch in switches]


class Busiest:
    """Finds the cable that BUSIEST stands for. `sent_bytes` gives counts shaped (cables, 2)."""

    def __init__(self, topology: Topology, sent_bytes: Callable[[], Ints]) -> None:
        self._topology, self._sent_bytes = topology, sent_bytes
        #: The last one that was drained, and the last one that was broken.
        self._chosen: dict[bool, int] = {}
        self.start_counting()

    def start_counting(self) -> None:
        """The busiest cable is the one that carries most from now on."""
        self._earlier_bytes = self._sent_bytes()

    def resolved(self, fault: Fault) -> Fault:
        """The fault on a real cable, at its busier end."""
        if fault.cable != BUSIEST:
            return fault
        is_order = fault.kind in ORDERS
        if fault.kind in REPAIRS and is_order in self._chosen:
            return replace(fault, cable=self._chosen[is_order])
        sent_bytes, candidates = self._sent_bytes() - self._earlier_bytes, list(self._topology.fabric_cables)
        index = int(candidates[sent_bytes[candidates].sum(axis=1).argmax()])
        if fault.kind in REPAIRS:
            return replace(fault, cable=index, refusal="no cable was chosen as the busiest yet")
        self._chosen[is_order], cable = index, self._topology.cables[index]
        return replace(fault, cable=index, node=(cable.a, cable.b)[sent_bytes[index].argmax()])
