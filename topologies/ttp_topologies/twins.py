"""Leaves with the same cables to the same switches, as those of one pod have.

They are equally far from every other switch, so a search from one of them serves all.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from ttp_topologies.graph import Topology

Ints = NDArray[np.int64]


class Twins:
    """Switches go by their index in the topology's. A table has a row a switch, and a column a kind."""

    def __init__(self, topology: Topology, leaves: Ints) -> None:
        columns: dict[Hashable, int] = {}
        leaves = np.unique(leaves)
        self._column = np.zeros(len(topology.switches), np.int64)
        for leaf in leaves.tolist():
            ports = topology.ports[topology.switches[leaf]].values()
            cables = [
                (port.peer, topology.cables[port.cable])
                for port in ports
                if port.peer not in topology.host_index
            ]
            kind = frozenset((peer, cable.delay_ns, cable.rate_bps) for peer, cable in cables)
            self._column[leaf] = columns.setdefault(kind or leaf, len(columns))
        #: One leaf of each kind.
        self.firsts: Ints = leaves[np.unique(self._column[leaves], return_index=True)[1]]

    def places(self, switches: Ints, leaves: Ints) -> tuple[Ints, Ints]:
        """The rows and the columns at which a table has the way between these switches and these leaves."""
        columns = self._column[leaves]
        firsts = self.firsts[columns]
        return np.where(switches == leaves, firsts, np.where(switches == firsts, leaves, switches)), columns
