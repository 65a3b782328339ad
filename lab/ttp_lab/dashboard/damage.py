"""What a run's faults have left of its cables."""

from collections.abc import Callable, Iterable, Mapping

from ttp_controller.config import End
from ttp_lab.faults import ORDERS, Fault, FaultKind, drain_of, parts_of
from ttp_topologies.graph import Topology

_CABLE_STATES = {
    FaultKind.CABLE_DOWN: "cut",
    FaultKind.CABLE_ONE_WAY: "cut one way",
    FaultKind.CABLE_LOSSY: "lossy",
    FaultKind.CABLE_SLOW: "slow",
    FaultKind.CABLE_UP: "",
}
_NODE_IS_DOWN = {
    FaultKind.SWITCH_STOP: True,
    FaultKind.SWITCH_START: False,
    FaultKind.HOST_DOWN: True,
    FaultKind.HOST_UP: False,
}


def cable_states(faults: Iterable[Fault], topology: Topology) -> dict[int, str]:
    """After these faults and repairs, in their order."""
    states: dict[int, str] = {}
    is_down: dict[str, bool] = {}
    drained: set[int] = set()
    for fault in (part for whole in faults for part in parts_of(whole, topology) if not part.refusal):
        if fault.kind in ORDERS:
            switch, port, is_drained = drain_of(fault, topology)
            cables = {each.cable for number, each in topology.ports[switch].items() if port in (None, number)}
            drained = drained | cables if is_drained else drained - cables
        elif fault.cable is not None:
            states[fault.cable] = _CABLE_STATES[fault.kind]
        elif fault.kind in _NODE_IS_DOWN:
            is_down[fault.node] = _NODE_IS_DOWN[fault.kind]
    dead = [port.cable for node, down in is_down.items() if down for port in topology.ports[node].values()]
    broken = {cable: state for cable, state in states.items() if state}
    return (
        dict.fromkeys(sorted(drained.intersection(topology.fabric_cables)), "drained")
        | broken
        | dict.fromkeys(dead, "down")
    )


def faults_at(states: Mapping[int, str], topology: Topology) -> Callable[[End], str]:
    return lambda end: states.get(topology.ports[end[0]][end[1]].cable, "")
