"""A routing policy: each TTP link in turn takes the shortest path whose busiest cable is least busy.

    ttpfabric compare permutation --steps 3 --lanes 1 --routing ecmp,examples/least_loaded.py,adaptive

It is greedy, so it usually leaves a cable shared that the built-in policy does not.
"""

from collections import Counter
from collections.abc import Sequence

from ttp_controller.placement import Demand, Fabric, Route


def place(fabric: Fabric, demands: Sequence[Demand]) -> list[Route | None]:
    """Gives each demand the egress ports of its path, or None to leave it to the switches."""
    load: Counter[int] = Counter()
    routes: list[Route | None] = []
    for demand in demands:
        choices = (
            [demand.route] if demand.fixed else fabric.shortest_routes(demand.source, demand.destination)
        )
        cables = {route: fabric.follow(demand.source, demand.destination, route) or [] for route in choices}
        best = min(cables, key=lambda route: max(load[cable] for cable in cables[route]), default=None)
        for cable in cables.get(best, []):
            load[cable] += round(demand.rate_bps)
        routes.append(best)
    return routes
