"""Which TTP links to place, and when. The placement package, or the user's policy, chooses the paths."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ttp_controller.config import End
from ttp_controller.names import host_name
from ttp_controller.placement import Demand, Fabric, Route, estimate_demands, measure
from ttp_controller.routing.jobs import Job, Jobs, Transfer
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import Link, link_name
from ttp_controller.view.network import Changes, View

MOUSE_SHARE = 1 / 32
"""A TTP link that sent less than this share of what another sent at the same host is left to the switches."""
UNSEEN_BYTES = 64_000
"""Samples miss the end of a burst, so every burst counts as at least this."""
NEARLY_FULL = 0.95
POOR_SHARE = 1 / 4
"""A set of routes is poor if it slows more than this share of its TTP links."""
LOGGED_MOVES = 16
PHASE_GAP_FRAMES = 64
"""In frame times. TTP links that a host begins further apart than this are of different phases."""
MOST_PHASES = 16
"""A step with more has no pattern that is worth the planning, and is left to the leaves."""

PlaceFunction = Callable[[Fabric, Sequence[Demand], int], Sequence[Route | None]]
"""A policy's `place`, which is told the time too."""
InDoubt = Callable[[list[End]], bool]
"""Whether a route over these cables must wait."""


class Planner:
    def __init__(
        self, view: View, policy: PlaceFunction, is_in_doubt: InDoubt, work: defaultdict[str, int]
    ) -> None:
        self._view, self._policy, self._is_in_doubt, self._work = view, policy, is_in_doubt, work
        self._cabling, self._hosts, self._traffic = view.cabling, view.hosts, view.traffic
        self._decisions = view.decisions
        self._fabric: Fabric | None = None
        self.placements: dict[LinkKey, Route] = {}
        self.withheld: dict[LinkKey, Route] = {}
        """Planned, but not placed until the cables on the way are known to be alive."""
        self._moves = 0
        self.job_of: dict[LinkKey, str] = {}
        self.jobs = Jobs()
        self._recalled = False
        """The jobs were placed by an earlier controller, whose placements stand."""
        self._placed_hosts: set[int] = set()
        """All that have a placement, and some that had."""
        self._together: dict[LinkKey, int] = {}
        """The TTP links of the latest plan that was made from reports, each with the number of its phase."""
        self._planned_ns = 0
        self._was_perfect = True

    @property
    def fabric(self) -> Fabric:
        """The cables that plans may use. It is made when first needed after each change."""
        if self._fabric is None:
            self._fabric = Fabric(self._cabling.plannable())
            self._work["cables_graphed"] += len(self._fabric.head)
        return self._fabric

    @property
    def revision(self) -> int:
        """It rises with each change to the placements or the jobs."""
        return self._moves + self.jobs.revision

    def declare(self, job: str, phases: Sequence[Sequence[Transfer]], now_ns: int) -> None:
        """No phases withdraws the job."""
        had_links = self.withdraw(job)
        self._recalled = False
        self.jobs.declare(job, phases)
        if phases or had_links:  # another job may have declared the same TTP links
            self._place_jobs(now_ns)

    def withdraw(self, job: str) -> bool:
        """Returns whether it had any TTP links."""
        released = [key for key, owner in self.job_of.items() if owner == job]
        self._release(released)
        self.job_of = {key: owner for key, owner in self.job_of.items() if owner != job}
        self.jobs.declare(job, [])
        return bool(released)

    def recall(self, part: Job) -> None:
        """Some of a job that an earlier controller was told of."""
        self.jobs.merge(part)
        self._recalled = True

    def follow(self, changes: Changes, now_ns: int) -> None:
        """Plan anew whatever these concern. Most addresses that come or go are in no plan."""
        macs = {mac for mac, _ in changes.hosts}
        concerns_jobs = self.jobs.follow_hosts(macs)
        if changes.cables:
            self._fabric = None
        if changes.cables or concerns_jobs:
            self._replan(now_ns)
        elif not self._placed_hosts.isdisjoint(macs):
            own = [key for key in self.placements if key.src in macs or key.dst in macs]
            stale = {key for key in own if not self._leads(key, self.placements[key])}
            self._release(stale)
            self._together = {key: phase for key, phase in self._together.items() if key not in stale}

    def _replan(self, now_ns: int) -> None:
        stranded = [key for key, link in self._traffic.active.items() if not self._leads(key, link.route)]
        self.withheld = {}  # they are planned again below
        self._release([key for key, route in self.placements.items() if not self._leads(key, route)])
        self._placed_hosts = {mac for key in self.placements for mac in (key.src, key.dst)}
        self._place_jobs(now_ns)
        self._place_together(dict.fromkeys(stranded, 0) | self._together, "the fabric changed", now_ns)

    def consider_step(self, links: Sequence[Link], now_ns: int) -> None:
        """These sent between two pauses of the whole fabric, and a training job will send them again."""
        keys = _without_mice(links)
        if set(keys) != self._together.keys():
            phases = self._phases(keys)
            self._place_together(phases, "they sent in one step", now_ns, are_sending=False)

    def consider_active(self, now_ns: int) -> None:
        """Place what will still be sending, or sending again, when the writes arrive."""
        traffic = self._traffic
        young_ns = self._view.timeouts.round_trip_ns - traffic.sample_ns
        lasting = [
            link
            for link in traffic.active.values()
            if link.periodic or link.seen_ns - link.burst_start_ns >= young_ns
        ]
        keys = _without_mice(lasting)
        if all(key in self._together for key in keys):
            # Fewer links may fit better, but those that finished first are likely to be back soon.
            lately = now_ns - self._planned_ns < 8 * max(
                traffic.silence_ns, self._view.timeouts.round_trip_ns
            )
            if self._was_perfect or lately or len(keys) in (0, len(self._together)):
                return
        brief = [key for key in keys if traffic.links[key].periodic]
        self._place_together(dict.fromkeys(keys, 0) | self._phases(brief), "they keep sending", now_ns)

    def _phases(self, keys: Iterable[LinkKey]) -> dict[LinkKey, int]:
        """The ranks of a collective go through their peers in step, so each host's order tells the phases."""
        gap_ns = PHASE_GAP_FRAMES * self._view.timing.frame_ns
        phases: dict[LinkKey, int] = {}
        latest: dict[int, tuple[int, int]] = {}
        for joined_ns, key in sorted((self._traffic.links[key].joined_ns, key) for key in keys):
            phase, earlier_ns = latest.get(key.src, (0, joined_ns))
            phases[key] = phase + (joined_ns - earlier_ns > gap_ns)
            latest[key.src] = phases[key], joined_ns
        return phases

    def place_withheld(self) -> None:
        for key, route in list(self.withheld.items()):
            if self._leads(key, route):
                self._offer(key, route)
            else:
                del self.withheld[key]

    def _offer(self, key: LinkKey, route: Route) -> None:
        switches = self._cabling.switches_on(self._hosts.by_mac[key.src].end[0], route)
        self.withheld.pop(key, None)
        is_in_doubt = self._is_in_doubt(list(zip(switches, route, strict=False)))
        if self.placements.get(key) == route:
            return
        if is_in_doubt:
            self.withheld[key] = route
        else:
            self.placements[key] = route
            self._moves += 1
            self._placed_hosts.update((key.src, key.dst))

    def forget_silent(self) -> None:
        known = self._traffic.links
        self._release([key for key in self.placements if key not in known and key not in self.job_of])
        self._together = {key: phase for key, phase in self._together.items() if key in known}
        self._placed_hosts = {mac for key in self.placements for mac in (key.src, key.dst)}

    def _release(self, keys: Iterable[LinkKey]) -> None:
        for key in keys:
            self.withheld.pop(key, None)
            self._moves += self.placements.pop(key, None) is not None

    def _place_jobs(self, now_ns: int) -> None:
        # Jobs may run side by side, so each phase is placed around the first phases of earlier jobs if that
        # slows nothing. A TTP link in several phases keeps the path of its first.
        done: dict[LinkKey, None] = {}
        beside: dict[LinkKey, float] = {}
        for _, job, phases in self.jobs:
            volumes = [
                {LinkKey(*transfer[:3]): transfer.size_bytes for transfer in phase} for phase in phases
            ]
            for number, phase in enumerate(volumes, 1):
                fixed = self.placements if self._recalled else done
                why = f"job {job} declared them for phase {number}"
                if not self._place(beside | phase, fixed, why, now_ns) and beside:
                    # They may never meet.
                    self._place(phase, fixed, f"{why}, and there is no room beside other jobs", now_ns)
                done |= dict.fromkeys(phase)
                self.job_of |= dict.fromkeys(phase, job)
            beside |= volumes[0]
        self._recalled = False

    def _place_together(
        self, phase_of: Mapping[LinkKey, int], why: str, now_ns: int, are_sending: bool = True
    ) -> None:
        """Each phase has the fabric to itself."""
        self._together, self._planned_ns, self._was_perfect = dict(sorted(phase_of.items())), now_ns, True
        phases: defaultdict[int, dict[LinkKey, float]] = defaultdict(dict)
        for key, phase in self._together.items():
            phases[phase][key] = 1.0
        if len(phases) > MOST_PHASES:
            self._release([key for key in phase_of if key not in self.job_of])
            return
        for phase, volumes in sorted(phases.items()):
            reason = f"{why}, as its phase {phase + 1}" if len(phases) > 1 else why
            self._was_perfect &= self._place(volumes, self.job_of, reason, now_ns, are_sending)

    def _place(
        self,
        volumes: Mapping[LinkKey, float],
        fixed: Mapping[LinkKey, object],
        why: str,
        now_ns: int,
        are_sending: bool = True,
    ) -> bool:
        """Returns whether every TTP link got what its hosts can send."""
        demands = self._demands(volumes, fixed)
        self._work["links_planned"] += len(volumes)
        if all(demand.fixed and demand.route for demand in demands.values()):
            return True
        asked = list(demands.values())
        # Routes that the switches found may avoid trouble that we can't see. But they are seldom worth the
        # price of any headroom, and links that have paused on a poor set can leave it for nothing.
        were_drawn = not any(key in self.placements for key in demands)
        unrouted = [demand._replace(route=None) for demand in asked] if were_drawn else asked
        before = measure(self.fabric, asked)
        keeps = are_sending or len(before.slowed) <= POOR_SHARE * len(asked)
        routes = self._routes(asked if keeps else unrouted, now_ns)
        after = measure(self.fabric, asked, routes)
        if keeps and were_drawn and after.worst_utilisation > NEARLY_FULL:
            anew = self._routes(unrouted, now_ns)
            loads = measure(self.fabric, asked, anew)
            if loads.worst_utilisation < after.worst_utilisation - 0.01:
                routes, after = anew, loads
        moved, placed = [], 0
        for (key, demand), route in zip(demands.items(), routes, strict=True):
            if route is None:
                self._release([key])
                continue
            if self._planned(key) != route:
                placed += 1
                if demand.route not in (None, route):
                    moved.append((key, demand, route))
            self._offer(key, route)
        if placed:
            outcome = f"the busiest cable is asked for {after.worst_utilisation:.0%} of its rate"
            was = f", not {before.worst_utilisation:.0%}" if moved else ""
            what = f"placed {placed} of {len(asked)} TTP links, moving {len(moved)}"
            if waiting := sum(key in self.withheld for key in demands):
                what += f"; {waiting} wait until their cables are known to be alive"
            self._decisions.add(now_ns, "plan", what, f"{why}; now {outcome}{was}")
        for key, demand, route in moved[:LOGGED_MOVES]:
            what = f"{link_name(key)} moves to {' '.join(self._cabling.switches_on(demand.source, route))}"
            self._decisions.add(now_ns, "move", what, self._reason(demand, before.utilisation))
        return not after.slowed

    def _routes(self, demands: Sequence[Demand], now_ns: int) -> Sequence[Route | None]:
        steps = self.fabric.search_steps
        routes = self._policy(self.fabric, demands, now_ns)
        self._work["plans"] += 1
        self._work["search_steps"] += self.fabric.search_steps - steps
        return routes

    def _demands(
        self, volumes: Mapping[LinkKey, float], fixed: Mapping[LinkKey, object]
    ) -> dict[LinkKey, Demand]:
        """Of the TTP links that leave their leaf. Those that don't still take their share of their hosts."""
        hosts, links = self._hosts.by_mac, self._traffic.links
        keys = [key for key in volumes if key.src in hosts and key.dst in hosts]
        pairs = [(hosts[key.src].end, hosts[key.dst].end) for key in keys]
        rates = {end: float(self._cabling.ports[end].rate_bps) for pair in pairs for end in pair}
        estimates = estimate_demands(pairs, rates, [volumes[key] for key in keys])
        demands = {}
        for key, ((source, _), (destination, _)), rate_bps in zip(keys, pairs, estimates, strict=True):
            if source != destination:
                route = self._planned(key)
                is_fixed = key in fixed and route is not None
                if route is None and key in links:
                    route = links[key].route
                names = host_name(key.src), host_name(key.dst)
                demands[key] = Demand(source, destination, rate_bps, route, is_fixed, *names, key.vc)
        return demands

    def _planned(self, key: LinkKey) -> Route | None:
        return self.withheld.get(key) or self.placements.get(key)

    def _leads(self, key: LinkKey, route: Route) -> bool:
        src, dst = self._hosts.by_mac.get(key.src), self._hosts.by_mac.get(key.dst)
        return bool(src and dst and self.fabric.follow(src.end[0], dst.end[0], route) is not None)

    def _reason(self, demand: Demand, utilisation: Mapping[tuple[str, int], float]) -> str:
        if not demand.route or self.fabric.follow(demand.source, demand.destination, demand.route) is None:
            return "its path can no longer be used"
        ends = zip(self._cabling.switches_on(demand.source, demand.route), demand.route, strict=False)
        share, end = max((utilisation.get(end, 0.0), end) for end in ends)
        if share <= 1:
            return "to make room for another"
        return f"{self._cabling.ports[end].name} was asked for {share:.0%} of its rate"


def _without_mice(links: Sequence[Link]) -> list[LinkKey]:
    most_sent: defaultdict[int, int] = defaultdict(int)
    most_received: defaultdict[int, int] = defaultdict(int)
    for link in links:
        most_sent[link.key.src] = max(most_sent[link.key.src], link.burst_bytes)
        most_received[link.key.dst] = max(most_received[link.key.dst], link.burst_bytes)
    return [
        link.key
        for link in links
        if max(link.burst_bytes, UNSEEN_BYTES)
        >= MOUSE_SHARE * max(most_sent[link.key.src], most_received[link.key.dst])
    ]
