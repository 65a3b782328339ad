"""From the view to the entries that each switch should have."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from ttp_controller.config import End
from ttp_controller.discovery.hosts import Host
from ttp_controller.pipeline import GROUPS, RATE, REPLICAS, SESSIONS, Entries, Key, Settings, Value, noted
from ttp_controller.routing.paths import PathFinder, PathList, flood_tree, pack, unpack
from ttp_controller.tables.metadata import Notes
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.timing import FRAME_BYTES, SECOND, US
from ttp_controller.view.network import View
from ttp_controller.view.port import AVOIDED, Port

Tables = Mapping[str, Entries]

MOST_PATHS = 256
"""From one leaf to another."""
# In frame times. docs/adaptive-routing.md says what they do.
PROBE_FRAMES, DWELL_FRAMES, SIDEWAYS_CHANCE = 22, 300, 16
DWELL_QUEUES, CHECK_QUEUES = 0.58, 2
"""In the time of a full queue, which is from half a round trip to ten."""
EVICT_QUIETS = 64
"""A TTP link's slot is safe for this many quiet times, and a second at least."""
LEARNING_FRAMES_PER_S, LEARNING_BURST = 100, 32
REPORT_BURST = 16384
LOAD_ONE = 64 << 24
"""A full cable, in the unit of cable_t in metadata.p4."""
PATH_NUMBERS, PATH_NUMBER_STEP = 1 << 16, 256
"""A leaf that starts again must not reuse the numbers of frames that may still be queued."""


class Desired:
    """Each `*_tables` method gives some of a switch's tables. Call `survey` when cables or leaves change."""

    def __init__(self, view: View, notes: Notes) -> None:
        self._view, self._notes = view, notes
        self._tree: set[End] = set()
        self._told_tree: defaultdict[str, set[End]] = defaultdict(set)
        """The far ends of the cables that each switch was last told to flood on."""
        self._stubs: set[End] = set()
        self._lists: dict[str, dict[int, PathList]] = {}
        self._surveyed: object = None
        self._hosts: Entries = {}
        self._own_hosts: dict[str, Entries] = {}
        self._first_path_numbers: dict[str, int] = {}
        self._blank: set[str] = set()

    def follow_hosts(self, changed: Collection[tuple[int, str]]) -> bool:
        """Takes `Hosts.changed`. Returns whether a switch has become a leaf or ceased to be one."""
        view, leaves = self._view, set(self._own_hosts)
        # Copies, because the reconciler keeps the tables that it was given.
        hosts = dict(self._hosts)
        own_hosts = {leaf: dict(self._own_hosts.get(leaf, {})) for leaf in {leaf for _, leaf in changed}}
        for mac, leaf in changed:
            hosts.pop((mac,), None)
            own_hosts[leaf].pop((mac,), None)
        for mac, leaf in sorted(changed):
            if (host := view.hosts.by_mac.get(mac)) and host.end[0] == leaf:
                place = (host.end[1], host.number, view.tenant_of.get(host.end, 0))
                own_hosts[leaf][mac,] = noted("attached", place, self._notes.of_host(host.ip))
                hosts[mac,] = ("located", (view.node_of[leaf], *place))
        self._hosts = hosts
        self._own_hosts = {leaf: own for leaf, own in {**self._own_hosts, **own_hosts}.items() if own}
        return leaves != self._own_hosts.keys()

    def survey(self) -> None:
        self._find_paths()
        self._stubs = {end for leaf in self._own_hosts.keys() - self._view.online for end in self._stub(leaf)}

    def vital_ports(self) -> set[Port]:
        """While a cable is avoided: those that a leaf with one uplink to another has no way round."""
        if not any(port.state in AVOIDED for port in self._view.cabling.ports.values()):
            return set()
        vital: set[Port] = set()
        for source, lists in self._lists.items():
            for paths in lists.values():
                if paths.uplinks == 1:
                    crossed = [self._ports_on(source, route | paths.shared) for route in paths.routes]
                    vital |= set.intersection(*crossed)
        return vital

    def _ports_on(self, source: str, packed: int) -> set[Port]:
        route = unpack(packed)
        ends = zip(self._view.cabling.switches_on(source, route), route, strict=False)
        return {self._view.cabling.ports[end] for end in ends}

    def _stub(self, leaf: str) -> list[End]:
        """A leaf that has lost only its controller hangs on by one cable of its old tree. Two would loop."""
        view, told = self._view, sorted(self._told_tree[leaf])
        on_tree = any((leaf, number) in self._tree for number in view.switches[leaf].ports)
        if on_tree or any(switch not in view.online for switch, _ in told):
            return []
        return [end for end in told if view.cabling.ports[end].passed_through][:1]

    def _find_paths(self) -> None:
        view = self._view
        leaves = sorted(self._own_hosts)
        cables = [(port.state, port.peer) for port in view.cabling.ports.values()]
        if self._surveyed == (surveyed := (leaves, cables, view.options.routing == "wcmp")):
            return
        self._surveyed = surveyed
        # An avoided cable is better than no path at all.
        graphs = [view.cabling.graph(), view.cabling.graph(("up", *AVOIDED))]
        most_paths = max(1, min(MOST_PATHS, view.pipeline.size("paths") // 2 // max(1, len(leaves))))
        finders = [PathFinder(graph, most_paths, view.options.routing == "wcmp") for graph in graphs]
        self._lists = {leaf: {} for leaf in leaves}
        for destination in leaves:
            lists = finders[0].lists_to(destination, leaves)
            if len(lists) < len(leaves) - 1:
                lists = finders[1].lists_to(destination, leaves) | lists
            for source, paths in lists.items():
                self._lists[source][view.node_of[destination]] = paths
        self._tree = flood_tree(graphs[0], graphs[1])

    def port_tables(self, switch: str) -> Tables:
        view = self._view
        ingress: dict[Key, Value] = {}
        egress: dict[Key, Value] = {}
        sessions: dict[Key, Value] = {
            (view.pipeline.replication["REPORT_SESSION"],): (REPLICAS, (view.pipeline.cpu_port,))
        }
        flooded = []
        told = self._told_tree[switch] = set()
        shift = view.timing.epoch_shift
        for number, spec in sorted(view.switches[switch].ports.items()):
            port = view.cabling.ports[switch, number]
            on_tree, has_hosts = port.end in self._tree or port.end in self._stubs, view.has_hosts(port.end)
            if on_tree and port.far_end:
                told.add(port.far_end)
            if port.trusted:
                ingress[number,] = ("switch_port", (int(on_tree),))
                if switch in self._own_hosts:
                    sessions[number,] = (REPLICAS, (number,))
            elif has_hosts and port.reserved:
                ingress[number,] = ("host_port", ())
            # A host that has never spoken needs floods to be asked. A switch must not get them untagged.
            if on_tree or has_hosts or (port.settled and not port.led_to_switch):
                flooded.append(number)
            load_per_byte = min(LOAD_ONE * 8 * 10**6 // (port.rate_bps << shift), 2**32 - 1)
            cable = (int(port.trusted), view.tenant_of.get(port.end, 0), view.node_of[switch], shift)
            queued_frames = max(2, spec.buffer_frames // 32)
            egress[number,] = noted(
                "output",
                (*cable, load_per_byte, FRAME_BYTES * 8 * 10**12 // port.rate_bps, queued_frames),
                self._notes.of_port(port),
            )
        groups: Entries = {(view.pipeline.replication["FLOOD_GROUP"],): (REPLICAS, tuple(flooded))}
        return {"ingress_ports": ingress, "egress_ports": egress, SESSIONS: sessions, GROUPS: groups}

    def meter_tables(self, switch: str) -> Tables:
        view = self._view
        ports = view.switches[switch].ports
        punts = view.pipeline.punts
        discovery = (RATE, (len(ports) * (LEARNING_FRAMES_PER_S + 4 * SECOND // view.timing.check_ns), 1024))
        reports_per_s = max(2000, sum(port.rate_bps for port in ports.values()) // (800 * FRAME_BYTES))
        tenants: dict[Key, Value] = {}
        for number, tenant in enumerate(view.options.tenants, 1):
            # Each leaf allows its share, by ports.
            rate = (
                tenant.rate_bps
                * sum(name == switch for name, _ in tenant.ports)
                // (8 * len(tenant.ports) or 1)
            )
            if rate:
                tenants[number,] = (
                    RATE,
                    (rate, max(16 * FRAME_BYTES, round(rate * view.timing.queue_ns / SECOND))),
                )
        return {
            "learning_rate": {(number,): (RATE, (LEARNING_FRAMES_PER_S, LEARNING_BURST)) for number in ports},
            "punt_rate": {
                (punts["LLDP"],): discovery,
                (punts["UNKNOWN_HOST"],): discovery,
                (punts["REPORT"],): (RATE, (reports_per_s, REPORT_BURST)),
            },
            "tenant_rate": tenants,
        }

    def meter_cells(self, switch: str) -> dict[str, Iterable[Key]]:
        """Those to read back. A tenant with no limit may have one left from an earlier controller."""
        tenants = [(number,) for number in range(1, len(self._view.options.tenants) + 1)]
        return {**self.meter_tables(switch), "tenant_rate": tenants}

    def threshold_tables(self, switch: str) -> Tables:
        return {"thresholds": self._ramps(switch, self._view.thresholds.shallow)}

    def _ramps(self, switch: str, shallow: bool) -> Entries:
        ramp, ports = self._view.thresholds.ramp, self._view.switches[switch].ports
        return {(number,): ("ramp", ramp(port, shallow)) for number, port in ports.items()}

    def far_host_tables(self, switch: str) -> Tables:
        """All that changes at a switch when addresses come or go at another."""
        return {"hosts": self._hosts} if switch in self._own_hosts else {}

    def host_tables(self, switch: str, installed: Tables) -> Tables:
        if switch not in self._own_hosts:
            return {"hosts": {}, "own_hosts": {}, "leaves": {}, "paths": {}}
        wanted: dict[int, tuple[tuple[int, ...], tuple[int, ...]]] = {
            node: (paths.routes, (paths.uplinks, paths.shared, *paths.spares))
            for node, paths in self._lists[switch].items()
        }
        # A leaf that can't be reached now may only have lost its controller, so its paths stay.
        for (node,), (_, (first, count, *rest)) in installed["leaves"].items():
            if node not in wanted and self._view.name_of.get(node) in self._own_hosts:
                wanted[node] = (_installed_routes(installed["paths"], first, count), tuple(rest))
        first_of = _allocate({routes: None for routes, _ in wanted.values()}, installed)
        return {
            "hosts": self._hosts,
            "own_hosts": self._own_hosts[switch],
            "leaves": {
                (node,): ("path_list", (first_of[routes], len(routes), *rest))
                for node, (routes, rest) in wanted.items()
            },
            "paths": {
                (first + index,): ("path", (route, _alternate(routes, index)))
                for routes, first in first_of.items()
                for index, route in enumerate(routes)
            },
        }

    def routing_tables(self, now_ns: int) -> dict[str, Tables]:
        """Of every switch. Placements beyond the table's size are left to the leaves' own choice."""
        view = self._view
        placements = view.planner.placements if view.options.adaptive else {}
        placed: defaultdict[str, dict[Key, Value]] = defaultdict(dict)
        for key, route in placements.items():
            placed[view.hosts.by_mac[key.src].end[0]][key] = ("place", (pack(route),))
        timing = view.timing
        quiet_us = -(-timing.quiet_ns() // US)
        routing = {"wcmp": "ECMP"}.get(view.options.routing, view.options.routing.upper())
        settings = Settings(
            routing=view.pipeline.routings["ADAPTIVE" if view.options.adaptive else routing],
            leaf=0,
            seed=view.options.seed % 2**32,
            epoch_shift=timing.epoch_shift,
            first_path_number=0,
            quiet_us=quiet_us,
            check_us=round(CHECK_QUEUES * timing.queue_ns / US),
            evict_us=max(EVICT_QUIETS * quiet_us, SECOND // US),
            flowlet_gap_us=timing.frames_us(view.options.flowlet_gap_frames),
            sample_us=view.traffic.sample_ns // US,
            probe_us=timing.frames_us(PROBE_FRAMES),
            dwell_us=max(timing.frames_us(DWELL_FRAMES), round(DWELL_QUEUES * timing.queue_ns / US)),
            sideways_chance=SIDEWAYS_CHANCE,
        )
        size = view.pipeline.size("placements")
        jobs = self._notes.of_jobs(now_ns)
        numbers = self._number_paths()
        return {
            switch: {
                "leaf_settings": {
                    (): noted(
                        "configure",
                        settings._replace(leaf=node, first_path_number=numbers.get(switch, 0)),
                        jobs.get(switch, b""),
                    )
                },
                "placements": dict(islice(placed[switch].items(), size)),
            }
            for switch, node in view.node_of.items()
        }

    def adopt_path_number(self, switch: str, installed: Tables) -> None:
        action, settings = installed["leaf_settings"].get((), ("", ()))
        if action == "configure":
            self._first_path_numbers[switch] = settings[Settings._fields.index("first_path_number")]
        else:
            self._blank.add(switch)

    def _number_paths(self) -> Mapping[str, int]:
        """A switch keeps the first path number that it has. One that came up empty gets the next."""
        numbers = self._first_path_numbers
        following = (max(numbers.values(), default=-PATH_NUMBER_STEP) + PATH_NUMBER_STEP) % PATH_NUMBERS
        numbers |= dict.fromkeys(self._blank, following)
        self._blank.clear()
        return numbers

    def adopt_hosts(self, installed: Tables) -> None:
        view = self._view
        for (mac,), (_, (node, port, number, _)) in installed["hosts"].items():
            view.hosts.adopt(Host(mac, (view.name_of.get(node, ""), port), number))

    def adopt(self, switch: str, installed: Tables, now_ns: int) -> None:
        """The way back: take over what an earlier controller knew, so that a restart changes nothing."""
        view = self._view
        for key, (_, (route,)) in installed["placements"].items():
            view.planner.placements[LinkKey(*key)] = unpack(route)
        action, settings = installed["leaf_settings"].get((), ("", ()))
        if (
            action == "configure"
            and (sample_ns := settings[Settings._fields.index("sample_us")] * US) > view.traffic.sample_ns
        ):
            view.traffic.keep_sampling(sample_ns, now_ns)
        if self._ramps(switch, True) == installed["thresholds"] != self._ramps(switch, False):
            view.thresholds.shallow = True
        for (number,), value in installed["ingress_ports"].items():
            port = view.cabling.ports.get((switch, number))
            if value == ("switch_port", (1,)) and port and port.far_end:
                self._told_tree[port.far_end[0]].add(port.end)


def _installed_routes(paths: Entries, first: int, count: int) -> tuple[int, ...]:
    return tuple([paths.get((index,), ("", (0,)))[1][0] for index in range(first, first + count)])


def _allocate(lists: Iterable[tuple[int, ...]], installed: Tables) -> dict[tuple[int, ...], int]:
    """A list that is installed stays where it is. A new one never overwrites one still in use."""
    spans = sorted({params[:2] for _, params in installed["leaves"].values()})
    present = {_installed_routes(installed["paths"], first, count): first for first, count in spans}
    first_of = {}
    for routes in lists:
        first = present.get(routes)
        if first is None:
            first = 0
            for start, count in spans:
                if first + len(routes) <= start:
                    break
                first = max(first, start + count)
            spans = sorted([*spans, (first, len(routes))])
        first_of[routes] = first
    return first_of


def _alternate(routes: tuple[int, ...], index: int) -> int:
    """The next route that leaves by another uplink, or just the next."""
    following = (routes[(index + step) % len(routes)] for step in range(1, len(routes)))
    return next(
        (route for route in following if (route ^ routes[index]) & 0xFF), routes[(index + 1) % len(routes)]
    )
