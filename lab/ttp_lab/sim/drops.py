"""Where the PAYLOAD frames that a result counts as dropped were lost."""

import numpy as np

from ttp_lab.flows import Ints
from ttp_lab.sim.core.records import PAYLOAD
from ttp_lab.sim.fabric import SimFabric


class Drops:
    def __init__(self, fabric: SimFabric) -> None:
        network = self._network = fabric.network
        self._trimmed = fabric.program.constants("Event")["TRIMMED"]
        self._switches = dict(network.switches)
        self._views = [self._views_of(name) for name in self._switches]
        #: The switches' ends follow the hosts', in the same order.
        first_ends = network.first_end[fabric.topology.host_count :]
        self._first_end, self._first_ports = int(first_ends[0]), first_ends - first_ends[0]
        self._past_overflowed = np.zeros(len(network.ends) - self._first_end, np.int64)
        self._past_trimmed = np.zeros(len(self._switches), np.int64)

    def read(self) -> tuple[Ints, Ints]:
        """So far: at each full port or on its cable, shaped (cables, 2), and elsewhere in each switch."""
        network = self._network
        if network.switches != self._switches:
            self._follow_reboots()
        overflowed, dropped, trimmed = map(np.concatenate, zip(*self._views, strict=True))
        overflowed = overflowed + self._past_overflowed
        by_end = network.ends["lost_frames"][:, PAYLOAD].astype(np.int64)
        by_end[self._first_end :] += overflowed
        others = dropped - np.add.reduceat(overflowed, self._first_ports)
        return by_end.take(network.cable_ends), others + trimmed + self._past_trimmed

    def _follow_reboots(self) -> None:
        """A new switch inherits its count of all drops, but not the other two."""
        for number, (name, switch) in enumerate(self._network.switches.items()):
            if switch is not self._switches[name]:
                overflowed, _, trimmed = self._views[number]
                self._past_overflowed[self._first_ports[number] :][: len(overflowed)] += overflowed
                self._past_trimmed[number] += trimmed.item()
                self._switches[name], self._views[number] = switch, self._views_of(name)

    def _views_of(self, name: str) -> tuple[Ints, Ints, Ints]:
        """Of a switch's memory: what each port had no room for, all that it dropped, and what it trimmed."""
        network = self._network
        switch = network.switches[name]
        ports = switch.ports["dropped_of_kind_1"][: network.nodes["end_count"][network.node_index[name]]]
        trimmed = switch.counters["events"]["packets"][self._trimmed : self._trimmed + 1]
        return ports, switch.record["dropped"][PAYLOAD : PAYLOAD + 1], trimmed.view(np.int64)
