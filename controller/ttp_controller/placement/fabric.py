"""The switches and cables as arrays, and routes to and from that form."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx as nx

MAX_CABLES = 6
"""Of a route. The search is compiled for this many, so `Pipeline` refuses P4 whose route_t differs."""
ACK_SHARE = 0.08
UNREACHABLE = MAX_CABLES + 1
NONE = -1

Route = tuple[int, ...]
"""The egress port of each cable between switches, from the source leaf on."""

Indexes = NDArray[np.int64]
Floats = NDArray[np.float64]


class Demand(NamedTuple):
    """What one direction of a TTP link would send, and the route that it has now."""

    source: str
    destination: str
    rate_bps: float
    route: Route | None = None
    fixed: bool = False
    """Keep `route` for as long as it is valid."""
    sender: str = ""
    """The hosts' names. `source` and `destination` are their leaves."""
    receiver: str = ""
    vc: int = 0


class Edge(NamedTuple):
    """One direction of a cable."""

    tail: str
    port: int
    head: str
    peer_port: int
    rate_bps: float


class Edges(NamedTuple):
    """A graph without NetworkX, which is slow to import and to fill."""

    switches: Iterable[str]
    edges: Sequence[Edge]


class Wiring:
    """Numbered switches, and each direction of each cable, in the order of the switch that it leaves."""

    def __init__(self, switches: int, tail: Indexes, reverse: Indexes, rate_bps: Floats) -> None:
        self.switches = switches
        self.tail, self.head, self.reverse, self.rate_bps = tail, tail[reverse], reverse, rate_bps
        self.first_cable = np.searchsorted(tail, np.arange(switches + 1))
        self.distance = _distances(switches, tail, self.head)
        self.search_steps = 0
        """The work of all searches on it so far."""

    def components(self, joined: Indexes) -> Indexes:
        """For each switch, the lowest-numbered one that the columns of `joined` connect it to."""
        lowest = np.arange(self.switches)
        while np.any(lowest[joined[0]] != lowest[joined[1]]):
            np.minimum.at(lowest, joined.ravel(), lowest[joined[::-1].ravel()])
            lowest = lowest[lowest]
        return lowest


class Fabric(Wiring):
    """A snapshot of the topology. Build it again when that changes.

    Each direction of a cable is an edge of `graph`, keyed by its egress port, with `rate_bps`. An edge
    may name the port that it arrives at, as `peer_port`; parallel cables that don't are paired in port
    order. ACKs retrace the path, so a cable that works one way only is left out.
    """

    def __init__(self, graph: "nx.MultiDiGraph[str] | Edges") -> None:
        switches, edges = graph if isinstance(graph, Edges) else (graph, _edges_of(graph))
        self.names = sorted(switches)
        self.number = {name: number for number, name in enumerate(self.names)}
        cables = _two_way_cables(edges)
        self.cable_at = {(cable.tail, cable.port): number for number, cable in enumerate(cables)}
        super().__init__(
            len(self.names),
            tail=np.array([self.number[cable.tail] for cable in cables], np.int64),
            reverse=np.array([self.cable_at[cable.head, cable.peer_port] for cable in cables], np.int64),
            rate_bps=np.array([cable.rate_bps for cable in cables], np.float64),
        )
        self.port = np.array([cable.port for cable in cables], np.int64)
        self._head_names = [cable.head for cable in cables]

    def follow(self, source: str, destination: str, route: Route | None) -> list[int] | None:
        """The cables of a route, or None if it doesn't lead from `source` to `destination`."""
        if route is None or len(route) > MAX_CABLES:
            return None
        path, switch = [], source
        for port in route:
            cable = self.cable_at.get((switch, port))
            if cable is None:
                return None
            path.append(cable)
            switch = self._head_names[cable]
        return path if switch == destination else None

    def shortest_routes(self, source: str, destination: str) -> list[Route]:
        """Every route of fewest cables, in port order. There is none beyond `MAX_CABLES`."""
        if source not in self.number or destination not in self.number:
            return []
        distance = self.distance[self.number[destination]]
        if distance[self.number[source]] == UNREACHABLE:
            return []
        walks: list[tuple[int, Route]] = [(self.number[source], ())]
        for remaining in reversed(range(distance[self.number[source]])):
            walks = [
                (self.head[cable], (*route, int(self.port[cable])))
                for switch, route in walks
                for cable in range(self.first_cable[switch], self.first_cable[switch + 1])
                if distance[self.head[cable]] == remaining
            ]
        return [route for _, route in walks]


def _edges_of(graph: "nx.MultiDiGraph[str]") -> list[Edge]:
    ports: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    edges = sorted(graph.edges(keys=True, data=True), key=lambda edge: (edge[0], edge[2]))
    for tail, head, port, attributes in edges:
        if not 0 < attributes.get("rate_bps", 0) < np.inf:
            raise ValueError(f"the cable from {tail} port {port} needs a positive rate_bps")
        ports[tail, head].append(port)
    cables = []
    for tail, head, port, attributes in edges:
        in_order = dict(zip(ports[tail, head], ports[head, tail], strict=False))
        peer_port = attributes.get("peer_port", in_order.get(port, NONE))
        cables.append(Edge(tail, port, head, peer_port, attributes["rate_bps"]))
    return cables


def _two_way_cables(edges: Sequence[Edge]) -> list[Edge]:
    ends = {edge[:4] for edge in edges}
    return sorted(e for e in edges if e.tail != e.head and (e.head, e.peer_port, e.tail, e.port) in ends)


def _distances(switches: int, tail: Indexes, head: Indexes) -> NDArray[np.int8]:
    """Cables on the shortest path between every two switches: a breadth-first search of all at once."""
    distance = np.full((switches, switches), UNREACHABLE, np.int8)
    reached = np.packbits(np.eye(switches, dtype=bool), axis=1)
    for _ in range(UNREACHABLE):
        distance -= np.unpackbits(reached, axis=1, count=switches).view(np.int8)
        np.bitwise_or.at(reached, tail, reached[head])
    return distance


def totals(indexes: Indexes, amounts: Floats, count: int = 0) -> Floats:
    """The sum of the amounts at each index, for at least `count` indexes."""
    return np.bincount(indexes, amounts, count).astype(np.float64)


def rates_of(demands: Sequence[Demand]) -> Floats:
    """The demands' rates, checked."""
    rates = np.array([demand.rate_bps for demand in demands], np.float64)
    for bad in np.flatnonzero(~(np.isfinite(rates) & (rates >= 0))).tolist():
        raise ValueError(f"rate_bps must be finite and not negative: {demands[bad]}")
    return rates
