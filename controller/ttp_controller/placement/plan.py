"""Placement from start to end: which searches run, and which result is kept."""

from collections.abc import Sequence

import numpy as np

from ttp_controller.placement.board import Path
from ttp_controller.placement.clos import colour_paths, looks_whole
from ttp_controller.placement.fabric import (
    MAX_CABLES,
    NONE,
    UNREACHABLE,
    Demand,
    Edge,
    Edges,
    Fabric,
    Floats,
    Route,
    rates_of,
    totals,
)
from ttp_controller.placement.loads import FULL
from ttp_controller.placement.search import STRICT, Flows, Goal, Paths, Placement, Search
from ttp_controller.placement.trunks import place_by_tiers

_DETOUR_CABLES = 2
_IDLE_SHARE = 1 / 3
_IMPATIENCE = 8
_STEP = 1.01
_ROUNDING = 1e-6


def place(fabric: Fabric, demands: Sequence[Demand]) -> list[Route | None]:
    """A route for each demand: `()` within one leaf, None where no path of `MAX_CABLES` exists.

    It lowers the worst overload first, and then the traffic that is slowed. A demand leaves a valid route
    only for a gain. A fixed demand whose route isn't valid is placed like any other.
    """
    rates = np.maximum(np.rint(rates_of(demands)), 1)
    sources = np.array([fabric.number.get(demand.source, NONE) for demand in demands], np.int64)
    destinations = np.array([fabric.number.get(demand.destination, NONE) for demand in demands], np.int64)
    known = (sources != NONE) & (destinations != NONE)
    lengths = np.full(len(demands), UNREACHABLE)
    lengths[known] = fabric.distance[sources[known], destinations[known]]
    paths = _present_paths(fabric, demands)
    paths["length"][lengths == 0] = 0
    fixed = np.array([demand.fixed for demand in demands], bool) & (paths["length"] > 0)

    # Like flows are neighbours in this order, which lets the colouring spread each kind evenly.
    order = np.lexsort((destinations, sources, -lengths, -rates))
    free = order[(~fixed & (lengths > 0) & (lengths < UNREACHABLE))[order]]
    if len(free):
        demand, hop = np.nonzero(fixed[:, None] & (np.arange(MAX_CABLES) < paths["length"][:, None]))
        fixed_bps = totals(paths["cables"][demand, hop], rates[demand], len(fabric.head))
        flows = Flows(sources[free], destinations[free], rates[free], paths[free])
        paths[free] = _solve(fabric, flows, fixed_bps)
    ports = np.append(fabric.port, 0)[paths["cables"]].tolist()
    return [
        tuple(route[:length]) if reachable else None
        for route, length, reachable in zip(
            ports, paths["length"].tolist(), (lengths < UNREACHABLE).tolist(), strict=True
        )
    ]


def warm_up() -> None:
    """Load or compile the search, which takes from half a second to several."""
    graph = Edges("ab", [Edge("a", 1, "b", 1, 1), Edge("b", 1, "a", 1, 1)])
    place(Fabric(graph), [Demand("a", "b", 1)] * 2)


def _present_paths(fabric: Fabric, demands: Sequence[Demand]) -> Paths:
    present = [fabric.follow(demand.source, demand.destination, demand.route) or [] for demand in demands]
    paths = np.zeros(len(demands), Path)
    paths["length"] = [len(path) for path in present]
    used = np.arange(MAX_CABLES) < paths["length"][:, None]
    paths["cables"][used] = [cable for path in present for cable in path]
    return paths


def _solve(fabric: Fabric, flows: Flows, fixed_bps: Floats) -> Paths:
    search = Search(fabric, flows, fixed_bps)
    start = search.run(flows.homes, Goal())
    from_scratch = not flows.homes["length"].any()
    detoured = np.any(flows.homes["length"] > fabric.distance[flows.sources, flows.destinations])
    if start.worst <= FULL and not from_scratch and not detoured:
        return start.paths

    goal = Goal(patience=_patience(len(flows.sources)))
    coloured = colour_paths(fabric, flows)
    planned = place_by_tiers(fabric, flows, fixed_bps, goal) if coloured is None else coloured
    best = _relieve(search, goal, start, planned)
    if best.worst <= FULL:
        return best.paths

    if coloured is None or not looks_whole(fabric, flows) or _mostly_idle(fabric, flows, fixed_bps):
        goal = goal._replace(detour_cables=_DETOUR_CABLES)
    best = _lower_worst(search, goal, best)
    # Unless the worst cable gains, keep only what lowers the last search's cost. Then no series of calls
    # can lead back to where it began.
    if not from_scratch and best.worst * FULL > start.worst:
        best = start
    return search.run(best.paths, goal._replace(ceiling=max(best.worst, FULL), slowed_weight=1.0)).paths


def _mostly_idle(fabric: Fabric, flows: Flows, fixed_bps: Floats) -> bool:
    """A detour spends capacity, which a whole Clos under full load doesn't have."""
    used_bps = fixed_bps.sum() + flows.rates_bps @ fabric.distance[flows.sources, flows.destinations]
    return bool(used_bps < _IDLE_SHARE * fabric.rate_bps.sum())


def _patience(flows: int) -> int:
    """Work is counted, not timed, so that the result is the same on every machine."""
    return min(2_000 * flows, 1_400_000 + 200 * flows)


def _relieve(search: Search, goal: Goal, start: Placement, planned: Paths | None) -> Placement:
    """Search from the present routes and from the plan, and keep the better result."""
    if planned is None:
        return search.run(start.paths, goal)
    from_plan = search.run(planned, goal)
    if from_plan.worst <= FULL:  # all that is left to gain is fewer moves
        goal = goal._replace(patience=goal.patience // _IMPATIENCE)
    from_start = start if from_plan.cost < _ROUNDING else search.run(start.paths, goal)
    return min(from_plan, from_start, key=_rank)


def _rank(placement: Placement) -> tuple[float, ...]:
    return placement.worst > FULL, round(placement.cost / _ROUNDING), placement.worst, placement.unevenness


def _lower_worst(search: Search, goal: Goal, best: Placement) -> Placement:
    """Ask for a worst utilisation a little lower than the last, until the search can't reach it."""
    while best.worst > FULL:
        level = max(best.worst / _STEP, FULL)
        trial = search.run(best.paths, goal._replace(level=level, overload_weight=STRICT))
        if trial.worst > level:
            break
        best = trial
    return best
