"""The lists of shortest paths that leaves draw from, and the tree that floods follow."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from itertools import zip_longest
from typing import NamedTuple

import networkx as nx

from ttp_controller.config import End
from ttp_controller.placement import MAX_CABLES, Route
from ttpoe.wire import MAX_LANES

MOST_REPEATS = 16


class PathList(NamedTuple):
    """Each path is one of `routes` with the bits of `shared` added. Many destinations have equal `routes`."""

    routes: tuple[int, ...]
    uplinks: int
    shared: int
    spares: tuple[int, int]
    """Two whole routes that share no cable if they can help it. The second may be a detour."""
    lanes: tuple[int, ...]
    """The routes of lanes, each repeated by the rate of its slowest cable."""


class _Cable(NamedTuple):
    port: int
    peer: str
    rate_bps: float
    number: int
    """The same in both directions."""


class _Way(NamedTuple):
    route: int
    cables: tuple[int, ...]

    def after(self, cable: _Cable) -> "_Way":
        return _Way(self.route << 8 | cable.port, (cable.number, *self.cables))


class _Branch(NamedTuple):
    port: int
    rate_bps: float
    list_number: int
    extra_bits: int


_Found = Mapping[str, tuple[int, int, int]]
"""For each switch: the number of its list, the hops that all of that list shares, and its uplinks."""


def pack(route: Route) -> int:
    """As route_t in constants.p4."""
    return int.from_bytes(bytes(route), "little")


def unpack(packed: int) -> Route:
    return tuple(packed.to_bytes(MAX_CABLES, "little").rstrip(b"\0"))


class PathFinder:
    """A fat-tree of k=16 has a million paths but only a handful of different lists, each made once."""

    def __init__(self, graph: "nx.MultiDiGraph[str]", most_paths: int, weighted: bool) -> None:
        self._graph = graph
        self._most_paths = most_paths
        self._weighted = weighted
        self._cables: dict[str, list[_Cable]] = {switch: [] for switch in graph}
        numbers: dict[End, int] = {}
        for switch, peer, port, data in sorted(graph.edges(data=True, keys=True)):
            number = numbers.setdefault(min((switch, port), (peer, data["peer_port"])), len(numbers))
            self._cables[switch].append(_Cable(port, peer, data["rate_bps"], number))
        self._peers = {(switch, c.port): c.peer for switch, own in self._cables.items() for c in own}
        # A list holds each route with the rate of its slowest cable.
        self._lists: list[list[tuple[int, float]]] = [[(0, float("inf"))]]
        self._numbers: dict[tuple[_Branch, ...], int] = {}
        self._routes: dict[int, tuple[tuple[int, ...], tuple[int, ...]]] = {}

    def lists_to(self, destination: str, sources: Collection[str]) -> dict[str, PathList]:
        """A source that can't reach the destination is left out."""
        distance = nx.single_source_shortest_path_length(self._graph, destination, MAX_CABLES)
        found = {destination: (0, 0, 0)}
        first, last = {destination: _Way(0, ())}, {destination: _Way(0, ())}
        for switch, cables in distance.items():
            if cables:
                onward = [cable for cable in self._cables[switch] if distance.get(cable[1]) == cables - 1]
                found[switch] = self._join(onward, found)
                first[switch] = first[onward[0].peer].after(onward[0])
                last[switch] = last[onward[-1].peer].after(onward[-1])
        lists, leaves = {}, set(sources)
        for source in (source for source in sources if source in found and source != destination):
            number, shared, uplinks = found[source]
            routes, lanes = self._drawn_from(number)
            spares = self._spares(source, first[source], last[source], distance)
            paths = PathList(routes, uplinks, shared, spares, lanes)
            if uplinks < min(len(self._cables[source]), len(self._cables[destination])):
                aside = range(distance[source], MAX_CABLES)
                idle = [c for c in self._cables[source] if distance.get(c.peer) in aside]
                paths = self._with_detours(paths, source, [c for c in idle if c.peer not in leaves], found)
            if paths.lanes is lanes and spares[1] != last[source].route:
                paths = paths._replace(lanes=routes[:1])  # more would meet on one cable, and fail together
            lists[source] = paths
        return lists

    def _last_switch(self, switch: str, route: int) -> str:
        """Before the route's end."""
        for port in unpack(route)[:-1]:
            switch = self._peers[switch, port]
        return switch

    def _with_detours(self, paths: PathList, source: str, idle: Sequence[_Cable], found: _Found) -> PathList:
        """Where both leaves have a spine that no shortest path joins, add lanes between those two.

        Or the pair would be left with fewer uplinks than its neighbours, and finish last.
        """
        room = min(MAX_LANES, self._most_paths - len(paths.routes)) - len(paths.lanes)
        if not idle or room <= 0:
            return paths
        reached = {self._last_switch(source, route | paths.shared) for route in paths.routes}
        detours: list[int] = []
        for cable in idle:
            number, shared, _ = found[cable.peer]
            onward = [route | shared for route, _ in self._lists[number]]
            onward = [route for route in onward if self._last_switch(cable.peer, route) not in reached]
            count = min(len(paths.lanes) // paths.uplinks, len(onward))
            detours += [onward[index * len(onward) // count] << 8 | cable.port for index in range(count)]
        if not detours:
            return paths
        routes, lanes = (tuple(route | paths.shared for route in own) for own in (paths.routes, paths.lanes))
        return paths._replace(routes=routes, shared=0, lanes=(*lanes, *detours[:room]))

    @cached_property
    def _bridges(self) -> set[int]:
        """The cables that no path gets round."""
        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_edges_from((s, c.peer) for s, own in self._cables.items() for c in own if s < c.peer)
        return {c.number for a, b in nx.bridges(graph) for c in self._cables[a] if c.peer == b}

    def _spares(self, source: str, first: _Way, last: _Way, distance: Mapping[str, int]) -> tuple[int, int]:
        common = set(first.cables).intersection(last.cables)
        if not common or common <= self._bridges:
            return first.route, last.route
        avoided = set(first.cables) - self._bridges

        @cache
        def way_from(switch: str, most_cables: int) -> int | None:
            if not distance[switch]:
                return 0
            for cable in self._cables[switch]:
                is_open = cable.number not in avoided and distance.get(cable.peer, MAX_CABLES) < most_cables
                if is_open and (rest := way_from(cable.peer, most_cables - 1)) is not None:
                    return rest << 8 | cable.port
            return None

        ways = (way_from(source, cables) for cables in range(distance[source], MAX_CABLES + 1))
        return first.route, next(filter(None, ways), last.route)

    def _join(self, cables: Sequence[_Cable], found: _Found) -> tuple[int, int, int]:
        common = -1
        for _, peer, _, _ in cables:
            common &= found[peer][1]
        only_port = cables[0][0] if len(cables) == 1 else 0
        branches = tuple(
            [
                _Branch(port ^ only_port, rate, found[peer][0], found[peer][1] ^ common)
                for port, peer, rate, _ in cables
            ]
        )
        if branches not in self._numbers:
            columns = [
                [
                    ((route | extra_bits) << 8 | port, min(rate, slowest))
                    for route, slowest in self._lists[number]
                ]
                for port, rate, number, extra_bits in branches
            ]
            self._numbers[branches] = len(self._lists)
            self._lists.append(
                [path for row in zip_longest(*columns) for path in row if path][: self._most_paths]
            )
        return self._numbers[branches], common << 8 | only_port, len(cables)

    def _drawn_from(self, number: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The list for whole TTP links, and the one for lanes."""
        if number not in self._routes:
            paths = self._lists[number]
            routes = _repeated(paths, self._most_paths if self._weighted else 0)
            self._routes[number] = routes, _repeated(paths, min(MAX_LANES, self._most_paths - len(routes)))
        return self._routes[number]


def _repeated(paths: Sequence[tuple[int, float]], room: int) -> tuple[int, ...]:
    """Each route once, and more often by its rate if the list then fits the room."""
    rates = [rate for _, rate in paths]
    most = max(1, min(MOST_REPEATS, room // len(paths)))
    unit = max(min(rates), max(rates) / most)
    return tuple(
        route for repeat in range(most) for route, rate in paths if repeat < max(1, round(rate / unit))
    )


def flood_tree(good: "nx.MultiDiGraph[str]", usable: "nx.MultiDiGraph[str]") -> set[End]:
    """Both ends of each cable of a breadth-first forest, on good cables unless that would split it."""
    whole = nx.number_weakly_connected_components(good) == nx.number_weakly_connected_components(usable)
    graph = good if whole else usable
    ends: set[End] = set()
    reached: set[str] = set()
    for root in graph:
        if root not in reached:
            for parent, child in nx.bfs_edges(graph, root):
                port, cable = min(graph[parent][child].items())
                ends |= {(parent, int(port)), (child, cable["peer_port"])}
                reached.add(child)
    return ends
