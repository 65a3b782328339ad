"""A start for the search on a three-tier Clos that has lost cables.

Where such a fabric is nearly full, a flow that changes plane upsets both tiers, and chains branch faster
than they end. One tier at a time they don't. So first each plane's top switches are merged into one, their
cables into trunks, and the flows choose planes. Then they choose top switches within their planes.
"""

import numpy as np
from numpy.typing import NDArray

from ttp_controller.placement.fabric import Floats, Indexes, Wiring, totals
from ttp_controller.placement.search import STRICT, Flows, Goal, Paths, Search

_OVER_THE_TOP = 4  # cables from leaf to leaf through a top switch


def place_by_tiers(wiring: Wiring, flows: Flows, fixed_bps: Floats, goal: Goal) -> Paths | None:
    """Paths, some of which may be missing. None if the flows have no top tier."""
    top = _top_switches(wiring, flows)
    if not top.any():
        return None
    merged, trunk_of = _merge(wiring, top)
    homes = flows.homes.copy()
    homes["cables"] = trunk_of[homes["cables"]]
    goal = goal._replace(overload_weight=STRICT)
    search = Search(merged, flows._replace(homes=homes), totals(trunk_of, fixed_bps))
    paths = search.run(homes, goal).paths
    wiring.search_steps += merged.search_steps

    cable_of = np.empty(len(merged.head), np.int64)
    cable_of[trunk_of] = np.arange(len(trunk_of))
    paths["cables"] = cable_of[paths["cables"]]
    on_path = np.arange(paths["cables"].shape[1]) < paths["length"][:, None]
    in_trunk = (top[wiring.head[paths["cables"]]] & on_path).any(axis=1)
    ends = wiring.head[paths["cables"][:, [0, 2]]]
    crossing = in_trunk & (paths["length"] == _OVER_THE_TOP) & (wiring.distance[*ends.T] == 2)
    paths["length"][in_trunk & ~crossing] = 0
    if crossing.any():
        upper = Flows(ends[crossing, 0], ends[crossing, 1], flows.rates_bps[crossing], flows.homes[crossing])
        paths["cables"][crossing, 1:3] = _cross(wiring, upper, fixed_bps, goal)["cables"][:, :2]
    return paths


def _top_switches(wiring: Wiring, flows: Flows) -> NDArray[np.bool_]:
    """Whether each switch is halfway along some flow's four cables, and next to no flow's end."""
    far = wiring.distance[flows.sources, flows.destinations] == _OVER_THE_TOP
    pairs = np.unique(flows.sources[far] * wiring.switches + flows.destinations[far])
    sources, destinations = np.divmod(pairs, wiring.switches)
    halfway = ((wiring.distance[sources] == 2) & (wiring.distance[destinations] == 2)).any(axis=0)
    height = wiring.distance[np.union1d(flows.sources, flows.destinations)].min(axis=0)
    top: NDArray[np.bool_] = halfway & (height == 2)
    return top


def _merge(wiring: Wiring, top: NDArray[np.bool_]) -> tuple[Wiring, Indexes]:
    """The wiring with one top switch in each plane, and the number there of each cable."""
    rising = top[wiring.head] & ~top[wiring.tail]
    plane = wiring.components(np.stack([wiring.tail[rising], wiring.head[rising]]))
    leader = np.arange(wiring.switches)
    leader[plane[top]] = np.flatnonzero(top)
    stands_for = np.where(top, leader[plane], np.arange(wiring.switches))
    tail, head = stands_for[wiring.tail], stands_for[wiring.head]
    own = np.where(rising | rising[wiring.reverse], 0, 1 + np.arange(len(tail)))
    keys = (tail * wiring.switches + head) * (len(tail) + 1) + own
    _, first, trunk_of = np.unique(keys, return_index=True, return_inverse=True)
    rates_bps = totals(trunk_of, wiring.rate_bps)
    return Wiring(wiring.switches, tail[first], trunk_of[wiring.reverse[first]], rates_bps), trunk_of


def _cross(wiring: Wiring, flows: Flows, fixed_bps: Floats, goal: Goal) -> Paths:
    """Two cables for each flow, given its ends in the middle tier and its whole home path."""
    homes, middle = flows.homes.copy(), flows.homes["cables"][:, 1:3]
    stays = (wiring.tail[middle[:, 0]] == flows.sources) & (wiring.head[middle[:, 1]] == flows.destinations)
    homes["length"] = 2 * (stays & (homes["length"] == _OVER_THE_TOP))
    homes["cables"][:, :2] = middle
    return Search(wiring, flows._replace(homes=homes), fixed_bps).run(homes, goal).paths
