"""The part of the plan that doesn't depend on traffic: lists of paths, the flood tree and path numbers."""

from collections import defaultdict
from collections.abc import Iterable

from ttp_controller.config import End
from ttp_controller.routing.paths import flood_tree, unpack
from ttp_controller.routing.twins import PathLists, TwinFinder
from ttp_controller.view.network import View
from ttp_controller.view.port import AVOIDED, Port

PATH_NUMBER_STEP = 256
"""A leaf that starts again must not reuse the numbers of frames that may still be queued."""


class Forwarding:
    def __init__(self, view: View, work: defaultdict[str, int]) -> None:
        self._view, self._work = view, work
        self.path_lists: PathLists = {}
        self.flooded: set[End] = set()
        self.first_path_numbers: dict[str, int] = {}
        self.recablings = self.fastest_bps = 0
        self._cables: object = None
        self._tree: set[End] = set()
        self._surveyed: object = None
        self._old_tree: defaultdict[str, set[End]] = defaultdict(set)
        """The far ends of the cables on which each switch was last known to flood."""
        self._unnumbered: set[str] = set()

    def survey(self) -> None:
        """Call it when cables have changed, or which switches are leaves."""
        self._find_paths()
        self.fastest_bps = max((p.rate_bps for p in self._view.cabling.ports.values() if p.peer), default=0)
        cut_off = self._view.hosts.leaves - self._view.online
        self.flooded = self._tree | {end for leaf in cut_off for end in self._stub(leaf)}

    def vital_ports(self) -> set[Port]:
        """While a cable is avoided: those that a leaf with one uplink to another has no way round."""
        if not self._avoids_any():
            return set()
        vital: set[Port] = set()
        for source, lists in self.path_lists.items():
            for node, paths in lists.items():
                if paths.uplinks == 1 and node != self._view.node_of[source]:
                    crossed = [self._ports_on(source, route | paths.shared) for route in paths.routes]
                    vital |= set.intersection(*crossed)
        return vital

    def left_flooding(self, switch: str, ports: Iterable[Port]) -> None:
        """The switch is out of reach, and goes on flooding by these ports."""
        self._old_tree[switch] = {port.far_end for port in ports if port.far_end}

    def recall_flooding(self, ports: Iterable[Port]) -> None:
        """An earlier controller had these ports flood, and so their far ends too."""
        for port in ports:
            if port.far_end:
                self._old_tree[port.far_end[0]].add(port.end)

    def recall_path_number(self, switch: str, first: int | None) -> None:
        """A switch keeps the first path number that it has. None is for one that came up empty."""
        if first is None:
            self._unnumbered.add(switch)
        else:
            self.first_path_numbers[switch] = first

    def number_paths(self) -> None:
        """The switches that came up empty get the next first path number."""
        if self._unnumbered:
            following = max(self.first_path_numbers.values(), default=-PATH_NUMBER_STEP) + PATH_NUMBER_STEP
            self.first_path_numbers |= dict.fromkeys(
                self._unnumbered, (following + self.recablings) % self._view.pipeline.path_numbers
            )
            self._unnumbered.clear()

    def _ports_on(self, source: str, packed: int) -> set[Port]:
        cabling, route = self._view.cabling, unpack(packed)
        return {cabling.ports[end] for end in zip(cabling.switches_on(source, route), route, strict=False)}

    def _stub(self, leaf: str) -> list[End]:
        """A leaf that has lost only its controller hangs on by one cable of its old tree. Two would loop."""
        view, old = self._view, sorted(self._old_tree[leaf])
        on_tree = any(port.end in self._tree for port in view.cabling.ports_of[leaf])
        if on_tree or any(switch not in view.online for switch, _ in old):
            return []
        return [end for end in old if view.cabling.ports[end].passed_through][:1]

    def _find_paths(self) -> None:
        view = self._view
        leaves, weighted = sorted(view.hosts.leaves), view.options.routing == "wcmp" or view.options.adaptive
        cables = [(port.state, port.peer) for port in view.cabling.ports.values()]
        if self._surveyed == (surveyed := (leaves, cables, weighted)):
            return
        self.recablings += self._cables not in (None, cables)
        self._surveyed, self._cables = surveyed, cables
        choices = [view.cabling.cables()]
        if self._avoids_any():  # an avoided cable is better than no path at all
            choices.append(view.cabling.cables(("up", *AVOIDED)))
        finder = TwinFinder(choices, {leaf: view.node_of[leaf] for leaf in leaves}, weighted)
        # A new list is written while the old one is still in use.
        self.path_lists = finder.lists(view.pipeline.size("paths") // 2)
        self._tree = flood_tree(choices[0], choices[-1])
        self._work["paths_surveyed"] += finder.steps

    def _avoids_any(self) -> bool:
        return any((port.fault or port.drained) and port.up for port in self._view.cabling.ports.values())
