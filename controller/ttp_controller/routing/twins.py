"""Every leaf's lists of paths, worked out once for all leaves that are cabled alike.

Twins have the same ports to the same switches, as the leaves of one pod do. They reach any other leaf by the
same routes, and the routes to them differ only in the last port. So 512 leaves in 32 pods need 32 searches.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from ttp_controller.routing.paths import PathFinder, PathList
from ttp_controller.view.cabling import Cables

MOST_PATHS = 1024
"""From one leaf to another."""
MOST_UNEVEN_PATHS = 256
"""The same, where the lists to most leaves differ."""

PathLists = Mapping[str, Mapping[int, PathList]]
"""From each leaf, by the destination's node id. Twins share one mapping, with an unused list to each."""


class TwinFinder:
    """Each of `choices` is a set of cables. A later one serves only the pairs that the earlier don't join."""

    def __init__(self, choices: Sequence[Cables], node_of: Mapping[str, int], weighted: bool) -> None:
        """`node_of` has the leaves."""
        self._choices, self._node_of, self._weighted = choices, node_of, weighted
        self._sources = _grouped(
            node_of, lambda leaf: tuple(tuple(c[:3] for c in each[leaf]) for each in choices)
        )
        self._last_port: dict[str, int] = {}
        for leaf in node_of:
            if len(ports := {cable.peer_port for each in choices for cable in each[leaf]}) == 1:
                self._last_port[leaf] = ports.pop()
        self._destinations = [
            group
            for twins in self._sources
            for group in _grouped(twins, lambda leaf: None if leaf in self._last_port else leaf)
        ]
        self._finders: list[PathFinder] = []
        self.steps = 0

    def lists(self, room: int) -> PathLists:
        """Each leaf's different lists have about `room` routes at most, together."""
        fair_share = max(1, min(MOST_UNEVEN_PATHS, room // max(1, len(self._node_of))))
        return self._find(MOST_PATHS, room) or self._find(fair_share, None) or {}

    def _find(self, most_paths: int, room: int | None) -> PathLists | None:
        """None as soon as some leaf's lists outgrow the room."""
        self._finders = [
            PathFinder(each, self._node_of, most_paths, self._weighted) for each in self._choices
        ]
        common: dict[str, dict[int, PathList]] = {twins[0]: {} for twins in self._sources}
        own: defaultdict[str, dict[int, PathList]] = defaultdict(dict)
        rows = {twins[0]: _Rows() for twins in self._sources}
        for group in self._destinations:
            stand_ins = {twins[-1] if twins[0] == group[0] else twins[0]: twins for twins in self._sources}
            one_by_one: list[list[str]] = []
            for source, paths in self._lists_to(group[0], list(stand_ins)).items():
                twins = stand_ins[source]
                if paths.is_direct or len(twins) == len(group) == 1:
                    rows[twins[0]].add(paths)
                    common[twins[0]][self._node_of[group[0]]] = paths
                    for leaf in group[1:]:
                        common[twins[0]][self._node_of[leaf]] = _ending_at(self._last_port[leaf], paths)
                else:
                    one_by_one.append(twins)
            first_twin = {leaf: twins[0] for twins in one_by_one for leaf in twins}
            for leaf in group if first_twin else ():
                for source, paths in self._lists_to(leaf, list(first_twin)).items():
                    rows[first_twin[source]].add(paths)
                    own[source][self._node_of[leaf]] = paths
            if room is not None and max(each.count for each in rows.values()) > room:
                return None
        return {
            leaf: common[twins[0]] | own[leaf] if leaf in own else common[twins[0]]
            for twins in self._sources
            for leaf in twins
        }

    def _lists_to(self, destination: str, sources: Sequence[str]) -> dict[str, PathList]:
        lists: dict[str, PathList] = {}
        for finder in self._finders:
            if left := [source for source in sources if source not in lists and source != destination]:
                self.steps -= finder.steps
                lists |= finder.lists_to(destination, left)
                self.steps += finder.steps
        return lists


class _Rows:
    """What a leaf's lists take of its table of paths."""

    def __init__(self) -> None:
        self._lists: set[tuple[int, ...]] = set()
        self.count = 0

    def add(self, paths: PathList) -> None:
        for routes in {paths.routes, paths.lanes} - self._lists:
            self._lists.add(routes)
            self.count += len(routes)


def _grouped(leaves: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups: defaultdict[Hashable, list[str]] = defaultdict(list)
    for leaf in leaves:
        groups[key(leaf)].append(leaf)
    return list(groups.values())


def _ending_at(port: int, paths: PathList) -> PathList:
    """All of its paths end by one port, so that is among the hops that they share."""
    shift = (paths.shared.bit_length() - 1) // 8 * 8
    change = (paths.shared >> shift ^ port) << shift
    first, second = paths.spares
    return PathList(
        paths.routes, paths.uplinks, paths.shared ^ change, (first ^ change, second ^ change), paths.lanes
    )
