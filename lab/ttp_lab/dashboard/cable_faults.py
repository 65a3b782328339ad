"""What faults have done to the cables, and when."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ttp_lab.fault_state import FaultState
from ttp_lab.faults import COMMANDS, REPAIRS, Fault
from ttp_topologies.graph import Topology


def kind_of(fault: Fault) -> str:
    """Of its event."""
    if fault.refusal or fault.changed_nothing:
        return "note"
    return "drain" if fault.kind in COMMANDS else "repair" if fault.kind in REPAIRS else "fault"


class FaultHistory:
    """Faults and repairs are added in their order."""

    def __init__(self, topology: Topology) -> None:
        self._state = FaultState(topology)
        #: A word for each cable that is not in full service now.
        self.states: Mapping[int, str] = {}
        self._changes: defaultdict[int, list[tuple[float, str]]] = defaultdict(list)

    def add(self, time_s: float, fault: Fault) -> dict[int, str]:
        """Gives the new word of each cable that it changes, which is empty for one that is whole again."""
        if not fault.refusal:
            self._state.apply(fault)
        before, after = self.states, self._state.words()
        changed = {cable: after.get(cable, "") for cable, _ in sorted(before.items() ^ after.items())}
        for cable, word in changed.items():
            self._changes[cable].append((time_s, word))
        self.states = after
        return changed

    def during(self, cables: Iterable[int], from_s: float, to_s: float) -> dict[int, str]:
        """Those of the cables that were faulty at some time between these two. A drain is no fault."""
        found = {}
        for cable in (cable for cable in cables if cable in self._changes):
            changes = self._changes[cable]
            for (since_s, word), (until_s, _) in zip(changes, [*changes[1:], (math.inf, "")], strict=True):
                if word not in ("", "drained") and since_s <= to_s and until_s > from_s:
                    found[cable] = word
        return found
