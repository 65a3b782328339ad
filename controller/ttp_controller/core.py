"""The controller: events in, requests out. It does no I/O and reads no clock.

A transport reports what happens, calls `tick` when `next_tick_ns` comes, and after every call carries
out what `take_requests` gives.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

from finsy.proto import p4r

from ttp_controller.config import ConfigError, End, Options, SwitchSpec
from ttp_controller.discovery.doubts import Doubts
from ttp_controller.pipeline import Pipeline
from ttp_controller.placement import Route
from ttp_controller.requests import Read, Request, Send, Write
from ttp_controller.routing.jobs import Transfer
from ttp_controller.routing.policy import load_policy
from ttp_controller.tables.entries import Desired
from ttp_controller.tables.metadata import Notes
from ttp_controller.tables.reconcile import Reconciler
from ttp_controller.telemetry.reports import Hop, LinkKey, Report, decode_report
from ttp_controller.telemetry.traffic import route_of
from ttp_controller.timing import HEARTBEAT_NS, MEMORY_NS, MS, NEVER, SECOND
from ttp_controller.view.network import View
from ttp_p4 import Program

GATHER_NS = 1 * MS
"""Events come in bunches. Waiting this long for the rest turns a bunch into one decision."""
START_NS = 1 * SECOND
"""The longest that the first writes wait for switches that have not connected."""


class Controller:
    def __init__(
        self, switches: Sequence[SwitchSpec], program: Program, options: Options | None = None
    ) -> None:
        self.program = program
        self._pipeline = Pipeline(program)
        self._requests: list[Request] = []
        self.view = View(switches, options or Options(), self._pipeline, self._request)
        self.decisions = self.view.decisions
        self.planner = self.view.planner
        self.work = self.view.planner.work
        """How much it has done of each kind of thing. A simulator turns that into time, and clears it."""
        self._failover_event = self._pipeline.events["MOVE_FAILOVER"]
        self._doubts = Doubts(
            self.view.cabling, self.view.prober, self.view.online, self.decisions, self._count_failovers
        )
        self.view.planner.is_in_doubt = self._doubts.check
        self.reconciler = Reconciler(self._pipeline)
        self._notes = Notes(self.view)
        self._desired = Desired(self.view, self._notes)
        self.on_report: Callable[[Report, bytes, int], None] | None = None
        """Told of each report, with its bytes and the time, before the view is."""
        self.online = self.view.online
        self._unwritten: set[str] = set()
        """Switches that have been read, and not yet brought into line."""
        self._rereads: dict[str, int] = {}
        self._pauses_ns: dict[str, int] = {}
        """How long each switch that is still to be repaired was last left alone."""
        self._read_backs: dict[str, Read] = {}
        self._busy: set[str] = set()
        self._started = self._waits_for_all = False
        self._start_by_ns = self._decide_ns = self._poll_ns = self._forget_ns = NEVER
        self._plan_from_ns = 0

    @property
    def ready(self) -> bool:
        """Every connected switch has been explored, and holds all that the controller wants it to."""
        pending = self._decide_ns != NEVER or self._unwritten or self.reconciler.under_way.total()
        return self._started and not (pending or self.view.planner.withheld) and self._explored(self.online)

    @property
    def next_tick_ns(self) -> int:
        view = self.view
        own_ns = min(
            self._start_by_ns, self._decide_ns, self._poll_ns, self._forget_ns, *self._rereads.values()
        )
        return min(own_ns, view.cabling.due_ns, view.hosts.due_ns, view.traffic.due_ns, self._doubts.due_ns)

    @property
    def placements(self) -> Mapping[LinkKey, Route]:
        """Those in force. The planner keeps its own while another routing is chosen."""
        return self.planner.placements if self.view.options.adaptive else {}

    def take_requests(self) -> list[Request]:
        requests, self._requests = self._requests, []
        return requests

    def connected(self, switch: str, now_ns: int) -> None:
        """The switch runs the program, and takes this controller's writes."""
        self.online.add(switch)
        if not self._started and len(self.online) == 1:
            self._waits_for_all = True
            self._start_by_ns, self._forget_ns = now_ns + START_NS, now_ns + MEMORY_NS
        elif self._started:
            self.decisions.add(now_ns, "switch", f"{switch} is being read", "it has connected")
        self._read_back(switch)

    def disconnected(self, switch: str, now_ns: int) -> None:
        if switch in self.online:
            self.online.remove(switch)
            self._forget(switch)
            self._doubts.give_up_on(switch, now_ns)
            self._rereads.pop(switch, None)
            self._pauses_ns.pop(switch, None)
            self.decisions.add(now_ns, "switch", f"{switch} is left as it is", "its connection has ended")
            if not self.online:  # it may come back after another controller, and so starts like a new one
                self._started, self._start_by_ns = False, NEVER
                self._notes.doubt()
            elif self.view.options.adaptive:
                ends = [(switch, number) for number in self.view.switches[switch].ports]
                self._doubts.begin(ends, now_ns)
                if self.view.planner.placements:
                    self._doubts.check(ends, is_new=False)
                    self._doubts.ask(now_ns)

    def answered(self, request: Write | Read, entities: Sequence[p4r.Entity], now_ns: int) -> None:
        switch, reconciler = request.switch, self.reconciler
        if isinstance(request, Write):
            reconciler.finished(switch)
        elif switch in self.online:
            self.work["entities_read"] += len(entities)
            request.then(entities, now_ns)
            self._decide_on_news(now_ns)
        if (
            switch in reconciler.installed
            and switch not in self._unwritten
            and not reconciler.under_way[switch]
        ):
            self._pauses_ns.pop(switch, None)

    def failed(self, request: Write | Read, why: str, now_ns: int) -> None:
        """Part of a batch may have been applied, so the switch is read again and then repaired."""
        switch = request.switch
        self._doubts.give_up_on(switch, now_ns)
        if switch in self.online and switch not in self._rereads:
            self._forget(switch)
            pause_ns = max(2 * self._pauses_ns.get(switch, 0), self.view.timing.check_ns // 4)
            self._pauses_ns[switch] = min(pause_ns, HEARTBEAT_NS)
            self._rereads[switch] = now_ns + self._pauses_ns[switch]
            self.decisions.add(now_ns, "switch", f"{switch} will be read again", why)

    def packet_in(self, switch: str, packet: p4r.PacketIn, now_ns: int) -> None:
        view = self.view
        punted = self._pipeline.punted(packet)
        end = (switch, punted.port)
        self.work["reports" if punted.reason == "REPORT" else "packets"] += 1
        if punted.reason == "REPORT":
            self._report(punted.frame, now_ns)
        elif punted.reason == "LLDP":
            self._doubts.hear(end, punted.frame, now_ns)
            if sender := view.hear(end, punted.frame, punted.frames_received, now_ns):
                self._saw_traffic((switch, sender), now_ns)
        elif (port := view.cabling.ports.get(end)) and not port.trusted:
            view.hosts.seen(end, punted.frame, now_ns)
        self._decide_on_news(now_ns)

    def declare(self, job: str, phases: Iterable[Iterable[tuple[int, int, int, int]]], now_ns: int) -> None:
        """Place a job's traffic before it starts: (source MAC, destination MAC, VC, bytes) for each phase.

        A later declaration of the same job replaces it, and one with no phases withdraws it.
        """
        declared = [[Transfer(*map(int, transfer)) for transfer in phase] for phase in phases]
        for transfer in (transfer for phase in declared for transfer in phase):
            if not (0 <= transfer.vc < 256 and transfer.size_bytes > 0 and transfer.src != transfer.dst):
                raise ConfigError(
                    f"job {job}: a transfer needs two hosts, a VC and a size, unlike {transfer}"
                )
        self._notes.order([job])
        self.view.planner.declare(job, [phase for phase in declared if phase], now_ns)
        self._decide_soon(now_ns)

    def set_routing(self, routing: str, now_ns: int) -> None:
        view = self.view
        options = dataclasses.replace(view.options, routing=routing)
        view.planner.policy = load_policy(routing)
        view.options, view.cabling.changed = options, True
        self.decisions.add(now_ns, "routing", f"routing is {routing}", "the operator chose it")
        self._decide_soon(now_ns)

    def drain(self, switch: str, port: int | None, drained: bool, now_ns: int) -> None:
        """Move traffic off one cable, or off all of a switch's, or let it come back."""
        ports = [
            p for end, p in self.view.cabling.ports.items() if end[0] == switch and port in (None, end[1])
        ]
        name = switch if port is None else f"{switch}:{port}"
        if not any(p.far_end for p in ports):
            raise ConfigError(f"{name} has no cable to a switch")
        for each in ports:
            each.drained = drained
        self._notes.order(each.end for each in ports)
        self.view.cabling.changed = True
        what = f"{name} is {'drained' if drained else 'in service'}"
        self.decisions.add(now_ns, "cable", what, "the operator asked for it")
        self._decide_soon(now_ns)

    def poll(self, switches: Iterable[str]) -> None:
        """Read these switches' counters now."""
        for switch in switches:
            self._request(self.view.counters.read(switch, self.view.switches[switch].ports))

    def tick(self, now_ns: int) -> None:
        view = self.view
        self.work["ticks"] += 1
        for switch in [switch for switch, due_ns in self._rereads.items() if due_ns <= now_ns]:
            del self._rereads[switch]
            self._read_back(switch)
        if view.cabling.due_ns <= now_ns:
            view.cabling.tick(now_ns)
        view.hosts.tick(now_ns)
        if self._doubts.due_ns <= now_ns:
            self._doubts.tick(now_ns)
        if self._poll_ns <= now_ns:
            self.poll(sorted(self._busy))
            self._busy, self._poll_ns = set(), NEVER
        if self._forget_ns <= now_ns:
            view.planner.forget_silent()
            self._forget_ns = now_ns + MEMORY_NS
        if self._start_by_ns <= now_ns:
            self._waits_for_all, self._start_by_ns = False, NEVER
        # Cables that are only late to be found would lose their paths.
        awaited = view.switches if self._waits_for_all else self.reconciler.installed
        if not self._started and awaited and self._explored(awaited):
            self._started, self._start_by_ns = True, NEVER
            self._decide_soon(now_ns)
        self._decide(now_ns)

    def _request(self, request: Request) -> None:
        if request.switch in self.online:
            self.work["requests"] += 1
            self.work["entities_asked"] += len(request.entities) if isinstance(request, Read) else 0
            self._requests.append(request)

    def _explored(self, switches: Iterable[str]) -> bool:
        ports, specs = self.view.cabling.ports, self.view.switches
        return all(
            switch in self.reconciler.installed
            and all(ports[switch, n].settled or self.view.has_hosts((switch, n)) for n in specs[switch].ports)
            for switch in switches
        )

    def _forget(self, switch: str) -> None:
        """Nothing is written to it until it has been read anew. A reading under way may be out of date."""
        self.reconciler.forget(switch)
        self._unwritten.discard(switch)
        self._read_backs.pop(switch, None)

    def _read_back(self, switch: str) -> None:
        def take(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            if self._read_backs.get(switch) is not read:
                return
            del self._read_backs[switch]
            installed = self._pipeline.decode_all(entities)
            self._desired.adopt_hosts(installed)
            self._desired.adopt_path_number(switch, installed)
            self._notes.read(switch, installed)
            if not self._started:
                self._desired.adopt(switch, installed, now_ns)
                if installed["placements"]:  # hear from all the TTP links before judging them
                    self._plan_from_ns = now_ns + self.view.traffic.silence_ns
            self.reconciler.installed[switch] = dict(installed)
            self._unwritten.add(switch)
            trusted = {
                port for (port,), (role, _) in installed["ingress_ports"].items() if role == "switch_port"
            }
            self.view.cabling.start(switch, trusted, now_ns)
            self._decide_soon(now_ns)

        self._forget(switch)
        read = Read(switch, self._pipeline.read_all(self._desired.meter_cells(switch)), take)
        self._read_backs[switch] = read
        self._request(read)

    def _report(self, frame: bytes, now_ns: int) -> None:
        report = decode_report(frame)
        if report is None:
            return
        if self.on_report:
            self.on_report(report, frame, now_ns)
        self._follow_moves(report, now_ns)
        switches, begins = self.view.observe(report, now_ns)
        self._saw_traffic(switches, now_ns)
        if begins:
            self._decide_soon(now_ns)

    def _follow_moves(self, report: Report, now_ns: int) -> None:
        """A TTP link that changes its path in mid-burst may have found the old one dead."""
        view, doubts = self.view, self._doubts
        link, route = view.traffic.active.get(report.link), route_of(report.hops)
        if link and view.options.adaptive and link.route != route != view.planner.placements.get(link.key):
            left = self._ends_on(link.hops)
            doubts.moved_off(left[0][0], left, now_ns)
        if doubts.since_ns:
            doubts.crossed(self._ends_on(report.hops), now_ns)
            doubts.ask(now_ns)

    def _count_failovers(self, leaf: str, then: Callable[[int, int], None]) -> None:
        def answered(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            then(entities[0].counter_entry.data.packet_count, now_ns)
            if self._doubts.has_answers and not self._doubts.awaits_leaves:  # there is no more to gather
                self._decide_ns = now_ns
                self._decide(now_ns)

        self._request(Read(leaf, [self._pipeline.counter("events", self._failover_event)], answered))

    def _ends_on(self, hops: Sequence[Hop]) -> list[End]:
        names = self.view.name_of
        return [
            (names.get(hop.node, ""), port) for hop in hops for port in (hop.ingress_port, hop.egress_port)
        ]

    def _saw_traffic(self, switches: Iterable[str], now_ns: int) -> None:
        self._busy.update(switches)
        if self._poll_ns == NEVER:
            self._poll_ns = now_ns + min(5 * self.view.timing.check_ns, HEARTBEAT_NS // 2)

    def _decide_on_news(self, now_ns: int) -> None:
        view = self.view
        if view.cabling.changed or view.hosts.changed or view.thresholds.changed or self._doubts.has_answers:
            self._decide_soon(now_ns)

    def _decide_soon(self, now_ns: int) -> None:
        self._decide_ns = min(self._decide_ns, now_ns + GATHER_NS)

    def _decide(self, now_ns: int) -> None:
        """View, placement, desired entries, difference, writes."""
        view = self.view
        sample_ns = view.traffic.sample_ns
        traffic_due = view.traffic.due_ns <= now_ns
        self.work["links_checked"] += len(view.traffic.active) * traffic_due
        step = view.traffic.tick(now_ns) if traffic_due else []
        if view.cabling.changed or view.hosts.changed or view.planner.changed:
            self._decide_soon(now_ns)
        asked = self._decide_ns <= now_ns
        if asked:
            self._decide_ns = NEVER
        if not self._started or not (asked or traffic_due):
            return

        leaves = {leaf for _, leaf in view.hosts.changed}
        everywhere = self._survey(now_ns)
        if view.options.adaptive and now_ns >= self._plan_from_ns:
            if step:
                view.planner.consider_step(step, now_ns)
            else:
                view.planner.consider_active(now_ns)
        if self._doubts.has_answers:
            self._doubts.has_answers = False
            view.planner.place_withheld()
        self._doubts.ask(now_ns)

        rerouted = everywhere or view.planner.changed or view.traffic.sample_ns != sample_ns
        routing = self._desired.routing_tables(now_ns) if rerouted or self._unwritten else {}
        writes: list[Write] = []
        for switch, installed in self.reconciler.installed.items():
            desired, new = self._desired, switch in self._unwritten
            tables = dict(routing.get(switch, {}))
            if new:
                tables.update(desired.meter_tables(switch))
            if new or view.thresholds.changed:
                tables.update(desired.threshold_tables(switch))
            if new or everywhere or switch in leaves:
                tables.update(desired.port_tables(switch))
                tables.update(desired.host_tables(switch, installed))
            elif leaves:
                tables.update(desired.far_host_tables(switch))
            if tables:
                self.work["tables"] += len(tables)
                self.work["entries"] += sum(len(each) for name, each in tables.items() if name != "hosts")
                writes += self.reconciler.writes(switch, tables)
        self._requests += writes
        # All leaves get the same updates of their hosts, which are made once.
        self.work["updates"] += len({id(update) for write in writes for update in write.updates})
        self._unwritten.clear()
        view.planner.changed = view.thresholds.changed = False

        for (switch, port), frame in view.hosts.held:
            self._request(Send(switch, self._pipeline.packet_out(frame, port, as_received=True)))
        view.hosts.held.clear()

    def _survey(self, now_ns: int) -> bool:
        """Take in what has changed of hosts and cables. Returns whether that concerns every switch."""
        view = self.view
        moved, view.hosts.changed = view.hosts.changed, set()
        recabled, view.cabling.changed = view.cabling.changed, False
        everywhere = (bool(moved) and self._desired.follow_hosts(moved)) or recabled
        if everywhere:
            self.work["paths_surveyed"] += len(view.cabling.ports) * len(view.switches)
            self._desired.survey()
            view.cabling.guard(self._desired.vital_ports(), now_ns)
        if macs := {mac for mac, _ in moved}:
            view.planner.changed |= view.planner.jobs.follow_hosts(macs)
        if recabled:
            view.planner.refresh(self._doubts.fabric(), now_ns)
        elif macs:
            view.planner.follow_hosts(macs, now_ns)
        return everywhere
