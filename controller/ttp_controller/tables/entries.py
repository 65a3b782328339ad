"""The entries that each switch should have, as functions of the view and the plan. They change neither."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ttp_controller.pipeline import (
    GROUPS,
    RATE,
    REPLICAS,
    SESSIONS,
    Entries,
    Key,
    PathListEntry,
    Settings,
    Tables,
    Value,
    with_metadata,
)
from ttp_controller.routing.paths import PathList, pack
from ttp_controller.routing.plan import Plan
from ttp_controller.tables import metadata
from ttp_controller.timing import SECOND, US
from ttp_controller.view.hosts import HostChanges
from ttp_controller.view.network import View

PROBE_FRAMES = 22
"""In frame times, between a TTP link's probes for an emptier path."""
DWELL_FRAMES, DWELL_QUEUES = 300, 0.58
"""The least stay on a path, before a move to one no emptier: the longer of these frame and queue times."""
SIDEWAYS_CHANCE = 16
"""Of such a move, in 256ths for each probe. Links that share a cable must not all leave it at once."""
MOST_SLOWNESS = 9
"""As load.p4 needs: a cable ten times slower than the fastest is as bad as any."""
CHECK_QUEUES = 2
"""The least wait for a CHECK's answer, in full queues: it may meet one each way."""
EVICT_QUIETS = 64
"""A TTP link's slot is safe for this many quiet times, and a second at least."""
LEARNING_FRAMES_PER_S, LEARNING_BURST = 100, 32
REPORT_BURST = 16384


class HostEntries(NamedTuple):
    """The table `hosts`, which all leaves share, and each leaf's `own_hosts`."""

    located: Entries
    attached: Mapping[str, Entries]

    def after(self, view: View, changes: HostChanges) -> "HostEntries":
        """Only the changed addresses are looked at, so a new one costs little in a large fabric."""
        located = dict(self.located)
        attached = {leaf: dict(self.attached.get(leaf, {})) for leaf in {leaf for _, leaf in changes}}
        for mac, leaf in changes:
            located.pop((mac,), None)
            attached[leaf].pop((mac,), None)
        for mac, leaf in sorted(changes):
            if (host := view.hosts.by_mac.get(mac)) and host.end[0] == leaf:
                place = (host.end[1], host.number, view.tenant_of.get(host.end, 0))
                attached[leaf][mac,] = with_metadata("attached", place, metadata.of_host(host.ip))
                located[mac,] = ("located", (view.node_of[leaf], *place))
        return HostEntries(located, {**self.attached, **attached})


def port_tables(view: View, plan: Plan, switch: str) -> Tables:
    ingress: dict[Key, Value] = {}
    egress: dict[Key, Value] = {}
    sessions: dict[Key, Value] = {
        (view.pipeline.replication["REPORT_SESSION"],): (REPLICAS, (view.pipeline.cpu_port,))
    }
    flooded = []
    shift = view.timing.epoch_shift
    for number, spec in sorted(view.switches[switch].ports.items()):
        port = view.cabling.ports[switch, number]
        on_tree, has_hosts = port.end in plan.flooded, view.hosts.occupy(port.end)
        if port.trusted:
            ingress[number,] = ("switch_port", (int(on_tree),))
            if switch in view.hosts.leaves:
                sessions[number,] = (REPLICAS, (number,))
        elif has_hosts and port.reserved:
            ingress[number,] = ("host_port", ())
        # A host that has never spoken needs floods to be asked. A switch must not get them untagged.
        if on_tree or has_hosts or (port.settled and not port.led_to_switch):
            flooded.append(number)
        load_per_byte = min(view.pipeline.full_load * 8 * 10**6 // (port.rate_bps << shift), 2**32 - 1)
        cable = (int(port.trusted), view.tenant_of.get(port.end, 0), view.node_of[switch], shift)
        queued_frames = max(2, spec.buffer_frames // 32)
        slowness = min(max(round(plan.fastest_bps / port.rate_bps) - 1, 0), MOST_SLOWNESS) * port.trusted
        egress[number,] = with_metadata(
            "output",
            (*cable, load_per_byte, spec.frame_bytes * 8 * 10**12 // port.rate_bps, queued_frames, slowness),
            metadata.of_port(view, port),
        )
    groups: Entries = {(view.pipeline.replication["FLOOD_GROUP"],): (REPLICAS, tuple(flooded))}
    return {"ingress_ports": ingress, "egress_ports": egress, SESSIONS: sessions, GROUPS: groups}


def meter_tables(view: View, switch: str) -> Tables:
    ports = view.switches[switch].ports
    punts = view.pipeline.punts
    discovery = (RATE, (len(ports) * (LEARNING_FRAMES_PER_S + 4 * SECOND // view.timing.check_ns), 1024))
    frame_bytes = max(port.frame_bytes for port in ports.values())
    reports_per_s = max(2000, sum(port.rate_bps for port in ports.values()) // (800 * frame_bytes))
    tenants: dict[Key, Value] = {}
    for number, tenant in enumerate(view.options.tenants, 1):
        # Each leaf allows its share, by ports.
        rate = (
            tenant.rate_bps * sum(name == switch for name, _ in tenant.ports) // (8 * len(tenant.ports) or 1)
        )
        if rate:
            tenants[number,] = (
                RATE,
                (rate, max(16 * frame_bytes, round(rate * view.timing.queue_ns / SECOND))),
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


def threshold_entries(view: View, switch: str, shallow: bool) -> Entries:
    ports = view.switches[switch].ports
    return {(number,): ("ramp", view.thresholds.ramp(port, shallow)) for number, port in ports.items()}


def host_tables(view: View, hosts: HostEntries, switch: str) -> Tables:
    if switch not in view.hosts.leaves:
        return {"hosts": {}, "own_hosts": {}}
    return {"hosts": hosts.located, "own_hosts": hosts.attached[switch]}


def path_tables(view: View, plan: Plan, switch: str, installed: Tables) -> Tables:
    """The paths to other leaves. `installed` says which rows of `paths` are taken."""
    if switch not in view.hosts.leaves:
        return {"leaves": {}, "paths": {}}
    present = {node: PathListEntry(*params) for (node,), (_, params) in installed["leaves"].items()}
    rows = {span: _installed_routes(installed["paths"], *span) for span in _spans(present.values())}
    held = {
        node: PathList(
            rows[e.first, e.count],
            e.uplinks,
            e.shared,
            (e.spare, e.other_spare),
            rows[e.lanes_first, e.lanes],
        )
        for node, e in present.items()
    }
    # A leaf that can't be reached now may only have lost its controller, so its paths stay.
    leaves = view.hosts.leaves
    wanted = {node: paths for node, paths in held.items() if view.name_of.get(node) in leaves}
    wanted |= plan.path_lists[switch]
    lists = {routes: None for paths in wanted.values() for routes in (paths.routes, paths.lanes)}
    first_of = _allocate(lists, rows)

    def entry(node: int, paths: PathList) -> PathListEntry:
        """Lanes change their paths with their list, so its number rises, and fences off their old frames."""
        number = plan.first_path_numbers.get(switch, 0) + plan.recablings
        if node in held:
            has_moved = (held[node].lanes, held[node].shared) != (paths.lanes, paths.shared)
            number = present[node].list_number + has_moved
        spans = first_of[paths.routes], len(paths.routes), first_of[paths.lanes], len(paths.lanes)
        hops = paths.uplinks, paths.shared, *paths.spares
        return PathListEntry(*spans[:2], *hops, *spans[2:], number % view.pipeline.path_numbers)

    return {
        "leaves": {(node,): ("path_list", entry(node, paths)) for node, paths in wanted.items()},
        "paths": {
            (first + index,): ("path", pair)
            for routes, first in first_of.items()
            for index, pair in enumerate(zip(routes, _alternates(routes), strict=True))
        },
    }


def routing_tables(view: View, plan: Plan, job_metadata: Mapping[str, bytes]) -> dict[str, Tables]:
    """Of every switch. Placements beyond the table's size are left to the leaves' own choice."""
    placed: defaultdict[str, dict[Key, Value]] = defaultdict(dict)
    for key, route in plan.placements.items():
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
    numbers = plan.first_path_numbers
    return {
        switch: {
            "leaf_settings": {
                (): with_metadata(
                    "configure",
                    settings._replace(leaf=node, first_path_number=numbers.get(switch, 0)),
                    job_metadata.get(switch, b""),
                )
            },
            "placements": dict(islice(placed[switch].items(), size)),
        }
        for switch, node in view.node_of.items()
    }


def _installed_routes(paths: Entries, first: int, count: int) -> tuple[int, ...]:
    return tuple([paths.get((index,), ("", (0,)))[1][0] for index in range(first, first + count)])


def _spans(entries: Iterable[PathListEntry]) -> set[tuple[int, int]]:
    return {
        span for entry in entries for span in ((entry.first, entry.count), (entry.lanes_first, entry.lanes))
    }


def _allocate(
    lists: Iterable[tuple[int, ...]], rows: Mapping[tuple[int, int], tuple[int, ...]]
) -> dict[tuple[int, ...], int]:
    """A list that is installed stays where it is. A new one never overwrites one still in use."""
    spans = sorted(rows)
    present = {rows[span]: span[0] for span in spans}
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


@lru_cache(1024)
def _alternates(routes: tuple[int, ...]) -> list[int]:
    """For each route, the next that leaves by another uplink and is no slower; or just the next.

    A slow path is the likelier to be empty, which must not draw links to it. A faster one is repeated more.
    """
    repeats = Counter(routes)

    def alternate(index: int) -> int:
        route = routes[index]
        following = (routes[(index + step) % len(routes)] for step in range(1, len(routes)))
        no_slower = (other for other in following if repeats[other] >= repeats[route])
        return next(
            (other for other in no_slower if (other ^ route) & 0xFF), routes[(index + 1) % len(routes)]
        )

    return [alternate(index) for index in range(len(routes))]
