"""What can be broken and mended during a run. The command line's help imports this, so it loads no NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from ttp_input.units import format_rate
from ttp_topologies.graph import Topology

if TYPE_CHECKING:
    from ttp_lab.flows import Ints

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
    CABLE_DRAIN = "cable_drain"  # these four are commands to the controller
    CABLE_UNDRAIN = "cable_undrain"
    SWITCH_DRAIN = "switch_drain"
    SWITCH_UNDRAIN = "switch_undrain"


class Meaning(NamedTuple):
    #: For the log. `{no}` is "not " if the fault was refused.
    text: str
    #: The keys that a scenario file must give. The first names the part.
    needs: tuple[str, ...]
    #: What mends it. A repair has nothing here.
    repair: FaultKind | None = None


_K = FaultKind
MEANINGS = {
    _K.CABLE_DOWN: Meaning("cable {cable} is cut", ("cable",), _K.CABLE_UP),
    _K.CABLE_ONE_WAY: Meaning("cable {cable} loses all that {node} sends", ("cable",), _K.CABLE_UP),
    _K.CABLE_LOSSY: Meaning("cable {cable} loses {loss:.3g}% of frames", ("cable", "loss"), _K.CABLE_UP),
    _K.CABLE_SLOW: Meaning("cable {cable} slows to {rate}", ("cable", "rate"), _K.CABLE_UP),
    _K.CABLE_UP: Meaning("cable {cable} is {no}mended", ("cable",)),
    _K.SWITCH_STOP: Meaning("{node} stops", ("switch",), _K.SWITCH_START),
    _K.SWITCH_START: Meaning("{node} starts, empty", ("switch",)),
    _K.CONTROLLER_KILL: Meaning("the controller is killed", (), _K.CONTROLLER_START),
    _K.CONTROLLER_START: Meaning("a new controller starts", ()),
    _K.HOST_DOWN: Meaning("{node} is gone", ("host",), _K.HOST_UP),
    _K.HOST_UP: Meaning("{node} is back", ("host",)),
    _K.PLANE_DOWN: Meaning("plane {plane} is lost", ("plane",), _K.PLANE_UP),
    _K.PLANE_UP: Meaning("plane {plane} starts, empty", ("plane",)),
    _K.CABLE_DRAIN: Meaning("cable {cable} is {no}drained", ("cable",), _K.CABLE_UNDRAIN),
    _K.CABLE_UNDRAIN: Meaning("cable {cable} is {no}put back in service", ("cable",)),
    _K.SWITCH_DRAIN: Meaning("{node} is {no}drained", ("switch",), _K.SWITCH_UNDRAIN),
    _K.SWITCH_UNDRAIN: Meaning("{node} is {no}put back in service", ("switch",)),
}
#: Faults that users can name beside the plain ones, with the further keys that they need.
_VARIANTS: dict[FaultKind, dict[str, tuple[str, ...]]] = {
    _K.CABLE_DOWN: {"cable_flap": ("duration", "times")},
    _K.SWITCH_STOP: {"switch_reboot": ()},
}


class NamedFault(NamedTuple):
    begins: FaultKind
    #: What ends it after `duration`. Nothing ends a repair.
    ends: FaultKind | None
    needs: tuple[str, ...]


#: By the names that scenario files and `ttpfabric fault` take.
NAMED_FAULTS = {
    name: NamedFault(kind, meaning.repair, meaning.needs + more)
    for kind, meaning in MEANINGS.items()
    for name, more in {kind.value: (), **_VARIANTS.get(kind, {})}.items()
}
REPAIRS = frozenset(kind for kind, meaning in MEANINGS.items() if meaning.repair is None)
COMMANDS = frozenset({_K.CABLE_DRAIN, _K.CABLE_UNDRAIN, _K.SWITCH_DRAIN, _K.SWITCH_UNDRAIN})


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
    #: Set by the target: why it was not carried out, as when no controller took a command.
    refusal: str = ""
    #: Set by the target: things were already as it asks.
    changed_nothing: bool = False


def describe_fault(fault: Fault, topology: Topology) -> str:
    """Its cable must be a real one, not BUSIEST."""
    cable = "" if fault.cable is None else topology.cables[fault.cable].name
    if fault.changed_nothing:
        part = cable or fault.node or (f"plane {fault.plane}" if fault.plane else "the controller")
        return f"{fault.kind} changes nothing for {part}"
    text = MEANINGS[fault.kind].text.format(
        cable=cable,
        node=fault.node,
        loss=100 * fault.loss,
        rate=format_rate(fault.rate_bps),
        plane=fault.plane,
        no="not " if fault.refusal else "",
    )
    return f"{text}: {fault.refusal}" if fault.refusal else text


class Drain(NamedTuple):
    """As `Controller.drain` takes it."""

    switch: str
    port: int | None
    drained: bool


def drain_of(command: Fault, topology: Topology) -> Drain:
    drained = command.kind not in REPAIRS
    if command.cable is None:
        return Drain(command.node, None, drained)
    return Drain(topology.cables[command.cable].a, topology.cables[command.cable].a_port, drained)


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
        is_command = fault.kind in COMMANDS
        if fault.kind in REPAIRS and is_command in self._chosen:
            return replace(fault, cable=self._chosen[is_command])
        sent_bytes, candidates = self._sent_bytes() - self._earlier_bytes, list(self._topology.fabric_cables)
        index = int(candidates[sent_bytes[candidates].sum(axis=1).argmax()])
        if fault.kind in REPAIRS:
            return replace(fault, cable=index, refusal="no cable was chosen as the busiest yet")
        self._chosen[is_command], cable = index, self._topology.cables[index]
        return replace(fault, cable=index, node=(cable.a, cable.b)[sent_bytes[index].argmax()])
