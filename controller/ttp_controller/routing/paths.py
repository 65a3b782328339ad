"""The lists of shortest paths that leaves draw from, and the tree that floods follow."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, islice, starmap, zip_longest
from operator import itemgetter
from typing import NamedTuple

from ttp_controller.config import End
from ttp_controller.placement import MAX_CABLES, Route
from ttp_controller.view.cabling import Cable, Cables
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
    is_direct: bool = True
    """It needed no search for detours, so it holds for any leaves that are cabled like its own two."""


class _Way(NamedTuple):
    route: int
    cables: tuple[End, ...]

    def after(self, cable: Cable) -> "_Way":
        return _Way(self.route << 8 | cable.port, (cable.name, *self.cables))


_Branch = tuple[int, float, int, int]
"""A port, its rate, the number of the list that follows it, and the bits to add to that list's routes."""
_Found = Mapping[str, tuple[int, int, int]]
"""For each switch: the number of its list, the hops that all of that list shares, and its uplinks."""


def pack(route: Route) -> int:
    """As route_t in constants.p4."""
    return int.from_bytes(bytes(route), "little")


def unpack(packed: int) -> Route:
    return tuple(packed.to_bytes(MAX_CABLES, "little").rstrip(b"\0"))


class PathFinder:
    """A fat-tree of k=16 has a million paths but only a handful of different lists, each made once."""

    def __init__(self, cables: Cables, leaves: Collection[str], most_paths: int, weighted: bool) -> None:
        self._cables = {switch: sorted(own, key=itemgetter(1, 0)) for switch, own in cables.items()}
        self._neighbours = {switch: [cable.peer for cable in own] for switch, own in self._cables.items()}
        self._leaves, self._most_paths, self._weighted = set(leaves), most_paths, weighted
        most_uplinks = max((len(cables[leaf]) for leaf in leaves), default=0)
        self._short = {leaf for leaf in leaves if len(cables[leaf]) < most_uplinks}
        # A list holds each route with the rate of its slowest cable.
        self._lists: list[list[tuple[int, float]]] = [[(0, float("inf"))]]
        self._numbers: dict[tuple[_Branch, ...], int] = {}
        self._cut_numbers: dict[tuple[_Branch, ...], int] = {}
        """Of the lists to the present destination that had to be cut short."""
        self._turn = 0
        self._routes: dict[int, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        self.steps = 0
        """Its work so far: cables that were followed, and routes that were made."""

    def lists_to(self, destination: str, sources: Iterable[str]) -> dict[str, PathList]:
        """A source that can't reach the destination is left out."""
        distance = _distances(self._neighbours, destination, MAX_CABLES)
        self._turn, self._cut_numbers = self._turn + 1, {}
        self.steps += sum(map(len, self._neighbours.values()))
        found = {destination: (0, 0, 0)}
        first, last = {destination: _Way(0, ())}, {destination: _Way(0, ())}
        for switch, cables in distance.items():
            if cables:
                onward = [cable for cable in self._cables[switch] if distance.get(cable[1]) == cables - 1]
                found[switch] = self._join(onward, found)
                first[switch] = first[onward[0].peer].after(onward[0])
                last[switch] = last[onward[-1].peer].after(onward[-1])
        lists, leaves = {}, self._leaves
        for source in (source for source in sources if source in found and source != destination):
            number, shared, uplinks = found[source]
            routes, lanes = self._drawn_from(number)
            spares = self._spares(source, first[source], last[source], distance)
            paths = PathList(routes, uplinks, shared, spares, lanes, spares[1] == last[source].route)
            if uplinks < min(len(self._cables[source]), len(self._cables[destination])):
                aside = range(distance[source], MAX_CABLES)
                idle = [
                    c for c in self._cables[source] if distance.get(c.peer) in aside and c.peer not in leaves
                ]
                paths = self._with_detours(paths._replace(is_direct=False), source, idle, found)
            if paths.lanes is lanes and spares[1] != last[source].route:
                paths = paths._replace(lanes=routes[:1])  # more would meet on one cable, and fail together
            lists[source] = paths
        return lists

    def _switches_on(self, switch: str, route: int) -> list[str]:
        """From this one to the last before the route's end."""
        switches = [switch]
        for port in unpack(route)[:-1]:
            switches.append(self._peers[switches[-1], port])
        return switches

    def _with_detours(self, paths: PathList, source: str, idle: Sequence[Cable], found: _Found) -> PathList:
        """Where both leaves have a spine that no shortest path joins, add lanes between those two.

        Or the pair would be left with fewer uplinks than its neighbours, and finish last. A detour passes
        a leaf that is itself short of uplinks only if it must.
        """
        room = min(MAX_LANES, self._most_paths - len(paths.routes)) - len(paths.lanes)
        if not idle or room <= 0:
            return paths
        reached = {self._switches_on(source, route | paths.shared)[-1] for route in paths.routes}
        detours: list[int] = []
        for cable in idle:
            number, shared, _ = found[cable.peer]
            ways = {r | shared: self._switches_on(cable.peer, r | shared) for r, _ in self._lists[number]}
            onward = [route for route, switches in ways.items() if switches[-1] not in reached]
            onward = [route for route in onward if self._short.isdisjoint(ways[route])] or onward
            count = min(len(paths.lanes) // paths.uplinks, len(onward))
            detours += [onward[index * len(onward) // count] << 8 | cable.port for index in range(count)]
        if not detours:
            return paths
        routes, lanes = (tuple(route | paths.shared for route in own) for own in (paths.routes, paths.lanes))
        return paths._replace(routes=routes, shared=0, lanes=(*lanes, *detours[:room]))

    @cached_property
    def _peers(self) -> dict[End, str]:
        return {(switch, cable.port): cable.peer for switch, own in self._cables.items() for cable in own}

    @cached_property
    def _bridges(self) -> set[End]:
        """The cables that no path gets round."""
        import networkx as nx  # it takes 0.1 s, and a whole Clos never asks

        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_edges_from((s, c.peer) for s, own in self._cables.items() for c in own if s < c.peer)
        return {c.name for a, b in nx.bridges(graph) for c in self._cables[a] if c.peer == b}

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
                is_open = cable.name not in avoided and distance.get(cable.peer, MAX_CABLES) < most_cables
                if is_open and (rest := way_from(cable.peer, most_cables - 1)) is not None:
                    return rest << 8 | cable.port
            return None

        ways = (way_from(source, cables) for cables in range(distance[source], MAX_CABLES + 1))
        return first.route, next(filter(None, ways), last.route)

    def _join(self, cables: Sequence[Cable], found: _Found) -> tuple[int, int, int]:
        beyond, common = [found[cable[1]] for cable in cables], -1
        for _, shared, _ in beyond:
            common &= shared
        only_port = cables[0][0] if len(cables) == 1 else 0
        branches = tuple(
            [
                (cable[0] ^ only_port, cable[2], number, shared ^ common)
                for cable, (number, shared, _) in zip(cables, beyond, strict=True)
            ]
        )
        number = self._numbers.get(branches) or self._cut_numbers.get(branches) or self._make_list(branches)
        return number, common << 8 | only_port, len(cables)

    def _make_list(self, branches: tuple[_Branch, ...]) -> int:
        """Where not all paths fit, each destination gets other ones, or all would cross a few cores."""
        is_cut = sum(len(self._lists[branch[2]]) for branch in branches) > self._most_paths
        start = is_cut * self._turn * -(-self._most_paths // len(branches))

        def column(port: int, rate: float, number: int, extra_bits: int) -> Iterator[tuple[int, float]]:
            paths = self._lists[number]
            for route, slowest in paths[start % len(paths) :] + paths[: start % len(paths)]:
                yield (route | extra_bits) << 8 | port, min(rate, slowest)

        rows = zip_longest(*starmap(column, branches))
        self._lists.append(list(islice(filter(None, chain.from_iterable(rows)), self._most_paths)))
        self.steps += len(self._lists[-1])
        (self._cut_numbers if is_cut else self._numbers)[branches] = len(self._lists) - 1
        return len(self._lists) - 1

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


def _distances(neighbours: Mapping[str, Iterable[str]], start: str, most_cables: int) -> dict[str, int]:
    """From a switch to each that it reaches, nearest first."""
    distance, frontier = {start: 0}, [start]
    for cables in range(1, most_cables + 1):
        reached = dict.fromkeys(chain.from_iterable(map(neighbours.__getitem__, frontier)))
        if not (frontier := [switch for switch in reached if switch not in distance]):
            break
        distance |= dict.fromkeys(frontier, cables)
    return distance


def flood_tree(good: Cables, usable: Cables) -> set[End]:
    """Both ends of each cable of a breadth-first forest, on good cables unless that would split it."""
    tree = _forest(good)
    return tree if usable is good else max(tree, _forest(usable), key=len)


def _forest(cables: Cables) -> set[End]:
    ends: set[End] = set()
    reached: set[str] = set()
    for root in cables:
        queue = [root] * (root not in reached)
        reached.add(root)
        for parent in queue:
            for cable in sorted(cables[parent]):
                if cable.peer not in reached:
                    ends |= {(parent, cable.port), (cable.peer, cable.peer_port)}
                    reached.add(cable.peer)
                    queue.append(cable.peer)
    return ends
