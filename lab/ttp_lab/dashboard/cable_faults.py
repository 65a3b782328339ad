"""What a run's faults have left of its cables."""

from collections.abc import Callable, Iterable, Mapping

from ttp_controller.config import End
from ttp_lab.fault_state import FaultState
from ttp_lab.faults import Fault
from ttp_topologies.graph import Topology


def cable_states(faults: Iterable[Fault], topology: Topology) -> dict[int, str]:
    """After these faults and repairs, in their order."""
    state = FaultState(topology)
    for fault in faults:
        if not fault.refusal:
            state.apply(fault)
    return state.words()


def faults_at(states: Mapping[int, str], topology: Topology) -> Callable[[End], str]:
    return lambda end: states.get(topology.ports[end[0]][end[1]].cable, "")
